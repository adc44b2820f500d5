"""Copy the next block to a GPU while it works on this one."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from importlib import import_module
from typing import Any

import numpy as np

from gpudm.backend.arrays import Array, Placement


def uploaded(
    read: Callable[[int, int], Array], ranges: Sequence[tuple[int, int]], place: Placement
) -> Iterator[Array]:
    """`read(start, stop)` of each range, from the host to `place`. The first range is the longest."""
    if not place.is_gpu:
        yield from (place.put(read(*span)) for span in ranges)
        return
    lane = _Lane(place, read(0, 1), ranges[0][1] - ranges[0][0])
    with ThreadPoolExecutor(1) as thread:

        def begin(start: int, stop: int) -> Future[Array]:
            block, is_free = lane.reserve(stop - start)
            return thread.submit(lambda: lane.fill(block, is_free, read(start, stop)))

        coming = begin(*ranges[0])
        for span in ranges[1:]:
            block, coming = coming.result(), begin(*span)
            yield block
        yield coming.result()


class _Lane:
    """A pinned buffer and a stream of its own. Without either, a copy waits for the kernels."""

    def __init__(self, place: Placement, row: Array, most_rows: int) -> None:
        self._place, self._row, shape = place, place.put(row), (most_rows, row.shape[1])
        self._library = library = import_module(place.backend)
        if place.backend == "cupy":
            self._stream = library.cuda.Stream(non_blocking=True)
            self._pinned = import_module("cupyx").empty_pinned(shape, row.dtype)
        else:
            self._stream = library.cuda.Stream(place.index)
            self._pinned = library.empty(shape, dtype=self._row.dtype, pin_memory=True)

    def reserve(self, n_rows: int) -> tuple[Array, Any]:
        """On the caller's stream, which owns the memory and may still have work queued on it."""
        row = self._row
        block = self._place.xp.empty((n_rows, row.shape[1]), dtype=row.dtype, device=row.device)
        is_free = self._library.cuda.Event()
        is_free.record()
        return block, is_free

    def fill(self, block: Array, is_free: Any, rows: Array) -> Array:
        pinned = self._pinned[: len(rows)]
        with self._place.activate():
            self._stream.wait_event(is_free)
            if self._place.backend == "cupy":
                np.copyto(pinned, rows)
                block.set(pinned, stream=self._stream)
            else:
                np.copyto(pinned.numpy(), rows)
                with self._library.cuda.stream(self._stream):
                    block.copy_(pinned, non_blocking=True)
            self._stream.synchronize()
        return block
