"""A file as a run uses it: features, target and ids, beside the user's own rows."""

import json
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute
from scipy import sparse

from gpudm.backend import Array
from gpudm.backend.memory import zeros
from gpudm.backend.threads import parallel_map
from gpudm.core.columns import Column
from gpudm.core.labels import encode
from gpudm.data.io.cells import TEXT_NA, ArrowTable, as_strings, is_numeric, is_text
from gpudm.data.io.spilling import by_chunk, mapped_columns, missing_counts
from gpudm.data.io.tables import Table
from gpudm.data.layout import Layout
from gpudm.data.roles import read_role
from gpudm.data.source import ColumnName as ColumnName
from gpudm.data.vectors import are_unit
from gpudm.errors import CellError, InputError

_JUDGED_ROWS = 1000
_FLOATS = (np.float32, np.float64)
_AUDITED = ("name", "type", "role", "missing", "distinct", "action")


@dataclass(eq=False)
class Dataset:
    features: Array  # float32 or float64; NaN where a value is missing
    layout: Layout
    table: Table
    notes: list[str]  # every decision that the user did not ask for
    roles: dict[str, str] = field(default_factory=dict)  # the columns of the target, id, group and time
    target: Array | None = None  # of the `labelled` rows
    labelled: Array | None = None  # which rows have a target; None if all do
    groups: Array | None = None
    times: Array | None = None
    test: "Dataset | None" = None
    unused: dict[str, str] = field(default_factory=dict)  # the types of the columns found to be no features
    departures: dict[str, Array] = field(default_factory=dict)  # the new rows that leave each constant
    days_moved: dict[str, Array] = field(default_factory=dict)  # how much earlier a date is in `features`
    is_mapped: bool = False  # `features` and the table lie in files, and are too large to copy

    def __post_init__(self) -> None:
        self.is_mapped &= not self.is_sparse

    @property
    def name(self) -> str:
        return self.table.name

    @property
    def feature_names(self) -> list[str]:
        return [column.name for column in self.columns] if self.layout.vectors else self.layout.feature_names

    @property
    def is_sparse(self) -> bool:
        """Whether the features are a SciPy CSR array, which is one vector."""
        return bool(sparse.issparse(self.features))

    @property
    def vectors(self) -> dict[str, slice]:
        """Where each vector lies among the features."""
        return {name: span for name, span in self.layout.spans.items() if name in self.layout.vectors}

    @property
    def unit_vectors(self) -> list[str]:
        """Those of length 1, whose distances rank as their cosines do."""
        sample = self.features[:: 1 + self.features.shape[0] // _JUDGED_ROWS]
        return [name for name, span in self.vectors.items() if are_unit(sample[:, span])]

    @property
    def without_vectors(self) -> "Dataset":
        """With only the features that a reader knows by name. There may be none."""
        if not self.layout.vectors:
            return self
        layout, spans = self.layout.without_vectors, self.layout.spans
        kept = [spans[name].start for name in layout.feature_names]
        features = mapped_columns(self.features, kept) if kept else np.empty((len(self.table), 0))
        return replace(self, features=features, layout=layout)

    @property
    def text_column(self) -> str | None:
        """The column of free text with the most in it, of which the vectors were presumably made."""
        names = [name for name, kind in self.unused.items() if kind == "text" and is_text(self.table[name])]
        return max(names, key=lambda name: self.table[name].nbytes, default=None)

    @property
    def categories(self) -> dict[str, list[str]]:
        """A coded feature holds positions in its list here."""
        return self.layout.categories

    @cached_property
    def columns(self) -> list[Column]:
        """One for each feature."""
        return self.layout.columns

    @property
    def nominal(self) -> dict[int, str]:
        return {at: column.name for at, column in enumerate(self.columns) if column.is_nominal}

    @property
    def dates(self) -> list[str]:
        """The features that count days since 1970."""
        return [name for name, kind in self.layout.kinds.items() if kind == "date"]

    @cached_property
    def ids(self) -> Array | None:
        """Made on demand, since millions of Python strings take as long as reading the file."""
        if "id" not in self.roles:
            return None
        if self.is_mapped and self.table.matrix is None:  # an Arrow column, which stays in its file
            column = self.roles["id"]
            return by_chunk(self.table[column], partial(as_strings, self.table.place(column)))
        return read_role(self.table, "id", self.roles["id"])

    @property
    def file_columns(self) -> dict[str, Any]:
        """The columns of `rows`. Those that lie in a matrix are NumPy views, where NaN is an empty cell."""
        left_out = self.table.source.dropped.union(self.layout.vectors)
        return {
            name: values if isinstance(values, np.ndarray) and values.dtype in _FLOATS else self.table[name]
            for name, values in self.table.columns.items()
            if name not in left_out
        }

    @cached_property
    def rows(self) -> ArrowTable:
        """The file's columns as it has them, but for vectors and dropped ones, aligned with `features`."""
        table = self.table
        if table.matrix is not None:  # Arrow would copy each column into memory, however many there are
            by_column = zeros(table.matrix.shape[::-1], table.matrix.dtype)
            by_column[:] = table.matrix.T
            table = replace(table, columns=table.columns | dict(zip(table.names, by_column, strict=True)))
        return pa.table({name: table[name] for name in self.file_columns})

    @property
    def row_numbers(self) -> Array:
        """Each row's place among the file's data rows, from 1."""
        return self.table.row_numbers

    @cached_property
    def audit(self) -> list[dict[str, Any]]:
        """What each of the file's columns is, and what was done with it."""
        position = {name: span.start for name, span in self.layout.spans.items()}
        roles = dict.fromkeys(position, "feature") | {column: role for role, column in self.roles.items()}

        def entry(name: str) -> dict[str, Any]:
            role = roles.get(name, "left out")
            if name in self.table.source.dropped:
                return dict.fromkeys(_AUDITED) | {"name": name, "type": "dropped", "role": role, "action": ""}
            missing: int | None
            distinct: int | None
            if name in self.layout.vectors:
                missing, distinct = 0, None
            elif self.is_mapped and role == "target":
                known = encode(self.target, "The target")
                missing, distinct = len(self.features) - len(known.codes), len(known.names)
            elif self.is_mapped:  # it would take a sort of each column
                missing, distinct = int(self._n_missing[position[name]]) if role == "feature" else None, None
            elif role == "feature" and name not in self.categories:
                missing, distinct = _count_numbers(self.features[:, position[name]])
            else:
                missing, distinct = _count_cells(self.table, name)
            kind = (
                self.layout.type_of(name) if role == "feature" else self._type_of_other(name, role, distinct)
            )
            action = "; ".join(self.table.actions.get(name, []))
            found = (name, kind, role, missing, distinct, action[:1].upper() + action[1:])
            return dict(zip(_AUDITED, found, strict=True))

        return parallel_map(entry, list(self.table.columns))

    def _type_of_other(self, name: str, role: str, distinct: int | None) -> str:
        if role == "time" and self.times is not None:
            return "date" if self.times.dtype.kind == "M" else "interval"
        if role in ("target", "group"):
            return "symmetric_binary" if distinct == 2 else "nominal"
        usual = "id" if role == "id" else "interval" if is_numeric(self.table[name]) else "text"
        return self.unused.get(name, usual)

    def take(self, positions: Array) -> "Dataset":
        """These rows only."""
        table = replace(self.table)
        table.keep_rows(positions)
        vectors = {name: getattr(self, name) for name in ("features", "labelled", "groups", "times")}
        taken = {name: vector[positions] for name, vector in vectors.items() if vector is not None}
        if self.target is not None:
            if self.labelled is not None:
                positions = (np.cumsum(self.labelled) - 1)[positions[self.labelled[positions]]]
            taken["target"] = self.target[positions]
        return replace(self, table=table, notes=list(self.notes), **taken)

    def name_the_cell(self, error: CellError) -> InputError:
        """The same refusal, in the terms of the user's file."""
        found, remedy = (
            ("is missing (NaN)", "Fill it in, or put `impute` first under `prepare`.")
            if np.isnan(error.value)
            else (f"is {error.value}", "Replace it.")
        )
        place = self.table.place(error.name or self.feature_names[error.column], error.row)
        return InputError(f"{place}: the value {found}. {remedy}")

    @cached_property
    def _n_missing(self) -> Array:
        return np.zeros(len(self.columns), int) if self.is_sparse else missing_counts(self.features)

    def missing_notes(self, filled: set[str], for_whom: str = "") -> list[str]:
        """What to report once preparation has `filled` the missing values of some columns."""
        return [
            f"Column '{column.name}': {count} missing value(s) "
            + ("count as a category of their own" if column.is_nominal else "were filled in")
            + f"{for_whom}."
            for column, count in zip(self.columns, self._n_missing, strict=True)
            if count and column.name in filled
        ]

    def content(self) -> list[Array]:
        """Everything that shapes a result or a saved model, as arrays to hash."""
        vectors = [self.target, self.labelled, self.groups, self.times]
        absent = [vector is None for vector in vectors]
        words = json.dumps(
            [self.layout.feature_names, self.categories, self.layout.kinds, self.layout.vectors, absent]
        )
        matrix = self.features
        return [
            *([matrix.data, matrix.indices, matrix.indptr] if self.is_sparse else [matrix]),
            np.frombuffer(words.encode(), np.uint8),
            *(part for vector in vectors if vector is not None for part in _as_bytes(vector)),
            *(self.test.content() if self.test else []),
        ]


def _as_bytes(vector: Array) -> list[Array]:
    if vector.dtype != object:
        return [np.ascontiguousarray(vector).view(np.uint8)]
    names, codes, _ = encode(vector, "The labels")
    return [np.frombuffer(json.dumps(names.tolist()).encode(), np.uint8), codes]


def _count_numbers(vector: Array) -> tuple[int, int]:
    """Missing and distinct values."""
    ordered = np.sort(vector)
    known = ordered[: np.searchsorted(ordered, ordered.dtype.type(np.nan))]
    return len(vector) - len(known), int(np.count_nonzero(known[1:] != known[:-1])) + bool(len(known))


def _count_cells(table: Table, column: str) -> tuple[int, int]:
    values = table[column]
    if is_numeric(values):
        return _count_numbers(values.cast(pa.float64(), safe=False).to_numpy())
    try:
        cells = table.cells(column)
    except InputError:  # lists or bytes
        return values.null_count, 0
    missing = cells.among(table.marks(TEXT_NA))
    return int(cells.counts[missing].sum()), compute.count_distinct(cells.words.filter(~missing)).as_py()
