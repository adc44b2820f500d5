"""Repeat a short step on a GPU without paying Python for each of its launches."""

import threading
from collections.abc import Callable
from importlib import import_module
from typing import Any

from gpudm.backend.arrays import Placement
from gpudm.backend.progress import tracked

# Capturing costs about as much as this many steps run one by one.
_WORTH_CAPTURING = 4


class _LastCaptures(threading.local):
    """Each device's capture stream and latest graph, whose memory the next graph takes over."""

    def __init__(self) -> None:
        self.by_device: dict[str, tuple[Any, Any]] = {}


_last = _LastCaptures()


def replay(step: Callable[[], None], count: int, place: Placement) -> None:
    """Call `step` `count` times; with PyTorch on a GPU, by capturing it once as a CUDA graph.

    A step reads nothing back to the host, and keeps all that changes, its own counter too, in arrays
    that it writes in place. CuPy refuses to capture matrix products, so it queues them one by one.
    """
    if place.backend != "torch" or not place.is_gpu or count < _WORTH_CAPTURING:
        for _ in tracked(range(count)):
            step()
        return
    cuda = import_module("torch").cuda
    stream, previous = _last.by_device.get(place.device) or (cuda.Stream(place.index), None)
    caller, graph = cuda.current_stream(place.index), cuda.CUDAGraph()
    stream.wait_stream(caller)
    try:
        with cuda.stream(stream):
            step()  # compiles, and lets the libraries set up what they may not during a capture
            graph.capture_begin(pool=previous.pool() if previous else None, capture_error_mode="thread_local")
            try:
                step()
            finally:
                graph.capture_end()
    finally:
        caller.wait_stream(stream)
    _last.by_device[place.device] = stream, graph
    for _ in range(count - 1):
        graph.replay()
