"""CLIQUE's search for dense units, Apriori-wise, on bit sets of rows.

An *item* is one interval of one column. A *unit* is a row of items from ascending columns.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from gpudm.backend import Array
from gpudm.backend.memory import map_tiles
from gpudm.cluster.grids._grid import cell_keys, locate
from gpudm.core import saved
from gpudm.errors import InputError

MOST_CANDIDATES = 2_000_000  # in one dimension
MOST_UNITS = 200_000  # in all


@saved("clique_bitsets")
@dataclass(frozen=True, eq=False)
class ItemRows:
    """For each of some items, the rows in it, 64 to a word."""

    items: Array  # ascending; column * stride + interval
    bits: Array
    n_rows: int

    @classmethod
    def of(cls, intervals: Array, items: Array, stride: int) -> Self:
        n, by_column = len(intervals), np.ascontiguousarray(intervals.T)
        bits = np.zeros((len(items), -(-n // 64) * 8), np.uint8)
        for at, item in enumerate(items.tolist()):
            bits[at, : -(-n // 8)] = np.packbits(by_column[item // stride] == item % stride)
        return cls(items, bits.view(np.uint64), n)

    def in_each(self, units: Array) -> Array:
        places: Array = np.searchsorted(self.items, units)
        bits = self.bits[places[:, 0]]
        for column in places.T[1:]:
            bits &= self.bits[column]
        return bits

    def map(self, reduce: Callable[[Array], Array], units: Array) -> Array:
        return map_tiles(
            lambda tile: reduce(self.in_each(tile)), units, bytes_per_row=4 * self.bits[:1].nbytes
        )

    def counts(self, units: Array) -> Array:
        return self.map(lambda bits: np.bitwise_count(bits).sum(axis=1, dtype=np.int64), units)

    def rows(self, bits: Array) -> Array:
        return np.flatnonzero(np.unpackbits(bits.view(np.uint8)).view(bool))


def _candidates(units: Array, stride: int, refuse: Callable[[str], None]) -> Array:
    """Units one dimension up, all of whose projections are among these sorted ones."""
    # A unit joins the later ones that differ only in their last item, which must be of a later column.
    prefix, with_column = (
        cell_keys(units[:, :-1]),
        cell_keys(np.column_stack([units[:, :-1], units[:, -1] // stride])),
    )
    first = np.searchsorted(with_column, with_column, side="right")
    partners = np.searchsorted(prefix, prefix, side="right") - first
    if (total := int(partners.sum())) > MOST_CANDIDATES:
        refuse(f"{total:,} candidate units, over the limit of {MOST_CANDIDATES:,}")
    others = np.arange(total) + np.repeat(first - (np.cumsum(partners) - partners), partners)
    joined = np.column_stack([np.repeat(units, partners, axis=0), units[others, -1]])
    for dropped in range(units.shape[1] - 1):
        joined = joined[locate(units, np.delete(joined, dropped, axis=1)) >= 0]
    return joined


def dense_units(
    rows: ItemRows, stride: int, least: int, max_dim: int | None
) -> Iterator[tuple[Array, Array]]:
    """For each dimension from 1, the sorted units that hold at least `least` rows, and their counts."""
    units, found = rows.items[:, None], 0

    def refuse(excess: str, dimension: int) -> None:
        remedy = f"Set max_dim to {dimension - 1}, raise tau" if dimension > 1 else "Raise tau"
        raise InputError(
            f"By subspaces of {dimension} columns CLIQUE has {excess}. {remedy}, or use fewer columns."
        )

    while len(units):
        counts, dimension = rows.counts(units), units.shape[1]
        units, counts = units[counts >= least], counts[counts >= least]
        if (found := found + len(units)) > MOST_UNITS:
            refuse(f"{found:,} dense units, over the limit of {MOST_UNITS:,}", dimension)
        if not len(units):
            return
        yield units, counts
        if dimension == max_dim:
            return
        units = _candidates(units, stride, partial(refuse, dimension=dimension + 1))
