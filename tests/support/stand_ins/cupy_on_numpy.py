"""As much of CuPy 14 as gpudm uses, on NumPy, with CuPy's refusals and habits.

Its arrays mix with no others, a reduction gives a 0-d array that is no index, float32 arithmetic flushes
subnormal values to zero, new arrays hold rubbish, and a failed Cholesky factorisation raises nothing.
"""

import sys
from contextlib import contextmanager
from functools import partial
from types import ModuleType, SimpleNamespace

import numpy as np
from scipy.linalg import blas, lapack

from tests.support.stand_ins import torch_on_card
from tests.support.stand_ins.torch_on_card import MEMORY, CardTensor, Queue, check_alive

_ABSENT = {"block", "errstate", "geomspace", "insert", "matvec", "nanpercentile", "nanquantile", "spacing"}
_ABSENT |= {"longdouble", "object_", "str_", "unstack", "vecdot", "vecmat", "__array_namespace_info__"}
_ABSENT_IN_LINALG = {"diagonal", "matrix_norm", "outer", "svdvals", "trace", "vecdot", "vector_norm"}
_UNKNOWN_KEYWORDS = {"device", "initial", "sorted", "stable", "where"}
_OPERATORS = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "pow": np.power,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
_ONE_WAY_OPERATORS = {
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
    "neg": np.negative,
    "abs": np.absolute,
    "invert": np.invert,
}
_METHODS = "all any argmax argmin argsort cumsum max mean min nonzero ravel sum take"
_TF32 = 7
_compute_types = {}


class Device:
    mem_info = MEMORY, MEMORY
    __hash__ = None

    def __init__(self, device=None):
        self.id = int(device or 0)

    def __int__(self):
        return self.id

    def __eq__(self, other):
        return isinstance(other, Device) and other.id == self.id

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def synchronize(self):
        check_alive()


