"""Serialise a pass for the workers, leaving out the large arrays that it closes over."""

import io
import pickle
import uuid
from collections.abc import Callable
from typing import Any

import cloudpickle

from gpudm.backend import Array, Placement, placement_of, to_host
from gpudm.core.rows import Memos, Rows
from gpudm.kernels.dispatch import Memo


class NamedMemos(dict[int, Memo]):
    """Each worker has its own under this name."""

    def __init__(self, own: Memos, for_kernels: bool) -> None:
        self.name, self.for_kernels, self._own = uuid.uuid4().hex, for_kernels, own

    def __missing__(self, offset: int) -> Memo:
        return self._own[offset]


class ArraySlice:
    """The entries from `start` on of a per-row array. `part_of` reads it as it would the whole."""

    def __init__(self, start: int, values: Array, place: Placement | None = None) -> None:
        self._start, self._values = start, place.put(values) if place else values

    def __getitem__(self, at: tuple[slice, Any]) -> Array:
        return self._values[at[0].start - self._start : at[0].stop - self._start, ...]

    def __reduce__(self) -> tuple[Any, ...]:  # PyTorch would pickle all that a view looks into
        return ArraySlice, (self._start, to_host(self._values), placement_of(self._values))


def pack(work: Callable[..., Any], rows: Rows) -> tuple[bytes, list[Array]]:
    """`work` without `rows`, memos and per-row arrays; and those arrays."""
    per_row: list[Array] = []

    class Packer(cloudpickle.Pickler):
        def persistent_id(self, value: Any) -> tuple[Any, ...] | None:
            if value is rows:
                return ("rows",)
            if isinstance(value, NamedMemos):
                return "memos", value.name, value.for_kernels
            if hasattr(type(value), "__dlpack__") and tuple(value.shape[:1]) == rows.shape[:1]:
                per_row.append(value)
                return "per row", len(per_row) - 1
            return None

    Packer(packed := io.BytesIO()).dump(work)
    return packed.getvalue(), per_row


def unpack(packed: bytes, rows: Rows, memos: dict[str, Memos], slices: list[ArraySlice]) -> Any:
    """With a worker's own rows, memos by name, and slices of the per-row arrays."""

    class Unpacker(pickle.Unpickler):
        def persistent_load(self, left_out: tuple[Any, ...]) -> Any:
            match left_out:
                case "memos", name, for_kernels:
                    return memos.setdefault(name, rows.memos(for_kernels))
                case "per row", position:
                    return slices[position]
            return rows

    return Unpacker(io.BytesIO(packed)).load()
