"""For some rows of a table, the nearest row of another group: the step of Borůvka's and Ward's merging.

Rows i and j are their distance over sqrt(lightness[i] + lightness[j]) apart, as float64 direct
differences give it, with ties to the lower index. A lightness of 1/2 gives the plain distance, and
1 / (2 size) gives Ward's between centroids. With `cores`, no row is nearer than its own core distance,
which is the partner's half of HDBSCAN's mutual reachability.
"""

import math

import numpy as np

from gpudm.backend import Array, placement_of, to_host
from gpudm.kernels.dispatch import Memo, choose_body, run

# Higher powers of small differences would underflow in the Numba body.
_HIGHEST_TUNED_POWER = 8


class PartnerIndex:
    """A table prepared for any number of searches. Every other argument and result is a host array."""

    def __init__(self, table: Array, p: float = 2.0) -> None:
        self._table, self._p = table, p
        body = choose_body(table, has_small=p == 2)
        is_tuned = p in (1, 2, math.inf) or (body == "cpu" and p <= _HIGHEST_TUNED_POWER)
        self._body = body if is_tuned else "portable"
        self._memo: Memo = {}

    def search(
        self,
        asking: Array,
        groups: Array,
        limits: Array | None = None,
        lightness: Array | None = None,
        cores: Array | None = None,
    ) -> tuple[Array, Array]:
        """How far each of the `asking` rows is from its partner, and the partner. There must be two groups.

        A row whose partner lies beyond its limit may get the limit and -1. `lightness` needs p = 2,
        and no `cores`.
        """
        limits = np.full(len(asking), math.inf) if limits is None else limits
        lightness = np.full(len(groups), 0.5) if lightness is None else lightness
        cores = np.zeros(len(groups)) if cores is None else cores
        arrays = map(placement_of(self._table).put, (asking, groups, limits, lightness, cores))
        found = run(__name__, self._body, "nearest_partner", self._table, *arrays, self._p, self._memo)
        return to_host(found[0]), to_host(found[1])
