"""Which column splits a node, in Numba: the best score, or C4.5's gain ratio."""

from typing import NamedTuple

import numpy as np

from gpudm.backend import Array
from gpudm.classify.trees._arrays import LEAF, MULTIWAY, SUBSET, THRESHOLD
from gpudm.classify.trees._loops.ranks import Ranked
from gpudm.classify.trees._loops.splits import (
    NO_SPLIT,
    Limits,
    Measure,
    Scratch,
    best_cut,
    best_subset,
    bits,
    clear_bins,
    fill_bins,
    score_of,
    score_of_bins,
    sort_rows,
    tally_absent,
)
from gpudm.kernels._numba.jit import inline

# A candidate's integers: the ranks on either side of a threshold, and the branch of missing values.
BELOW, ABOVE, MISSING_SIDE = range(3)
_BINS_PER_ROW = 8  # with more, sorting the rows is quicker than passing over empty bins
# Quinlan's constants: the slack on the average gain, and the most cases that a threshold must cut off.
_GAIN_SLACK, _MOST_CASES = 1e-3, 25
_ROUNDING = 1e-9


class Growth(NamedTuple):
    by_ratio: bool  # C4.5: the gain ratio of the known rows chooses, and the others go down every branch
    max_depth: int
    max_features: int
    min_rows_to_split: int
    min_rows: int  # in a branch
    min_weight: int  # in a branch
    min_gain: float  # in score
    case: float  # the fixed-point weight of one row of weight 1
    n_classes: int


class Candidates(NamedTuple):
    """By column."""

    order: Array  # shuffled as columns are drawn
    found: Array  # (d, 3)
    gain: Array
    ratio: Array
    at_root: Array  # the score there, which settles ties further down
    route: Array  # by rank: the branch under the best categorical split


@inline
def random_bits(state: Array) -> Array:
    """SplitMix64."""
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    mixed = (state[0] ^ (state[0] >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return mixed ^ (mixed >> np.uint64(31))


@inline
def random_fraction(state: Array) -> float:
    return float(np.int64(random_bits(state) >> np.uint64(11)) * 2.0**-53)


@inline
def try_column(
    table: Ranked,
    measure: Measure,
    growth: Growth,
    items: Array,
    weights: Array,
    by_class: Array,
    column: int,
    to_beat: float,
    scratch: Scratch,
    candidates: Candidates,
) -> tuple[float, bool]:
    """Record the column's best split among `candidates`. Returns its score, and whether the column varies."""
    n, k, kind, ranks = len(items), len(by_class), table.kinds[column], table.ranks[column]
    missing_rank = table.starts[column + 1] - table.starts[column]
    n_bins, keys, found = missing_rank + 1, scratch.keys[:0], 0
    if kind == LEAF:
        return NO_SPLIT, False
    if kind != THRESHOLD or (n_bins <= _BINS_PER_ROW * n + 32 and n_bins * k <= len(scratch.histogram)):
        found = fill_bins(items, weights, ranks, n_bins, k, growth.min_rows > 1, scratch)
    else:
        count, is_in_spare = sort_rows(items, ranks, scratch)
        keys = (scratch.spare if is_in_spare else scratch.keys)[:count]
    if found < 2 and not len(keys):
        clear_bins(found, n_bins * found, k, scratch)
        return NO_SPLIT, False

    n_absent = weight = known = 0
    if table.n_missing[column]:
        n_absent = tally_absent(items, weights, ranks, missing_rank, scratch.absent[:k])
    for at in range(k):
        scratch.left[at] = 0
        scratch.total[at] = by_class[at] - scratch.absent[at] * (growth.by_ratio and n_absent > 0)
        weight, known = weight + by_class[at], known + scratch.total[at]
    limits, score, spread, n_cuts = Limits(growth.min_rows, growth.min_weight), NO_SPLIT, 0.0, 1
    if kind == SUBSET:
        score = best_subset(measure, limits, n, found, k, to_beat, scratch, candidates.route[:n_bins])
    elif kind == MULTIWAY:
        score, spread = score_of_bins(measure, limits, found - (n_absent > 0 and growth.by_ratio), k, scratch)
    else:
        if growth.by_ratio:
            tenth = min(0.1 * known / growth.n_classes, _MOST_CASES * growth.case)
            limits = Limits(1, max(growth.min_weight, int(tenth * (1 - _ROUNDING))))
        n_known = n - n_absent if len(keys) else found - (n_absent > 0)
        sides = 2 if n_absent and not growth.by_ratio else 1
        for side in range(sides):  # missing rows on the right, where they may stand alone; then on the left
            for at in range(k * side):
                scratch.left[at] = scratch.absent[at]
            steps, n_left = n_known - 1 + (sides - side == 2), n_absent * side
            if k == 2:  # compiled apart, without its loops over the classes
                cut = best_cut(measure, limits, items, weights, keys, steps, 2, n_left, scratch)
            else:
                cut = best_cut(measure, limits, items, weights, keys, steps, k, n_left, scratch)
            if cut[0] > score:
                score, step, on_left, n_cuts = cut
                for end in (BELOW, ABOVE):
                    rank = keys[step + end] >> 32 if len(keys) else scratch.bins[step + end]
                    candidates.found[column, end] = rank
                candidates.found[column, MISSING_SIDE] = 1 - side if n_absent else 2 * on_left <= weight
                if growth.by_ratio:
                    spread = bits(measure, on_left) + bits(measure, known - on_left)
    if found:
        clear_bins(found, n_bins, k, scratch)
    if growth.by_ratio and score > NO_SPLIT:
        # Choosing among many thresholds costs their description (Quinlan, 1996).
        gain = score - score_of(measure, scratch.total, k)[0] - np.log2(n_cuts) * growth.case
        if kind == MULTIWAY or gain > _ROUNDING * weight:
            candidates.gain[column] = gain / weight
            candidates.ratio[column] = gain / (bits(measure, weight) - spread - bits(measure, weight - known))
    return score, True


@inline
def highest_ratio(candidates: Candidates) -> int:
    """Among the columns of at least average gain; -1 if none gains."""
    total, count, chosen, best = 0.0, 0, -1, 0.0
    for gain in candidates.gain:
        if gain > NO_SPLIT:
            total, count = total + gain, count + 1
    for column in range(len(candidates.gain) if count else 0):
        if (
            candidates.gain[column] >= total / count - _GAIN_SLACK
            and candidates.ratio[column] > best + _ROUNDING
        ):
            chosen, best = column, candidates.ratio[column]
    return chosen
