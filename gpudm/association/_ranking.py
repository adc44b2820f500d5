"""The frequent items in the order that every search takes them, and the baskets' views of them."""

from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from gpudm.association._limits import Allowance
from gpudm.association.baskets import Baskets
from gpudm.backend import Array
from gpudm.kernels.bitset_counts import words_for

# With fewer bits set than one in this many, lists of items are faster than bitsets over all baskets.
_SPARSEST = 40


def aligned_words(count: int) -> Array:
    """Zeros that start on a cache line."""
    spare = np.zeros(count + 8, np.int64)
    start = -spare.__array_interface__["data"][0] // 8 % 8
    return spare[start : start + count]


class RankedItems(NamedTuple):
    baskets: Baskets
    codes: Array  # of each rank
    alphabet: Any  # as in `ItemsetTree`
    spelling: Array

    @classmethod
    def frequent(cls, baskets: Baskets, min_count: int) -> Self:
        """Rarest first, which keeps the search narrow, and then by name, so that no row order matters."""
        by_name = np.array(
            sorted(np.flatnonzero(baskets.counts >= min_count).tolist(), key=baskets.names.__getitem__),
            np.intp,
        )
        order = baskets.counts[by_name].argsort(kind="stable")
        alphabet = pa.array([baskets.names[code] for code in by_name.tolist()], pa.string())
        return cls(baskets, by_name[order], alphabet, order.astype(np.int32))

    @property
    def counts(self) -> Array:
        return self.baskets.counts[self.codes]

    @property
    def is_dense(self) -> bool:
        return bool(_SPARSEST * self.counts.sum() >= len(self.codes) * len(self.baskets))

    def take(self, rows: Array | slice) -> Self:
        """Some of the baskets, with the same ranks."""
        return self._replace(baskets=self.baskets.take(rows))

    def bitsets(self) -> Array:
        from gpudm.association._entries import fill_bitsets

        baskets, shape = self.baskets, (len(self.codes), words_for(len(self.baskets)))
        Allowance(f"bitsets of {shape[0]:,} frequent items", 8 * shape[1]).spend(shape[0], 0)
        bits = aligned_words(shape[0] * shape[1]).reshape(shape)
        fill_bitsets(baskets.offsets, baskets.codes, self.codes, np.zeros(len(baskets.names), np.int64), bits)
        return bits

    def rows(self) -> tuple[Array, Array, Array]:
        """`starts`, `places` and `rows`, as `fill_rows` describes them."""
        from gpudm.association._entries import fill_rows

        baskets, ends = self.baskets, np.append(0, self.counts.cumsum())
        ranks = np.full(len(baskets.names), -1, np.int32)
        ranks[self.codes] = np.arange(len(self.codes))
        starts, places = np.append(0, ends[:-1]), np.empty(ends[-1], np.int64)
        rows = np.empty(ends[-1] + len(baskets) + 1, np.int32)
        fill_rows(
            baskets.offsets, baskets.codes, ranks, starts, places, rows, np.empty(len(baskets), np.int64)
        )
        return starts, places, rows
