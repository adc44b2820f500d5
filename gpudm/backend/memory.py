"""The memory budget, from which every tile takes its size."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from gpudm.backend.arrays import HOST, Array, Placement, placement_of
from gpudm.backend.blas import single_threaded_blas
from gpudm.backend.memory_guard import host_capacity, room
from gpudm.backend.progress import tracked
from gpudm.backend.settings import set_within
from gpudm.backend.spill import spilled, spilled_zeros
from gpudm.backend.threads import Result, Task, parallel_map, spans, thread_count
from gpudm.errors import InputError

# Larger tiles are no faster: on a CPU they fall out of the cache, and a GPU is already full.
_CPU_TILE_BYTES = 1 << 21
_GPU_TILE_BYTES = 1 << 30
# Array code holds several temporaries of a tile's size at once.
_TILES_IN_BUDGET = 16
# A streamed block is worked on as tiles, beside its neighbour and its prepared forms.
_BLOCKS_IN_BUDGET = 32
_CPU_BLOCK_BYTES = 1 << 26

_limit: ContextVar[int | None] = ContextVar("memory_limit", default=None)
_spilling: ContextVar[bool] = ContextVar("spilling", default=False)


def memory_limit(n_bytes: int) -> AbstractContextManager[None]:
    return set_within(_limit, n_bytes)


def spilling(is_on: bool = True) -> AbstractContextManager[None]:
    """Inside, long host arrays that this module makes lie in files even while there is room for them."""
    return set_within(_spilling, is_on)


def is_spilling() -> bool:
    return _spilling.get()


def outgrows_block(n_bytes: int) -> bool:
    return n_bytes > budget(HOST) // _BLOCKS_IN_BUDGET


def is_worth_spilling(n_bytes: int) -> bool:
    """Whether a new array belongs in a file: it outgrows a block, and the table streams or room is short."""
    return outgrows_block(n_bytes) and (_spilling.get() or 2 * n_bytes > room())


def zeros(shape: tuple[int, ...], dtype: Any = np.float64) -> Array:
    is_large = is_worth_spilling(math.prod(shape) * np.dtype(dtype).itemsize)
    return spilled_zeros(shape, dtype) if is_large else np.zeros(shape, dtype)


def spill_if_large(array: Array) -> Array:
    """For an array that will be kept for long."""
    return spill(array) if _is_plain(array) and is_worth_spilling(array.nbytes) else array


def _is_plain(array: Array) -> bool:
    return isinstance(array, np.ndarray) and array.dtype.kind not in "OT"


def spill(array: Array) -> Array:
    """A copy of a host array that is not empty, in a temporary file."""
    return spilled(array[slice(*tile)] for tile in spans(len(array), tile_rows(HOST, array[:1].nbytes)))


def concatenate(parts: Iterator[Array], n_rows: int) -> Array:
    """Host arrays that make `n_rows` together. A long result takes only one of them into memory at a time."""
    first = next(parts)
    if _is_plain(first) and is_worth_spilling(2 * first[:1].nbytes * n_rows):  # the parts, and joined
        return spilled(itertools.chain([first], parts))
    return np.concatenate([first, *others]) if (others := list(parts)) else first


@cache
def capacity(place: Placement) -> int:
    """Total memory of the device. Free memory would make tiles, and so bits, vary between runs."""
    if not place.is_gpu:
        return host_capacity()
    cuda = import_module(place.backend).cuda
    if place.backend == "cupy":
        return int(cuda.Device(place.index).mem_info[1])
    return int(cuda.get_device_properties(place.index).total_memory)


def budget(place: Placement) -> int:
    """Bytes that working arrays may take: `memory_limit`, else half of the device."""
    return _limit.get() or capacity(place) // 2


def tile_rows(place: Placement, bytes_per_row: int, at_least: int = 1) -> int:
    """Rows per tile of a temporary array. `at_least` lifts the preferred size, never the budget."""
    bytes_per_row = max(1, bytes_per_row)
    preferred = (_GPU_TILE_BYTES if place.is_gpu else _CPU_TILE_BYTES) // bytes_per_row
    return max(1, min(max(preferred, at_least), budget(place) // _TILES_IN_BUDGET // bytes_per_row))


def block_rows(place: Placement, n_columns: int) -> int:
    """Rows per block of a streamed table. Narrow rows count as wider, for what is worked out from each."""
    n_bytes = min(_GPU_TILE_BYTES if place.is_gpu else _CPU_BLOCK_BYTES, budget(place) // _BLOCKS_IN_BUDGET)
    return max(1, n_bytes // (8 * max(n_columns, 8)))


def size_in_words(n_bytes: int) -> str:
    rounded = float(f"{n_bytes:.3g}")
    power = sum(rounded >= 1000**step for step in range(1, 5))
    return f"{rounded / 1000**power:,.12g} {('bytes', 'KB', 'MB', 'GB', 'TB')[power]}"


def require(place: Placement, n_bytes: int, what: str, remedy: str, held: int = 0) -> None:
    """Refuse, before starting, work that cannot fit. Of its `n_bytes`, so many are `held` already."""
    if n_bytes > budget(place):
        raise InputError(
            f"{what} would take {size_in_words(n_bytes)}, and the memory budget on {place.device} is "
            f"{size_in_words(budget(place))}. {remedy}"
        )
    if not place.is_gpu and n_bytes - held > _CPU_TILE_BYTES and n_bytes - held > (free := room()):
        raise InputError(
            f"{what} would take {size_in_words(n_bytes - held)} more, and {size_in_words(max(free, 0))} of "
            f"the memory budget is free. {remedy}"
        )


def map_on(place: Placement, function: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
    """Array code for each task: on our threads for NumPy, in turn for libraries that have their own."""
    if place.backend != "numpy" or len(tasks) < 2:
        return [function(task) for task in tracked(tasks)]
    with single_threaded_blas():
        return parallel_map(function, tasks)


def map_rows(
    function: Callable[[Array], Array], table: Array, bytes_per_row: int, overwrite: bool = False
) -> Array:
    """As `map_tiles`, for a result with a row for each row, which is then never held twice.

    With `overwrite`, a result of the table's shape and type may take its place.
    """
    place = placement_of(table)
    tiles = spans(table.shape[0], tile_rows(place, bytes_per_row))
    if len(tiles) <= 1:
        return function(table)
    first = function(table[:1, :])
    shape = (table.shape[0], *first.shape[1:])
    if overwrite and (shape, first.dtype) == (table.shape, table.dtype):
        whole = table
    elif _is_plain(first) and is_worth_spilling(first.nbytes * shape[0]):
        whole = spilled_zeros(shape, first.dtype)
    else:
        whole = place.xp.empty(shape, dtype=first.dtype, device=first.device)

    def fill(tile: tuple[int, int]) -> None:
        whole[slice(*tile), ...] = function(table[slice(*tile), :])

    map_on(place, fill, tiles)
    return whole


def map_tiles(function: Callable[..., Array], *arrays: Array, bytes_per_row: int | None = None) -> Array:
    """A row-wise `function` of `arrays`, tile by tile, on all threads where they are NumPy's."""
    place = placement_of(arrays[0])
    if bytes_per_row is None:
        bytes_per_row = 8 * (arrays[0].shape[1] if arrays[0].ndim > 1 else 1)
    tiles = spans(arrays[0].shape[0], tile_rows(place, bytes_per_row))
    if len(tiles) <= 1:
        return function(*arrays)

    def apply(tile: tuple[int, int]) -> Array:
        return function(*(array[tile[0] : tile[1], ...] for array in arrays))

    if not (place == HOST and is_worth_spilling(2 * bytes_per_row * arrays[0].shape[0])):
        return place.xp.concat(map_on(place, apply, tiles), axis=0)
    first, others = apply(tiles[0]), tiles[1:]
    if not (_is_plain(first) and is_worth_spilling(2 * first.nbytes * len(tiles))):  # the parts, and joined
        return np.concatenate([first, *map_on(place, apply, others)])
    rounds = (map_on(place, apply, others[slice(*some)]) for some in spans(len(others), 2 * thread_count()))
    return spilled(itertools.chain([first], itertools.chain.from_iterable(rounds)))
