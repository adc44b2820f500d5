"""The one tree grower, in Numba. It works depth first, and returns to Python for more room or for Ctrl-C.

The rows of the nodes still to split lie one after another in `items` and `weights`, the next node's last.
Its children's rows replace them, and may outgrow them where C4.5 sends a row down every branch.
"""

from typing import NamedTuple

import numpy as np

from gpudm.backend import Array
from gpudm.classify.trees._arrays import BLEND, LEAF, MISSING_LEVEL, MULTIWAY, STOP, SUBSET, THRESHOLD, Trees
from gpudm.classify.trees._loops.choice import (
    ABOVE,
    BELOW,
    MISSING_SIDE,
    Candidates,
    Growth,
    highest_ratio,
    random_fraction,
    try_column,
)
from gpudm.classify.trees._loops.ranks import Ranked
from gpudm.classify.trees._loops.splits import LOW_HALF, NO_SPLIT, Measure, Scratch, score_of
from gpudm.kernels._numba.jit import inline, kernel

# Entries of `Work.used` and `Work.wanted`. WAITING is the next node to split, or -1.
NODES, VALUES, WORDS, ITEMS, WAITING = range(5)
# A node's four entries in `Work.spans`. NEXT is the node that waits under it.
START, STOP_AT, DEPTH, NEXT = range(4)
_CELLS_PER_CALL = 1 << 27
_TIE = 1e-14  # of a node's weight: scores that differ by no more than their rounding


class Work(NamedTuple):
    used: Array
    wanted: Array
    most_added: Array  # by one split: NODES, WORDS and ITEMS
    random: Array  # (1,) uint64
    items: Array
    weights: Array
    spare_items: Array
    spare_weights: Array
    spans: Array  # (4 * nodes,)
    tallies: Array  # the fixed-point weight behind each value
    classes: Array  # of the node in hand
    edges: Array  # where its children's rows begin and end
    shares: Array  # its children's known weights
    path: Array  # its ancestors, by depth
    constant_at: Array  # by column: the last node where it did not vary, or -1


@kernel
def draw_rows(random: Array, n_draws: int, cumulative: Array, unit: int, weights: Array) -> None:
    """Add `unit` to the weight of each row drawn: by their `cumulative` chances, or evenly if none."""
    for _ in range(n_draws):
        fraction = random_fraction(random)
        row, left = (0 if len(cumulative) else np.int64(fraction * len(weights))), len(cumulative)
        while left > 1:
            half = left >> 1
            row += half * (cumulative[row + half - 1] <= fraction)
            left -= half
        weights[np.uint64(row)] += unit


@inline
def _choose_column(
    table: Ranked,
    measure: Measure,
    growth: Growth,
    node: int,
    items: Array,
    weights: Array,
    by_class: Array,
    work: Work,
    scratch: Scratch,
    candidates: Candidates,
) -> int:
    """-1 for none. As in scikit-learn, a constant column counts as drawn, until one varies."""
    d, depth, order = len(candidates.order), work.spans[4 * node + DEPTH], candidates.order
    work.path[depth] = node
    chosen, best, any_varies, is_drawing = -1, NO_SPLIT, False, growth.max_features < d
    unsplit, weight = score_of(measure, by_class, len(by_class))
    tie, perfect = _TIE * weight, 0.0 if measure.is_entropy else float(weight)
    for drawn in range(d):
        if is_drawing:
            if (drawn >= growth.max_features and any_varies) or best >= perfect - tie:
                break
            other = drawn + np.int64(random_fraction(work.random) * (d - drawn))
            order[drawn], order[other] = order[other], order[drawn]
        column = order[drawn]
        candidates.gain[column] = NO_SPLIT
        above = work.constant_at[column]
        if above >= 0:
            its_depth = work.spans[4 * above + DEPTH]
            if its_depth < depth and work.path[its_depth] == above:
                continue
        to_beat = best + tie
        if not is_drawing and depth > 0 and candidates.at_root[column] > candidates.at_root[chosen]:
            to_beat = best - tie
        score, varies = try_column(
            table, measure, growth, items, weights, by_class, column, to_beat, scratch, candidates
        )
        any_varies |= varies
        if not varies:
            work.constant_at[column] = node
        if depth == 0:
            candidates.at_root[column] = score
        if score > to_beat:
            chosen, best = column, score
    if growth.by_ratio:
        return int(highest_ratio(candidates))
    if growth.min_gain > 0 and best - unsplit < growth.min_gain:
        return -1
    return chosen


