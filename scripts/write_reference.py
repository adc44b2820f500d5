"""Write docs/reference.md from the declarations of the methods and metrics."""

import json
from itertools import groupby
from pathlib import Path
from typing import Any

from gpudm.experiment.config.catalogue import entries

PAGE = Path(__file__).resolve().parents[1] / "docs" / "reference.md"
HEAD = """# Reference

Everything that a config can name, with its Python name and its parameters' defaults. One shown without a
value is null by default. `gpudm list NAME` adds their meaning, the definition and the citation, and
[Methods](methods.md) compares the models. `python scripts/write_reference.py` writes this page.
"""
# Said once for their section, rather than in each row.
COMMON = {("model", "outliers"): ("contamination", "top_n", "threshold"), ("step", "prepare"): ("columns",)}


def parameter(name: str, about: dict[str, Any]) -> str:
    if "default" not in about:
        return f"`{name}` (required)"
    value = json.dumps(about["default"]).replace('"', "")
    return f"`{name}`" if about["default"] is None else f"`{name}: {value}`"


def line(entry: dict[str, Any], common: tuple[str, ...], has_page: bool) -> str:
    parameters = ", ".join(
        parameter(name, about)
        for name, about in entry["parameters"].items()
        if name != "random_state" and not (name in common and about.get("default") is None)
    )
    parts = [f"- **`{entry['name']}`**"]
    parts += [] if ".experiment." in entry["python"] else [f"(`{entry['python']}`)"]
    parts += [] if has_page else [entry["summary"]]
    parts += ["Takes", f"{parameters}."] if parameters else []
    return " ".join(parts)


def text() -> str:
    lines = [HEAD]
    for (kind, tasks), group in groupby(entries(), lambda entry: (entry["kind"], ", ".join(entry["tasks"]))):
        common = COMMON.get((kind, tasks), ())
        has_page = kind == "model" and tasks != "describe"
        lines += ["## Steps\n" if kind == "step" else f"## {kind.capitalize()}s for {tasks}\n"]
        lines += [f"These also take {', '.join(f'`{name}`' for name in common)}.\n"] if common else []
        lines += [*(line(entry, common, has_page) for entry in group), ""]
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(text(), encoding="utf-8")
