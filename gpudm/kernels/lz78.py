"""The phrases that a row adds to the LZ78 parse of other rows, in Numba.

A symbol belongs to its column, so the dictionary has a root for each column, and no row can reuse a
phrase that it has itself just added.
"""

import numpy as np

from gpudm.backend import Array
from gpudm.backend.threads import parallel_map, spans, thread_count
from gpudm.kernels.jit import kernel

_TASK_STEPS = 1 << 23


@kernel
def _parse(reference: Array, skipped: int, children: Array) -> tuple[int, int]:
    """Fill the dictionary. Gives the phrases completed, and the node of the one under way or else 0."""
    d = reference.shape[1]
    children[:d] = 0
    size, node = d, 0
    for row in range(len(reference)):
        for column in range(d if row != skipped else 0):
            symbol = reference[row, column]
            child: Array = np.int64(children[np.uint64(node), symbol])
            if child:
                node = child
            else:
                children[np.uint64(node), symbol] = size
                for at in range(children.shape[1]):
                    children[np.uint64(size), at] = 0
                size, node = size + 1, column + 1 if column + 1 < d else 0
    return size - d, node


@kernel
def _count_added(children: Array, start: int, symbols: Array, added: Array) -> None:
    d = symbols.shape[1]
    for row in range(len(symbols)):
        node, count = start, 0
        for column in range(d):
            child: Array = np.int64(children[np.uint64(node), symbols[row, column]])
            count += child == 0
            node = child if child else column + 1
            if column + 1 == d and child:  # an unfinished phrase is written too
                count += 1
        added[row] = count - (start != 0)


def _bits(reference: Array, skipped: int, symbols: Array, children: Array, alphabet: int) -> Array:
    """The i-th phrase names one of i dictionary entries, and a symbol."""
    completed, start = _parse(reference, skipped, children)
    added, d = np.empty(len(symbols), np.int64), reference.shape[1]
    tasks = [slice(*task) for task in spans(len(symbols), 1 + _TASK_STEPS // 16 // d)]
    parallel_map(lambda task: _count_added(children, start, symbols[task], added[task]), tasks)
    costs = np.log2(completed + (start != 0) + np.arange(1, d + 1)) + np.log2(alphabet)
    return np.r_[0.0, np.cumsum(costs)][added]


def _dictionary(reference: Array, n_symbols: Array) -> Array:
    return np.empty((reference.size + reference.shape[1], n_symbols.max()), np.int32)


def added_bits(reference: Array, symbols: Array, n_symbols: Array) -> Array:
    """For each row of uint16 `symbols`, written after the reference."""
    return _bits(reference, -1, symbols, _dictionary(reference, n_symbols), n_symbols.sum())


def own_added_bits(reference: Array, n_symbols: Array) -> Array:
    """For each row of the reference, written after its other rows."""

    def of_task(task: tuple[int, int]) -> list[Array]:
        children, alphabet = _dictionary(reference, n_symbols), n_symbols.sum()
        return [_bits(reference, at, reference[at : at + 1], children, alphabet) for at in range(*task)]

    size = 1 + min(_TASK_STEPS // reference.size, len(reference) // thread_count())
    return np.concatenate(
        [bits for part in parallel_map(of_task, spans(len(reference), size)) for bits in part]
    )
