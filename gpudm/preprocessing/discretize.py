"""Discretisation of numbers into ordered bins."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal

from gpudm.backend import Array, namespace
from gpudm.backend.ops import arange
from gpudm.core import register
from gpudm.core.columns import Column
from gpudm.core.estimator import UnusedSeed
from gpudm.preprocessing._bins import BinCount, BinStep


@register("discretize")
@dataclass(eq=False, repr=False, kw_only=True)
class KBinsDiscretizer(BinStep):
    """Replace each value by the number of its bin, or by a column of 0 and 1 for each bin.

    The edges come from all rows, not from a sample, and no bin is too narrow to count. Missing values
    stay missing, or with 'onehot' give zeros.

    Parameters
    ----------
    encode : 'ordinal' or 'onehot', default='ordinal'
        Whether a column becomes its bin's number, or a column for each bin.
    """

    n_bins: BinCount = field(default=5, kw_only=False)
    encode: Literal["ordinal", "onehot"] = "ordinal"
    random_state: UnusedSeed = None

    def _transform(self, tile: Array) -> Array:
        xp = namespace(tile)
        bins = [self._bins_of(tile[:, at], at)[:, None] for at in range(tile.shape[1])]
        is_missing = xp.isnan(tile)
        if self.encode == "ordinal":
            return xp.where(is_missing, xp.nan, xp.astype(xp.concat(bins, axis=1), tile.dtype))
        flags = [
            (one == arange(len(self.bin_edges_[at]) - 1, one)) & ~is_missing[:, at : at + 1]
            for at, one in enumerate(bins)
        ]
        return xp.concat(flags, axis=1)

    def _made(self) -> list[Column]:
        binned = [
            Column(column.name, "ordinal", _names(edges))
            for column, edges in zip(self._chosen_columns, self.bin_edges_, strict=True)
        ]
        if self.encode == "ordinal":
            return binned
        return [Column(f"{one.name}={level}", "asymmetric_binary") for one in binned for level in one.levels]

    def _origins(self) -> list[int]:
        if self.encode == "ordinal":
            return self.chosen_
        return [at for at, edges in zip(self.chosen_, self.bin_edges_, strict=True) for _ in edges[1:]]


def _names(edges: Array) -> tuple[str, ...]:
    """With as few digits as tell the edges apart."""
    spellings = ([f"{edge:.{digits}g}" for edge in edges] for digits in (6, 10, 17))
    words = next(words for words in spellings if len(set(words)) == len(set(edges.tolist())))
    return tuple(f"{low} to {high}" for low, high in pairwise(words))
