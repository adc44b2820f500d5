"""What users hand to a proximity function, as one checked table."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from gpudm.backend import HOST, Array, placement_of, to_host
from gpudm.backend.memory import require
from gpudm.core.columns import Column, Kind, code_categories, numbered
from gpudm.core.frames import as_pandas
from gpudm.core.inputs import as_rows, as_table
from gpudm.core.parameters import check_value
from gpudm.core.rows import ArrayRows, Rows
from gpudm.errors import CellError, InputError, suggest
from gpudm.proximity.metric import allows_missing

Kinds: TypeAlias = Mapping[Any, Kind] | Kind | None
"""By column name (an array's columns are named by position), or one kind for all."""
Levels: TypeAlias = Mapping[Any, Sequence[Any]] | Sequence[Any] | None
"""Values, lowest or absent first: by column name, a list for each column, or one list for all."""


class Operands:
    """X and, below it, Y: scales and levels then cover both."""

    def __init__(self, X: Any, Y: Any, kinds: Kinds = None, levels: Levels = None) -> None:
        X, Y = as_pandas(X), as_pandas(Y)
        self.place = placement_of(X)
        tables = [X] if Y is None else [X, Y]
        self._single = [Y is not None and _is_one_row(table) for table in (X, Y)]
        tables = [_as_2d(table) if one else table for table, one in zip(tables, self._single, strict=False)]
        joined = tables[0] if Y is None else self._stack(*tables)
        coded, columns = code_categories(joined)
        self._table = as_table(coded, self.place)
        self.columns = columns or numbered(self._table.shape[1])
        self._split = None if Y is None else _height(tables[0])
        if kinds is not None or levels is not None:
            self._declare(self._by_position(kinds, "kinds"), self._by_position(levels, "levels"))

    def _stack(self, X: Any, Y: Any) -> Any:
        if hasattr(X, "columns") and hasattr(Y, "columns"):
            import pandas as pd

            if list(X.columns) != list(Y.columns):
                raise InputError(f"X has the columns {list(X.columns)}, but Y has {list(Y.columns)}.")
            frames = [part if isinstance(part, pd.DataFrame) else part.to_pandas() for part in (X, Y)]
            return pd.concat(frames, ignore_index=True)
        parts = [_as_cells(part) for part in (X, Y)]
        if parts[0].shape[1] != parts[1].shape[1]:
            raise InputError(f"X has {parts[0].shape[1]} columns, but Y has {parts[1].shape[1]}.")
        xp = self.place.xp
        if self.place == HOST:
            return np.concatenate([to_host(part) for part in parts])
        return xp.concat([xp.astype(self.place.put(part), xp.float64) for part in parts])

    def _by_position(self, declared: Any, what: str) -> dict[int, Any]:
        names = [column.name for column in self.columns]
        if declared is None or isinstance(declared, Mapping):
            for name in declared or ():
                if str(name) not in names:
                    raise InputError(f"{what} names '{name}', which is no column. {suggest(name, names)}")
            return {names.index(str(name)): value for name, value in (declared or {}).items()}
        if what == "levels" and (isinstance(declared, str) or not np.iterable(declared)):
            raise InputError(f"levels is {declared!r}. List the values, lowest first.")
        if isinstance(declared, str) or (what == "levels" and all(np.ndim(item) == 0 for item in declared)):
            return dict.fromkeys(range(len(names)), declared)
        if len(declared) != len(names):
            raise InputError(f"{what} has {len(declared)} entries for {len(names)} columns.")
        return dict(enumerate(declared))

    def _declare(self, kinds: dict[int, Kind], levels: dict[int, Sequence[Any]]) -> None:
        table = to_host(self._table).astype(np.float64)
        for at in sorted(kinds.keys() | levels.keys()):
            column, kind = self.columns[at], kinds.get(at, "ordinal")
            check_value(f"The kind of column '{column.name}'", kind, Kind)
            if at in levels:
                table[:, at] = self._ranks(table[:, at], column, list(levels[at]))
            elif column.is_nominal and kind in ("ordinal", "interval", "ratio"):
                raise InputError(
                    f"Column '{column.name}' is text. To order it, give its levels, lowest first."
                )
            self.columns[at] = Column(column.name, kind, tuple(map(str, levels.get(at, column.levels))))
        self._table = self.place.put(table)

    def _ranks(self, cells: Array, column: Column, levels: list[Any]) -> Array:
        ranks = {str(level) if column.levels else level: rank for rank, level in enumerate(levels)}
        if len(ranks) < len(levels):
            raise InputError(f"The levels of column '{column.name}' name a value twice: {levels}.")
        present = ~np.isnan(cells)
        distinct, which = np.unique(cells[present], return_inverse=True)
        values = [column.levels[int(cell)] if column.levels else cell for cell in distinct.tolist()]
        if strays := [value for value in values if value not in ranks]:
            raise InputError(
                f"Column '{column.name}' holds {strays[0]!r}, which is not in its levels: {levels}."
            )
        cells[present] = np.array([ranks[value] for value in values])[which]
        return cells

    def rows(self, metric: str) -> Rows:
        try:
            return ArrayRows(self._table) if allows_missing(metric) else as_rows(self._table)
        except CellError as error:
            if self._split is None or error.row < self._split:
                raise
            in_y = CellError(error.value, error.row - self._split, error.column)
            raise InputError(f"Y{str(in_y).removeprefix('X')}") from None

    @property
    def slices(self) -> tuple[slice, slice]:
        """Where the rows of X, and of Y or again X, are."""
        n = self._table.shape[0]
        return slice(0, self._split or n), slice(self._split or 0, n)

    def locate(self, row: int) -> str:
        in_y = self._split is not None and row >= self._split
        return (
            f"Row {row - self.slices[1].start if in_y else row} of {'Y' if in_y else 'X'} (counting from 0)"
        )

    def require_room(self, remedy: str) -> None:
        m, n = (part.stop - part.start for part in self.slices)
        require(self.place, 8 * m * n, f"The distances from {m:,} rows to {n:,}", remedy)

    def answer(self, matrix: Array) -> Any:
        """A single row gives no axis to the answer."""
        if all(self._single):
            return float(matrix[0, 0])
        return matrix[0, :] if self._single[0] else matrix[:, 0] if self._single[1] else matrix


def _is_one_row(table: Any) -> bool:
    if hasattr(table, "shape"):
        return len(table.shape) == 1
    return isinstance(table, list | tuple) and bool(table) and np.ndim(table[0]) == 0


def _as_2d(row: Any) -> Any:
    return [list(row)] if placement_of(row) == HOST else row[None, :]


def _height(table: Any) -> int:
    return int(table.shape[0]) if hasattr(table, "shape") else len(table)


def _as_cells(table: Any) -> Array:
    """A table of numbers, or of objects if it holds text."""
    if (
        placement_of(table) != HOST
        or sparse.issparse(table)
        or not any(column.levels for column in code_categories(table)[1] or ())
    ):
        return as_table(table)
    return np.array(table, dtype=object)
