"""Baskets of named items, and the shapes that they come in."""

import hashlib
import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Self, cast

import numpy as np
import pyarrow as pa
from pyarrow import compute
from scipy import sparse

from gpudm.backend import HOST, Array, Placement, to_host
from gpudm.errors import InputError, suggest

_QUANTITIES = "For quantities, pass X > 0; for categories, use Baskets.from_table."


@dataclass(eq=False, repr=False)
class Baskets:
    """Baskets in the form that the miner reads. Build one to mine the same data several times."""

    offsets: Array  # basket b is codes[offsets[b]:offsets[b + 1]], with no item twice
    codes: Array  # int32 positions in `names`
    names: list[str]
    counts: Array  # the baskets that hold each item
    place: Placement = HOST  # where bitsets may be counted; the arrays stay on the host

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __repr__(self) -> str:
        return f"Baskets({len(self):,} baskets, {len(self.names):,} items)"

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), len(self.names)

    def digest(self) -> str:
        digest = hashlib.sha256(json.dumps([len(self), self.names]).encode())
        digest.update(self.offsets.data)
        digest.update(self.codes.data)
        return digest.hexdigest()

    def placed(self, place: Placement) -> Self:
        return replace(self, place=place)

    def matrix(self) -> Any:
        """A sparse one-hot matrix, whose columns follow `names`."""
        return sparse.csr_array((np.ones(len(self.codes), bool), self.codes, self.offsets), self.shape)

    def take(self, rows: Array | slice) -> Self:
        part = self.matrix()[rows]
        return self.from_codes(part.indptr, part.indices, self.names)

    @classmethod
    def from_codes(cls, offsets: Array, codes: Array, names: list[str]) -> Self:
        """The arrays are taken over and changed, not copied."""
        from gpudm.association._entries import drop_repeats

        offsets, codes = np.require(offsets, np.int64, ["C", "W"]), np.require(codes, np.int32, ["C", "W"])
        if len(offsets) > 2**31:
            raise InputError(f"There are {len(offsets) - 1:,} baskets; the limit is 2,147,483,647.")
        counts = np.zeros(len(names), np.int64)
        drop_repeats(offsets, codes, np.full(len(names), -1, np.int32), counts)
        return cls(offsets, codes[: offsets[-1]], names, counts)

    @classmethod
    def from_lists(cls, baskets: Iterable[Iterable[Any]]) -> Self:
        """One collection of items for each basket. None, NaN and '' are padding, not items."""
        from gpudm.association._python_lists import number_items

        if isinstance(baskets, pa.Array | pa.ChunkedArray):
            lists: Any = baskets
            if not (pa.types.is_list(lists.type) or pa.types.is_large_list(lists.type)):
                raise InputError(f"The baskets are of type {lists.type}. Give a list of items for each.")
            owners = np.repeat(np.arange(len(lists)), compute.list_value_length(lists).fill_null(0))
            return cls._from_entries(owners, len(lists), compute.list_flatten(lists))
        listed: list[Any] = baskets if isinstance(baskets, list) else list(baskets)
        if (numbered := number_items(listed)) is None:
            listed = [_as_collection(*each) for each in enumerate(listed)]
            # As one long basket: a new list for each would keep the garbage collector busy.
            if numbered := number_items([list(chain.from_iterable(listed))]):
                numbered = np.cumsum([0, *map(len, listed)]), numbered[1], numbered[2]
        if numbered is None or "" in numbered[2]:
            numbered = number_items([_as_texts(*each) for each in enumerate(listed)])
        if numbered is None:
            raise InputError("An item's name is not valid Unicode. Check how the text was decoded.")
        return cls.from_codes(*numbered)

    @classmethod
    def from_long(cls, table: Any, basket: str, item: str) -> Self:
        """A table with a row for each item in each basket, in any order. A row with no item adds none."""
        columns = columns_of(table, [basket, item])
        owners, ids = _numbered(columns[basket])
        if (owners < 0).any():
            raise InputError(f"Column '{basket}' is empty in data row {np.argmin(owners) + 1}. Fill it in.")
        return cls._from_entries(owners, len(ids), columns[item])

    @classmethod
    def from_one_hot(cls, matrix: Any, names: Sequence[Any] | None = None) -> Self:
        """A row for each basket and a column for each item: 1 or true, and 0, false or missing.

        A sparse matrix may hold quantities. Items are named by the columns, else numbered from 0.
        """
        if hasattr(matrix, "columns"):
            names = getattr(matrix, "column_names", matrix.columns) if names is None else names
            matrix = _flags(columns_of(matrix))
        is_sparse = sparse.issparse(matrix)
        matrix = matrix if is_sparse else to_host(matrix) if hasattr(matrix, "device") else np.asarray(matrix)
        if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
            raise InputError(f"X holds {matrix.dtype} of shape {matrix.shape}. Give (baskets, items) flags.")
        texts = [str(name) for name in (range(matrix.shape[1]) if names is None else names)]
        if not len(set(texts)) == len(texts) == matrix.shape[1]:
            raise InputError(f"Give each of the {matrix.shape[1]} columns its own name.")
        rows = sparse.csr_array(matrix, copy=True)
        wrong = np.flatnonzero((rows.data < 0) if is_sparse else (rows.data != 1) & (rows.data == rows.data))
        if len(wrong):
            value, name = rows.data[wrong[0]], texts[rows.indices[wrong[0]]]
            raise InputError(f"Column '{name}' holds {value}, so it is not one-hot. {_QUANTITIES}")
        rows.data = rows.data > 0
        rows.eliminate_zeros()
        return cls.from_codes(rows.indptr, rows.indices, texts)

    @classmethod
    def from_table(cls, table: Any) -> Self:
        """A row for each basket; each cell is the item 'column=value'. A missing value adds none."""
        columns = columns_of(table)
        if not columns:
            raise InputError("The table has no columns.")
        names: dict[str, int] = {}
        coded = []
        for name, column in columns.items():
            codes, values = _numbered(column)
            known = [names.setdefault(f"{name}={value}", len(names)) for value in _texts(values, name)]
            coded.append(np.array([*known, -1], np.int32)[codes])
        cells = np.column_stack(coded)
        return cls.from_codes(np.append(0, (cells >= 0).sum(axis=1).cumsum()), cells[cells >= 0], list(names))

    @classmethod
    def _from_entries(cls, owners: Array, n_baskets: int, items: Any) -> Self:
        codes, values = _numbered(items)
        named = codes >= 0
        entries = (np.ones(named.sum(), bool), (owners[named], codes[named]))
        rows = sparse.csr_array(entries, shape=(n_baskets, len(values)))
        return cls.from_codes(rows.indptr, rows.indices, _texts(values, "item"))


