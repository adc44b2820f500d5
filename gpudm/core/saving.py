"""Fitted objects as JSON and plain arrays. Loading fills in attributes; it imports and calls nothing."""

import hashlib
import json
import math
import re
import weakref
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from gpudm.backend import HOST, Array, Placement, placement_of, to_host
from gpudm.backend.npy import load_npy
from gpudm.core.columns import Column, vector_columns
from gpudm.core.estimator import Estimator
from gpudm.core.files import replacing
from gpudm.core.saved_fields import SAVED_CLASSES, rebuilt, state_of
from gpudm.core.sparse_tables import MOST_SPARSE_COLUMNS
from gpudm.errors import InputError

# Smaller arrays stand in the JSON, which spares a file each.
_LEAST_FILED = 512
_PLAIN_KINDS = "biufU"


def _digest(array: Array) -> str:
    digest = hashlib.sha256(f"{array.dtype.str}{array.shape}".encode())
    digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:32]


def sealed(document: dict[str, Any]) -> dict[str, Any]:
    """With a hash of its other keys, so that a changed digit is noticed."""
    others = {key: value for key, value in document.items() if key != "sha256"}
    return others | {"sha256": hashlib.sha256(json.dumps(others, default=str).encode()).hexdigest()}


def is_intact(document: Any) -> bool:
    return isinstance(document, dict) and document.get("sha256") == sealed(document)["sha256"]


class Packer:
    """Turns objects into JSON values. Large arrays go to `folder`, named by their content, once each.

    An array that is packed twice must not change in between.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._whole: set[str] = set()
        self._filed: dict[int, tuple[weakref.ref[Array], dict[str, Any]]] = {}

    def pack(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            return self.pack(value.item())
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": str(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, list):
            if name := _whole_vector(value):
                return {"vector": name, "width": len(value)}
            return [self.pack(item) for item in value]
        if type(value) is tuple:
            return {"tuple": self.pack(list(value))}
        if isinstance(value, dict):
            return {"dict": [self.pack(list(pair)) for pair in value.items()]}
        if isinstance(value, Placement):
            return {"on_device": value != HOST}
        if sparse.issparse(value):
            rows = value.tocsr()
            return {"csr": self.pack([rows.data, rows.indices, rows.indptr]), "shape": list(rows.shape)}
        if hasattr(value, "__dlpack__"):
            return self._array(value)
        return self._object(value)

    def _object(self, value: Any) -> dict[str, Any]:
        name = next((name for name, kind in SAVED_CLASSES.items() if kind is type(value)), None)
        if name is None:
            raise TypeError(f"A {type(value).__module__}.{type(value).__qualname__} cannot be saved.")
        state = state_of(value)
        if isinstance(value, Estimator):  # it must load where there is no GPU
            state["device"] = None
            state.pop("_given_columns", None)  # `columns_` repeats them
            if isinstance(state.get("random_state"), np.random.Generator | np.random.RandomState):
                state["random_state"] = None
        return {"class": name, "state": {key: self.pack(item) for key, item in state.items()}}

    def _array(self, array: Array) -> dict[str, Any]:
        if (known := self._filed.get(id(array))) and known[0]() is array:
            return known[1]
        host = to_host(array)
        entry = {"dtype": host.dtype.str, "shape": list(host.shape), "on_device": placement_of(array) != HOST}
        if host.dtype.kind not in _PLAIN_KINDS + "O":
            raise TypeError(f"An array of {host.dtype} cannot be saved.")
        if host.size < _LEAST_FILED or host.dtype == object:
            return entry | {"values": self.pack(host.ravel().tolist())}
        if host.dtype.kind == "i":  # labels and counts seldom need their eight bytes
            host = host.astype(np.min_scalar_type(min(int(host.min()), -1 - int(host.max()), -1)), copy=False)
        entry["file"] = name = f"{_digest(host)}.npy"
        if name not in self._whole and not is_whole_array(self._folder / name):
            self._folder.mkdir(parents=True, exist_ok=True)
            with replacing(self._folder / name) as file:
                # Not `np.save`, whose error on a full disk does not say so.
                host = np.ascontiguousarray(host)
                np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(host))
                file.write(host.data)
        self._whole.add(name)
        self._filed[id(array)] = weakref.ref(array), entry
        return entry


def is_whole_array(path: Path) -> bool:
    """A file from an earlier run may be damaged."""
    try:
        _read_array(path.parent, path.name)
    except InputError:
        return False
    return True


def _whole_vector(items: list[Any]) -> str:
    """The name of the vector whose unscaled columns these are, if they are."""
    name = items[0].vector if items and isinstance(items[0], Column) else ""
    is_whole = name and items == vector_columns(name, len(items))
    return (
        name
        if len(items) <= MOST_SPARSE_COLUMNS
        and is_whole
        and all((one.shift, one.scale) == (0, 1) for one in items)
        else ""
    )


def unpack(packed: Any, folder: Path, place: Placement = HOST) -> Any:
    """What `Packer.pack` was given. Arrays that were not NumPy's go to `place`.

    The modules of its classes must already be imported.
    """
    arrays: dict[str, Array] = {}

    def build(value: Any) -> Any:
        match value:
            case list():
                return [build(item) for item in value]
            case {"float": str(text)}:
                return float(text)
            case {"tuple": list(items)}:
                return tuple(build(items))
            case {"dict": list(pairs)}:
                return dict(build(pairs))
            case {"vector": str(name), "width": int(width)} if width <= MOST_SPARSE_COLUMNS:
                return vector_columns(name, width)
            case {"csr": list(parts), "shape": list(shape)}:
                rows = sparse.csr_array(tuple(build(parts)), shape=tuple(shape))
                rows.check_format()
                return rows
            case {"class": str(name), "state": dict(state)}:
                if name not in SAVED_CLASSES:
                    raise ValueError(f"{name!r:.80} is not a class that gpudm saves")
                return rebuilt(SAVED_CLASSES[name], {key: build(item) for key, item in state.items()})
            case {"file": str()}:
                if (key := str(value)) not in arrays:
                    arrays[key] = as_saved(_read_array(folder, value["file"]), value)
                return arrays[key]
            case {"values": list(items)}:
                return as_saved(build(items), value)
            case {"on_device": bool(on_device)}:
                return place if on_device else HOST
            case dict():
                raise ValueError(f"an entry has the keys {list(value)!s:.80}")
        return value

    def as_saved(values: Any, entry: dict[str, Any]) -> Array:
        if (dtype := np.dtype(entry["dtype"])).kind not in _PLAIN_KINDS + "O":
            raise ValueError(f"an array is of {dtype}")
        array = np.asarray(values, dtype).reshape(entry["shape"])
        return place.put(array) if entry["on_device"] else array

    return build(packed)


def _read_array(folder: Path, name: str) -> Array:
    if not re.fullmatch(r"[0-9a-f]{32}\.npy", name):
        raise ValueError(f"{name!r:.60} is no array's name")
    try:
        array = load_npy(folder / name)
        if isinstance(array, np.ndarray) and name.startswith(_digest(array)):
            return np.asarray(array)
    except Exception:  # a damaged header fails in many ways
        pass
    raise InputError(f"{folder / name} is missing or damaged. Copy the folder again, or repeat the run.")
