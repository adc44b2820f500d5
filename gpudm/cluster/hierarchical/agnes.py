"""Agglomerative nesting."""

from dataclasses import KW_ONLY, dataclass
from typing import Literal

from gpudm.cluster.hierarchical._base import RowHierarchy
from gpudm.cluster.hierarchical._merge_tree import MergeTree
from gpudm.core import register
from gpudm.core.sharing import Need
from gpudm.errors import InputError
from gpudm.proximity.space import Space


@register("agnes")
@dataclass(eq=False, repr=False)
class AgglomerativeClustering(RowHierarchy):
    """AGNES: merge the two closest clusters until one is left, then cut the tree.

    Parameters
    ----------
    distance_threshold : float, optional
        Cut by height instead: merges at this distance or less are kept.
    linkage : 'single', 'complete', 'average' or 'ward', default='single'
        Complete and average linkage hold all n x n distances; the others need memory linear in n.
    metric : str, default='euclidean'
        Any distance of `gpudm.proximity`, or 'precomputed'. Ward's linkage needs a Euclidean one.
    p : float, default=2
        The exponent of the Minkowski metrics.

    Attributes
    ----------
    linkage_ : (n - 1, 4) NumPy array
        The whole tree as SciPy writes it. `children_` and `distances_` are its first columns.

    References
    ----------
    .. [1] Kaufman, Rousseeuw. "Finding Groups in Data." Wiley, 1990, chapter 5.
    """

    _: KW_ONLY
    linkage: Literal["single", "complete", "average", "ward"] = "single"

    def check_parameters(self) -> None:
        super().check_parameters()
        has_exponent = self.metric == "minkowski" or self.metric.endswith("_distance")
        if self.linkage == "ward" and not (self.metric == "euclidean" or (has_exponent and self.p == 2)):
            given = f"'{self.metric}' with p={self.p:g}" if has_exponent else f"'{self.metric}'"
            raise InputError(
                f"Ward's linkage needs Euclidean distances, and metric is {given}. "
                "Use metric 'euclidean', or linkage 'average'."
            )

    def _tree_need(self) -> Need:
        return Need(f"{self.linkage}-linkage tree", (self.metric, self.p))

    def _quadratic(self) -> tuple[str, str] | None:
        if self.linkage in ("single", "ward"):
            return None
        return f"{self.linkage.title()} linkage", "use linkage 'ward' or 'single', or birch."

    def _build(self, space: Space) -> MergeTree:
        from gpudm.cluster.hierarchical import _linkage

        if self.linkage == "single":
            return _linkage.single_tree(space)
        if self.linkage == "ward":
            assert space.distance is not None
            return _linkage.ward_tree(space.points, space.distance.unit)
        matrix = self._host_matrix(space)
        return _linkage.matrix_tree(matrix.copy() if space.metric.is_precomputed else matrix, self.linkage)
