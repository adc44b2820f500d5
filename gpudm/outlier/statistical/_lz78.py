"""The bits that a row costs under the LZ78 dictionary of other rows, in Numba.

A phrase is one leaf of the dictionary's tree, and costs log2 of their number. An unfinished phrase costs
the share of that which it has settled, as under arithmetic coding; counting it whole would make most rows
tie. A symbol belongs to its column, so there is a tree for each column that a phrase can start in.
"""

from typing import NamedTuple

import numpy as np

from gpudm.backend import Array
from gpudm.backend.threads import parallel_map, spans, thread_count
from gpudm.kernels._numba.jit import kernel

_TASK_STEPS = 1 << 23


class _Dictionary(NamedTuple):
    """By node. Node c is the root of column c."""

    children: Array  # (nodes, symbols); 0 for a leaf
    parents: Array
    leaves: Array  # beneath it


@kernel
def _parse(reference: Array, skipped: int, n_symbols: Array, dictionary: _Dictionary) -> int:
    """Fill the dictionary. Gives the node of the phrase under way."""
    children, parents, leaves = dictionary
    size = d = reference.shape[1]
    children[:d] = 0
    for column in range(d):
        leaves[column] = n_symbols[column]
    node: Array = 0
    for row in range(len(reference)):
        for column in range(d if row != skipped else 0):
            symbol, following = reference[row, column], column + 1 if column + 1 < d else 0
            child = np.int64(children[np.uint64(node), symbol])
            if child:
                node = child
            else:
                children[np.uint64(node), symbol] = size
                for at in range(children.shape[1]):
                    children[np.uint64(size), at] = 0
                parents[size], leaves[size] = node, n_symbols[following]
                size, node = size + 1, following
    for later in range(size - 1, d - 1, -1):
        leaves[parents[later]] += leaves[later] - 1
    return int(node)


@kernel
def _write(dictionary: _Dictionary, start: int, symbols: Array, bits: Array) -> None:
    children, _, leaves = dictionary
    d = symbols.shape[1]
    root_bits, start_bits = np.log2(leaves[:d]), np.log2(leaves[start])
    for row in range(len(symbols)):
        node: Array = start
        total = start_bits
        for column in range(d):
            node = np.int64(children[np.uint64(node), symbols[row, column]])
            if not node:
                node = column + 1 if column + 1 < d else 0
                total += root_bits[node]
        bits[row] = total - np.log2(leaves[node])


def _room_for(reference: Array, n_symbols: Array) -> _Dictionary:
    size = reference.size + reference.shape[1]
    return _Dictionary(np.empty((size, n_symbols.max()), np.int32), np.empty(size, np.uint32), np.empty(size))


def added_bits(reference: Array, symbols: Array, n_symbols: Array) -> Array:
    """For each row of uint16 `symbols`, written after the reference."""
    dictionary, bits = _room_for(reference, n_symbols), np.empty(len(symbols))
    start = _parse(reference, -1, n_symbols, dictionary)
    tasks = [slice(*task) for task in spans(len(symbols), 1 + _TASK_STEPS // 16 // symbols.shape[1])]
    parallel_map(lambda task: _write(dictionary, start, symbols[task], bits[task]), tasks)
    return bits


def own_added_bits(reference: Array, n_symbols: Array) -> Array:
    """For each row of the reference, written after its other rows."""
    bits = np.empty(len(reference))

    def fill(task: tuple[int, int]) -> None:
        dictionary = _room_for(reference, n_symbols)
        for at in range(*task):
            start = _parse(reference, at, n_symbols, dictionary)
            _write(dictionary, start, reference[at : at + 1], bits[at : at + 1])

    size = 1 + min(_TASK_STEPS // reference.size, len(reference) // thread_count())
    parallel_map(fill, spans(len(reference), size))
    return bits
