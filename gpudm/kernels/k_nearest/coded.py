"""Tables in 8-bit codes, and whether scanning all their pairs costs less than walking the tree."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpudm.backend import Array
from gpudm.kernels._numba.int8_dot import INSTRUCTIONS
from gpudm.kernels._numba.int8_screen import MOST_COLUMNS, Codes, Panels, all_bounds, encode, to_panels
from gpudm.kernels._numba.jit import inline_sum, kernel
from gpudm.kernels._numba.panels import packing, read_only, screen_scale
from gpudm.kernels.dispatch import Memo
from gpudm.kernels.frame import Frame
from gpudm.kernels.k_nearest.splits import WIDE, split_rows
from gpudm.kernels.k_nearest.tree import Tree, build_tree
from gpudm.kernels.k_nearest.walk import _in_frame, _leaf_rows
from gpudm.kernels.rounding import FLOAT32, dot_error

_PROBES = 32
_THINNING = 8
_FEWEST_ROWS = 1024
# Measured costs, in float32 products.
_PER_PAIR = 7  # putting a pair's bound together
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


def coded_pair(queries: Array, references: Array, frame: Frame, memo: Memo) -> CodedPair:
    shift = packing(references, frame.origin, screen_scale(frame, references))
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


def _try_both(references: Array, frame: Frame) -> _Trial:
    """The sample's leaves are thinned as its rows are, so that they cover what the table's would."""
    n, d = references.shape
    shift = packing(references, frame.origin, screen_scale(frame, references))
    drawn = np.random.default_rng(0).choice(n, _PROBES + n // _THINNING, replace=False, shuffle=True)
    probes, sample = references[drawn[:_PROBES]], references[np.sort(drawn[_PROBES:])]
    lower, upper = all_bounds(encode(probes, shift), encode(sample, shift))
    probes, sample = (_in_frame(rows, shift, np.float32) for rows in (probes, sample))
    leaf_rows = _leaf_rows(d) // _THINNING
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


def scan_pays(
    queries: Array,
    references: Array,
    p: float,
    frame: Frame,
    memo: Memo,
    *,
    k: int = 0,
    radii: Sequence[float] = (),
) -> bool:
    """Whether the scan should beat the tree, at finding k neighbours or else at testing the radii.

    The tree wins where it skips most rows, and where 8 bits are too coarse to tell near rows apart.
    """
    n, d = references.shape
    if INSTRUCTIONS is None or p != 2 or not WIDE < d <= MOST_COLUMNS or n < max(_FEWEST_ROWS, 2 * k):
        return False
    key = f"costs {k} {radii}"
    if key not in memo:
        trial = _try_both(references, frame)
        if k:
            rank = k // _THINNING
            reach = np.partition((trial.lower + trial.upper) / 2, rank, axis=1)[:, rank, None]
            open_rows = np.count_nonzero(trial.lower <= reach) / (_PROBES * (rank + 1)) * k - k
        else:
            squares = [min(radius * trial.scale, 1e19) ** 2 for radius in radii]
            cut = sum(np.count_nonzero((trial.lower <= s) & (s < trial.upper)) for s in squares)
            reach, open_rows = max(squares), cut * _THINNING / _PROBES
        # A panel's queries visit what any of them needs.
        visited = np.mean(np.minimum(2 * (trial.gaps <= reach) @ trial.leaf_shares, 1))
        memo[key] = (
            visited * n * (d + 2) + _PER_QUERY_OF_TREE * d,
            open_rows * (_PER_CANDIDATE[0] + _PER_CANDIDATE[1] * d),
        )
    walking, verifying = memo[key]
    pairs = n / 2 if is_same_table(queries, references) else n
    return bool(pairs * (d / INSTRUCTIONS.speedup + _PER_PAIR) + verifying < walking)
