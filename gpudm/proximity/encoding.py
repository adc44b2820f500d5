"""How each proximity reads a table's columns: as scaled numbers, codes, items or flags."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from gpudm.backend import HOST, Array
from gpudm.backend.memory import require
from gpudm.core import saved
from gpudm.core.columns import UNSEEN, Column
from gpudm.errors import InputError

_MISSING_CODE = -2
_TRUTH_LEVELS = (("0", "1"), ("false", "true"))


@saved("column_encoding")
@dataclass(frozen=True, eq=False)
class Reading:
    """One column's part in a proximity."""

    name: str
    use: Literal["number", "rank", "code", "items", "flag"]
    values: Array = None  # ascending: what a rank, a code or an item counts; for a flag, absent then present
    shift: float = 0.0
    scale: float = 1.0
    missing: float = np.nan  # what a missing cell reads as
    levels: tuple[str, ...] = ()

    @property
    def width(self) -> int:
        return len(self.values) if self.use == "items" else 1

    def read(self, cells: Array) -> Array:
        """(n, width) numbers."""
        if self.use == "items":
            return cells[:, None] == self.values
        if self.use == "number":
            found = (cells - self.shift) / self.scale
        elif self.use == "code":
            places = np.searchsorted(self.values, cells)
            found = np.where(np.append(self.values, np.nan)[places] == cells, places, UNSEEN)
        elif self.use == "rank":
            found = np.interp(cells, self.values, np.linspace(0, 1, len(self.values)))
        else:
            found = cells == self.values[-1]
        return np.where(np.isnan(cells), self.missing, found)[:, None]

    def check(self, cells: Array) -> None:
        if self.use == "flag" and (odd := ~np.isin(cells, self.values) & ~np.isnan(cells)).any():
            row = int(np.argmax(odd))
            value = "a new value" if self.levels else f"{cells[row]:g}"
            raise InputError(
                f"Column '{self.name}' holds {value} at row {row} (counting from 0), but must say absent (0) "
                "or present (1). Declare it nominal if its numbers are names, or use the metric 'gower'."
            )
        if self.use == "rank" and self.levels and (cells == UNSEEN).any():
            raise InputError(
                f"Column '{self.name}' at row {int(np.argmax(cells == UNSEEN))} (counting from 0) holds none "
                f"of its levels: {', '.join(self.levels)}. Add that value to them."
            )


def _values(cells: Array, column: Column) -> Array:
    found = np.arange(len(column.levels), dtype=float) if column.levels else np.unique(cells[cells == cells])
    return found if len(found) else np.zeros(1)


def _is_flag(column: Column) -> bool:
    spelt = tuple(level.lower() for level in column.levels)
    return column.kind == "asymmetric_binary" or spelt in _TRUTH_LEVELS


def _flag(column: Column, missing: float) -> Reading:
    if len(column.levels) > 2:
        raise InputError(f"Column '{column.name}' has {len(column.levels)} levels. Declare it nominal.")
    values = np.arange(float(len(column.levels) or 2))
    return Reading(column.name, "flag", values, missing=missing, levels=column.levels)


def _min_max(cells: Array, column: Column) -> Reading:
    low, high = np.fmin.reduce(cells), np.fmax.reduce(cells)
    return Reading(column.name, "number", shift=float(low), scale=float(high - low) or 1.0)


def _standard(cells: Array, column: Column) -> Reading:
    by_range = _min_max(cells, column)  # keeps the squares within float64
    spread = float(np.std(by_range.read(cells))) or 1.0
    return Reading(column.name, "number", shift=by_range.shift, scale=by_range.scale * spread)


def _matching(cells: Array, column: Column) -> Reading:
    return Reading(column.name, "code", _values(cells, column), missing=_MISSING_CODE)


def _one_hot(cells: Array, column: Column) -> Reading:
    return Reading(column.name, "items", _values(cells, column))


def _binary_symmetric(cells: Array, column: Column) -> Reading:
    if len((reading := _matching(cells, column)).values) > 2:
        raise InputError(
            f"Column '{column.name}' has {len(reading.values)} values, so it is not binary. "
            "Use the metric 'matching'."
        )
    return reading


def _binary_asymmetric(_: Array, column: Column) -> Reading:
    if column.levels and not _is_flag(column):
        raise InputError(
            f"Column '{column.name}' is text, so it is unclear which value means present. Declare it "
            "asymmetric_binary, or use the metric 'jaccard', which takes each value as an item."
        )
    return _flag(column, missing=0.0)


def _jaccard(cells: Array, column: Column) -> Reading:
    named = column.levels or column.kind in ("nominal", "ordinal")
    return _one_hot(cells, column) if named and not _is_flag(column) else _flag(column, missing=0.0)


def _ordinal(cells: Array, column: Column) -> Reading:
    if column.is_nominal and len(column.levels) > 2:
        raise InputError(
            f"Column '{column.name}' is text in no known order. Declare its levels, lowest first."
        )
    return Reading(column.name, "rank", _values(cells, column), levels=column.levels)


def _gower(cells: Array, column: Column) -> Reading:
    if column.kind == "asymmetric_binary":
        return _flag(column, missing=np.nan)
    if column.kind == "ordinal":
        return _ordinal(cells, column)
    if column.levels or column.kind not in ("interval", "ratio", "vector"):
        return Reading(column.name, "code", _values(cells, column))
    return _min_max(cells, column)


READERS: dict[str, Callable[[Array, Column], Reading]] = {
    "matching": _matching,
    "one_hot_distance": _one_hot,
    "binary_symmetric": _binary_symmetric,
    "binary_asymmetric": _binary_asymmetric,
    "jaccard": _jaccard,
    "ordinal_distance": _ordinal,
    "gower": _gower,
    "interval_distance": _standard,
    "min_max": _min_max,
}


@saved("proximity_encoding")
@dataclass(frozen=True, eq=False)
class Encoding:
    """The readings of a training table's columns. It works on the host: its cost is linear in the rows."""

    readings: list[Reading]

    @classmethod
    def fit(cls, reader: str, table: Array, columns: Sequence[Column]) -> Self:
        return cls([READERS[reader](*pair) for pair in zip(_by_column(table), columns, strict=True)])

    @property
    def flags(self) -> int:
        """How many encoded columns, which come first, say whether something is present."""
        return sum(reading.width for reading in self.readings if reading.use in ("items", "flag"))

    def encode(self, table: Array, for_mismatches: bool = False) -> Array:
        """`for_mismatches` adds the last column that `Form` describes."""
        widest = max(self.readings, key=lambda reading: reading.width)
        width = sum(reading.width for reading in self.readings)
        remedy = f"Leave out column '{widest.name}', which has {widest.width:,} values."
        require(HOST, 8 * len(table) * width, "The table with a column for each value", remedy)
        encoded, first, later = np.empty((len(table), width + for_mismatches)), 0, self.flags
        for reading, cells in zip(self.readings, _by_column(table), strict=True):
            reading.check(cells)
            if reading.use in ("items", "flag"):
                encoded[:, first : (first := first + reading.width)] = reading.read(cells)
            else:
                encoded[:, later : (later := later + 1)] = reading.read(cells)
        if for_mismatches:
            encoded[:, -1] = np.isnan(encoded[:, first:-1]).all(1) & ~(encoded[:, :first] == 1).any(1)
        return encoded


def _by_column(table: Array) -> Array:
    return np.ascontiguousarray(table.T, dtype=np.float64)
