"""The isolation forest."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from annotated_types import Ge

from gpudm.backend import Array, Placement, to_host
from gpudm.backend.memory import map_tiles
from gpudm.core import Rows, Seed, host_generator, register, saved
from gpudm.core.parameters import Count
from gpudm.errors import InputError
from gpudm.kernels.leaf_sums import leaf_sums
from gpudm.outlier._isolation_trees import depth_limit, grow
from gpudm.outlier.base import Detector

_BYTES_PER_DRAWN_ROW = 200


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

    highest_score = 1.0

    n_estimators: Count = 100
    max_samples: Annotated[int, Ge(2)] = 256
    random_state: Seed = None

    def check_shape(self, n_rows: int, n_features: int) -> None:
        super().check_shape(n_rows, n_features)
        if n_rows < 2:
            raise InputError("There is nothing to isolate 1 sample from. Give more rows, or use zscore.")

    def memory_needed(self, n_rows: int, n_features: int) -> int:
        n_drawn = self.n_estimators * min(self.max_samples, n_rows)
        return _BYTES_PER_DRAWN_ROW * n_drawn + 8 * n_features * min(n_drawn, n_rows)

    def can_stream(self, place: Placement) -> bool:
        return True

    def _fit_scores(self, rows: Rows) -> Array:
        n, rng = rows.shape[0], host_generator(self.random_state)
        size = min(self.max_samples, n)
        samples = np.stack(
            [rng.choice(n, size, replace=False, shuffle=False) for _ in range(self.n_estimators)]
        )
        used, samples = (
            (np.arange(n), samples) if n < samples.size else np.unique(samples, return_inverse=True)
        )
        self.trees_ = grow(to_host(rows.take(rows.place.put(used))), samples, rng)
        return self._new_scores(rows)

    def _new_scores(self, rows: Rows) -> Array:
        trees, units = self.trees_, getattr(self, "_units", None)
        forest = trees.roots, trees.column, trees.operand, trees.child, trees.value

        def of_block(_: int, block: Array) -> Array:
            if units is not None:  # a forest of format 1 cuts float32 values
                block = rows.place.put(map_tiles(units.rounded, to_host(block)))
            return 2.0 ** -leaf_sums(block, *forest, depth_limit(trees.weight[0]))

        return rows.collect(of_block)
