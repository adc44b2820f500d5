"""The resolution-based outlier factor."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated

import numpy as np
from annotated_types import Ge, Le

from gpudm.backend import Array
from gpudm.core import Rows, register
from gpudm.core.parameters import NonNegative
from gpudm.core.sharing import Need, shared
from gpudm.errors import InputError
from gpudm.outlier.distance._base import ProximityDetector


@register("rof")
@dataclass(eq=False, repr=False)
class ROF(ProximityDetector):
    """Rows are linked at ever larger radii. One whose group stays small for long is an outlier.

    With c[i] the size of the row's connected group at the i-th radius, and c[0] = 1, the score is
    -sum((c[i - 1] - 1) / c[i]).

    Parameters
    ----------
    radii : list of float, optional
        By default they grow geometrically from the spanning tree's shortest positive edge to its longest.
    n_resolutions : int, default=20
        The number of default radii.

    Attributes
    ----------
    radii_ : array
        The radii used, ascending.

    Notes
    -----
    It scores no new rows, since one could join two groups. Rows that are still alone at the last radius but
    one all score 0, so fewer than the share asked for may be flagged.

    References
    ----------
    .. [1] Fan, Zaïane, Foss, Wu. "A Nonparametric Outlier Detection for Effectively Discovering Top-N
       Outliers from Engineering Data." PAKDD 2006.
    """

    why_not_new_rows = "a new row could join groups, and so change them"

    radii: list[NonNegative] | tuple[NonNegative, ...] | np.ndarray | None = None
    _: KW_ONLY
    n_resolutions: Annotated[int, Ge(2), Le(10_000)] = 20

    def check_parameters(self) -> None:
        super().check_parameters()
        if self.radii is not None:
            radii = np.unique(self.radii)
            if len(radii) < 2 or not np.all(radii >= 0):
                raise InputError(
                    f"radii is {self.radii!r:.80}, but must hold two or more different radii, none negative. "
                    "For one radius, use db_outlier."
                )

    def check_shape(self, n_rows: int, n_features: int) -> None:
        super().check_shape(n_rows, n_features)
        if n_rows < 2:
            raise InputError("ROF links rows, and the table has 1 sample. Give more rows.")

    def needs(self) -> list[Need]:
        return [Need("spanning tree", (self.metric, self.p))]

    def _fit_scores(self, rows: Rows) -> Array:
        from gpudm.cluster.hierarchical._linkage import single_tree

        tree = shared(self.needs()[0], rows, lambda _: single_tree(self._space(rows)))
        self.radii_ = self._choose_radii(tree.heights)
        # Pointer jumping takes each node to its highest ancestor that the radius has formed.
        n, nodes = tree.n_leaves, np.arange(2 * tree.n_leaves - 1)
        above = nodes.copy()
        groups, scores, done = nodes[:n], np.zeros(n), 0
        before = tree.sizes[groups]
        for radius in self.radii_:
            merges = np.arange(done, done := int(np.searchsorted(tree.heights, radius, side="right")))
            merged = tree.children[merges].ravel()
            above[merged] = np.repeat(n + merges, 2)
            while len(merged := merged[above[merged] != above[above[merged]]]):
                above[merged] = above[above[merged]]
            groups = above[groups]
            sizes = tree.sizes[groups]
            scores -= (before - 1) / sizes
            before = sizes
        return rows.place.put(scores)

    def _choose_radii(self, heights: Array) -> Array:
        if self.radii is not None:
            return np.sort(np.asarray(self.radii, np.float64), axis=None)
        if not len(edges := heights[heights > 0]):
            return np.zeros(self.n_resolutions)
        return np.clip(np.geomspace(edges[0], edges[-1], self.n_resolutions), edges[0], edges[-1])
