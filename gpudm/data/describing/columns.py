"""Any table as named columns of numbers, dates or categories on the host, in their own units."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
from pyarrow import compute
from scipy import sparse

from gpudm.backend import HOST, Array, placement_of, to_host
from gpudm.core.inputs import LARGEST_VALUE, as_table
from gpudm.data.source import ColumnName
from gpudm.errors import GpudmWarning, InputError, suggest

ColumnNames: TypeAlias = ColumnName | Sequence[ColumnName] | None
MISSING = "(missing)"
_MOST_SORTED = 200_000  # nobody reads more categories in order
_DAY_IN_MICROSECONDS = 86_400_000_000


class NoSuchColumnsError(InputError):
    """None were named, and the table has too few of the kind that is needed."""


class Groups(NamedTuple):
    codes: Array  # for each row, a position in `names`
    names: Array
    n_own: int  # how many, at the start, stand for one value each


@dataclass(frozen=True)
class Variable:
    name: str
    values: Array  # float64 numbers, days since 1970, or positions in `levels`; NaN where missing
    levels: Any = None  # an Arrow array of text
    is_date: bool = False
    is_ordered: bool = False

    @property
    def is_number(self) -> bool:
        return self.levels is None and not self.is_date

    @cached_property
    def extent(self) -> tuple[float, float]:
        return float(np.fmin.reduce(self.values)), float(np.fmax.reduce(self.values))

    @property
    def has_values(self) -> bool:
        return not np.isnan(self.extent[0])

    @property
    def is_constant(self) -> bool:
        return self.extent[0] == self.extent[1]

    def present(self) -> Array:
        return self.values[~np.isnan(self.values)]

    def spell(self, values: Array) -> Array:
        """Some of its values as text."""
        if self.levels is not None:
            return self.levels.take(values.astype(np.int64)).to_numpy(zero_copy_only=False)
        if self.is_date:
            return np.datetime_as_string(as_dates(values), unit="auto").astype(object)
        return np.array([repr(value + 0.0).removesuffix(".0") for value in values.tolist()], object)

    def coded(self) -> tuple[Array, Array]:
        """Its distinct values in order, and each row's position among them; past the last if missing."""
        if self.levels is not None:
            distinct = np.arange(len(self.levels))
            return distinct, np.nan_to_num(self.values, nan=len(distinct)).astype(np.int64)
        distinct, codes = np.unique(self.values, return_inverse=True)
        return distinct[~np.isnan(distinct)], codes

    def groups(self, most: int | None = None) -> Groups:
        """Rows by value. Beyond `most` groups the rarest values share one. Missing rows come last."""
        distinct, codes = self.coded()
        sizes = np.bincount(codes, minlength=len(distinct) + 1)
        kept = np.flatnonzero(sizes[:-1])
        extra = []
        if most is not None and len(kept) > most:
            extra.append(f"({len(kept) - most + 1:,} others)")
            kept = np.sort(np.argsort(-sizes[:-1], stable=True)[: most - 1])
        position = np.full(len(sizes), len(kept))
        position[kept], position[-1] = np.arange(len(kept)), len(kept) + len(extra)
        extra += [MISSING] if sizes[-1] else []
        return Groups(
            position[codes], np.append(self.spell(distinct[kept]), np.array(extra, object)), len(kept)
        )


def as_dates(days: Array) -> Array:
    return np.round(days * 86_400_000).astype("datetime64[ms]")


def numbers_of(name: str, values: Array, is_date: bool = False) -> Variable:
    values = np.ascontiguousarray(values, np.float64)
    if count := np.count_nonzero(infinite := np.abs(values) > LARGEST_VALUE):
        message = f"Column '{name}': {count:,} infinite value(s) count as missing."
        warnings.warn(message, GpudmWarning, stacklevel=2)
        values = np.where(infinite, np.nan, values)
    return Variable(name, values, is_date=is_date)


def variable_of(name: str, cells: Any) -> Variable:
    """From one column of NumPy, pandas, Polars or Arrow, or a list."""
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "fiu":
        return numbers_of(name, np.ma.filled(cells.astype(np.float64), np.nan))
    try:
        cells = cells.to_arrow() if hasattr(cells, "to_arrow") else cells
        if not isinstance(cells, pa.Array | pa.ChunkedArray):
            cells = pa.array(cells, from_pandas=True)
        return _from_arrow(name, cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells)
    except (pa.ArrowException, OverflowError) as error:
        raise InputError(f"Column '{name}' must hold only numbers, dates or text. {error}") from None


