"""The isolation forest, grown by scikit-learn."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from annotated_types import Ge

from gpudm.backend import Array, to_host
from gpudm.backend.memory import map_tiles
from gpudm.classify._adopted import small_seed
from gpudm.classify.trees._arrays import Trees, joined
from gpudm.classify.trees._conversion import Float32Units, exported
from gpudm.core import Rows, Seed, register, saved
from gpudm.core.parameters import Count
from gpudm.errors import InputError
from gpudm.kernels.dispatch import runs_compiled
from gpudm.outlier.base import Detector


@register("isolation_forest")
@saved(units="_units")
@dataclass(eq=False, repr=False, kw_only=True)
class IsolationForest(Detector):
    """How few random cuts isolate a row: near 1 is strange, and under 0.5 ordinary.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    max_samples : int, default=256
        The rows that each tree is grown on, if there are that many.

    Attributes
    ----------
    trees_ : Trees
        All trees as flat arrays. Their values add up to the mean path length over the expected one.

    References
    ----------
    .. [1] Liu, Ting, Zhou. "Isolation Forest." ICDM 2008.
    """

    adopted_from = "scikit-learn"

    n_estimators: Count = 100
    max_samples: Annotated[int, Ge(2)] = 256
    random_state: Seed = None

    def check_shape(self, n_rows: int, n_features: int) -> None:
        super().check_shape(n_rows, n_features)
        if n_rows < 2:
            raise InputError("There is nothing to isolate 1 sample from. Give more rows, or use zscore.")

    def _fit_scores(self, rows: Rows) -> Array:
        from sklearn import ensemble

        table, n_drawn = to_host(rows.whole()), min(self.max_samples, rows.shape[0])
        self._units = Float32Units.of(table)
        table = map_tiles(self._units.rounded, table)
        theirs = ensemble.IsolationForest(
            n_estimators=self.n_estimators, max_samples=n_drawn, random_state=small_seed(self.random_state)
        ).fit(table)
        expected = self.n_estimators * _expected_path(np.array(n_drawn))
        self.trees_ = joined([_with_paths(member.tree_, expected) for member in theirs.estimators_])
        is_small = not runs_compiled(table)  # so it waits for no compiler
        return rows.place.put(-theirs.score_samples(table) if is_small else self._walked(table))

    def _new_scores(self, rows: Rows) -> Array:
        return rows.collect(
            lambda _, block: rows.place.put(self._walked(map_tiles(self._units.rounded, to_host(block))))
        )

    def _walked(self, rounded: Array) -> Array:
        from gpudm.classify.trees._loops.walk import summed_values

        paths: Array = summed_values(self.trees_, rounded)
        return np.exp2(-paths[:, 0])


def _expected_path(sizes: Array) -> Array:
    """The mean depth of a failed search in a binary tree of each size."""
    harmonic = np.log(np.maximum(sizes - 1, 1)) + np.euler_gamma
    return np.where(sizes > 2, 2 * harmonic - 2 * (sizes - 1) / sizes, sizes - 1.0)


def _with_paths(tree: Any, expected: Array) -> Trees:
    return exported(tree, (tree.compute_node_depths() - 1 + _expected_path(tree.n_node_samples)) / expected)
