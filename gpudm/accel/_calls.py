"""One call into scikit-learn, and the decision where it runs."""

from collections.abc import Callable
from contextlib import ExitStack
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy import sparse

from gpudm.backend import HOST, Array, Placement
from gpudm.backend.devices import choose_placement
from gpudm.core.workload import GPU_START_SECONDS
from gpudm.kernels.dispatch import SMALL_ROWS
from gpudm.kernels.precision import use_precision

Kept = TypeVar("Kept")

# Work that takes scikit-learn less than this does not repay preparing the rows.
_LEAST_SECONDS = 0.03
# Roughly how many times faster than scikit-learn the CPU kernels are.
_USUAL_GAIN = 10
_METRIC_ALIASES = {"l2": "euclidean", "l1": "manhattan", "cityblock": "manhattan", "infinity": "chebyshev"}

_fit_cache: ContextVar[dict[int, tuple[object, Any]] | None] = ContextVar("fit_cache", default=None)


class Settings(NamedTuple):
    device: str
    force: bool


class Declined(Exception):
    """The call goes to scikit-learn, for the reason given. Raise it before changing anything."""


def decline_if(condition: object, reason: str) -> None:
    if condition:
        raise Declined(reason)


def require_dense(X: Any) -> None:
    decline_if(sparse.issparse(X), "sparse input")
    decline_if(hasattr(X, "__dlpack__") and not isinstance(X, np.ndarray), "another library's arrays")


def metric_of(name: Any, p: float | None, parameters: dict[str, Any] | None) -> tuple[Any, float]:
    """scikit-learn's metric as gpudm's name and exponent."""
    decline_if(not isinstance(name, str), "a custom metric")
    given = {key: value for key, value in (parameters or {}).items() if value is not None}
    name, p = _METRIC_ALIASES.get(name, name), given.pop("p", p) if name == "minkowski" else 2
    decline_if(name not in ("euclidean", "manhattan", "chebyshev", "minkowski", "cosine"), f"metric {name!r}")
    decline_if(given or (p is not None and p < 1), "the metric's parameters")
    return ("chebyshev", 2.0) if p == np.inf else (name, float(p or 2))


@dataclass
class Call:
    """What an adapter gets beside scikit-learn's own arguments."""

    original: Callable[..., Any]
    settings: Settings
    exits: ExitStack
    place: Placement | None = None  # once the work is taken on

    def accept(self, X: Array, seconds: float, exact: bool = True) -> Placement:
        """Take on work over X that would take scikit-learn about `seconds`, or decline it as too small.

        Only size decides, never what is loaded already, so that a second run gives the first one's bits.
        """
        is_small = X.shape[0] <= SMALL_ROWS or seconds < _LEAST_SECONDS
        decline_if(is_small and not self.settings.force, "too small to gain")
        stays = self.settings.device == "auto" and seconds < _USUAL_GAIN * GPU_START_SECONDS
        self.place = HOST if stays else choose_placement(self.settings.device, "auto")[0]
        self.exits.enter_context(self.place.activate())
        is_single = getattr(X, "dtype", None) == np.float32
        self.exits.enter_context(use_precision("float64" if exact and not is_single else "auto"))
        return self.place

    def open_fit(self) -> None:
        """Until this call returns, `is_fitting` holds and `kept` remembers."""
        self.exits.callback(_fit_cache.reset, _fit_cache.set({}))


def is_fitting() -> bool:
    return _fit_cache.get() is not None


def kept(X: object, prepare: Callable[[], Kept]) -> Kept:
    """`prepare()`, once for each table in the fit that is open."""
    cache = _fit_cache.get()
    assert cache is not None
    if id(X) not in cache:
        cache[id(X)] = X, prepare()
    prepared: Kept = cache[id(X)][1]
    return prepared


def search_seconds(n_queries: int, n_rows: int, n_features: int) -> float:
    """Roughly what scikit-learn takes to find neighbours: by a tree in few columns, else by all pairs."""
    return 1e-9 * n_queries * min(n_rows * (1.5 + n_features / 50), 1500 * 1.6 ** min(n_features, 30))
