"""Partitioning around medoids."""

import logging
from dataclasses import KW_ONLY, dataclass
from typing import Literal

from gpudm.backend import Array, to_host
from gpudm.backend.memory import budget
from gpudm.cluster.medoids._base import MedoidModel, RowNumbers
from gpudm.cluster.medoids._swaps import Assignment, build, random_start, swap_until_settled
from gpudm.core import Rows, host_generator, register
from gpudm.core.sharing import Need, shared
from gpudm.kernels.medoid_sums import is_quicker_than_reading
from gpudm.proximity import Metric, Space, matrix_bytes

_NOTICED_BYTES = 500e6


@register("pam")
@dataclass(eq=False, repr=False)
class PAM(MedoidModel):
    """k-medoids by the best swap of a medoid for another row, until none lowers the sum of distances.

    Parameters
    ----------
    init : 'build', 'random' or list of row numbers, default='build'
        'build' adds the medoid that lowers the cost most, one at a time.

    Attributes
    ----------
    n_swaps_ : int
        The swaps made.

    Notes
    -----
    Time grows as the square of the rows; `CLARA` suits large tables. The matrix of distances is kept only
    where it saves time and fits in memory.

    References
    ----------
    .. [1] Kaufman, Rousseeuw. "Finding Groups in Data." Wiley, 1990, chapter 2.
    .. [2] Schubert, Rousseeuw. "Fast and Eager k-Medoids Clustering." Information Systems, 2021.
    """

    _: KW_ONLY
    init: Literal["build", "random"] | RowNumbers = "build"

    def _pairs_in_a_pass(self, n_rows: int) -> int:
        return n_rows * n_rows

    def memory_needed(self, n_rows: int, n_features: int) -> int:
        return 32 * n_rows * (self.n_clusters + 1)

    def needs(self) -> list[Need]:
        """The start for fewer clusters is the beginning of that for more."""
        start = Need("PAM's first medoids", (self.metric, self.p), self.n_clusters)
        return [Need("distance matrix", start.settings), start][: 2 if str(self.init) == "build" else 1]

    def _search(self, space: Space, rows: Rows) -> Assignment:
        matrix, *start = self.needs()
        stored = shared(matrix, rows, lambda _: with_matrix(space))
        if start:
            first: Array = shared(start[0], rows, lambda k: build(stored, min(k, space.n)))
            found = Assignment(stored, first[: self.n_clusters])
        elif isinstance(self.init, str):
            found = random_start(stored, self.n_clusters, host_generator(self.random_state))
        else:
            found = Assignment(stored, to_host(self.init))
        self.n_swaps_ = swap_until_settled(found)
        return found


def with_matrix(space: Space) -> Space:
    """The same distances, stored if that saves time and leaves room."""
    size = matrix_bytes(space.n)
    if space.stored is not None or is_quicker_than_reading(space) or size > budget(space.place) // 2:
        return space
    if size > _NOTICED_BYTES:
        message = (
            "PAM keeps the distances between %s rows, in %.1f GB. clara and clarans need no such matrix."
        )
        logging.getLogger("gpudm").warning(message, f"{space.n:,}", size / 1e9)
    return Space(Metric(), space.tile(), space.kernel)
