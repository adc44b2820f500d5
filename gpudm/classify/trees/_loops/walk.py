"""Send rows down `Trees`, in Numba. Each row adds up its trees in order, so threads change no bit."""

from typing import NamedTuple

import numpy as np

from gpudm.backend import Array
from gpudm.backend.threads import parallel_map, spans, thread_count
from gpudm.classify.trees._arrays import BLEND, LEAF, MULTIWAY, STOP, SUBSET, Trees
from gpudm.kernels._numba.branchless import pick
from gpudm.kernels._numba.jit import inline, kernel
from gpudm.kernels._numba.simd import prefetch

_BLOCK_ROWS = 8192
_BLOCK_CELLS = 1 << 16
_TASK_WALKS = (1 << 11, 1 << 21)  # fewer do not pay for waking a thread; more would keep Ctrl-C waiting
_MOST_STEPS = 3  # between two sweeps for rows that have reached a leaf
_NODES_PER_ROW = 16
_TREES_BETWEEN_COUNTS = 4


class _Room(NamedTuple):
    """For one block of rows."""

    rows: Array  # those whose answer is still open
    walking: Array  # those of them that are not yet at a leaf
    nodes: Array  # where these are
    ends: Array  # by row
    levels: Array  # by cell: its column's number of them
    codes: Array  # by cell: its level, 0 for a number, -1 if missing or unseen
    forks: Array  # a stack of (node, share)


@inline
def _step(trees: Trees, cells: Array, codes: Array, offset: int, node: Array, is_plain: bool) -> Array:
    """The next node in a binary tree, without a jump that the processor could guess wrongly.

    A plain walk meets only thresholds, and no missing or unseen value.
    """
    cell, operand = np.uint64(offset + trees.column[node]), trees.operand[node]
    branch = np.int64(cells[cell] > operand)
    if not is_plain:
        code, is_subset = codes[cell], trees.kind[node] == SUBSET
        if code < 0:
            return np.uint32(trees.child[node] + trees.missing[node])
        word = trees.words[np.uint64(pick(is_subset, np.int64(operand) + (code >> 6), 0))]
        branch = pick(is_subset, word >> (code & 63) & 1, branch)
    return np.uint32(trees.child[node] + branch)


@inline
def _add_values(trees: Trees, node: Array, share: float, sums: Array, offset: int) -> None:
    at, stop = trees.value_start[node], trees.value_start[np.uint64(node + 1)]
    while at < stop:
        sums[np.uint64(offset + trees.value_output[np.uint64(at)])] += share * trees.value[np.uint64(at)]
        at += 1


@inline
def _walk_together(trees: Trees, root: int, cells: Array, count: int, room: _Room, is_plain: bool) -> None:
    """All open rows take each step in turn, so that their waits for memory overlap."""
    d, walking, nodes = len(trees.n_levels), room.walking, room.nodes
    for at in range(count):
        walking[at], nodes[at] = room.rows[at], root
    steps = 2  # most rows of an easy table end near the root
    while count:
        for _ in range(steps):
            for at in range(count):
                nodes[at] = _step(trees, cells, room.codes, walking[at] * d, nodes[at], is_plain)
        kept = 0
        for at in range(count):
            row, node = walking[at], nodes[at]
            walking[np.uint64(kept)], nodes[np.uint64(kept)], room.ends[row] = row, node, node
            kept += trees.kind[node] != LEAF
        count, steps = kept, min(steps + 1, _MOST_STEPS)


@inline
def _branch(trees: Trees, cells: Array, codes: Array, offset: int, node: int) -> Array:
    """Of any node: a branch, STOP or BLEND."""
    cell = offset + trees.column[node]
    if trees.kind[node] == LEAF:
        return STOP
    if trees.kind[node] != MULTIWAY:
        return np.int64(np.int32(_step(trees, cells, codes, offset, node, False) - trees.child[node]))
    if np.isnan(cells[cell]):
        return np.int64(trees.missing[node])
    first, low, left = int(trees.operand[node]), 0, np.int64(trees.branches[node])
    while left > 1:
        half = left >> 1
        low, left = pick(trees.words[first + low + half] <= codes[cell], low + half, low), left - half
    return low if trees.words[first + low] == codes[cell] else STOP


