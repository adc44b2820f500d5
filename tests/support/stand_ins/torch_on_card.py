"""CPU tensors that claim to be on cuda:0, and refuse what a card refuses.

They do not mix with host tensors or turn into NumPy arrays, new ones hold rubbish, integers have no
matrix product, and nothing may wait for the host while a graph is captured.
"""

import warnings
from contextlib import ExitStack, contextmanager, nullcontext
from types import SimpleNamespace
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode

from gpudm.backend.namespaces import namespace_named

CARD = torch.device("cuda:0")
MEMORY = 16 << 30
unwatched = torch._C.DisableTorchFunction

_PLACE = {"device": CARD, "is_cuda": True, "is_cpu": False}
_COPIES = {"to", "cpu", "cuda", "asarray", "as_tensor", "tensor"}
_READS = {"item", "tolist", "equal", "__bool__", "__int__", "__index__", "__float__"}
_READS |= {"nonzero", "bincount", "unique", "masked_select", "linalg_svd", "linalg_eigh"}
_PRODUCTS = {"matmul", "__matmul__", "__rmatmul__", "mm", "bmm", "mv", "addmm", "tensordot", "einsum"}

state = SimpleNamespace(capture=None, is_dead=False, pool_releases=0)


class CardTensor(torch.Tensor):
    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        return _call(function, args, kwargs or {})

    def __reduce_ex__(self, protocol):
        return card_view, (host_view(self).copy(),)

    def __deepcopy__(self, memo):
        return self.clone()

    def __repr__(self, **_):
        return f"CardTensor({host_view(self)!r})"