@inline
def _part_in_two(
    items: Array, weights: Array, ranks: Array, route: Array, below: int, last: int, work: Work
) -> int:
    """Rows go second by `route`, or with none if below < rank <= last. Keeps order; counts the first."""
    first = second = 0
    for at in range(len(items)):
        item, weight = items[at], weights[at]
        rank = ranks[item & LOW_HALF]
        side = route[rank] if len(route) else (rank > below) & (rank <= last)
        items[np.uint64(first)] = work.spare_items[np.uint64(second)] = item
        weights[np.uint64(first)] = work.spare_weights[np.uint64(second)] = weight
        first, second = first + 1 - side, second + side
    for at in range(second):
        items[np.uint64(first + at)] = work.spare_items[at]
        weights[np.uint64(first + at)] = work.spare_weights[at]
    return first


@inline
def _part_in_many(
    count: int,
    items: Array,
    weights: Array,
    ranks: Array,
    route: Array,
    below: int,
    blended: int,
    branches: int,
    work: Work,
) -> None:
    """As `_part_in_two`, for the first `count` rows. Those of rank `blended` go down every branch."""
    edges, shares, known, n_blended = work.edges, work.shares, 0, 0
    for branch in range(branches):
        edges[branch + 1] = shares[branch] = 0
    for is_moving in range(2):
        for at in range(count):
            rank = ranks[items[at] & LOW_HALF]
            branch = route[rank] if len(route) else rank > below
            if is_moving:
                for side in range(
                    0 if rank == blended else branch, branches if rank == blended else branch + 1
                ):
                    part = max(1, np.int64(weights[at] * (shares[side] / known)))
                    work.spare_items[edges[side + 1]] = items[at]
                    work.spare_weights[edges[side + 1]] = part if rank == blended else weights[at]
                    edges[side + 1] += 1
            elif rank == blended:
                n_blended += 1
            else:
                edges[branch + 1] += 1
                shares[branch] += weights[at]
                known += weights[at]
        before = 0
        for branch in range(0 if is_moving else branches):
            edges[branch + 1], before = before, before + edges[branch + 1] + n_blended
    for at in range(edges[branches]):
        items[at], weights[at] = work.spare_items[at], work.spare_weights[at]


@inline
def _split(
    table: Ranked, growth: Growth, node: int, column: int, work: Work, candidates: Candidates, trees: Trees
) -> int:
    """Write the node's test, and put its rows in order of branch. Returns the number of branches."""
    start, kind, ranks = work.spans[4 * node + START], table.kinds[column], table.ranks[column]
    count, values = work.spans[4 * node + STOP_AT] - start, table.values[table.starts[column] :]
    items, weights, words = work.items[start:], work.weights[start:], trees.words[work.used[WORDS] :]
    missing_rank = table.starts[column + 1] - table.starts[column]
    route = candidates.route[: 0 if kind == THRESHOLD else missing_rank + 1]
    below, missing = candidates.found[column, BELOW], candidates.found[column, MISSING_SIDE]
    operand, branches = float(work.used[WORDS]), 2
    if kind == THRESHOLD:
        low, above = values[below], candidates.found[column, ABOVE]
        operand = np.inf if above == missing_rank else low / 2 + values[above] / 2
        if above != missing_rank and not low <= operand < values[above]:
            operand = low
    elif kind == SUBSET:
        n_words, missing = (table.n_levels[column] + 63) >> 6, route[missing_rank]
        for at in range(n_words):
            words[at] = 0
        for rank in range(missing_rank):
            words[np.int64(values[rank]) >> 6] |= route[rank] << (np.int64(values[rank]) & 63)
        work.used[WORDS] += n_words
    else:
        for rank in range(len(route)):
            route[rank] = -1
        for at in range(count):
            route[ranks[items[at] & LOW_HALF]] = 0
        branches = 0
        for rank in range(len(route) - growth.by_ratio):
            if route[rank] == 0:
                words[branches] = MISSING_LEVEL if rank == missing_rank else np.int64(values[rank])
                route[rank], branches = branches, branches + 1
        missing = route[missing_rank] if route[missing_rank] >= 0 else STOP
        work.used[WORDS] += branches
    if kind == MULTIWAY or growth.by_ratio:
        blended = missing_rank if growth.by_ratio else -1
        _part_in_many(count, items, weights, ranks, route, below, blended, branches, work)
    else:
        last = missing_rank - 1 + missing
        work.edges[1], work.edges[2] = (
            _part_in_two(items[:count], weights, ranks, route, below, last, work),
            count,
        )
    trees.kind[node], trees.column[node], trees.operand[node] = kind, column, operand
    trees.child[node], trees.branches[node] = work.used[NODES], branches
    trees.missing[node] = BLEND if growth.by_ratio else missing
    return branches


