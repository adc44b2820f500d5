"""Clustering large applications: PAM on samples."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from gpudm.backend.progress import tracked
from gpudm.cluster.medoids._base import MedoidModel
from gpudm.cluster.medoids._swaps import TIE, Assignment, build, swap_until_settled
from gpudm.cluster.medoids.pam import with_matrix
from gpudm.core import Rows, host_generator, register
from gpudm.core.parameters import Count
from gpudm.errors import InputError
from gpudm.proximity import Space


@register("clara")
@dataclass(eq=False, repr=False)
class CLARA(MedoidModel):
    """k-medoids for large tables: PAM on a few samples, keeping the medoids that suit all rows best.

    Parameters
    ----------
    n_samples : int, default=5
        The number of samples on which PAM is run.
    sample_size : int, optional
        Rows in each sample, by default 40 + 2 * n_clusters. Each includes the best medoids so far.

    References
    ----------
    .. [1] Kaufman, Rousseeuw. "Finding Groups in Data." Wiley, 1990, chapter 3.
    """

    _: KW_ONLY
    n_samples: Count = 5
    sample_size: Count | None = None

    def check_parameters(self) -> None:
        super().check_parameters()
        if self.sample_size is not None and self.sample_size <= self.n_clusters:
            raise InputError(
                f"sample_size is {self.sample_size}. Set it above n_clusters, {self.n_clusters}."
            )

    def _size(self, n_rows: int) -> int:
        return min(self.sample_size or 40 + 2 * self.n_clusters, n_rows)

    def _search(self, space: Space, rows: Rows) -> Assignment:
        generator, size = host_generator(self.random_state), self._size(space.n)

        def solve(kept: np.ndarray) -> np.ndarray:
            drawn = generator.choice(space.n, size, replace=False)
            sample = np.sort(np.concatenate([kept, drawn[~np.isin(drawn, kept)]])[:size])
            part = with_matrix(space.subset(sample))
            found = Assignment(part, build(part, self.n_clusters))
            swap_until_settled(found)
            return np.sort(sample[found.medoids])

        best = Assignment(space, solve(np.empty(0, np.int64)))
        for _ in tracked(range(self.n_samples - 1 if size < space.n else 0)):
            if not np.array_equal(medoids := solve(best.medoids), best.medoids):
                other = Assignment(space, medoids)
                best = other if other.cost < best.cost * (1 - TIE) else best
        return best
