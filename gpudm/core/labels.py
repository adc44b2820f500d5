"""Labels of any type, as integer codes."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpudm.backend import Array, namespace, to_host
from gpudm.backend.memory import map_tiles, outgrows_block
from gpudm.backend.ops import bincount, gather
from gpudm.core.inputs import as_vector
from gpudm.errors import InputError

NOISE = -1


class Labels(NamedTuple):
    names: Array  # on the host, sorted
    codes: Array  # int64 positions in `names`, where the labels live
    sizes: Array  # on the host


def encode(labels: Any, name: str, length: int | None = None) -> Labels:
    values = as_vector(labels, name, length)
    xp = namespace(values)
    is_long = xp is np and values.dtype.kind != "O" and outgrows_block(8 * len(values))
    if is_long and (found := _encode_by_tile(values)):
        return found
    if xp.isdtype(values.dtype, ("integral", "bool")) if xp is not np else values.dtype.kind in "ib":
        low, high = int(xp.min(values := _widen(values))), int(xp.max(values))
        if high - low < values.shape[0]:  # counting is much quicker than sorting
            counts = bincount(values - low, high - low + 1)
            codes = gather(xp.cumulative_sum(xp.astype(counts > 0, xp.int64)) - 1, values - low)
            sizes = to_host(counts)
            names = (np.flatnonzero(sizes) + low).astype(to_host(as_vector(labels, name)[:1]).dtype)
            return Labels(names, codes, sizes[sizes > 0])
    try:
        missing = xp.nonzero(values != values)[0]
        if missing.shape[0]:
            raise InputError(f"{name} is missing (NaN) at row {int(missing[0])}. Fill or drop that row.")
        names, codes = (
            _of_objects(values) if xp is np and values.dtype == object else xp.unique_inverse(values)
        )
    except TypeError:
        raise InputError(f"{name} mixes types or has missing values. Use all text or all numbers.") from None
    names, codes = to_host(names), xp.astype(codes, xp.int64, copy=False)
    return Labels(names, codes, to_host(bincount(codes, len(names))))


def _of_objects(values: Array) -> tuple[Array, Array]:
    """Hashing is much quicker than sorting every row's object."""
    positions = {name: at for at, name in enumerate(sorted(set(values)))}
    names = np.fromiter(positions, object, len(positions))
    return names, np.fromiter(map(positions.__getitem__, values), np.int64, len(values))


def _encode_by_tile(values: Array) -> Labels | None:
    """With no temporary as long as the labels. None if one is missing."""
    names = np.unique(map_tiles(np.unique, values))
    if np.any(names != names):
        return None
    codes = map_tiles(partial(np.searchsorted, names), values)
    return Labels(names, codes, np.bincount(codes, minlength=len(names)))


def _widen(values: Array) -> Array:
    xp = namespace(values)
    return xp.astype(values, xp.int64, copy=False)


def positive_code(labels: Labels, positive: Any = None) -> int:
    """Which class is the positive one: `positive`, else 1 or true, else the rarer."""
    names = labels.names.tolist()
    if positive is not None:
        if positive not in names:
            raise InputError(
                f"The positive class {positive!r} is not among the labels {names[:20]}. Name one of them."
            )
        return int(names.index(positive))
    for code, name in enumerate(names):
        if name == 1 or str(name).lower() in ("1", "true"):
            return code
    return len(names) - 1 - int(np.argmin(labels.sizes[::-1]))


def members_of(codes: Array) -> list[Array]:
    """The positions that hold each code in use, on the host. Codes count from 0."""
    order = np.argsort(codes.astype(np.min_scalar_type(codes.max())), stable=True)
    return [group for group in np.split(order, np.cumsum(np.bincount(codes))) if len(group)]
