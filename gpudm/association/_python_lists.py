"""Number the items in Python lists of strings or of integers.

Converting such lists through Arrow or NumPy takes longer than mining them. This loop reads them in
place, holding the GIL, through functions of CPython's stable ABI, which check every type and bound.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from gpudm.backend import Array
from gpudm.kernels._numba.jit import inline, kernel
from gpudm.kernels._numba.simd import intrinsic

_ADDRESS = types.intp
_lock = types.ExternalFunction("PyGILState_Ensure", types.intc())
_unlock = types.ExternalFunction("PyGILState_Release", types.void(types.intc))
_list_size = types.ExternalFunction("PyList_Size", types.intp(_ADDRESS))
_list_item = types.ExternalFunction("PyList_GetItem", _ADDRESS(_ADDRESS, types.intp))
_utf8 = types.ExternalFunction("PyUnicode_AsUTF8AndSize", _ADDRESS(_ADDRESS, _ADDRESS))
_integer = types.ExternalFunction("PyLong_AsLongLong", types.int64(_ADDRESS))
_error = types.ExternalFunction("PyErr_Occurred", _ADDRESS())
_clear_error = types.ExternalFunction("PyErr_Clear", types.void())

_MIXED, _CROWDED = -1, -2
_SCATTER = 0x2545F4914F6CDD1D


@intrinsic
def _word_at(_: Any, address: Any) -> Any:
    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.load(builder.inttoptr(values[0], ir.IntType(64).as_pointer()), align=1)

    return types.int64(_ADDRESS), generate


@inline
def _tail(text: int, size: int) -> Any:
    """The last size % 8 bytes. Each word read is aligned and holds text or its final zero, so it exists."""
    start, tail = text + (size & -8), 0
    if not start & 7:
        return _word_at(start) & ((1 << 8 * (size & 7)) - 1)
    for at in range(start, text + size):  # from Python 3.12, a letter such as é may lie anywhere
        tail |= (_word_at(at & -8) >> 8 * (at & 7) & 255) << 8 * (at - start)
    return tail


@inline
def _text_key(text: int, size: int) -> Any:
    """Short text is its own key. Longer text has a negative one, which other text may share."""
    key = _tail(text, size)
    if size < 8:
        return key | size << 56
    for at in range(0, size & -8, 8):
        key = (key ^ (key >> 29) ^ _word_at(text + at)) * _SCATTER
    return key | -(1 << 63)


@inline
def _is_same_text(text: int, other: int, size: int) -> Any:
    differing = _tail(text, size) ^ _tail(other, size)
    for at in range(0, size & -8, 8):
        differing |= _word_at(text + at) ^ _word_at(other + at)
    return differing == 0


@inline
def _number(objects: Any, is_text: bool, offsets: Array, codes: Array, slots: Array, firsts: Array) -> Any:
    """`slots` is a hash table of codes + 1. `firsts` holds each code's key, text, size and first entry."""
    baskets, true, false = objects
    n_items, mask, text, size = 0, len(slots) - 1, 0, 0
    spare = len(firsts) - 1
    size_address = np.intp(firsts.ctypes.data) + 32 * spare
    for number in range(len(offsets) - 1):
        basket, start = _list_item(baskets, number), offsets[number]
        if not basket:
            return _MIXED
        for entry in range(start, offsets[number + 1]):
            item = _list_item(basket, entry - start)
            if not item:
                return _MIXED
            if is_text:
                text = _utf8(item, size_address)
                if not text:
                    return _MIXED
                size = firsts[spare, 0]
                key = _text_key(text, size)
            else:
                key = _integer(item)
                if item in (true, false) or (key == -1 and _error()):
                    return _MIXED
            slot = ((key ^ (key >> 31)) * _SCATTER >> 32) & mask
            while True:
                code = np.uint32(slots[slot] - 1)
                if not slots[slot]:
                    if n_items == spare:
                        return _CROWDED
                    code = np.uint32(n_items)
                    n_items += 1
                    slots[slot] = n_items
                    firsts[code, 0], firsts[code, 1], firsts[code, 2] = key, text, size
                    firsts[code, 3] = entry
                    break
                if firsts[code, 0] == key and (
                    size < 8 or (firsts[code, 2] == size and _is_same_text(text, firsts[code, 1], size))
                ):
                    break
                slot = (slot + 1) & mask
            codes[np.uint64(entry)] = code
    return n_items


@kernel
def _number_items(
    objects: Any, is_text: bool, offsets: Array, codes: Array, slots: Array, firsts: Array
) -> Any:
    state = _lock()
    n_items = _number(objects, is_text, offsets, codes, slots, firsts)
    _clear_error()
    _unlock(state)
    return n_items


@kernel
def _measure(baskets: int, offsets: Array) -> bool:
    state, size = _lock(), 0
    for number in range(len(offsets) - 1):
        basket = _list_item(baskets, number)
        size = _list_size(basket) if basket else -1
        if size < 0:
            break
        offsets[number + 1] = offsets[number] + size
    _clear_error()
    _unlock(state)
    return size >= 0


def number_items(baskets: list[Any]) -> tuple[Array, Array, list[str]] | None:
    """Offsets, codes and names; None unless the baskets are lists, all of strings or all of integers."""
    offsets = np.zeros(len(baskets) + 1, np.int64)
    if not _measure(id(baskets), offsets):
        return None
    first = next((basket[0] for basket in baskets if basket), "")
    if not (isinstance(first, str) or type(first) is int):
        return None
    codes = np.empty(offsets[-1], np.int32)
    room, n_items = 1 << min((len(codes) // 32).bit_length() + 1, 16), _CROWDED
    objects = id(baskets), id(True), id(False)
    while n_items == _CROWDED:
        slots, firsts = np.zeros(4 * room, np.int32), np.empty((room, 4), np.int64)
        n_items = _number_items(objects, isinstance(first, str), offsets, codes, slots, firsts)
        room *= 8
    if n_items == _MIXED:
        return None
    if not isinstance(first, str):
        return offsets, codes, list(map(str, firsts[:n_items, 0].tolist()))
    entries = firsts[:n_items, 3]
    owners = offsets.searchsorted(entries, side="right") - 1
    places = zip(owners.tolist(), (entries - offsets[owners]).tolist(), strict=True)
    return offsets, codes, [str.__str__(baskets[owner][at]) for owner, at in places]