def _from_arrow(name: str, cells: Any) -> Variable:
    types, kind = pa.types, cells.type
    if types.is_timestamp(kind) or types.is_date(kind):
        local = compute.local_timestamp(cells) if getattr(kind, "tz", None) else cells
        ticks = local.cast(pa.timestamp("us"), safe=False).cast(pa.int64())
        return numbers_of(name, _floats(ticks) / _DAY_IN_MICROSECONDS, is_date=True)
    if types.is_duration(kind):
        return numbers_of(name, _floats(cells.cast(pa.duration("us"), safe=False).cast(pa.int64())) / 1e6)
    if types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind) or types.is_null(kind):
        return numbers_of(name, _floats(cells))
    if types.is_dictionary(kind) and kind.ordered:
        return Variable(name, _floats(cells.indices), cells.dictionary.cast(pa.string()), is_ordered=True)
    coded = cells.cast(pa.large_string()).dictionary_encode()
    if len(coded.dictionary) > _MOST_SORTED:
        return Variable(name, _floats(coded.indices), coded.dictionary)
    order = compute.sort_indices(coded.dictionary)
    ranks = np.empty(len(order))
    ranks[order.to_numpy()] = np.arange(len(order))
    return Variable(name, _floats(pa.array(ranks).take(coded.indices)), coded.dictionary.take(order))


def _floats(cells: Any) -> Array:
    return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


class Variables:
    """A table's columns by name. Each is read when first asked for.

    `usual` are those to describe when none are named. `row_names` spells rows, given their positions.
    """

    def __init__(
        self,
        readers: Mapping[str, Callable[[], Variable]],
        n_rows: int,
        usual: Sequence[str] | None = None,
        target: str | None = None,
        row_names: Callable[[Array], Array] = lambda rows: rows,
    ) -> None:
        if not readers or not n_rows:
            raise InputError(f"The table has no {'rows' if readers else 'columns'}.")
        self._readers, self._read = readers, dict[str, Variable]()
        self.usual = list(readers if usual is None else usual)
        self.n_rows, self.target, self.row_names = n_rows, target, row_names

    @classmethod
    def of(cls, data: Any) -> "Variables":
        if isinstance(data, Variables):
            return data
        parts = _named_columns(data)
        readers = {str(name): partial(variable_of, str(name), cells) for name, cells in parts}
        if len(readers) < len(parts):
            raise InputError("The table has columns of the same name. Rename them.")
        if len(lengths := {len(cells) for _, cells in parts}) > 1:
            raise InputError(f"The columns differ in length: {sorted(lengths)}.")
        return cls(readers, max(lengths, default=0))

    def __getitem__(self, column: ColumnName) -> Variable:
        name = str(column)
        if name not in self._readers:
            raise InputError(f"There is no column '{name}'. {suggest(name, self._readers)}")
        if name not in self._read:
            self._read[name] = self._readers[name]()
        return self._read[name]

    def named(self, columns: ColumnNames, without: ColumnName | None = None) -> list[Variable]:
        if columns is None:
            return [self[name] for name in self.usual if without is None or name != str(without)]
        names = [columns] if isinstance(columns, str | int | np.integer) else list(columns)
        if not names:
            raise InputError("The list of columns is empty. Name some, or leave the list out.")
        return [self[name] for name in dict.fromkeys(map(str, names))]


def _off_the_device(values: Any) -> Any:
    return values if placement_of(values) == HOST else to_host(values)


def _named_columns(data: Any) -> list[tuple[Any, Any]]:
    data = _off_the_device(data)
    if isinstance(data, pa.Table | pa.RecordBatch):
        return list(zip(data.column_names, data.columns, strict=True))
    if isinstance(data, Mapping):
        return [(name, _off_the_device(cells)) for name, cells in data.items()]
    if hasattr(data, "columns"):
        return [(name, data[name]) for name in data.columns]
    if hasattr(data, "name") or isinstance(data, pa.Array | pa.ChunkedArray):
        return [(getattr(data, "name", None) or 0, data)]
    if isinstance(data, list | tuple):
        data = np.array(data, object)  # NumPy would spell numbers beside text as text
    array = as_table(data) if sparse.issparse(data) else np.asanyarray(data)
    if array.dtype.names:
        return [(name, array[name]) for name in array.dtype.names]
    if array.ndim not in (1, 2):
        raise InputError(f"The data must be a table or one column, not {type(data).__name__} {array.shape}.")
    return list(enumerate(array.T if array.ndim == 2 else [array]))
