"""Operations that the Array API lacks. None uses floating-point atomics."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np
from scipy import sparse

from gpudm.backend.arrays import Array, namespace, placement_of, to_host

_LEAST_FOLDED_ROWS = 2048
_COUNTED_AT_ONCE = 1 << 20  # NumPy first copies narrow integers as int64


def _numpy_style(function: Callable[..., Array], *arrays: Array) -> Array:
    """Call `function(library, *arrays)` with NumPy or its twin CuPy. Test arrays visit the host."""
    place = placement_of(arrays[0])
    if place.backend == "strict":
        return place.put(function(np, *map(to_host, arrays)))
    return function(place.xp, *arrays)


def _is_torch(array: Array) -> bool:
    return placement_of(array).backend == "torch"


def as_float64(array: Array) -> Array:
    xp = namespace(array)
    return xp.astype(array, xp.float64, copy=False)


def shifted(tile: Array, origin: Array) -> Array:
    """A new float64 table of each row less the float64 `origin`."""
    if not isinstance(tile, np.ndarray):
        return as_float64(tile) - origin
    # A second temporary would have the allocator hand its pages back and fault them in again, for each tile.
    # And NumPy is slow along short rows, so many lie side by side.
    (n, d), result = tile.shape, tile.astype(np.float64, order="C")
    fold = 256 // d if d and n > _LEAST_FOLDED_ROWS else 0
    whole = n - n % fold if fold > 1 else 0
    if whole:
        result[:whole].reshape(-1, fold * d)[...] -= np.tile(origin, fold)
    result[whole:] -= origin
    return result


def rounded_sqrt(values: Array) -> Array:
    """Square roots of float32 values with the same bits in every library. PyTorch's own can be one off."""
    return values.double().sqrt().float() if _is_torch(values) else namespace(values).sqrt(values)


def arange(count: int, like: Array) -> Array:
    xp = namespace(like)
    return xp.arange(count, dtype=xp.int64, device=getattr(like, "device", None))


def contiguous(array: Array) -> Array:
    """`array` in row-major order, copied only if it is not."""
    if _is_torch(array):
        return array.detach().contiguous()
    return _numpy_style(lambda lib, a: lib.ascontiguousarray(a), array)


def gather(values: Array, indices: Array) -> Array:
    """values[indices] along the first axis, for non-negative indices of any shape."""
    if _is_torch(values):
        return values[indices]
    if sparse.issparse(values):
        return values[to_host(indices)]
    return _numpy_style(lambda _, v, i: v.take(i, axis=0), values, indices)


def row_at(values: Array, index: Array) -> Array:
    """values[index[0]] for a one-element array: a view on NumPy, and no wait for the device elsewhere."""
    return values[index[0]] if isinstance(values, np.ndarray) else gather(values, index)[0, ...]


def scatter(target: Array, indices: Array, values: Array) -> Array:
    """`target` after target[indices] = values, for distinct indices. May write in place."""

    def assign(_: Any, array: Array, where: Array, new: Array) -> Array:
        array[where] = new
        return array

    if _is_torch(target):
        return assign(None, target, indices, values)
    return _numpy_style(assign, target, indices, values)


def bincount(indices: Array, length: int) -> Array:
    """How often each of 0..length-1 occurs, as int64."""
    if _is_torch(indices):
        return indices.bincount(minlength=length)
    if placement_of(indices).backend == "cupy":  # its bincount keeps a copy of all bins for each block
        cupy = import_module("cupy")
        counts = cupy.zeros(length, cupy.uint64)
        cupy.add.at(counts, indices, 1)
        return counts.view(cupy.int64)
    if isinstance(indices, np.ndarray) and length <= _COUNTED_AT_ONCE < len(indices):
        parts = np.array_split(indices, -(-len(indices) // _COUNTED_AT_ONCE))
        return sum(np.bincount(part, minlength=length) for part in parts)
    return _numpy_style(lambda lib, i: lib.bincount(i, minlength=length), indices)


def repeat(values: Array, counts: Array) -> Array:
    """Each value as often as its count. CuPy's own `repeat` takes no array of counts."""
    xp = namespace(values)
    ends = xp.cumulative_sum(counts)
    return gather(values, xp.searchsorted(ends, arange(int(ends[-1]), ends), side="right"))


def smallest(values: Array, count: int) -> Array:
    """Columns of each row's `count` smallest values, in no order; ties are cut anywhere."""
    if _is_torch(values):
        return values.topk(count, dim=1, largest=False, sorted=False).indices
    last = int(count) - 1  # CuPy takes a NumPy integer for a sequence
    return _numpy_style(lambda lib, v: lib.argpartition(v, last, axis=1)[:, :count], values)


def order_statistics(values: Array, ranks: list[int]) -> list[float]:
    """The values that would stand at `ranks` after sorting."""
    ordered = (
        np.partition(values, ranks) if isinstance(values, np.ndarray) else namespace(values).sort(values)
    )
    return [float(ordered[rank]) for rank in ranks]


def float_bits(values: Array) -> Array:
    """The bit patterns of float64 values, as int64."""
    if _is_torch(values):
        return values.view(namespace(values).int64)
    return _numpy_style(lambda lib, v: v.view(lib.int64), values)


def column_range(table: Array) -> tuple[Array, Array]:
    """Each column's least and greatest value; NaN if it holds one."""
    xp = namespace(table)
    if _is_torch(table):
        low, high = table.aminmax(dim=0)
        return low, high
    n, d = table.shape
    # NumPy and CuPy are slow down short rows, so lay many rows side by side first.
    fold = 2048 // d
    if fold > 1 and n > 4 * fold:
        whole = n - n % fold
        wide = xp.reshape(table[:whole, :], (-1, fold * d))
        ends = [xp.reshape(end(wide, axis=0), (fold, d)) for end in (xp.min, xp.max)]
        table = xp.concat([*ends, table[n - fold :, :]])
    return xp.min(table, axis=0), xp.max(table, axis=0)


def segment_sums(values: Array, lengths: Array) -> Array:
    """Sums of consecutive runs of rows. Every run is summed alone, so a huge one spoils no other."""
    xp = namespace(values)
    starts = xp.cumulative_sum(lengths) - lengths
    if placement_of(values).backend == "numpy":
        sums = np.zeros((len(lengths), *values.shape[1:]), values.dtype)
        sums[lengths > 0] = np.add.reduceat(values, starts[lengths > 0], axis=0)
        return sums
    # A doubling scan: after the step of width w, a row holds the sum of the next 2w rows of its run.
    column = (-1,) + (1,) * (values.ndim - 1)
    rows_left = xp.reshape(repeat(starts + lengths, lengths) - arange(values.shape[0], values), column)
    width, longest = 1, int(xp.max(lengths))
    while width < longest:
        values = values + xp.where(rows_left > width, xp.roll(values, -width, axis=0), 0.0)
        width *= 2
    heads = gather(values, xp.clip(starts, max=values.shape[0] - 1))
    return xp.where(xp.reshape(lengths, column) > 0, heads, 0.0)
