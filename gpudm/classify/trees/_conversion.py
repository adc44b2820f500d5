"""Trees that another library grows: the float32 table that it reads, and its nodes as our arrays."""

from typing import Any, NamedTuple, Self

import numpy as np

from gpudm.backend import Array
from gpudm.classify.trees._arrays import LEAF, THRESHOLD, Trees, single_tree
from gpudm.core import saved

_SAMPLE_ROWS = 256
_LARGEST_EXPONENT = 100  # a usual value must leave room beneath float32's 128


@saved("float32_units")
class Float32Units(NamedTuple):
    """Before rounding to float32, columns far from 0 are shifted, and tiny or vast ones scaled."""

    origin: Array
    unit: Array

    @classmethod
    def of(cls, table: Array) -> Self:
        low, high = (np.nan_to_num(end.reduce(table)).astype(np.float64) for end in (np.fmin, np.fmax))
        origin = np.where(256 * (high - low) < np.abs(low), low, 0.0)
        sizes = np.nan_to_num(np.abs(table[:: 1 + len(table) // _SAMPLE_ROWS] - origin))
        usual = np.frexp(np.quantile(sizes, 0.9, axis=0))[1]
        exponents = np.where(usual > _LARGEST_EXPONENT, usual, np.minimum(np.frexp(high - low)[1], 0))
        return cls(origin, np.ldexp(1.0, exponents))

    def rounded(self, table: Array) -> Array:
        largest = np.finfo(np.float32).max / 2
        with np.errstate(over="ignore"):
            return np.clip((table - self.origin) / self.unit, -largest, largest).astype(np.float32)


def exported(tree: Any, values: Array, output: int = 0, n_outputs: int = 1) -> Trees:
    """scikit-learn's nodes, each with one value, reordered so that siblings stand together."""
    splits = tree.children_left >= 0
    order = np.r_[0, np.c_[tree.children_left, tree.children_right][splits].ravel()]
    return single_tree(
        np.zeros(tree.n_features),
        n_outputs,
        kind=np.where(splits, THRESHOLD, LEAF)[order],
        column=np.maximum(tree.feature, 0)[order],
        operand=tree.threshold[order],
        child=np.argsort(order)[tree.children_left][order],
        branches=2 * splits[order],
        missing=np.zeros(len(order)),
        weight=tree.weighted_n_node_samples[order],
        value_start=np.arange(len(order) + 1),
        value_output=np.full(len(order), output),
        value=values[order],
        words=[],
    )
