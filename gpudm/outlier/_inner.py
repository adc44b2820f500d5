"""Helpers for detectors that wrap another detector."""

from typing import Any

from gpudm.errors import InputError


class AsItsDetector:
    """Reads a trait of the inner detector, which `_detector()` builds. The class itself has none."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, outer: Any, owner: type) -> Any:
        try:
            inner = outer and (getattr(outer, "detector_", None) or outer._detector())
        except InputError:  # `fit` reports it
            return None
        return getattr(inner, self._name, None)
