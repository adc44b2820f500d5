"""The survey's inputs: one usual table, and others that each differ from it in one way."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.preprocessing import scale

SMALL_ROWS = 1000


@dataclass(frozen=True)
class Shape:
    times: float | None = 1  # the usual rows; None stands for SMALL_ROWS
    columns: int = 12
    k: int | None = None  # clusters, neighbours or classes, where not the usual number
    dtype: str = "float32"
    repeats: int = 1
    layout: str = "rows"


SHAPES = {
    "1,000 rows": Shape(times=None),
    "usual": Shape(),
    "10x rows": Shape(times=10),
    "2 columns": Shape(columns=2),
    "512 columns": Shape(times=0.25, columns=512),
    "k=2": Shape(k=2),
    "k=1000": Shape(k=1000),
    "float64": Shape(dtype="float64"),
    "equal rows": Shape(repeats=100),
    "Fortran": Shape(layout="columns"),
    "data frame": Shape(layout="frame"),
}
SIZES = list(SHAPES)[:3]


@dataclass
class Sample:
    """Standardised, heavy-tailed groups of unequal size and spread, each near a subspace of its own."""

    shape: Shape
    usual_rows: int
    n_classes: int = 4

    def __post_init__(self) -> None:
        self.n_rows = int(self.shape.times * self.usual_rows) if self.shape.times else SMALL_ROWS
        n, d, rng = self.n_rows // self.shape.repeats, self.shape.columns, np.random.default_rng(11)
        group = rng.choice(12, n, p=np.arange(1, 13) / 78)
        values = 0.3 * rng.standard_t(5, (n, d))
        for number in range(12):
            hidden = rng.normal(size=(np.sum(group == number), min(d, 6)))
            mixing = rng.normal(size=(hidden.shape[1], d)) * rng.uniform(0.2, 0.6)
            values[group == number] += hidden @ mixing + 1.5 * rng.normal(size=d)
        self._picks = rng.permutation(self.n_rows) % n
        self.values = scale(values)[self._picks].astype(self.shape.dtype)
        self.group = group[self._picks]

    @cached_property
    def X(self) -> Any:
        return self.laid_out(self.values)

    def laid_out(self, values: np.ndarray) -> Any:
        if self.shape.layout == "frame":
            return pd.DataFrame(values).add_prefix("x")
        return np.asfortranarray(values) if self.shape.layout == "columns" else values

    @cached_property
    def truth(self) -> np.ndarray:
        """Classes that follow the groups, or slices of them, with one row in twenty mislabelled."""
        slices = -(-self.n_classes // 12)
        rank = self.values[:, 0].argsort().argsort() * slices // self.n_rows
        return self._with_errors((self.group * slices + rank) % self.n_classes, 0.05)

    @cached_property
    def guesses(self) -> np.ndarray:
        return self._with_errors(self.truth, 0.2)

    @cached_property
    def is_rare(self) -> np.ndarray:
        return (self.group < 2).astype(np.int64)

    def _with_errors(self, classes: np.ndarray, share: float) -> np.ndarray:
        rng = np.random.default_rng(int(100 * share))
        wrong = rng.integers(self.n_classes, size=self.n_rows)
        return np.where(rng.random(self.n_rows) < share, wrong, classes)
