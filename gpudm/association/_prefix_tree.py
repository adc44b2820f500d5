"""Itemsets as a prefix tree in flat arrays. Every search gives the same tree for the same baskets."""

from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from gpudm.association._limits import ITEM_BYTES, ITEMSET_BYTES
from gpudm.backend import Array
from gpudm.backend.threads import parallel_map, spans

_TASK_NODES = 1 << 16


class ItemsetTree(NamedTuple):
    """Node 0 is the empty set; any other adds one item, of a higher rank, to its parent.

    Nodes stand in order of length, and then of their ranks, so a node's children are neighbours.
    """

    alphabet: Any  # the items' names in alphabetical order, as an Arrow array
    spelling: Array  # int32: each rank's place in it
    parent: Array  # int32
    item: Array  # int32 rank
    count: Array  # int64
    length: Array  # int32
    # The largest count of a frequent superset, else 0. A tree that has this may hold only the closed
    # itemsets and their prefixes; one that does not holds every frequent itemset.
    superset_count: Array | None = None

    @property
    def n_baskets(self) -> int:
        return int(self.count[0])

    @property
    def n_bytes(self) -> int:
        return len(self.count) * ITEMSET_BYTES + int(self.length.sum(dtype=np.int64)) * ITEM_BYTES

    def within(self, min_count: int, max_len: int | None = None) -> Self:
        """The tree that a search with these stricter limits would give."""
        kept = self.count >= min_count
        if max_len is not None:
            kept &= self.length <= max_len
        kept[0] = True
        if kept.all():
            return self
        parent = (np.cumsum(kept, dtype=np.int32) - 1)[self.parent[kept]]
        supersets = None if self.superset_count is None else self.superset_count[kept]
        arrays = parent, self.item[kept], self.count[kept], self.length[kept]
        return type(self)(self.alphabet, self.spelling, *arrays, supersets)

    def nodes(self, kind: str, min_count: int) -> Array:
        """The 'frequent', 'closed' or 'maximal' itemsets."""
        if kind == "frequent":
            return np.arange(1, len(self.count), dtype=np.int32)
        assert self.superset_count is not None
        wanted = self.superset_count < (self.count if kind == "closed" else min_count)
        return (np.flatnonzero(wanted[1:]) + 1).astype(np.int32)

    def first_children(self) -> Array:
        """The children of node v are first[v]:first[v + 1]."""
        first = np.ones(len(self.parent) + 1, np.int32)
        first[1:] += np.bincount(self.parent[1:], minlength=len(self.parent)).cumsum(dtype=np.int32)
        return first

    def spelt(self, nodes: Array, spelling: Array) -> tuple[Array, Array]:
        """Offsets, and spelling[rank] for the items of each node, in ascending order."""
        from gpudm.association._spelling import spell

        offsets = np.zeros(len(nodes) + 1, np.int64)
        self.length.take(nodes).cumsum(dtype=np.int64, out=offsets[1:])
        letters, longest = np.empty(offsets[-1], np.int32), int(self.length[-1])

        def spell_some(task: tuple[int, int]) -> None:
            work = np.zeros((longest + 1, longest + 2), np.int32)
            spell(nodes[slice(*task)], offsets[task[0] :], self.parent, self.item, spelling, work, letters)

        parallel_map(spell_some, spans(len(nodes), _TASK_NODES))
        return offsets, letters

    def item_lists(self, nodes: Array) -> Any:
        """An Arrow list of names, in alphabetical order, for each node."""
        offsets, letters = self.spelt(nodes, self.spelling)
        items = pa.DictionaryArray.from_arrays(as_arrow(letters), self.alphabet, safe=False)
        return pa.LargeListArray.from_arrays(as_arrow(offsets), items)


def as_arrow(values: Array) -> Any:
    """Without a copy, and without the search for pandas objects that `pa.array` makes."""
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(values)])
