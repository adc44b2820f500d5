"""Tables in 8-bit codes, and whether scanning all their pairs costs less than walking the tree."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpudm.backend import Array
from gpudm.kernels._numba.int8_screen import (
    SPEEDUP,
    Codes,
    Panels,
    all_bounds,
    can_code,
    coding_frame,
    encode,
    squared_limit,
    to_panels,
)
from gpudm.kernels._numba.jit import inline_sum, kernel
from gpudm.kernels._numba.panels import read_only
from gpudm.kernels.column_bounds import ColumnBounds
from gpudm.kernels.dispatch import Memo
from gpudm.kernels.k_nearest.splits import WIDE, split_rows
from gpudm.kernels.k_nearest.tree import Tree, build_tree
from gpudm.kernels.k_nearest.walk import in_frame, rows_per_leaf
from gpudm.kernels.rounding import FLOAT32, dot_error

_PROBES = 32
_THINNING = 8
_FEWEST_ROWS, _FEWEST_CELLS = 1024, 200_000  # a smaller table does not repay the trial
# Measured costs, in float32 products.
_PER_PAIR = 7  # putting a pair's bound together
_PER_HIT = 20  # counting a row that is surely within a radius
_PER_CANDIDATE = 15_000, 30  # listing and measuring a row that the bounds leave open: fixed, and by column
_PER_QUERY_OF_TREE = 2000  # by column: sorting the query into a panel


class CodedPair(NamedTuple):
    queries: Array
    references: Array
    scale: float
    codes: Codes  # of the queries
    panels: Panels  # of the references
    is_mutual: bool  # whether they are one table


def is_same_table(queries: Array, references: Array) -> bool:
    return bool(queries.__array_interface__ == references.__array_interface__)


def _shift(references: Array, bounds: ColumnBounds, memo: Memo) -> Array:
    if "coding" not in memo:
        memo["coding"] = coding_frame(references, bounds)
    return memo["coding"]


def coded_pair(queries: Array, references: Array, bounds: ColumnBounds, memo: Memo) -> CodedPair:
    shift = _shift(references, bounds, memo)
    codes, is_mutual = encode(queries, shift), is_same_table(queries, references)
    if "panels" not in memo:
        memo["panels"] = to_panels(codes if is_mutual else encode(references, shift))
    return CodedPair(read_only(queries), read_only(references), shift[-1], codes, memo["panels"], is_mutual)


class _Trial(NamedTuple):
    """A few references, as probes, beside an even sample of the others. All are squares, in the frame."""

    lower: Array  # (probes, sample) bounds of the 8-bit screen
    upper: Array
    gaps: Array  # (probes, leaves) bounds of the sample's tree
    leaf_shares: Array
    scale: float


def _try_both(references: Array, shift: Array) -> _Trial:
    """The sample's leaves are thinned as its rows are, so that they cover what the table's would."""
    n, d = references.shape
    drawn = np.random.default_rng(0).choice(n, _PROBES + n // _THINNING, replace=False, shuffle=True)
    probes, sample = references[drawn[:_PROBES]], references[np.sort(drawn[_PROBES:])]
    lower, upper = all_bounds(encode(probes, shift), encode(sample, shift))
    probes, sample = (in_frame(rows, shift, np.float32) for rows in (probes, sample))
    leaf_rows = rows_per_leaf(d) // _THINNING
    tree = build_tree(sample, split_rows(sample, leaf_rows), leaf_rows, dot_error(d, FLOAT32))
    leaves = np.flatnonzero(tree.child == 0)
    gaps = np.empty((_PROBES, len(leaves)))
    _leaf_gaps(probes, tree, leaves, gaps)
    return _Trial(lower, upper, gaps, (tree.stop - tree.start)[leaves] / len(sample), shift[-1])


@inline_sum
def _gap(probes: Array, probe: int, tree: Tree, leaf: int) -> float:
    to_box = to_centre = np.float32(0)
    for feature in range(probes.shape[1]):
        value = probes[probe, feature]
        to_box += (value - min(max(value, tree.low[leaf, feature]), tree.high[leaf, feature])) ** 2
        to_centre += (value - tree.centre[leaf, feature]) ** 2
    return float(max(to_box, max(math.sqrt(to_centre) - tree.radius[leaf], 0) ** 2))


@kernel
def _leaf_gaps(probes: Array, tree: Tree, leaves: Array, gaps: Array) -> None:
    for at, leaf in enumerate(leaves):
        for probe in range(len(probes)):
            gaps[probe, at] = _gap(probes, probe, tree, leaf)


def _costs(trial: _Trial, n: int, d: int, k: int, radii: Sequence[float]) -> tuple[float, float]:
    """For each query: the tree's walk, and the scan's work on the rows that pass its screen."""
    reach: Array
    unsure: Array
    if k:
        rank = k // _THINNING
        reach = np.partition((trial.lower + trial.upper) / 2, rank, axis=1)[:, rank, None]
        inside, unsure = 0.0, np.count_nonzero(trial.lower <= reach) / (_PROBES * (rank + 1)) * k - k
    else:
        limits = [squared_limit(radius, trial.scale) for radius in radii]
        reach, inside = max(limits), n * sum(np.mean(trial.upper <= limit) for limit in limits)
        unsure = n * sum(np.mean(trial.lower <= limit) for limit in limits) - inside
    # A panel's queries visit what any of them needs.
    visited = np.mean(np.minimum(2 * (trial.gaps <= reach) @ trial.leaf_shares, 1))
    walking = visited * n * (d + 2) + _PER_QUERY_OF_TREE * d
    return walking, inside * _PER_HIT + unsure * (_PER_CANDIDATE[0] + _PER_CANDIDATE[1] * d)


def scan_pays(
    queries: Array,
    references: Array,
    p: float,
    bounds: ColumnBounds,
    memo: Memo,
    *,
    k: int = 0,
    radii: Sequence[float] = (),
) -> bool:
    """Whether the scan should beat the tree, at finding k neighbours or else at testing the radii.

    The tree wins where it skips most rows, and where 8 bits are too coarse to tell near rows apart.
    """
    n, d = references.shape
    if p != 2 or not can_code(references, WIDE + 1) or n < _FEWEST_ROWS or n * d < _FEWEST_CELLS:
        return False
    if "trial" not in memo:
        memo["trial"] = _try_both(references, _shift(references, bounds, memo))
    key = f"costs {k} {radii}"
    if key not in memo:
        memo[key] = _costs(memo["trial"], n, d, k, radii)
    walking, verifying = memo[key]
    pairs = n / 2 if is_same_table(queries, references) else n
    return bool(pairs * (d / SPEEDUP + _PER_PAIR) + verifying < walking)
