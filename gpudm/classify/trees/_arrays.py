"""The one format of a fitted tree or forest: flat, plain arrays on the host. See `_loops.walk`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpudm.backend import Array
from gpudm.backend.threads import parallel_map
from gpudm.core import saved

# A node's kind, and the branch that it gives a value x.
LEAF = 0
THRESHOLD = 1  # the second if x > operand
SUBSET = 2  # the second if bit x is set in the `words` that begin at operand
MULTIWAY = 3  # the one whose entry is x, in the ascending `words` that begin at operand; else STOP

# What `missing` may hold in place of a branch.
STOP = -1  # answer with this node's own values
BLEND = -2  # take every branch, in proportion to its weight

MISSING_LEVEL = 2**31 - 1  # in `words`: the branch of a multiway node that is for missing values alone


@saved("tree_arrays")
class Trees(NamedTuple):
    """A row's answer is the sum, over the trees, of the values of the node where it ends.

    A node's children are consecutive and come after it. A leaf is its own child, with column 0, an
    infinite operand and missing 0, so that a step from a leaf goes nowhere. Values are sparse, as in a CSR
    array with a row for each node: class shares in a classifier, one number a leaf in a regression tree.
    """

    kind: Array  # (nodes,) int8
    column: Array  # (nodes,) uint32
    operand: Array  # (nodes,) float64
    child: Array  # (nodes,) uint32: the first
    branches: Array  # (nodes,) int32
    missing: Array  # (nodes,) int32: the branch of NaN
    weight: Array  # (nodes,) float64: of the training rows that came here
    value_start: Array  # (nodes + 1,) int64
    value_output: Array  # (values,) uint32
    value: Array  # (values,) float64
    words: Array  # int64
    roots: Array  # (trees,) int64
    n_levels: Array  # (columns,) int64: 0 for numbers. Codes outside range(n_levels) are unseen values.
    n_outputs: int
    branching: int  # the highest kind, or MULTIWAY if a node blends; it picks the quickest walk

    @property
    def n_nodes(self) -> int:
        return len(self.kind)

    def only(self, tree: int) -> "Trees":
        """A view that predicts with one tree."""
        return self._replace(roots=self.roots[tree : tree + 1])

    def parents(self) -> Array:
        """Each node's parent; -1 for a root."""
        owners = np.repeat(np.arange(self.n_nodes), self.branches)
        siblings_before = np.arange(len(owners)) - (np.cumsum(self.branches) - self.branches)[owners]
        parents = np.full(self.n_nodes, -1)
        parents[self.child[owners] + siblings_before] = owners
        return parents

    def depths(self) -> Array:
        above = self.parents()
        depths = (above >= 0).astype(np.int64)
        while len(climbing := np.flatnonzero(above >= 0)):  # each pass doubles the distance climbed
            depths[climbing] += depths[above[climbing]]
            above[climbing] = above[above[climbing]]
        return depths

    def value_nodes(self) -> Array:
        """The node of each value."""
        return np.repeat(np.arange(self.n_nodes), np.diff(self.value_start))


NODE_FIELDS = {
    "kind": np.int8,
    "column": np.uint32,
    "operand": np.float64,
    "child": np.uint32,
    "branches": np.int32,
    "missing": np.int32,
    "weight": np.float64,
}
FIELDS = NODE_FIELDS | {
    "value_start": np.int64,
    "value_output": np.uint32,
    "value": np.float64,
    "words": np.int64,
}


def single_tree(n_levels: Array, n_outputs: int, **fields: Array) -> Trees:
    """A tree rooted at node 0, from a sequence for each of `FIELDS`. A leaf's test may hold anything."""
    arrays = {name: np.array(fields[name], dtype) for name, dtype in FIELDS.items()}
    leaves = np.flatnonzero(arrays["kind"] == LEAF)
    for name, filler in {
        "column": 0,
        "operand": np.inf,
        "child": leaves,
        "branches": 0,
        "missing": 0,
    }.items():
        arrays[name][leaves] = filler
    branching = MULTIWAY if np.any(arrays["missing"] < 0) else int(arrays["kind"].max())
    roots, n_levels = np.zeros(1, np.int64), np.asarray(n_levels, np.int64)
    return Trees(**arrays, roots=roots, n_levels=n_levels, n_outputs=n_outputs, branching=branching)


def joined(parts: Sequence[Trees]) -> Trees:
    """Trees over the same columns and outputs, as one forest."""
    starts = {
        name: np.cumsum([0, *(len(getattr(part, name)) for part in parts)]).tolist()
        for name in ("kind", "value", "words")
    }
    shifts = {"child": "kind", "roots": "kind", "value_start": "value", "operand": "words"}

    def join(name: str) -> Array:
        pieces = [getattr(part, name) for part in parts]
        if name == "value_start":  # a tree's last entry is the next one's first
            pieces[:-1] = [piece[:-1] for piece in pieces[:-1]]
        whole, at = np.concatenate(pieces), 0
        for part, piece, shift in zip(parts, pieces, starts.get(shifts.get(name, ""), ()), strict=False):
            if shift:
                whole[at : at + len(piece)] += shift * (part.kind >= SUBSET) if name == "operand" else shift
            at += len(piece)
        return whole

    names = [*FIELDS, "roots"]
    arrays = dict(zip(names, parallel_map(join, names), strict=True))
    return parts[0]._replace(**arrays, branching=max(part.branching for part in parts))
