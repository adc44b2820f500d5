"""From a config's `data:` to features, target and ids."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import sklearn.datasets
from annotated_types import Len

from gpudm.backend import Array
from gpudm.core.inputs import as_table
from gpudm.data import columns, readers
from gpudm.errors import InputError, suggest

Builtin = Literal["breast_cancer", "digits", "iris", "wine"]
# Columns of arrays and of headerless files go by their number, from 0.
ColumnName = str | int


@dataclass(frozen=True, kw_only=True)
class Source:
    """The keys of `data:`."""

    path: str | None = None
    builtin: Builtin | None = None
    id: ColumnName | None = None
    target: ColumnName | None = None
    positive: str | bool | int | float | None = None
    drop: list[ColumnName] | None = None
    header: bool | None = None
    delimiter: Annotated[str, Len(1, 1)] | None = None
    encoding: str = "utf-8"


@dataclass
class Dataset:
    name: str
    features: Array  # float32 or float64; NaN where a value is missing
    feature_names: list[str]
    target: Array | None = None
    ids: Array | None = None
    notes: list[str] = field(default_factory=list)  # every decision that the user did not ask for


def load(source: Source) -> Dataset:
    if (source.path is None) == (source.builtin is None):
        raise InputError("Give either `path` (a file) or `builtin` (a bundled table), and not both.")
    if source.builtin:
        bundled = getattr(sklearn.datasets, f"load_{source.builtin}")()
        names = [str(name) for name in bundled.feature_names]
        target = {"target": np.asarray(bundled.target_names)[bundled.target]}
        return _from_arrays(source.builtin, bundled.data, names, target, source)

    path = Path(str(source.path))
    if not path.exists():
        siblings = [entry.name for entry in path.parent.glob("*")] if path.parent.is_dir() else []
        hint = suggest(path.name, siblings) if siblings else ""
        hint = hint if hint.startswith("Did") else "Paths are relative to the config file."
        raise InputError(f"There is no file {path}. {hint}")
    suffix = readers.format_of(path)
    if suffix in readers.ARRAY_FORMATS:
        table, extras = readers.read_arrays(path, [str(name) for name in (source.target, source.id)])
        return _from_arrays(
            path.name, table, [str(column) for column in range(table.shape[1])], extras, source
        )
    if suffix == ".parquet":
        return _from_columns(path.name, readers.read_parquet(path), source)
    as_text = [] if source.id is None else [str(source.id)]
    text = readers.read_text(path, source.delimiter, source.encoding, source.header, as_text)
    return _from_columns(path.name, text, source)


def _set_aside(name: str, available: list[str], source: Source) -> set[str]:
    """The columns that are not features."""
    asked = [
        ("target", source.target),
        ("id", source.id),
        *(("drop", column) for column in source.drop or []),
    ]
    for key, column in asked:
        if column is not None and str(column) not in available:
            raise InputError(
                f"`{key}` names '{column}', which {name} does not have. {suggest(column, available)}"
            )
    return {str(column) for _, column in asked if column is not None}


def _from_arrays(
    name: str, table: Array, names: list[str], extras: dict[str, Array], source: Source
) -> Dataset:
    aside = _set_aside(name, [*extras, *names], source)

    def vector(column: ColumnName | None) -> Array | None:
        if column is None:
            return None
        values = extras[str(column)] if str(column) in extras else table[:, names.index(str(column))]
        if values.size != len(table):
            raise InputError(
                f"'{column}' in {name} has shape {values.shape}, but there are {len(table)} rows."
            )
        return values.ravel()

    kept = [position for position, column in enumerate(names) if column not in aside]
    features = table if len(kept) == len(names) else table[:, kept]
    return _checked(
        Dataset(name, features, [names[at] for at in kept], vector(source.target), vector(source.id))
    )


def _from_columns(name: str, table: readers.ArrowTable, source: Source) -> Dataset:
    table, notes = columns.tidy(name, table)
    aside = _set_aside(name, table.column_names, source)
    if "" in table.column_names and "" not in aside:
        aside.add("")
        notes.append("The column with no name, usually a saved row index, was left out.")
    names = [column for column in table.column_names if column not in aside]
    target, ids = (None if key is None else table[str(key)] for key in (source.target, source.id))
    return _checked(
        Dataset(
            name,
            columns.numbers(name, table, names),
            names,
            None if target is None else columns.labels(name, str(source.target), target),
            None if ids is None else ids.to_numpy(),
            notes,
        )
    )


def _checked(dataset: Dataset) -> Dataset:
    if 0 in dataset.features.shape:
        missing = "feature columns" if len(dataset.features) else "rows"
        raise InputError(f"{dataset.name} has no {missing}. Check the file and the keys under `data`.")
    dataset.features = as_table(dataset.features)
    return dataset
