"""A commented config for a file, which runs as it stands."""

import re
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import yaml

from gpudm.core.parameters import check_parameters
from gpudm.data import Dataset, Source
from gpudm.data.source import TYPES
from gpudm.errors import InputError, suggest
from gpudm.experiment.config.yaml_text import read_yaml
from gpudm.experiment.task import TASKS, Draft

_MOST_COLUMNS_SHOWN = 200
_MOST_CLASSES = 30


def draft_config(path: str | PathLike[str], task: str, **keys: Any) -> str:
    """`keys` are those of `data:`. The path is written in full, since the text can be saved anywhere."""
    if task not in TASKS:
        raise InputError(f"There is no task '{task}'. {suggest(task, TASKS)}")
    given = {key: value for key, value in keys.items() if value is not None}
    data: dict[str, Any] = {"path": str(Path(path).expanduser().absolute())} | given
    if unknown := sorted(set(data) - set(Source.__annotations__)):
        raise InputError(f"`data` has no key '{unknown[0]}'. {suggest(unknown[0], Source.__annotations__)}")
    check_parameters(Source(**data))
    about = _keys(data)
    draft = TASKS[task].draft(_as_run_reads(about))
    if draft.dataset is not None:
        if "id" not in data and (found := _id_column(draft.dataset)):
            about.append(f"id: {_scalar(found)}")
        if len(about) > len(data) or draft.types:
            types, draft = draft.types, draft._replace(dataset=None)  # the next reading needs the room
            draft = TASKS[task].draft(_as_run_reads(about + _declared(types)))._replace(types=types)
    about += map(_comment, draft.notes)
    if draft.dataset is not None:
        about += _about_table(draft, draft.dataset, data)
    lines = [
        "# Run this with `gpudm run FILE`. `gpudm list` shows the models, `gpudm list NAME` the details.",
        f"task: {task}",
        "",
        "data:",
        *(f"  {line}" for line in about),
        "",
        *draft.lines,
    ]
    return "\n".join(lines).rstrip() + "\n"


def _as_run_reads(lines: list[str]) -> Source:
    """A draft reads the file only through its own text, so that a run cannot read it differently."""
    return Source(**read_yaml("\n".join(lines), "The draft").values)


def _declared(types: Mapping[str, str]) -> list[str]:
    return [
        "types:" if types else "# types:",
        *(f"  {_scalar(name)}: {kind}" for name, kind in types.items()),
    ]


def _scalar(value: Any) -> str:
    """On one line, and read back as the same value."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_scalar(key)}: {_scalar(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_scalar, value))}]"
    if not isinstance(value, str):
        return str(value).lower()
    if re.fullmatch(r"[\w/][\w/.-]*( [\w/.-]+)*", value) and read_yaml(value, "").values == value:
        return value
    return yaml.dump(value, default_style='"', allow_unicode=True, width=1 << 30).strip()


def _printable(text: str) -> str:
    """No character of a user's can end a comment or steer a terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def _comment(text: str) -> str:
    return "# " + _printable(text)


def _keys(data: dict[str, Any]) -> list[str]:
    return [f"{key}: {_scalar(value)}" for key, value in data.items()]


def _about_table(draft: Draft, dataset: Dataset, data: dict[str, Any]) -> list[str]:
    lines = []
    if "target" not in data and draft.target_prompt:
        lines.append(draft.target_prompt + _printable(_likely_targets(dataset)))
    return [
        *lines,
        _comment(f"{len(dataset.table):,} rows, {len(dataset.columns):,} features."),
        *map(_comment, dataset.table.notes),
        *_types(dataset, draft.types),
    ]


def _id_column(dataset: Dataset) -> str | None:
    """Of several, the one that tells most rows apart. A mere row index comes last."""
    found = [
        (not entry["name"].startswith("Unnamed: "), entry["distinct"], -at, entry["name"])
        for at, entry in enumerate(dataset.audit)
        if entry["type"] == "id" and entry["name"] and (entry["distinct"] or 0) >= 0.95 * len(dataset.table)
    ]
    return max(found)[-1] if found else None


def _likely_targets(dataset: Dataset) -> str:
    """Labels have few values, and stand apart from an array or at either end of a table."""
    table = dataset.table
    few = [entry["name"] for entry in dataset.audit if 2 <= (entry["distinct"] or 0) <= _MOST_CLASSES]
    if table.matrix is not None:
        few = [name for name in few if name not in table.names] or few
    likely = [name for name in few if name in (few[0], *list(table.columns)[-1:]) or len(few) <= 3]
    return f", such as {' or '.join(_scalar(name) for name in likely)}" if likely else ""


def _types(dataset: Dataset, drafted: Mapping[str, str]) -> list[str]:
    if dataset.table.matrix is not None:
        return []
    audit = [entry for entry in dataset.audit if entry["type"] != "dropped"]
    shown = audit[:_MOST_COLUMNS_SHOWN]
    entries = [
        f"{_scalar(entry['name'])}: {entry['type'] if entry['type'] in TYPES else 'text'}" for entry in shown
    ]
    width = min(40, max(map(len, entries)))
    lines = [
        "# These types were inferred. To change one, uncomment `types:` and its line. There are interval,",
        "# ratio, nominal, symmetric_binary, asymmetric_binary, {ordinal: [a, b]}, date, duration, id, text.",
        *_declared(drafted),
        *(
            _comment(f"  {text:{width}}  # {_remark(entry)}")
            for text, entry in zip(entries, shown, strict=True)
            if entry["name"] not in drafted
        ),
    ]
    hidden = len(audit) - len(shown)
    return lines + [f"#   # and {hidden:,} more columns"] * bool(hidden)


def _remark(entry: dict[str, Any]) -> str:
    parts = [
        f"{entry['distinct']:,} distinct" if entry["distinct"] is not None else "",
        f"{entry['missing']:,} missing" * bool(entry["missing"]),
        f"the {entry['role']}" * (entry["role"] not in ("feature", "left out")),
    ]
    action = entry["action"] * (entry["action"] != "Read as categories")
    return ". ".join(filter(None, [", ".join(filter(None, parts)), action]))
