"""The error bound that is asked for. Kernels whose sums cannot be verified choose their arithmetic by it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal, TypeAlias

from gpudm.backend.settings import set_within
from gpudm.errors import InputError

Precision: TypeAlias = Literal["auto", "float64"]

TOLERANCE: dict[Precision, float] = {"auto": 1e-5, "float64": 1e-9}

_asked: ContextVar[Precision] = ContextVar("precision", default="auto")


@contextmanager
def use_precision(precision: Precision) -> Iterator[None]:
    """Set the error bound of silhouettes, SVM kernels and mixture densities inside a `with` block.

    'auto', the default, takes the fastest kernels that stay within 1e-5, whatever the table's dtype.
    'float64' asks for 1e-9. Neighbours and k-means labels are exact under both.
    """
    if precision not in TOLERANCE:
        raise InputError(f"precision is {precision!r}. Set it to 'auto' or 'float64'.")
    with set_within(_asked, precision):
        yield


def current_precision() -> Precision:
    return _asked.get()