class _Factories(TorchFunctionMode):
    """Sees the calls that name the card as their device and take no tensor."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        return _call(function, args, kwargs or {})


def retyped(value, kind):
    """Each tensor in `value` as a `kind` on the same memory."""
    if isinstance(value, torch.Tensor):
        with unwatched():
            return value if type(value) is kind else value.as_subclass(kind)
    if isinstance(value, tuple | list) and tensors_in(value):
        parts = [retyped(part, kind) for part in value]
        return value._make(parts) if hasattr(value, "_make") else type(value)(parts)
    return value


def tensors_in(value):
    if isinstance(value, tuple | list):
        return [tensor for part in value for tensor in tensors_in(part)]
    return [value] if isinstance(value, torch.Tensor) else []


def host_view(tensor):
    with unwatched():
        return tensor.as_subclass(torch.Tensor).detach().numpy()


def card_view(array):
    with unwatched(), warnings.catch_warnings(action="ignore"):  # a card has no read-only memory
        return torch.from_numpy(array).as_subclass(CardTensor)


def check_alive():
    if state.is_dead:
        raise RuntimeError("CUDA error: an illegal memory access was encountered")


def _wait_for_card():
    if state.capture is not None:
        raise RuntimeError("CUDA error: operation not permitted when stream is capturing")


def _names_card(device):
    return isinstance(device, str | torch.device) and str(device).startswith("cuda")


def _call(function, args, kwargs):
    name = getattr(function, "__name__", "")
    with unwatched():
        if name == "__get__":
            if not isinstance(args[0], CardTensor):
                return function(*args)
            attribute = function.__self__.__name__
            return _PLACE[attribute] if attribute in _PLACE else retyped(function(*args), CardTensor)
        kwargs = {key: value for key, value in kwargs.items() if key != "pin_memory"}
        target = name if name in ("cpu", "cuda") else kwargs.get("device")
        if name == "to":
            target = next((one for one in args if isinstance(one, str | torch.device)), target)
        given = tensors_in([args, list(kwargs.values())])
        from_card = any(isinstance(tensor, CardTensor) for tensor in given)
        to_card = from_card if target is None else _names_card(target)
        if name == "device" or not (from_card or to_card):
            return function(*args, **kwargs)

        check_alive()
        function = torch.Tensor.cpu if name == "cuda" else function
        args = tuple("cpu" if _names_card(one) else one for one in args)
        kwargs |= {"device": "cpu"} if kwargs.get("device") is not None else {}
        if name in _COPIES and from_card != to_card:
            _wait_for_card()
            return function(*args, **kwargs).clone().as_subclass(CardTensor if to_card else torch.Tensor)
        _refuse_what_a_card_would(name, args, given)
        result = function(*args, **kwargs)
        if name in ("empty", "empty_like"):
            result.fill_(torch.nan if result.is_floating_point() else 77)
        if name == "topk" and kwargs.get("sorted") is False:  # the CPU's happens to be sorted
            result = type(result)([part.flip(kwargs["dim"]) for part in result])
        if state.capture is not None:
            state.capture.append((lambda: function(*args, **kwargs), result))
        return retyped(result, CardTensor if to_card else torch.Tensor)


def _refuse_what_a_card_would(name, args, given):
    on_host = [tensor for tensor in given if tensor.dim() and not isinstance(tensor, CardTensor)]
    if name in ("numpy", "__array__"):
        raise TypeError("can't convert cuda:0 device type tensor to numpy")
    if name in ("__getitem__", "__setitem__"):  # only indices may come from the host
        keys = tensors_in(args[1])
        on_host = [tensor for tensor in on_host if not any(tensor is key for key in keys)]
        fills = name == "__setitem__" and not isinstance(args[2], torch.Tensor)
        if any(
            type(k) is not CardTensor or not k.dim() or (k.dtype == torch.bool and not fills) for k in keys
        ):
            _wait_for_card()
    if on_host and name != "copy_":
        raise RuntimeError(f"Expected all tensors to be on the same device, in {name}")
    if name in _READS:
        _wait_for_card()
    if name in _PRODUCTS and not given[0].is_floating_point():
        raise NotImplementedError(f"{name} is not implemented on CUDA for {given[0].dtype}")
    if name in _PRODUCTS and given[0].dtype == torch.float32:
        assert torch.backends.cuda.matmul.fp32_precision != "tf32", "A product would be rounded to TF32."


def as_one_launch(work):
    """`work()`, which a graph records whole: what it does inside would happen on the card."""
    check_alive()
    capture, state.capture = state.capture, None
    try:
        result = work()
    finally:
        state.capture = capture
    if capture is not None:
        capture.append((work, result))
    return result


class _Graph:
    """Repeats the captured calls on the captured arguments, into the captured results."""

    def capture_begin(self, pool=None, capture_error_mode="global"):
        self._calls = state.capture = []
        self._replays = 0

    def capture_end(self):
        state.capture = None

    def pool(self):
        return 0, 1

    def replay(self):
        self._replays += 1
        if self._replays == 1:  # unlike a card's, our capture has already done the work once
            return
        for call, captured in self._calls:
            with unwatched():
                for old, new in zip(tensors_in(captured), tensors_in(call()), strict=True):
                    if old.data_ptr() != new.data_ptr():
                        old.copy_(new)


class Queue:
    """A stream or an event. Work here is done as soon as it is queued."""

    ptr = 0

    def __init__(self, *args, **kwargs):
        pass

    def synchronize(self, *args):
        check_alive()

    record = wait_event = wait_stream = synchronize


def release_pool():
    state.pool_releases += 1


def _from_dlpack(array, **_):
    if any(stride < 0 for stride in array.strides):
        raise SystemError("torch.from_dlpack aborts the process on a negative stride")
    return card_view(array.memory)


@contextmanager
def installed():
    """The user has also switched TF32 on, as many containers do."""
    properties = SimpleNamespace(
        total_memory=MEMORY, multi_processor_count=2, shared_memory_per_block_optin=227 << 10
    )
    cuda = dict.fromkeys(["Event", "Stream", "ExternalStream", "current_stream", "default_stream"], Queue)
    cuda |= dict.fromkeys(["device", "stream"], lambda _: nullcontext())
    cuda |= {
        "CUDAGraph": _Graph,
        "device_count": lambda: 1,
        "empty_cache": release_pool,
        "get_device_capability": lambda *_: (9, 0),
        "get_device_name": lambda *_: "stand-in",
        "get_device_properties": lambda _: properties,
        "synchronize": lambda *_: check_alive(),
    }
    with ExitStack() as stack:
        stack.enter_context(mock.patch.multiple(torch.cuda, **cuda))
        # The namespace keeps the functions that PyTorch had when it was first made.
        for owner in (namespace_named("torch"), torch):
            stack.enter_context(mock.patch.object(owner, "from_dlpack", _from_dlpack))
        stack.enter_context(mock.patch.multiple(state, is_dead=False, pool_releases=0))
        stack.enter_context(_Factories())
        stack.callback(setattr, torch.backends.cuda.matmul, "allow_tf32", False)
        torch.backends.cuda.matmul.allow_tf32 = True
        yield
