"""k-medoids by alternation."""

import math
import warnings
from dataclasses import KW_ONLY, dataclass
from typing import Literal

import numpy as np

from gpudm.backend import Array, to_host
from gpudm.backend.progress import tracked
from gpudm.cluster.medoids._base import MedoidModel, RowNumbers
from gpudm.cluster.medoids._swaps import Assignment, capped_sums, cheapest, random_start
from gpudm.core import Rows, host_generator, register
from gpudm.core.parameters import Count
from gpudm.errors import GpudmWarning
from gpudm.proximity import Space


@register("kmedoids")
@dataclass(eq=False, repr=False)
class KMedoids(MedoidModel):
    """Assign rows to medoids, make each cluster's most central member its medoid, and repeat.

    Parameters
    ----------
    init : 'random' or list of row numbers, default='random'
        The starting medoids.
    max_iter : int, default=300
        The most iterations of one start.

    Attributes
    ----------
    n_iter_ : int
        The iterations made.

    Notes
    -----
    A medoid never leaves its own cluster, so the result depends on the start. `PAM` finds lower costs.
    It refuses a pass that is as much work as PAM's on 200,000 rows.

    References
    ----------
    .. [1] Maranzana. "On the Location of Supply Points to Minimize Transport Costs." OR Quarterly, 1964.
    """

    _: KW_ONLY
    init: Literal["random"] | RowNumbers = "random"
    max_iter: Count = 300

    def _pairs_in_a_pass(self, n_rows: int) -> int:
        return n_rows * n_rows // self.n_clusters

    def _search(self, space: Space, rows: Rows) -> Assignment:
        if isinstance(self.init, str):
            found = random_start(space, self.n_clusters, host_generator(self.random_state))
        else:
            found = Assignment(space, to_host(self.init))
        before = np.full(space.n, -1)
        for done in tracked(range(self.max_iter), "iteration", may_end_early=True):
            self.n_iter_ = done + 1
            labels, medoids = found.standing.labels, found.medoids.copy()
            moved = labels != before
            for slot in np.unique(np.concatenate([labels[moved], before[moved & (before >= 0)]])):
                medoids[slot] = _most_central(space, (labels == slot).nonzero()[0], medoids, slot)
            if np.array_equal(medoids, found.medoids):
                return found
            before, found = labels, Assignment(space, medoids)
        message = f"k-medoids was still moving after {self.max_iter} iterations. Raise max_iter."
        warnings.warn(message, GpudmWarning, stacklevel=3)
        return found


def _most_central(space: Space, members: Array, medoids: Array, slot: int) -> int:
    """The slot's medoid stays unless another member beats it. No row serves two slots."""
    if not len(members):
        return int(medoids[slot])
    best = members[cheapest(capped_sums(space, members, math.inf, to=members))]
    return int(medoids[slot] if medoids[slot] in best or best[0] in medoids else best[0])
