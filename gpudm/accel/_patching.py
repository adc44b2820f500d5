"""Put adapters in the place of scikit-learn's inner functions.

Its classes stay its own, and so do their checks, attributes and pickles.
"""

import inspect
import time
from collections.abc import Callable
from contextlib import ExitStack
from contextvars import ContextVar
from functools import cache, wraps
from importlib import import_module
from typing import Any, NamedTuple, TypeVar

from gpudm.accel._calls import Call, Declined, Settings
from gpudm.accel._summary import Route, Summary
from gpudm.errors import InputError

Adapter = TypeVar("Adapter", bound=Callable[..., Any])

_ADAPTER_MODULES = "density forest kmeans logistic mixture neighbors silhouette svm workers"


class Session(NamedTuple):
    settings: Settings
    summary: Summary


class _Patch(NamedTuple):
    owner: str  # "module" or "module:Class"
    name: str
    step: str
    adapter: Callable[..., Any]


_patches: list[_Patch] = []
installed: list[Session] = []  # at most one, for all threads
task_session: ContextVar[Session | None] = ContextVar("task_session", default=None)  # in a worker


def current_session() -> Session | None:
    return task_session.get() or (installed[0] if installed else None)


def adapts(owner: str, name: str, step: str) -> Callable[[Adapter], Adapter]:
    """Declare a function of a `Call` and the original's arguments. `step` may hold `{model}`, the class."""

    def declare(adapter: Adapter) -> Adapter:
        _patches.append(_Patch(owner, name, step, adapter))
        return adapter

    return declare


@cache
def patch_scikit_learn() -> list[str]:
    """Once for each process; outside a session the originals run. Returns the steps left unpatched."""
    for name in _ADAPTER_MODULES.split():
        import_module(f"gpudm.accel._{name}")
    return [patch.step.format(model=patch.owner.partition(":")[2]) for patch in _patches if not _apply(patch)]


def _apply(patch: _Patch) -> bool:
    module, _, class_name = patch.owner.partition(":")
    try:
        owner = getattr(import_module(module), class_name) if class_name else import_module(module)
        original = getattr(owner, patch.name)
    except (ImportError, AttributeError):
        return False
    # These functions are private, so another version's may take other arguments.
    signature = inspect.signature(original)
    expected = list(inspect.signature(patch.adapter).parameters)[1:]
    if expected != ["model" if name == "self" else name for name in signature.parameters]:
        return False
    replacement = _replacement(patch, original, signature)
    setattr(owner, patch.name, replacement)
    while not class_name and (module := module.rpartition(".")[0]):
        if getattr(import_module(module), patch.name, None) is original:  # a public name for it
            setattr(import_module(module), patch.name, replacement)
    return True


def _replacement(patch: _Patch, original: Callable[..., Any], signature: inspect.Signature) -> Any:
    @wraps(original)
    def replacement(*args: Any, **kwargs: Any) -> Any:
        if (session := current_session()) is None:
            return original(*args, **kwargs)
        try:
            bound = signature.bind(*args, **kwargs)
        except TypeError:
            return original(*args, **kwargs)
        bound.apply_defaults()
        step, start = patch.step.format(model=type(bound.args[0]).__name__), time.perf_counter()
        try:
            with ExitStack() as exits:
                call = Call(original, session.settings, exits)
                result = patch.adapter(call, *bound.args, **bound.kwargs)
            route = call.place and Route(step, f"gpudm ({call.place.device})")
        except Declined as declined:
            route, result = Route(step, "scikit-learn", str(declined)), _NOT_RUN
        except InputError as error:
            route, result = Route(step, "scikit-learn", str(error).partition(". ")[0]), _NOT_RUN
        if result is _NOT_RUN:  # outside the handlers, so that scikit-learn's errors stand alone
            result = original(*args, **kwargs)
        if route:
            session.summary.add(route, 1, time.perf_counter() - start)
        return result

    return replacement


_NOT_RUN = object()
