"""Random forests."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from gpudm.backend import HOST, Array
from gpudm.backend.memory import require
from gpudm.backend.threads import parallel_map
from gpudm.classify.trees._arrays import FIELDS, Trees, joined
from gpudm.classify.trees._base import BinaryTreeModel, MaxFeatures, count_of
from gpudm.core import register
from gpudm.core.estimator import host_generator
from gpudm.core.parameters import Count, Share
from gpudm.errors import InputError

if TYPE_CHECKING:
    from gpudm.classify.trees._loops.builder import TreeBuilder
    from gpudm.classify.trees._loops.ranks import Ranked


@register("random_forest")
@dataclass(eq=False, repr=False, kw_only=True)
class RandomForestClassifier(BinaryTreeModel):
    """The mean of many CART trees, each grown on a bootstrap sample with columns drawn for every node.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    max_features : int, float, 'sqrt', 'log2' or None, default='sqrt'
        How many columns are drawn for each split. None tries them all.
    bootstrap : bool, default=True
        Sample and class weights are then the rows' chances of being drawn.
    max_samples : int or float, optional
        Draws for each tree, or their share of the rows.
    oob_score : bool, default=False
        Score each training row by the trees that did not draw it.

    Attributes
    ----------
    oob_decision_function_ : (n, n_classes) float64 array
        NaN for a row that every tree drew.
    oob_score_ : float
        The accuracy of the other rows.

    Notes
    -----
    There is no `n_jobs`: trees grow on all of gpudm's threads, and are the same on any number.

    References
    ----------
    .. [1] Breiman. "Random Forests." Machine Learning, 2001.
    """

    n_estimators: Count = field(default=100, kw_only=False)
    max_features: MaxFeatures = "sqrt"
    bootstrap: bool = True
    max_samples: Count | Share | None = None
    oob_score: bool = False

    def check_parameters(self) -> None:
        super().check_parameters()
        if not self.bootstrap and (self.oob_score or self.max_samples):
            name = "oob_score" if self.oob_score else "max_samples"
            raise InputError(f"{name} is set, but bootstrap is false. Leave one of them out.")

    def _grow(self, cells: Array, table: "Ranked", labels: Array, weights: Array | None) -> Trees:
        from gpudm.classify.trees._loops.builder import TreeBuilder

        n_draws = count_of(self.max_samples or 1.0, len(cells), round) if self.bootstrap else None
        builder = TreeBuilder(
            table, labels, len(self.classes_), weights, self._settings(*cells.shape), n_draws
        )
        seeds = host_generator(self.random_state).integers(2**63, size=self.n_estimators).tolist()

        def grown(seed: int) -> Trees:
            tree = self._limited(builder.tree(seed))
            if seed == seeds[0]:  # only the data tells a tree's size. Joining holds each twice.
                n_bytes = 2 * len(seeds) * sum(getattr(tree, name).nbytes for name in FIELDS)
                remedy = "Raise `memory_limit` or min_samples_leaf, or lower n_estimators or max_depth."
                require(HOST, n_bytes, f"{len(seeds):,} trees of about {len(tree.kind):,} nodes", remedy)
            return tree

        forest = joined(parallel_map(grown, seeds))
        if self.oob_score:
            self._score_out_of_bag(forest, builder, seeds, cells, labels)
        return forest

    def _score_out_of_bag(
        self, forest: Trees, builder: "TreeBuilder", seeds: list[int], cells: Array, labels: Array
    ) -> None:
        from gpudm.classify.trees._loops.walk import summed_values

        votes, drawn = np.zeros((len(cells), forest.n_outputs)), np.empty(len(cells), np.int64)
        for tree, seed in enumerate(seeds):
            builder.sample(np.array([seed], np.uint64), drawn)
            if len(left_out := np.flatnonzero(drawn == 0)):
                votes[left_out] += np.asarray(summed_values(forest.only(tree), cells[left_out]))
        totals = votes.sum(axis=1, keepdims=True)
        scored = totals[:, 0] > 0
        self.oob_decision_function_ = votes / np.where(totals > 0, totals, np.nan)
        self.oob_score_ = float(np.mean((votes.argmax(axis=1) == labels)[scored])) if scored.any() else np.nan
