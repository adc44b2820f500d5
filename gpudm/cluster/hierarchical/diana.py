"""Divisive analysis."""

from dataclasses import dataclass

from gpudm.cluster.hierarchical._base import RowHierarchy
from gpudm.cluster.hierarchical._merge_tree import MergeTree
from gpudm.core import register
from gpudm.core.sharing import Need
from gpudm.proximity.space import Space


@register("diana")
@dataclass(eq=False, repr=False)
class DIANA(RowHierarchy):
    """DIANA: split the widest cluster by growing a splinter group, until every row stands alone.

    It holds all n x n distances. A split's height is the diameter of the cluster that it parts.

    Parameters
    ----------
    distance_threshold : float, optional
        Cut by height instead: no cluster is wider than this.
    metric : str, default='euclidean'
        Any distance of `gpudm.proximity`, or 'precomputed'.
    p : float, default=2
        The exponent of the Minkowski metrics.

    Attributes
    ----------
    linkage_ : (n - 1, 4) NumPy array
        The whole tree as SciPy writes it. `children_` and `distances_` are its first columns.

    References
    ----------
    .. [1] Kaufman, Rousseeuw. "Finding Groups in Data." Wiley, 1990, chapter 6.
    """

    def _tree_need(self) -> Need:
        return Need("DIANA tree", (self.metric, self.p))

    def _quadratic(self) -> tuple[str, str]:
        return "DIANA", "use agnes with linkage 'ward', or birch."

    def _build(self, space: Space) -> MergeTree:
        from gpudm.cluster.hierarchical._diana_split import divide

        return MergeTree.of(*divide(self._host_matrix(space)))
