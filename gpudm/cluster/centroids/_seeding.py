"""Initial centres for k-means, such as k-means++."""

import math
from typing import NamedTuple

import numpy as np

from gpudm.backend import HOST, Array, namespace, to_host
from gpudm.backend.ops import arange, as_float64, gather, row_at, scatter
from gpudm.backend.replay import replay
from gpudm.cluster.centroids._lloyd import is_small
from gpudm.core import Rows
from gpudm.core.rows import join, part_of
from gpudm.core.sparse_tables import densified
from gpudm.kernels.nearest_centre import MAY_COPY, has_room_for_codes, nearest_centre, squares_to_own_centre
from gpudm.kernels.seed_distances import CHUNK, seed_distances


def random_rows(rows: Rows, count: int, weights: Array | None, generator: np.random.Generator) -> Array:
    """`count` different rows, drawn in proportion to their weights. Equal weights draw the same as none."""
    if weights is None or bool(namespace(weights).all(weights == weights[0])):
        chosen = generator.choice(rows.shape[0], count, replace=False)
    else:
        with np.errstate(divide="ignore"):
            chosen = np.argsort(generator.exponential(size=rows.shape[0]) / to_host(weights))[:count]
    return as_float64(densified(rows.take(rows.place.put(chosen))))


def kmeans_plus_plus(rows: Rows, count: int, weights: Array | None, generator: np.random.Generator) -> Array:
    """Greedy k-means++: draw a few rows by squared distance, and keep the one that lowers the cost most.

    Nothing waits for the device, since all draws are made first, so a GPU replays the step as a graph.

    References
    ----------
    .. [1] Arthur, Vassilvitskii. "k-means++: The Advantages of Careful Seeding." SODA 2007.
    """
    place, xp, n_candidates = rows.place, rows.place.xp, 2 + int(math.log(count))
    shares = 1 - generator.random((count, n_candidates, 1))
    first = random_rows(rows, 1, weights, generator)
    if is_small(rows, count):
        from gpudm.cluster.centroids._small import small_kmeans_plus_plus  # Numba is slow to import

        return small_kmeans_plus_plus(rows, first, shares[1:, :, 0], weights)
    draws = place.put(np.roll(shares, -1, axis=0))  # the last step draws candidates that nobody tries
    chunks = _chunks_of(rows)
    nearness = (_Nearness if chunks.n_blocks == 1 else _BlockNearness)(rows, weights)
    centres, candidates = (place.put(np.zeros((size, rows.shape[1]))) for size in (count, n_candidates))
    turn = place.put(np.zeros(1, np.int64))

    def step(tried: Array = candidates) -> None:
        costs = nearness.try_out(tried)
        best = xp.argmin(xp.sum(costs, axis=1), keepdims=True)
        centre = gather(tried, best)
        centres[...] = scatter(centres, turn, centre)
        nearness.accept(best, centre)
        drawn, remainders = _locate(gather(costs, best), row_at(draws, turn))
        chosen = gather(chunks.starts, drawn) + _locate(nearness.odds(drawn, chunks), remainders)[0]
        candidates[...] = as_float64(densified(nearness.take(chosen)))
        turn[...] += 1

    step(first)
    # Several blocks may lie in a file or on other machines, which no graph can hold.
    replay(step, count - 1, place if chunks.n_blocks == 1 else HOST)
    return centres


class _Chunks(NamedTuple):
    """The runs of rows whose costs the kernel sums. A block's last one may be short."""

    n_blocks: int
    starts: Array
    stops: Array


def _chunks_of(rows: Rows) -> _Chunks:
    starts = rows.map(lambda offset, block: np.arange(offset, offset + block.shape[0], CHUNK))
    edges = rows.place.put(np.concatenate([*starts, [rows.shape[0]]]))
    return _Chunks(len(starts), edges[:-1], edges[1:])


def _padded(values: Array) -> Array:
    """With zeros, to whole chunks."""
    xp = namespace(values)
    return xp.concat([values, xp.zeros(-values.shape[0] % CHUNK, dtype=values.dtype, device=values.device)])


