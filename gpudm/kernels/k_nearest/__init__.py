"""Exact nearest neighbours: what float64 direct differences give, ties to the lower index."""

import math

from gpudm.backend import Array, placement_of
from gpudm.backend.memory import require
from gpudm.kernels.dispatch import Memo, choose_body, run
from gpudm.kernels.frame import Frame

# The tuned bodies spend O(k) on each insertion. Past this k, the portable body's selection wins.
MOST_TUNED_NEIGHBORS = {"cpu": 1024, "gpu": 256}
# Queries this many spreads away could overflow a screen that was scaled for the references.
_FARTHEST_QUERY = 2.0**12


class NearestIndex:
    """References prepared for any number of searches under the Minkowski p-norm."""

    def __init__(self, references: Array, p: float = 2.0) -> None:
        self.references = references
        self.p = p
        self._frame = Frame.of(references)
        self._memo: Memo = {}

    def search(self, queries: Array, k: int, own: Array | None = None) -> tuple[Array, Array]:
        """(m, k) float64 distances, ascending, and int64 indices.

        `own` gives for each query one reference to leave out, or a number that is no reference's.
        There must be k references besides it.
        """
        n_bytes = 16 * k * queries.shape[0]
        require(placement_of(queries), n_bytes, f"{k} neighbours for each row", "Ask for fewer neighbours.")
        body = choose_body(queries, self.references)
        if k > MOST_TUNED_NEIGHBORS.get(body, math.inf) or not self._can_screen(body, queries):
            body = "portable"
        arguments = (queries, self.references, own, k, self.p, self._frame, self._memo)
        distances, indices = run(__name__, body, "k_nearest", *arguments)
        return distances, indices

    def _can_screen(self, body: str, queries: Array) -> bool:
        if body == "gpu":  # its bound uses each row's measured rounding, so it holds at any range
            n, d = self.references.shape
            return self.p in (1, 2, math.inf) and n < 2**30 and d <= 2**15
        if body == "portable" or queries is self.references:
            return True
        growth = _FARTHEST_QUERY if self.p <= 2 or self.p == math.inf else _FARTHEST_QUERY ** (2 / self.p)
        return self._frame.covering(Frame.of(queries)).spread <= growth * self._frame.spread

    def __getstate__(self) -> dict[str, object]:
        # Layouts suit one processor or card only.
        return self.__dict__ | {"_memo": {}}


def closest_first(distances: Array, indices: Array, k: int) -> tuple[Array, Array]:
    """Each row's first k entries by distance, then index. Merges lists laid side by side."""
    xp = placement_of(distances).xp
    by_index = xp.argsort(indices, axis=1, stable=False)
    by_distance = xp.argsort(xp.take_along_axis(distances, by_index, axis=1), axis=1, stable=True)
    order = xp.take_along_axis(by_index, by_distance[:, :k], axis=1)
    return xp.take_along_axis(distances, order, axis=1), xp.take_along_axis(indices, order, axis=1)