@inline
def _add_leaf(
    growth: Growth, start: int, stop: int, depth: int, k: int, work: Work, sums: Array, trees: Trees
) -> None:
    """A node for these rows. If it may split, it waits, and its classes are numbered afresh."""
    items, weights = work.items[start:stop], work.weights[start:stop]
    for at in range(k):
        sums[at] = 0
    weight, node, first = 0, work.used[NODES], work.used[VALUES]
    second = 0
    for at in range(len(items)):
        weight += weights[at]
        second += weights[at] & -(items[at] >> 32)
    if k == 2:  # sums in registers do not wait for memory
        sums[0], sums[1] = weight - second, second
    else:
        for at in range(len(items)):
            sums[np.uint64(items[at] >> 32)] += weights[at]
    present = 0
    for at in range(k):
        place, tally = np.uint64(first + present), sums[at]
        work.tallies[place], trees.value[place] = tally, tally / weight
        trees.value_output[place] = work.classes[at]
        sums[at] = present << 32
        present += tally > 0
    trees.kind[node], trees.column[node], trees.operand[node], trees.child[node] = LEAF, 0, np.inf, node
    trees.branches[node], trees.missing[node], trees.weight[node] = 0, 0, weight / growth.case
    trees.value_start[node + 1] = work.used[VALUES] = first + present
    work.used[NODES] += 1
    is_large = len(items) >= max(growth.min_rows_to_split, 2 * growth.min_rows)
    if present > 1 and depth < growth.max_depth and is_large and weight >= 2 * growth.min_weight:
        span = work.spans[4 * node :]
        span[START], span[STOP_AT], span[DEPTH], span[NEXT] = start, stop, depth, work.used[WAITING]
        work.used[WAITING] = node
        for at in range(len(items) if present < k else 0):
            items[at] = sums[np.uint64(items[at] >> 32)] | (items[at] & LOW_HALF)


@kernel
def grow(
    table: Ranked,
    labels: Array,
    measure: Measure,
    growth: Growth,
    work: Work,
    scratch: Scratch,
    candidates: Candidates,
    trees: Trees,
) -> None:
    """Go on with a tree. With no nodes yet, begin with the rows whose `work.weights` are positive."""
    used, wanted, cells = work.used, work.wanted, 0
    while used[NODES] == 0 or (used[WAITING] >= 0 and cells < _CELLS_PER_CALL):
        if used[NODES] == 0:
            start, depth, k, branches, count = 0, 0, growth.n_classes, 1, 0
            for row in range(len(labels)):
                weight = work.weights[row]
                work.items[np.uint64(count)], work.weights[np.uint64(count)] = labels[row] << 32 | row, weight
                count += weight > 0
            work.edges[1] = count
            for at in range(k):
                work.classes[at] = at
        else:
            node = used[WAITING]
            start, stop = work.spans[4 * node + START], work.spans[4 * node + STOP_AT]
            first, depth = trees.value_start[node], work.spans[4 * node + DEPTH] + 1
            k, most = trees.value_start[node + 1] - first, work.most_added
            wanted[NODES], wanted[VALUES] = used[NODES] + most[NODES], used[VALUES] + most[NODES] * k
            wanted[WORDS] = used[WORDS] + most[WORDS]
            wanted[ITEMS] = stop + min(most[ITEMS], (stop - start) * most[NODES])
            if wanted[NODES] > len(trees.kind) or wanted[VALUES] > len(trees.value):
                return
            if wanted[WORDS] > len(trees.words) or wanted[ITEMS] > len(work.items):
                return
            used[WAITING], cells = (
                work.spans[4 * node + NEXT],
                cells + (stop - start + 16) * growth.max_features,
            )
            items, weights, by_class = (
                work.items[start:stop],
                work.weights[start:stop],
                work.tallies[first : first + k],
            )
            column = _choose_column(
                table, measure, growth, node, items, weights, by_class, work, scratch, candidates
            )
            if column < 0:
                continue
            branches = _split(table, growth, node, column, work, candidates, trees)
            for at in range(k):
                work.classes[at] = trees.value_output[first + at]
        for branch in range(branches):
            low, high = start + work.edges[branch], start + work.edges[branch + 1]
            _add_leaf(growth, low, high, depth, k, work, scratch.left, trees)