def _unreached(table: Array) -> Array:
    xp, device = namespace(table), getattr(table, "device", None)
    return _padded(xp.full(table.shape[:1], math.inf, dtype=xp.float64, device=device))


class _Nearness:
    """Each row's squared distance to the nearest centre so far, for a table in one block."""

    def __init__(self, rows: Rows, weights: Array | None) -> None:
        self._table, self._weights = rows.whole(), None if weights is None else _padded(weights)
        self._closest, self._bounds, self._memo = _unreached(self._table), rows.bounds, rows.memos()[0]
        self._memo[MAY_COPY] = has_room_for_codes(rows.shape, rows.place)

    def take(self, indices: Array) -> Array:
        return gather(self._table, indices)

    def try_out(self, candidates: Array) -> Array:
        """What each chunk would cost with each candidate."""
        self._lowered, costs = seed_distances(
            self._table, candidates, self._closest, self._weights, self._bounds, self._memo
        )
        return costs

    def accept(self, best: Array, centre: Array) -> None:
        self._closest[...] = row_at(self._lowered, best)

    def odds(self, chunks: Array, _: _Chunks) -> Array:
        """The costs of these chunks' rows."""
        within = chunks[:, None] * CHUNK + arange(CHUNK, chunks)
        return gather(self._closest, within) * (
            1.0 if self._weights is None else gather(self._weights, within)
        )


class _BlockNearness:
    """The same without every candidate's distances, which would outweigh a block: the winner's are redone."""

    def __init__(self, rows: Rows, weights: Array | None) -> None:
        self._rows, self._weights, self._bounds = rows, weights, rows.bounds
        self._memos, self._centres = rows.memos(for_kernels=False), list[Array]()
        self._kernel_memos, self._may_copy = rows.memos(), has_room_for_codes(rows.shape, rows.place)

    def take(self, indices: Array) -> Array:
        return self._rows.take(indices)

    def try_out(self, candidates: Array) -> Array:
        def of_block(offset: int, block: Array) -> Array:
            memo, weights = self._memos[offset], part_of(self._weights, offset, block)
            prepared = self._bounds, self._kernel_memos[offset]
            prepared[1][MAY_COPY] = self._may_copy
            count, closest = memo.pop("closest", (-2, None))
            if not self._centres:
                closest = _unreached(block)
            elif count == len(self._centres) - 1:
                closest = seed_distances(block, self._centres[-1], closest, None, *prepared)[0][0, :]
            else:
                closest = _padded(self._squares(block))
            memo["closest"] = len(self._centres), closest
            weights = None if weights is None else _padded(weights)
            return seed_distances(block, candidates, closest, weights, *prepared)[1]

        return join(self._rows.map(of_block), axis=1)

    def accept(self, best: Array, centre: Array) -> None:
        self._centres.append(centre)

    def _squares(self, table: Array) -> Array:
        centres = join(self._centres)
        return squares_to_own_centre(table, centres, nearest_centre(table, centres, self._bounds))

    def odds(self, chunks: Array, among: _Chunks) -> Array:
        xp, stops = namespace(chunks), gather(among.stops, chunks)[:, None]
        within = gather(among.starts, chunks)[:, None] + arange(CHUNK, chunks)
        indices = xp.reshape(xp.minimum(within, stops - 1), (-1,))
        costs = self._squares(self._rows.take(indices))
        costs = costs if self._weights is None else costs * gather(self._weights, indices)
        return xp.where(within < stops, xp.reshape(costs, within.shape), 0.0)


def _locate(odds: Array, shares: Array) -> tuple[Array, Array]:
    """Where each (c, 1) share of the total falls along its row of odds, and how far into that entry.

    Shares lie in (0, 1], so an entry of 0 is chosen only if all are.
    """
    xp = namespace(odds)
    running = xp.cumulative_sum(odds, axis=1)
    targets = shares * running[:, -1:]
    passed = running < targets
    before = xp.max(xp.where(passed, running, 0.0), axis=1, keepdims=True)
    after = xp.min(xp.where(passed, math.inf, running), axis=1, keepdims=True)
    return xp.count_nonzero(passed, axis=1), (targets - before) / xp.where(
        after > before, after - before, 1.0
    )