@inline
def _walk_alone(trees: Trees, root: int, cells: Array, row: int, room: _Room, sums: Array) -> None:
    forks = room.forks
    forks[0], forks[1], top = root, 1.0, 2
    while top:
        top -= 2
        node, share, branch = int(forks[top]), forks[top + 1], 0
        while branch >= 0:
            branch = _branch(trees, cells, room.codes, row * len(trees.n_levels), node)
            node = trees.child[node] + branch if branch >= 0 else node
        if branch == BLEND:
            for child in range(trees.child[node], trees.child[node] + trees.branches[node]):
                forks[top], forks[top + 1] = child, share * trees.weight[child] / trees.weight[node]
                top += 2
        else:
            _add_values(trees, node, share, sums, row * trees.n_outputs)


@inline
def _leader(sums: Array, start: int, stop: int) -> tuple[int, float]:
    """Where the first highest of some sums is, and its lead."""
    winner, highest, second, at = start, sums[np.uint64(start)], 0.0, start + 1
    while at < stop:
        total = sums[np.uint64(at)]
        winner, second = pick(total > highest, at, winner), max(second, min(highest, total))
        highest, at = max(highest, total), at + 1
    return winner, highest - second


@inline
def _read_codes(cells: Array, levels: Array, codes: Array) -> None:
    for at in range(len(cells)):
        x, is_coded = cells[at], levels[at] > 0
        is_known = (x == x) & (((x >= 0) & (x < levels[at])) | (not is_coded))
        codes[at] = np.int32(x if is_known & is_coded else is_known - 1)


