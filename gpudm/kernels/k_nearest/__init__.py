"""Exact nearest neighbours: what float64 direct differences give, ties to the lower index."""

import math
from collections.abc import Callable
from typing import Any

from gpudm.backend import Array, placement_of
from gpudm.backend.memory import map_tiles, require
from gpudm.backend.ops import gather
from gpudm.kernels.column_bounds import ColumnBounds
from gpudm.kernels.dispatch import Memo, choose_body, run

# Past this k, the Numba body's scratch space or the other bodies' insertions grow too large.
MOST_TUNED_NEIGHBORS = {"small": 256, "cpu": 16_384, "gpu": 256}
# Queries this many spreads away could overflow a screen that was scaled for the references.
_FARTHEST_QUERY = 2.0**12


class NearestIndex:
    """References prepared for any number of searches under the Minkowski p-norm."""

    def __init__(self, references: Array, p: float = 2.0) -> None:
        self.references = references
        self.p = p
        self._bounds = ColumnBounds.of(references)
        self._memo: Memo = {}

    def search(self, queries: Array, k: int, own: Array | None = None) -> tuple[Array, Array]:
        """(m, k) float64 distances, ascending, and int64 indices.

        `own` gives for each query one reference to leave out, or a number that is no reference's.
        There must be k references besides it.
        """
        n_bytes = 16 * k * queries.shape[0]
        require(placement_of(queries), n_bytes, f"{k} neighbours for each row", "Ask for fewer neighbours.")
        body = self._body(queries, has_small=self.p == 2)
        if k > MOST_TUNED_NEIGHBORS.get(body, math.inf):
            body = "portable"

        def search_with(chosen_body: str, asked: Array, left_out: Array | None) -> Any:
            arguments = (asked, self.references, left_out, k, self.p, self._bounds, self._memo)
            return run(__name__, chosen_body, "k_nearest", *arguments)

        distances, indices = self._answer(search_with, body, queries, own)
        return distances, indices

    def _body(self, queries: Array, has_small: bool = False) -> str:
        body = choose_body(queries, self.references, has_small=has_small)
        return "portable" if body == "gpu" and not self._suits_triton() else body

    def _answer(
        self, ask: Callable[..., tuple[Array, ...]], body: str, queries: Array, *per_query: Array | None
    ) -> tuple[Array, ...]:
        """`ask(body, queries, *per_query)`, with the portable body for queries that `body` cannot screen."""
        far = self._too_far_to_screen(queries) if body == "cpu" and queries is not self.references else None
        if far is None:
            return ask(body, queries, *per_query)
        xp = placement_of(queries).xp
        groups = [
            (name, xp.nonzero(mask)[0]) for name, mask in (("portable", far), (body, ~far)) if xp.any(mask)
        ]
        answers = (
            ask(name, *(None if part is None else gather(part, rows) for part in (queries, *per_query)))
            for name, rows in groups
        )
        back = xp.argsort(xp.concat([rows for _, rows in groups]))
        return tuple(gather(xp.concat(parts), back) for parts in zip(*answers, strict=True))

    def _suits_triton(self) -> bool:
        n, d = self.references.shape
        return self.p in (1, 2, math.inf) and n < 2**30 and d <= 2**15

    def _too_far_to_screen(self, queries: Array) -> Array | None:
        """A mask of the queries that could overflow the Numba body's screen, if there are any."""
        growth = _FARTHEST_QUERY if self.p <= 2 or self.p == math.inf else _FARTHEST_QUERY ** (2 / self.p)
        limit = growth * self._bounds.spread
        if self._bounds.covering(ColumnBounds.of(queries)).spread <= limit:
            return None
        place = placement_of(queries)
        origin = place.put(self._bounds.origin)
        return map_tiles(lambda tile: place.xp.any(place.xp.abs(tile - origin) > limit, axis=1), queries)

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
