"""A commented config for a file, which runs as it stands."""

import re
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from gpudm.cli.draft_models import RULES, SUGGESTIONS
from gpudm.core.parameters import check_parameters
from gpudm.data import Dataset, Source, load
from gpudm.data.describing.dataset import load_to_describe
from gpudm.data.source import TYPES
from gpudm.errors import InputError, suggest
from gpudm.experiment.config.yaml_text import read_yaml

_TASKS = (*SUGGESTIONS, "rules")
_MOST_COLUMNS_SHOWN = 200
_MOST_CLASSES = 30
_RARE = 0.1


def draft_config(path: str | PathLike[str], task: str, **keys: Any) -> str:
    """`keys` are those of `data:`. The path is written in full, since the text can be saved anywhere."""
    if task not in _TASKS:
        raise InputError(f"There is no task '{task}'. {suggest(task, _TASKS)}")
    given = {key: value for key, value in keys.items() if value is not None}
    data: dict[str, Any] = {"path": str(Path(path).expanduser().absolute())} | given
    if unknown := sorted(set(data) - set(Source.__annotations__)):
        raise InputError(f"`data` has no key '{unknown[0]}'. {suggest(unknown[0], Source.__annotations__)}")
    source = Source(**data)
    check_parameters(source)
    if task == "rules":
        from gpudm.data.baskets.reading import guess_layout

        about, rest = _keys(guess_layout(source) | data), RULES
    else:
        dataset = load_to_describe(source, load) if task == "describe" else load(source)
        about, rest = _about_table(dataset, task, data), SUGGESTIONS[task](dataset)
    lines = [
        "# Run this with `gpudm run FILE`. `gpudm list` shows the models, `gpudm list NAME` the details.",
        f"task: {task}",
        "",
        "data:",
        *(f"  {line}" for line in about),
        "",
        *rest,
    ]
    return "\n".join(lines).rstrip() + "\n"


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


def _comment(text: str) -> str:
    """No character of a user's can end the comment or steer a terminal."""
    return "# " + "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def _keys(data: dict[str, Any]) -> list[str]:
    return [f"{key}: {_scalar(value)}" for key, value in data.items()]


def _about_table(dataset: Dataset, task: str, data: dict[str, Any]) -> list[str]:
    lines = _keys(data)
    if "id" not in data and (found := _id_column(dataset)):
        lines.append(f"id: {_scalar(found)}")
    if "target" not in data and task == "classify":
        lines.append(f"target:   {_comment('Name the column of classes here' + _likely_targets(dataset))}")
    elif "target" not in data and task != "describe":
        hint = _comment("known labels to measure against, never a feature" + _likely_targets(dataset))
        lines.append(f"# target:   {hint}")
    return [
        *lines,
        _comment(f"{len(dataset.features):,} rows, {len(dataset.columns):,} features."),
        *map(_comment, dataset.table.notes),
        *_types(dataset, _rare_flags(dataset) if task == "cluster" and "types" not in data else set()),
    ]


def _id_column(dataset: Dataset) -> str | None:
    """Of several, the one that tells most rows apart. A mere row index comes last."""
    found = [
        (not entry["name"].startswith("Unnamed: "), entry["distinct"], -at, entry["name"])
        for at, entry in enumerate(dataset.audit)
        if entry["type"] == "id"
        and entry["name"]
        and (entry["distinct"] or 0) >= 0.95 * len(dataset.features)
    ]
    return max(found)[-1] if found else None


def _likely_targets(dataset: Dataset) -> str:
    """Labels have few values, and stand apart from an array or at either end of a table."""
    table = dataset.table
    few = [entry["name"] for entry in dataset.audit if 2 <= entry["distinct"] <= _MOST_CLASSES]
    if table.matrix is not None:
        few = [name for name in few if name not in table.names] or few
    likely = [name for name in few if name in (few[0], *list(table.columns)[-1:]) or len(few) <= 3]
    return f", such as {' or '.join(_scalar(name) for name in likely)}" if likely else ""


def _rare_flags(dataset: Dataset) -> set[str]:
    """Scaled as a number, a rare 1 lies so far from 0 that its rows become a cluster for that alone."""
    sample = dataset.features[:: max(1, len(dataset.features) // 20_000)]
    return {
        column.name
        for column, values in zip(dataset.columns, sample.T, strict=True)
        if column.kind == "symmetric_binary"
        and not column.levels
        and (counts := np.unique(values[~np.isnan(values)], return_counts=True)[1]).max(initial=0)
        > (1 - _RARE) * counts.sum()
    }


def _types(dataset: Dataset, flags: set[str]) -> list[str]:
    if dataset.table.matrix is not None:
        return []
    shown = dataset.audit[:_MOST_COLUMNS_SHOWN]
    entries = [
        f"{_scalar(entry['name'])}: {entry['type'] if entry['type'] in TYPES else 'text'}" for entry in shown
    ]
    width = min(40, max(map(len, entries)))
    lines = [
        "# These types were inferred. To change one, uncomment `types:` and its line. There are interval,",
        "# ratio, nominal, symmetric_binary, asymmetric_binary, {ordinal: [low, high]}, date, id and text.",
        "types:" if flags else "# types:",
        *(
            f"  {_scalar(name)}: nominal   # scaled, this rare flag would outweigh the rest"
            for name in sorted(flags)
        ),
        *(
            _comment(f"  {text:{width}}  # {_remark(entry)}")
            for text, entry in zip(entries, shown, strict=True)
            if entry["name"] not in flags
        ),
    ]
    hidden = len(dataset.audit) - len(shown)
    return lines + [f"#   # and {hidden:,} more columns"] * bool(hidden)


def _remark(entry: dict[str, Any]) -> str:
    parts = [
        f"{entry['distinct']:,} distinct",
        f"{entry['missing']:,} missing" * bool(entry["missing"]),
        f"the {entry['role']}" * (entry["role"] not in ("feature", "left out")),
    ]
    action = entry["action"] * (entry["action"] != "Read as categories")
    return ". ".join(filter(None, [", ".join(filter(None, parts)), action]))