class ndarray:
    __hash__ = None
    device = Device()

    def __init__(self, memory):
        if memory.dtype.kind not in "biufc":
            raise ValueError(f"Unsupported dtype {memory.dtype}")
        self.memory = memory

    def __getattr__(self, name):
        if name in ("shape", "dtype", "ndim", "size", "nbytes", "itemsize", "flags", "strides", "T", "mT"):
            return _on_card(getattr(self.memory, name))
        if name in _METHODS.split():
            return partial(getattr(cupy, name), self)
        if name in ("copy", "reshape", "view"):
            return _function(getattr(self.memory, name))
        raise AttributeError(name)

    def get(self, out=None, blocking=True):
        check_alive()
        if out is None:
            return self.memory.copy()
        np.copyto(out, self.memory, casting="no")
        return out

    def set(self, array, stream=None):
        np.copyto(self.memory, array, casting="no")

    def astype(self, dtype, order="K", copy=True):
        if self.dtype == dtype:
            return self.copy(order) if copy else self
        with np.errstate(all="ignore"):
            return ndarray(_flushed(_flushed(self.memory).astype(dtype, order)))

    def item(self):
        return self.get().item()

    def tolist(self):
        return self.get().tolist()

    def __getitem__(self, key):
        return ndarray(self.memory[_index(key)])

    def __setitem__(self, key, value):
        if np.ndim(_memory(value, host_too=True)) and not isinstance(value, ndarray):
            raise ValueError("non-scalar numpy.ndarray cannot be used for fill")
        with np.errstate(all="ignore"):
            self.memory[_index(key)] = _memory(value, host_too=True)

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`.")

    def __array_ufunc__(self, ufunc, method, *inputs, out=(None,), **options):
        return _Ufunc(ufunc)(*inputs, out=out[0], **options) if method == "__call__" else NotImplemented

    def __array_function__(self, function, types, args, kwargs):
        ours = getattr(linalg if "linalg" in function.__module__ else cupy, function.__name__, None)
        return NotImplemented if ours is None else ours(*args, **kwargs)

    def __dlpack__(self, **_):
        raise NotImplementedError("The two stand-ins exchange arrays directly.")

    def __matmul__(self, other):
        return cupy.matmul(self, other)

    def __reduce__(self):
        return ndarray, (self.get(),)

    def __len__(self):
        return len(self.memory)

    def __iter__(self):
        return (self[at] for at in range(len(self)))

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())

    def __format__(self, spec):
        return format(self.get(), spec)

    def __repr__(self):
        return f"cupy.{self.memory!r}"


def _on_card(value):
    if isinstance(value, tuple | list):
        return (list if isinstance(value, list) else tuple)(map(_on_card, value))
    return ndarray(np.asarray(value)) if isinstance(value, np.ndarray | np.generic) else value


def _memory(value, host_too=False):
    if isinstance(value, tuple | list):
        return (list if isinstance(value, list) else tuple)(_memory(part, host_too) for part in value)
    if isinstance(value, CardTensor) or (isinstance(value, np.ndarray) and not host_too):
        raise TypeError(f"Unsupported type {type(value)}")
    return value.memory if isinstance(value, ndarray) else value


def _index(key):
    """With an ellipsis, so that a single cell is a 0-d view."""
    parts = [
        slice(*(None if end is None else int(end) for end in (part.start, part.stop, part.step)))
        if isinstance(part, slice)
        else _memory(part, host_too=True)
        for part in (key if isinstance(key, tuple) else (key,))
    ]
    return tuple(parts) if any(part is ... for part in parts) else (*parts, ...)


def _flushed(values):
    if not isinstance(values, np.ndarray) or values.dtype != np.float32:
        return values
    return np.where(np.abs(values) < np.finfo(np.float32).tiny, values * np.float32(0), values)


class _Ufunc:
    def __init__(self, ufunc):
        self._ufunc = ufunc

    def __call__(self, *operands, out=None, dtype=None):
        check_alive()
        if strangers := [one for one in operands if not isinstance(one, ndarray | int | float | np.generic)]:
            raise TypeError(f"Unsupported type {type(strangers[0])}")
        with np.errstate(all="ignore"):
            result = self._ufunc(*map(_flushed, _memory(operands)), out=_memory(out), dtype=dtype)
            return ndarray(_flushed(np.asarray(result, order="C"))) if out is None else out

    def at(self, target, indices, values):
        self._ufunc.at(*_memory((target, indices, values)))


def _function(function):
    def call(*args, **kwargs):
        check_alive()
        if unknown := _UNKNOWN_KEYWORDS & set(kwargs):
            raise TypeError(f"CuPy's {function.__name__} does not take {unknown}")
        with np.errstate(all="ignore"):
            return _on_card(function(*_memory(args), **{key: _memory(one) for key, one in kwargs.items()}))

    return call


def _define_operators():
    for name, ufunc in _ONE_WAY_OPERATORS.items():
        setattr(ndarray, f"__{name}__", lambda *operands, call=_Ufunc(ufunc): call(*operands))  # noqa: B008
    for name, call in ((name, _Ufunc(ufunc)) for name, ufunc in _OPERATORS.items()):
        setattr(ndarray, f"__{name}__", lambda own, other, call=call: call(own, other))
        setattr(ndarray, f"__r{name}__", lambda own, other, call=call: call(other, own))
        setattr(ndarray, f"__i{name}__", lambda own, other, call=call: call(own, other, out=own))


def _array(values, dtype=None, copy=True):
    check_alive()
    if isinstance(values, ndarray):
        return values.astype(dtype or values.dtype, copy=bool(copy))
    return ndarray(np.array(_memory(values, host_too=True), dtype))


def _from_dlpack(tensor, **_):
    if not isinstance(tensor, CardTensor):
        raise TypeError("CPU arrays cannot be directly imported to CuPy.")
    return ndarray(torch_on_card.host_view(tensor))


def _spoiled(allocate):
    def spoiled(*args, **kwargs):
        array = allocate(*args, **kwargs)
        array[...] = np.nan if array.dtype.kind == "f" else 77
        return array

    return spoiled


def _matmul(left, right):
    is_rounded = np.result_type(left, right) == np.float32 and _compute_types["f"] == _TF32
    assert not is_rounded, "A product would be rounded to TF32."
    return left @ right


def _argpartition(values, kth, axis=-1):
    if isinstance(kth, np.generic):
        raise TypeError("kth is taken for a sequence")
    return np.argpartition(values, kth, axis)


def _cholesky(matrices):
    if matrices.ndim > 2:
        return np.stack([_cholesky(matrix) for matrix in matrices])
    return np.tril(lapack.dpotrf(matrices, lower=1, clean=0)[0]).astype(matrices.dtype)


def _solve_triangular(factors, right, lower=False, check_finite=False):
    """The result is column-major."""
    if factors.ndim > 2:
        pairs = zip(factors, right, strict=True)
        return np.stack([_solve_triangular(*pair, lower).T for pair in pairs]).mT
    solved = blas.dtrsm(1.0, factors, right.reshape(len(right), -1), lower=lower)
    return solved.reshape(right.shape).astype(factors.dtype)


def _mirrored(source, absent):
    names = {name: getattr(source, name) for name in set(source.__all__) - absent - {"core", "f2py"}}
    return {
        name: _Ufunc(one) if isinstance(one, np.ufunc) else _function(one) if is_function else one
        for name, one in names.items()
        if not isinstance(one, ModuleType)
        for is_function in [callable(one) and not isinstance(one, type)]
    }


MODULES = {}


def _module(name, **contents):
    MODULES[name] = module = ModuleType(name)
    vars(module).update(contents, __path__=[])
    parent, _, child = name.rpartition(".")
    if parent:
        setattr(MODULES[parent], child, module)
    return module


_OWN_FUNCTIONS = {
    "argpartition": _argpartition,
    "argsort": lambda values, axis=-1, kind=None: np.argsort(values, axis, stable=True),
    "broadcast_to": lambda *given: np.lib.stride_tricks.as_strided(np.broadcast_to(*given)),
    "count_nonzero": lambda values, axis=None: np.asarray(np.count_nonzero(values, axis)),
    "empty": _spoiled(np.empty),
    "empty_like": _spoiled(np.empty_like),
    "matmul": _matmul,
}
cupy = _module("cupy", **_mirrored(np, _ABSENT))
vars(cupy).update(
    {name: _function(function) for name, function in _OWN_FUNCTIONS.items()},
    __version__="14 (stand-in)",
    ndarray=ndarray,
    array=_array,
    asarray=partial(_array, copy=False),
    from_dlpack=_from_dlpack,
    get_default_memory_pool=lambda: SimpleNamespace(free_all_blocks=torch_on_card.release_pool),
)
linalg = _module(
    "cupy.linalg", **_mirrored(np.linalg, _ABSENT_IN_LINALG) | {"cholesky": _function(_cholesky)}
)
_module("cupy.fft", **_mirrored(np.fft, set()))
_module("cupy.cuda", Device=Device, Event=Queue, Stream=Queue, get_current_stream=Queue)
_module("cupy.cuda.device", Device=Device)
_module("cupy.cuda.runtime", getDeviceCount=lambda: 1)
_module(
    "cupy._core",
    get_compute_type=lambda dtype: _compute_types[np.dtype(dtype).char],
    set_compute_type=lambda dtype, kind: _compute_types.update({np.dtype(dtype).char: kind}),
)
_module("cupyx", empty_pinned=np.empty)
_module("cupyx.scipy")
_module("cupyx.scipy.linalg", solve_triangular=_function(_solve_triangular))
_define_operators()
ndarray.__module__ = "cupy"


@contextmanager
def installed():
    """As if with CUPY_TF32=1."""
    _compute_types["f"] = _TF32
    real = {name: sys.modules[name] for name in MODULES if name in sys.modules}
    sys.modules.update(MODULES)
    try:
        yield
    finally:
        for name in MODULES:
            del sys.modules[name]
        sys.modules.update(real)