@inline
def _fetch(array: Array, start: int, stop: int) -> None:
    for at in range(start, stop, 64 // array.itemsize):
        prefetch(array, at)


@inline
def _fetch_tree(trees: Trees, tree: int, n_rows: int) -> None:
    """A large forest is out of the cache, and reading a tree in order is quicker than as rows reach it."""
    start, stop = trees.roots[tree], trees.roots[min(tree + 1, len(trees.roots) - 1)]
    if stop - start < _NODES_PER_ROW * n_rows:
        _fetch(trees.column, start, stop)
        _fetch(trees.operand, start, stop)
        _fetch(trees.child, start, stop)
        _fetch(trees.kind, start, stop)
        _fetch(trees.value_start, start, stop)
        _fetch(trees.value_output, trees.value_start[start], trees.value_start[stop])
        _fetch(trees.value, trees.value_start[start], trees.value_start[stop])


@kernel
def _walk(trees: Trees, cells: Array, sums: Array, winners: Array, room: _Room) -> bool:
    """Fill `sums`, or else `winners`, with `sums` as room for one block. False if a cell is infinite."""
    d, width, n_trees, rows = len(trees.n_levels), trees.n_outputs, len(trees.roots), room.rows
    n, has_codes = len(cells) // d, trees.branching == MULTIWAY
    for levels in trees.n_levels:
        has_codes |= levels > 0
    reads_leaves = len(winners) > 0 and n_trees == 1 and trees.branching != MULTIWAY
    for start in range(0, n, len(rows)):
        size = count = min(len(rows), n - start)
        here = cells[start * d : (start + size) * d]
        totals = sums[: size * width] if len(winners) else sums[start * width : (start + size) * width]
        has_gaps = False
        for at in range(len(here)):
            has_gaps |= here[at] - here[at] != 0
        for at in range(len(here) if has_gaps else 0):
            if np.isinf(here[at]):
                return False
        if has_gaps or has_codes:
            _read_codes(here, room.levels, room.codes)
        for at in range(0 if reads_leaves else len(totals)):
            totals[at] = 0.0
        for at in range(size):
            rows[at] = at
        for tree in range(n_trees):
            if trees.branching == MULTIWAY:
                for at in range(count):
                    _walk_alone(trees, trees.roots[tree], here, rows[at], room, totals)
                continue
            _fetch_tree(trees, tree, count)
            if has_gaps or has_codes:
                _walk_together(trees, trees.roots[tree], here, count, room, False)
            else:
                _walk_together(trees, trees.roots[tree], here, count, room, True)
            for at in range(0 if reads_leaves else count):
                _add_values(trees, room.ends[rows[at]], 1.0, totals, rows[at] * width)
            past_half = tree - n_trees // 2
            if (
                len(winners)
                and not reads_leaves
                and past_half >= 0
                and past_half % _TREES_BETWEEN_COUNTS == 0
            ):
                kept = 0  # a tree adds at most 1 to any class, so a longer lead than trees to come is final
                for at in range(count):
                    row = rows[np.uint64(kept)] = rows[at]
                    kept += _leader(totals, row * width, (row + 1) * width)[1] < n_trees - tree - 0.5
                count = kept
        for at in range(size if len(winners) else 0):
            if reads_leaves:
                first, stop = (
                    trees.value_start[room.ends[at]],
                    trees.value_start[np.uint64(room.ends[at] + 1)],
                )
                winner = trees.value_output[np.uint64(_leader(trees.value, first, stop)[0])]
            else:
                winner = _leader(totals, at * width, (at + 1) * width)[0] - at * width
            winners[np.uint64(start + at)] = winner
    return True


def _predict(trees: Trees, table: Array, sums: Array | None, winners: Array) -> bool:
    n, d = table.shape
    if d != len(trees.n_levels):
        raise ValueError(f"The trees read {len(trees.n_levels)} columns, not {d}.")
    table = np.ascontiguousarray(table).view()
    table.flags.writeable = False  # one compiled signature, whatever the input
    if not len(trees.words):
        trees = trees._replace(words=np.zeros(1, np.int64))
    fewest, most = (max(1, walks // len(trees.roots)) for walks in _TASK_WALKS)
    task_rows = min(most, max(fewest, -(-n // thread_count())))
    # A forest wants many rows for each visit to a tree; one tree wants its rows to stay in the cache.
    block = min(
        n, _BLOCK_ROWS if len(trees.roots) > 1 else 512, max(16, _BLOCK_CELLS // max(trees.n_outputs, d // 4))
    )
    block = -(-task_rows // -(-task_rows // block)) if task_rows < n else block  # of even size
    levels = np.tile(trees.n_levels.astype(np.int32), block)

    def walk(task: tuple[int, int]) -> bool:
        part = slice(*task)
        totals = np.empty(block * trees.n_outputs) if sums is None else sums[part].reshape(-1)
        forks = np.empty(2 * trees.n_nodes if trees.branching == MULTIWAY else 0)
        rows, walking, nodes, ends = np.empty((4, block), np.uint32)
        room = _Room(rows, walking, nodes, ends, levels, np.empty(block * d, np.int32), forks)
        return bool(_walk(trees, table[part].reshape(-1), totals, winners[part], room))

    return all(parallel_map(walk, spans(n, task_rows)))


def summed_values(trees: Trees, table: Array) -> Array | None:
    """(n, n_outputs) float64 answers for a float32 or float64 host table; None if it holds infinity."""
    sums = np.empty((len(table), trees.n_outputs))
    return sums if _predict(trees, table, sums, np.empty(0, np.int64)) else None


def winning_outputs(trees: Trees, table: Array) -> Array | None:
    """The argmax of `summed_values`, for values from 0 to 1. A row stops once its winner is certain."""
    winners = np.empty(len(table), np.int64)
    return winners if _predict(trees, table, None, winners) else None
