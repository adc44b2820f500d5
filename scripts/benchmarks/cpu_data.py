"""Standardised tables by name: reference data under GPUDM_DATA, or generated ones like 'blobs 50000x128'."""

import os
from functools import lru_cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.preprocessing import scale

DATA = Path(os.environ.get("GPUDM_DATA", "unset"))
QUERIES = Path(os.environ.get("GPUDM_QUERIES", "unset"))


def _reference_file(name: str) -> Path:
    return Path(DATA, "outliers", f"{name}.npz")


def available(name: str) -> bool:
    return " " in name or _reference_file(name).is_file()


@lru_cache(maxsize=2)
def table(name: str, dtype: str = "float32") -> np.ndarray:
    """'noise' has no structure to exploit; 'blobs' is 40 overlapping groups."""
    if " " in name:
        kind, shape = name.split()
        (n, d), rng = map(int, shape.split("x")), np.random.default_rng(0)
        values = rng.normal(size=(n, d))
        if kind == "blobs":
            values += 2 * rng.normal(size=(40, d))[rng.integers(40, size=n)]
    else:
        values = np.load(_reference_file(name))["X"].astype(np.float64)
    return np.ascontiguousarray(scale(values), dtype)


def optional(module: str) -> Any:
    """A peer's module, or None where it is not installed (Intel's runs on x86 only)."""
    return import_module(module) if find_spec(module.partition(".")[0]) else None
