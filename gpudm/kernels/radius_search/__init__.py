"""Exact radius search: what float64 direct differences give. Radii are inclusive.

Neighbours are counted, linked or compared as they are found. No list of them is ever kept.
"""

import math
from collections.abc import Sequence
from typing import Any

from gpudm.backend import Array, namespace
from gpudm.backend.ops import as_float64, contiguous, gather
from gpudm.backend.threads import spans
from gpudm.kernels.dispatch import run
from gpudm.kernels.k_nearest import NearestIndex

# The Numba body tracks the radii of a pass in the bits of one integer.
_RADII_IN_A_PASS = 62


class RadiusIndex(NearestIndex):
    """References prepared for any number of searches, by radius or for the k nearest."""

    def counts(
        self, queries: Array, radii: Sequence[float], weights: Array | None = None, enough: float = math.inf
    ) -> Array:
        """(m, radii) numbers of references within each radius of each query, in one pass.

        A query that is a reference counts itself. With `weights`, (n,) or one column for each radius,
        the references' weights are summed instead: as int64 if they are integers, else as float64.
        Results are cut off at `enough`, which lets a search stop early if no weight is negative.
        """
        xp = namespace(queries)
        whole = weights is None or xp.isdtype(weights.dtype, "integral")
        columns = None if weights is None else xp.reshape(as_float64(weights), (weights.shape[0], -1))

        def count_with(body: str, asked: Array) -> tuple[Array]:
            passes = []
            for first, last in spans(len(radii), _RADII_IN_A_PASS):
                own = columns if columns is None or columns.shape[1] == 1 else columns[:, first:last]
                arguments = (
                    [float(radius) for radius in radii[first:last]],
                    None if own is None else contiguous(own),
                )
                passes.append(self._run(body, "counts", asked, *arguments, float(enough)))
            return (xp.clip(passes[0] if len(passes) == 1 else xp.concat(passes, axis=1), max=float(enough)),)

        (found,) = self._answer(count_with, self._body(queries), queries)
        return xp.astype(found, xp.int64) if whole else found

    def components(self, radius: float, members: Array) -> Array:
        """For each reference, the lowest one that steps within `radius` connect it to.

        Only references that the mask `members` marks are stepped on; the others stay alone.
        """
        references = self.references
        return self._run(self._body(references), "components", references, float(radius), members)

    def nearest_member(self, queries: Array, radius: float, members: Array) -> Array:
        """Each query's nearest marked reference within `radius`, or -1. Ties go to the lower index."""
        xp = namespace(queries)

        def search_with(body: str, asked: Array) -> tuple[Array]:
            # A few members among many references repay a tree of their own, given as many queries.
            if body == "cpu" and int(xp.count_nonzero(members)) > min(asked.shape[0], members.shape[0] // 2):
                return (self._run(body, "nearest_member", asked, float(radius), members),)
            rows = xp.nonzero(members)[0]
            among = RadiusIndex(gather(self.references, rows), self.p)
            if body == "cpu":
                nearest = among.nearest_member(asked, radius, rows >= 0)
            else:  # these would gain little from the radius, so the neighbour search serves
                distances, indices = among.search(asked, 1)
                nearest = xp.where(distances[:, 0] <= radius, indices[:, 0], -1)
            return (xp.where(nearest >= 0, gather(rows, xp.clip(nearest, min=0)), -1),)

        if queries.shape[0] == 0 or not bool(xp.any(members)):
            return xp.full(queries.shape[0], -1, dtype=xp.int64, device=queries.device)
        return self._answer(search_with, self._body(queries), queries)[0]

    def _run(self, body: str, function: str, queries: Array, *arguments: Any) -> Array:
        return run(
            __name__, body, function, queries, self.references, *arguments, self.p, self._bounds, self._memo
        )
