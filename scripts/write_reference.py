"""Write docs/reference.md from the declarations of the methods and metrics."""

import json
from itertools import groupby
from pathlib import Path
from typing import Any

from gpudm.experiment.config.catalogue import entries

PAGE = Path(__file__).resolve().parents[1] / "docs" / "reference.md"
HEAD = """# Reference

Everything that a config can name, with its parameters' defaults. `gpudm list NAME` adds their meaning, the
definition and the citation. `python scripts/write_reference.py` writes this page.
"""
# Said once for their section, rather than in each row.
COMMON = {("model", "outliers"): ("contamination", "top_n", "threshold"), ("step", "prepare"): ("columns",)}


def row(entry: dict[str, Any], common: tuple[str, ...]) -> str:
    parameters = [
        f"`{name}: {json.dumps(about['default'])}`" if "default" in about else f"`{name}` (required)"
        for name, about in entry["parameters"].items()
        if name != "random_state" and not (name in common and about.get("default") is None)
    ]
    adopted = f" Adopted from {entry['adopted_from']}." if entry["adopted_from"] else ""
    cells = (
        f"`{entry['name']}`",
        f"`{entry['python'].removeprefix('gpudm.')}`",
        entry["summary"] + adopted,
        ", ".join(parameters),
    )
    return "| " + " | ".join(cell.replace("|", "\\|").replace('"', "") for cell in cells) + " |"


def text() -> str:
    lines = [HEAD]
    for (kind, tasks), group in groupby(entries(), lambda entry: (entry["kind"], ", ".join(entry["tasks"]))):
        common = COMMON.get((kind, tasks), ())
        lines += ["## Steps\n" if kind == "step" else f"## {kind.capitalize()}s for {tasks}\n"]
        lines += [f"These also take {', '.join(f'`{name}`' for name in common)}.\n"] if common else []
        lines += ["| Name | In `gpudm` | What it is | Parameters |", "|---|---|---|---|"]
        lines += [*(row(entry, common) for entry in group), ""]
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(text(), encoding="utf-8")
