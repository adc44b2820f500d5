"""Clustering large applications by randomised search."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from gpudm.backend import Array, to_host
from gpudm.backend.progress import tracked
from gpudm.cluster.medoids._base import MedoidModel
from gpudm.cluster.medoids._swaps import TIE, Assignment, as_terms, random_start
from gpudm.core import Rows, host_generator, register
from gpudm.core.parameters import Count
from gpudm.kernels.medoid_sums import swap_sums
from gpudm.proximity import Space

_DRAWS = 1024  # at a time; also the most swaps that are scored together
_LEAST_BATCH = 16


@register("clarans")
@dataclass(eq=False, repr=False)
class CLARANS(MedoidModel):
    """k-medoids by random swaps, taking each that lowers the sum of distances.

    Parameters
    ----------
    num_local : int, default=2
        Searches from random starts, of which the best is kept.
    max_neighbor : int, optional
        A search ends after this many failures in a row. By default it is 1.25% of the possible swaps,
        and at least 250; time then grows as the square of the rows.

    Notes
    -----
    It refuses a pass that is as much work as PAM's on 200,000 rows.

    References
    ----------
    .. [1] Ng, Han. "Efficient and Effective Clustering Methods for Spatial Data Mining." VLDB 1994.
    """

    _: KW_ONLY
    num_local: Count = 2
    max_neighbor: Count | None = None

    def _patience(self, n_rows: int) -> int:
        return self.max_neighbor or max(250, self.n_clusters * (n_rows - self.n_clusters) // 80)

    def _pairs_in_a_pass(self, n_rows: int) -> int:
        return n_rows * self._patience(n_rows)

    def _search(self, space: Space, rows: Rows) -> Assignment:
        generator = host_generator(self.random_state)
        best = self._descend(space, generator)
        for _ in tracked(range(self.num_local - 1)):
            other = self._descend(space, generator)
            best = other if other.cost < best.cost * (1 - TIE) else best
        return best

    def _descend(self, space: Space, generator: np.random.Generator) -> Assignment:
        """Swaps are scored in batches, but taken in the order drawn, as if one at a time."""
        found, k = random_start(space, self.n_clusters, generator), self.n_clusters
        everyone, patience = np.arange(space.n), self._patience(space.n)
        others = np.delete(everyone, found.medoids)
        draws: Array = everyone[:0]
        failures, terms = 0, None
        while failures < patience and len(others):
            if not len(draws):
                draws = generator.integers(k * len(others), size=_DRAWS)
            batch = min(max(failures // (2 * _LEAST_BATCH), 1) * _LEAST_BATCH, patience - failures)
            places, slots = np.divmod(draws[:batch], k)
            if terms is None:
                terms, used = as_terms(everyone, found.standing)
            sums = np.zeros((k + 1, len(slots)))
            sums[np.append(used, k)] = to_host(swap_sums(space, terms, others[places]))
            better = sums[slots, np.arange(len(slots))] + sums[k] < found.cost * (1 - TIE)
            if not better.any():
                failures, draws = failures + len(slots), draws[len(slots) :]
                continue
            first = int(better.argmax())
            row, others[places[first]] = others[places[first]], found.medoids[slots[first]]
            found.swap(slots[first], row)
            failures, draws, terms = 0, draws[first + 1 :], None
        return found
