"""The best split of one node's rows on one column, in Numba.

Weights are int64 fixed point, so every sum and difference of them is exact in any order. A row's `item` is
its class (numbered among the node's own `k`) << 32 | its row number. A split's score is minus the weighted
impurity of its branches, up to a constant.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros

from gpudm.backend import Array
from gpudm.kernels._numba.branchless import pick
from gpudm.kernels._numba.jit import inline

LOW_HALF = (1 << 32) - 1
NO_SPLIT = -np.inf
MOST_DIGIT_BITS = 11
_COMPARED_KEYS = 48
_ENUMERATED_LEVELS = 10
_COPIES, _ROWS_PER_COPIED_CELL = 4, 4


class Measure(NamedTuple):
    is_entropy: bool  # else Gini's
    shift: int
    logs: Array  # log2 of the first whole numbers, and 0 for 0; looked up by weight >> shift


class Scratch(NamedTuple):
    histogram: Array  # (bins * k,) weights, all 0 between uses
    counts: Array  # (bins,) rows, all 0 between uses
    bins: Array  # the ranks that occur, ascending
    keys: Array  # rank << 32 | position
    spare: Array  # as long as `keys`
    digits: Array  # (1 << MOST_DIGIT_BITS,)
    total: Array  # (k,) by class: the weight that the branches share
    absent: Array  # (k,) by class: the weight of the rows that miss the column
    left: Array  # (k,)


class Limits(NamedTuple):
    """The least that a branch may hold."""

    rows: int
    weight: int


@inline
def bits(measure: Measure, weight: int) -> float:
    """weight * log2(weight), with the logarithm in any one unit."""
    whole = weight >> measure.shift
    if whole << measure.shift == weight and whole < len(measure.logs):
        return float(weight * measure.logs[np.uint64(whole)])
    return float(weight * (np.log2(np.float64(weight)) - measure.shift))


@inline
def score_of(measure: Measure, by_class: Array, k: int) -> tuple[float, int]:
    """The score of one branch, and its weight."""
    score, weight = 0.0, 0
    for at in range(k):
        weight += by_class[at]
        score += bits(measure, by_class[at]) if measure.is_entropy else float(by_class[at]) ** 2
    return (score - bits(measure, weight) if measure.is_entropy else score / weight), weight


@inline
def _score_of_two(measure: Measure, left: Array, total: Array, k: int, on_left: int, on_right: int) -> float:
    first = second = 0.0
    if measure.is_entropy:
        for at in range(k):
            first += bits(measure, left[at])
            second += bits(measure, total[at] - left[at])
        return float((first - bits(measure, on_left)) + (second - bits(measure, on_right)))
    for at in range(k):
        near, far = float(left[at]), float(total[at] - left[at])
        first += near * near
        second += far * far
    return (first * on_right + second * on_left) / (float(on_left) * on_right)


@inline
def tally_absent(items: Array, weights: Array, ranks: Array, missing_rank: int, absent: Array) -> int:
    count = 0
    for at in range(len(absent)):
        absent[at] = 0
    for at in range(len(items)):
        is_missing = ranks[items[at] & LOW_HALF] == missing_rank
        absent[np.uint64(items[at] >> 32)] += weights[at] * is_missing
        count += is_missing
    return count


@inline
def fill_bins(
    items: Array, weights: Array, ranks: Array, n_bins: int, k: int, counts_rows: bool, scratch: Scratch
) -> int:
    """One bin for each rank. Returns how many occur. Unless it `counts_rows`, each counts as one row."""
    histogram, size = scratch.histogram, n_bins * k
    # Adding to a cell waits for the last sum in it, so many rows in few cells take turns among copies.
    stride = size * (len(items) >= _ROWS_PER_COPIED_CELL * size and _COPIES * size <= len(histogram))
    if counts_rows:
        for at in range(len(items)):
            scratch.counts[ranks[items[at] & LOW_HALF]] += 1
    for at in range(len(items)):
        item = items[at]
        rank = ranks[item & LOW_HALF]
        histogram[np.uint64(rank * k + (item >> 32) + (at & (_COPIES - 1)) * stride)] += weights[at]
        if not counts_rows:
            scratch.counts[rank] = 1
    for at in range(stride):
        for copy in range(1, _COPIES):
            histogram[at] += histogram[np.uint64(at + copy * stride)]
            histogram[np.uint64(at + copy * stride)] = 0
    found = 0
    for rank in range(n_bins):
        scratch.bins[np.uint64(found)] = rank
        found += scratch.counts[rank] != 0
    return found


@inline
def clear_bins(found: int, n_bins: int, k: int, scratch: Scratch) -> None:
    if n_bins * (k + 1) <= 32 * found + 256:
        for at in range(n_bins * k):
            scratch.histogram[at] = 0
        for at in range(n_bins):
            scratch.counts[at] = 0
        return
    for at in range(k):  # the outer loop, or the compiler would call memset for each short bin
        for place in range(found):
            scratch.histogram[np.uint64(scratch.bins[place] * k + at)] = 0
            scratch.counts[scratch.bins[place]] = 0


@inline
def _sort_keys(count: int, low: int, high: int, scratch: Scratch) -> bool:
    """Their high halves are `low` to `high`, and their low ones ascend. True if they end in `spare`."""
    source, target = scratch.keys[:count], scratch.spare[:count]
    if count <= _COMPARED_KEYS:
        for at in range(count):
            key, below = source[at], 0
            for other in range(count):
                below += source[other] < key
            target[np.uint64(below)] = key
        return True
    span = 64 - leading_zeros((high - low) | 1)
    widest = min(MOST_DIGIT_BITS, 64 - leading_zeros(count))
    passes = (span + widest - 1) // widest
    width, base = (span + passes - 1) // passes, low << 32
    digits, mask = scratch.digits[: 1 << width], (1 << width) - 1
    for turn in range(passes):
        shift, before = 32 + turn * width, 0
        for at in range(len(digits)):
            digits[at] = 0
        for at in range(count):
            digits[np.uint64((source[at] - base) >> shift & mask)] += 1
        for at in range(len(digits)):
            digits[at], before = before, before + digits[at]
        for at in range(count):
            digit = np.uint64((source[at] - base) >> shift & mask)
            target[digits[digit]] = source[at]
            digits[digit] += 1
        source, target = target, source
    return bool(passes & 1)


@inline
def sort_rows(items: Array, ranks: Array, scratch: Scratch) -> tuple[int, bool]:
    """How many keys it sorted, which is none if all rows have one rank, and whether they are in `spare`."""
    low, high = LOW_HALF, 0
    for at in range(len(items)):
        rank: Array = np.int64(ranks[items[at] & LOW_HALF])
        scratch.keys[at] = rank << 32 | at
        low, high = min(low, rank), max(high, rank)
    count = len(items) * (low < high)
    return count, _sort_keys(count, low, high, scratch)


@inline
def best_cut(
    measure: Measure,
    limits: Limits,
    items: Array,
    weights: Array,
    keys: Array,
    steps: int,
    k: int,
    n_left: int,
    scratch: Scratch,
) -> tuple[float, int, int, int]:
    """Move `steps` sorted keys, or bins if there are no keys, to `scratch.left`, which has `n_left` rows.

    Returns the best score, its last step, its left weight, and the number of cuts allowed.
    """
    left, total = scratch.left, scratch.total
    on_left = weight = 0
    for at in range(k):
        on_left, weight = on_left + left[at], weight + total[at]
    best, best_step, best_left, n_cuts = NO_SPLIT, 0, 0, 0
    for step in range(steps):
        if len(keys):
            place = keys[step] & LOW_HALF
            left[np.uint64(items[place] >> 32)] += weights[place]
            on_left, n_left = on_left + weights[place], n_left + 1
            is_cut = keys[step] >> 32 != keys[step + 1] >> 32
        else:
            rank = scratch.bins[step]
            for at in range(k):
                moved = scratch.histogram[np.uint64(rank * k + at)]
                left[at] += moved
                on_left += moved
            n_left, is_cut = n_left + scratch.counts[rank], True
        if (
            is_cut
            and min(n_left, len(items) - n_left) >= limits.rows
            and min(on_left, weight - on_left) >= limits.weight
        ):
            score = _score_of_two(measure, left, total, k, on_left, weight - on_left)
            is_better, n_cuts = score > best, n_cuts + 1
            best_step, best_left = pick(is_better, step, best_step), pick(is_better, on_left, best_left)
            best = max(best, score)
    return best, best_step, best_left, n_cuts


@inline
def score_of_bins(
    measure: Measure, limits: Limits, found: int, k: int, scratch: Scratch
) -> tuple[float, float]:
    """A branch for each bin, of which two must be heavy enough: its score, and the `bits` of its weights."""
    score, spread, heavy = 0.0, 0.0, 0
    for place in range(found):
        part, weight = score_of(measure, scratch.histogram[scratch.bins[place] * k :], k)
        score, spread, heavy = score + part, spread + bits(measure, weight), heavy + (weight >= limits.weight)
    return (score if heavy >= 2 else NO_SPLIT), spread


@inline
def best_subset(
    measure: Measure,
    limits: Limits,
    n: int,
    found: int,
    k: int,
    to_beat: float,
    scratch: Scratch,
    route: Array,
) -> float:
    """Part the bins in two. If their score is over `to_beat`, `route` gives their sides: 1 is lighter.

    With two classes the best parting cuts the bins in order of one class's share (Breiman and others, 1984).
    With more, all partings of a few bins are tried, or else the cuts in the order of each class's share.
    """
    left, total, bins, histogram = scratch.left, scratch.total, scratch.bins, scratch.histogram
    tries_all, best = k > 2 and found <= _ENUMERATED_LEVELS, NO_SPLIT
    for leading in range(1 if tries_all or k == 2 else k):
        weight = 0
        for place in range(found):
            in_bin = 0
            for at in range(k):
                in_bin += histogram[np.uint64(bins[place] * k + at)]
            share = histogram[np.uint64(bins[place] * k + leading)] / in_bin
            scratch.keys[place] = np.int64(share * (LOW_HALF >> 1)) << 32 | place
            weight += in_bin
        order = scratch.spare if _sort_keys(found, 0, LOW_HALF >> 1, scratch) else scratch.keys
        for at in range(k):
            left[at] = 0
        on_left = n_left = best_step = best_left = 0
        for step in range(1, 1 << (found - 1) if tries_all else found):
            # Gray's code visits every subset by moving one bin at a time.
            place = trailing_zeros(step) if tries_all else step - 1
            sign = -1 if tries_all and (step >> (place + 1)) & 1 else 1
            rank = bins[order[place] & LOW_HALF]
            for at in range(k):
                moved = sign * histogram[np.uint64(rank * k + at)]
                left[at] += moved
                on_left += moved
            n_left += sign * scratch.counts[rank]
            if min(n_left, n - n_left) >= limits.rows and min(on_left, weight - on_left) >= limits.weight:
                score = _score_of_two(measure, left, total, k, on_left, weight - on_left)
                if score > best:
                    best, best_step, best_left = score, step, on_left
        if best_step and best > to_beat:
            for rank in range(len(route)):
                route[rank] = 0
            for place in range(found):
                is_left = ((best_step ^ best_step >> 1) >> place) & 1 == 1 if tries_all else place < best_step
                route[bins[order[place] & LOW_HALF]] = is_left == (2 * best_left < weight)
    return best