def _as_collection(number: int, basket: Any) -> Collection[Any]:
    if type(basket) in (list, tuple, set, frozenset):
        return cast(Collection[Any], basket)
    if isinstance(basket, str | bytes | Mapping) or not isinstance(basket, Iterable):
        raise InputError(f"Basket {number} is {basket!r:.60}. Give a list of items, such as ['milk', 'tea'].")
    return list(basket.tolist() if hasattr(basket, "tolist") else basket)


def _as_texts(number: int, basket: Iterable[Any]) -> list[str]:
    texts = []
    for item in basket:
        if isinstance(item, str):
            texts += [item] if item else []
        elif isinstance(item, bool | np.bool_):
            raise InputError(f"Basket {number} holds {item}. For rows of flags, use Baskets.from_one_hot.")
        elif isinstance(item, bytes | list | set | dict | np.ndarray):
            raise InputError(f"Basket {number} holds {item!r:.60}. Give each item as text or as a number.")
        elif isinstance(item, float | np.floating):  # pandas turns integers into these when it pads them
            texts += [str(int(item) if item.is_integer() else item)] if item == item else []
        elif item is not None and type(item).__name__ not in ("NAType", "NaTType"):
            texts.append(str(item))
    return texts


def columns_of(table: Any, wanted: list[str] | None = None) -> dict[str, Any]:
    """A data frame's or Arrow table's columns, as Arrow arrays."""
    labels = list(table if isinstance(table, Mapping) else getattr(table, "column_names", table.columns))
    by_name = {str(label): label for label in labels}
    if len(by_name) < len(labels):
        raise InputError("Two columns of the table have the same name. Give each its own.")
    columns = {}
    for name in map(str, wanted or by_name):
        if name not in by_name:
            raise InputError(f"The table has no column '{name}'. {suggest(name, by_name)}")
        column = table[by_name[name]]
        if not isinstance(column, pa.Array | pa.ChunkedArray):
            column = column.sparse.to_dense() if hasattr(column, "sparse") else column
            try:
                column = pa.array(column, from_pandas=True)
            except (pa.ArrowException, OverflowError):  # numbers or flags among words
                cells = (str(cell).lower() if isinstance(cell, bool | np.bool_) else cell for cell in column)
                texts = (_as_texts(row, [cell]) for row, cell in enumerate(cells))
                column = pa.array([next(iter(text), None) for text in texts], pa.string())
        columns[name] = column
    return columns


def _flags(columns: dict[str, Any]) -> Any:
    held = []
    for name, column in columns.items():
        if not is_numeric(column):
            raise InputError(f"Column '{name}' is of type {column.type}, so it is not one-hot.")
        values = np.asarray(column.cast(pa.float64(), safe=False).fill_null(0))
        if len(wrong := values[(values != 0) & (values != 1) & (values == values)]):
            raise InputError(f"Column '{name}' holds {wrong[0]:g}, so it is not one-hot. {_QUANTITIES}")
        held.append(np.flatnonzero(values == 1))
    if not held:
        raise InputError("The table has no columns.")
    starts = np.cumsum([0, *map(len, held)])
    return sparse.csc_array((np.ones(starts[-1], bool), np.concat(held), starts), (len(values), len(held)))


def is_numeric(column: Any) -> bool:
    kinds = (pa.types.is_boolean, pa.types.is_integer, pa.types.is_floating, pa.types.is_null)
    return any(is_kind(column.type) for is_kind in kinds)


def _numbered(column: Any) -> tuple[Array, Any]:
    """Each cell's position among the distinct values, or -1 if it is missing; and those values."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_nested(column.type):
        raise InputError("A column holds lists. If they are the baskets, pass that column alone.")
    if pa.types.is_floating(column.type):
        column = compute.if_else(compute.is_nan(column), None, column)
    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        column = compute.if_else(compute.equal(column, ""), None, column)
    if pa.types.is_null(column.type):
        column = column.cast(pa.string())
    encoded = column.dictionary_encode()
    encoded = encoded.combine_chunks() if isinstance(encoded, pa.ChunkedArray) else encoded
    return np.asarray(encoded.indices.fill_null(-1)), encoded.dictionary


def tally(name: str, column: Any) -> dict[str, int]:
    """How many cells hold each value."""
    codes, values = _numbered(column)
    return dict(zip(_texts(values, name), np.bincount(codes[codes >= 0]).tolist(), strict=True))


def _texts(values: Any, name: str) -> list[str]:
    if pa.types.is_floating(values.type):
        return _as_texts(0, values.to_pylist())
    try:
        return list(values.cast(pa.large_string()).to_pylist())
    except pa.ArrowException:
        raise InputError(f"Column '{name}' is of type {values.type}, which cannot name items.") from None
