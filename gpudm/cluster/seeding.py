"""Starting centres."""

import math

import numpy as np

from gpudm.backend import Array, namespace, to_host
from gpudm.backend.ops import arange, as_float64, gather, row_at
from gpudm.core import Rows
from gpudm.core.rows import join
from gpudm.kernels.seed_distances import CHUNK, seed_distances


def random_rows(rows: Rows, count: int, weights: Array | None, generator: np.random.Generator) -> Array:
    """`count` different rows, drawn in proportion to their weights."""
    if weights is None:
        chosen = generator.choice(rows.shape[0], count, replace=False)
    else:
        with np.errstate(divide="ignore"):
            chosen = np.argsort(generator.exponential(size=rows.shape[0]) / to_host(weights))[:count]
    return as_float64(rows.take(rows.place.put(chosen)))


def kmeans_plus_plus(rows: Rows, count: int, weights: Array | None, generator: np.random.Generator) -> Array:
    """Greedy k-means++: draw a few rows by squared distance, and keep the one that lowers the cost most.

    Nothing waits for the device, since all draws are made first.

    References
    ----------
    .. [1] Arthur, Vassilvitskii. "k-means++: The Advantages of Careful Seeding." SODA 2007.
    """
    xp = rows.place.xp
    draws = rows.place.put(1 - generator.random((count, 2 + int(math.log(count)), 1)))
    centres = [random_rows(rows, 1, weights, generator)]

    # Per-row arrays hold each block padded with zeros to whole chunks.
    blocks = rows.map(lambda offset, block: (offset, offset + block.shape[0]))
    chunk_starts = [np.arange(start, stop, CHUNK) for start, stop in blocks]
    ends = CHUNK * np.cumsum([len(starts) for starts in chunk_starts])
    slots = {
        int(starts[0]): slice(int(end) - CHUNK * len(starts), int(end))
        for starts, end in zip(chunk_starts, ends, strict=True)
    }
    first_row_of_chunk = rows.place.put(np.concatenate(chunk_starts))

    def padded(values: Array) -> Array:
        zeros = xp.zeros(CHUNK, dtype=xp.float64, device=values.device)
        return xp.concat(
            [part for start, stop in blocks for part in (values[start:stop], zeros[: (start - stop) % CHUNK])]
        )

    closest = padded(xp.full(rows.shape[:1], math.inf, dtype=xp.float64, device=draws.device))
    slot_weights = None if weights is None else padded(weights)

    def try_out(candidates: Array) -> tuple[Array, Array, Array]:
        def of_block(offset: int, block: Array) -> tuple[Array, Array]:
            own = slots[offset]
            return seed_distances(
                block, candidates, closest[own], None if slot_weights is None else slot_weights[own]
            )

        lowered, costs = (join(list(parts), axis=1) for parts in zip(*rows.map(of_block), strict=True))
        best = xp.argmin(xp.sum(costs, axis=1), keepdims=True)
        return gather(candidates, best), row_at(lowered, best), gather(costs, best)

    _, closest, costs = try_out(centres[0])
    for step in range(1, count):
        chunks, remainders = _locate(costs, draws[step, ...])
        within = chunks[:, None] * CHUNK + arange(CHUNK, chunks)
        odds = gather(closest, within) * (1.0 if slot_weights is None else gather(slot_weights, within))
        chosen = gather(first_row_of_chunk, chunks) + _locate(odds, remainders)[0]
        centre, closest, costs = try_out(as_float64(rows.take(chosen)))
        centres.append(centre)
    return xp.concat(centres)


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
