"""What the classical detectors share: a choice of numeric columns, and scores that stay finite."""

import warnings
from abc import ABC
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from gpudm.backend import Array
from gpudm.backend.memory import map_rows
from gpudm.backend.ops import as_float64
from gpudm.core import Estimator, Rows
from gpudm.core.columns import Column
from gpudm.core.inputs import LARGEST_VALUE
from gpudm.errors import GpudmWarning, InputError
from gpudm.outlier.base import Detector
from gpudm.preprocessing.base import ColumnNames, positions_of, take_columns

_SMALL_MEAN = 100


def is_category(column: Column) -> bool:
    """Codes of names, a flag, or a column that `one_hot` made."""
    return column.kind in ("nominal", "symmetric_binary", "asymmetric_binary") or column.is_nominal


def known_columns(model: Estimator) -> list[Column] | None:
    """Before a fit, they are known only if somebody has described them."""
    return getattr(model, "_given_columns", None) or getattr(model, "columns_", None)


def numeric_positions(wanted: ColumnNames | None, columns: Sequence[Column]) -> list[int]:
    """Of the wanted columns, or else of all measurements, or failing those of all flags."""
    remedy = "hbos and compression take categories."
    if wanted is None:
        numbers = [at for at, column in enumerate(columns) if not column.is_nominal]
        if not numbers:
            raise InputError(f"This detector needs numbers, and every column holds categories. {remedy}")
        return [at for at in numbers if not is_category(columns[at])] or numbers
    chosen = positions_of(wanted, columns)
    for column in (columns[at] for at in chosen if columns[at].is_nominal):
        raise InputError(f"Column '{column.name}' holds categories, and numbers are needed here. {remedy}")
    return chosen


def score_tiles(rows: Rows, score: Callable[[Array], Array]) -> Array:
    """`score` of each tile. One that overflows becomes the largest value that a table may hold."""
    xp = rows.place.xp

    def finite(tile: Array) -> Array:
        scores = score(tile)
        fits = abs(scores) <= LARGEST_VALUE
        return scores if bool(xp.all(fits)) else xp.where(fits, scores, LARGEST_VALUE)

    with np.errstate(over="ignore", invalid="ignore"):
        # Smaller tiles than usual, so that a score's several temporaries share the cache.
        return rows.collect(lambda _, block: map_rows(finite, block, 32 * rows.shape[1]))


def projected_lengths(rows: Rows, mean: Array, axes: Array, usual_length: float) -> Array:
    """The length of axes @ (row - mean)."""
    xp, mean, axes = rows.place.xp, rows.place.put(mean), rows.place.put(axes)
    # Where the mean is small, taking it from the products saves a pass and costs no digit that matters.
    is_small = bool(xp.all(abs(axes) @ abs(mean) < _SMALL_MEAN * usual_length))
    offset = (axes @ mean)[:, None]

    def of_tile(tile: Array) -> Array:
        projected = axes @ (as_float64(tile) if is_small else tile - mean).mT
        if is_small:
            projected -= offset
        projected *= projected
        return xp.sqrt(xp.sum(projected, axis=0))

    return score_tiles(rows, of_tile)


def rounding_of(rows: Rows) -> Array:
    """On the host: no less than the gap between neighbouring floats, anywhere in each column."""
    eps = float(rows.place.xp.finfo(next(iter(rows))[1].dtype).eps)
    return eps * np.maximum(np.abs(rows.bounds.low), np.abs(rows.bounds.high))


@dataclass(eq=False, repr=False, kw_only=True)
class MeasurementDetector(Detector, ABC):
    """Reads numbers in their own units, and leaves categories out: a rare one would outweigh them all.

    Parameters
    ----------
    columns : name, number or list of them, optional
        By default every numeric column.

    Attributes
    ----------
    chosen_ : list of int
        The positions of the columns that it reads.
    """

    columns: ColumnNames | None = None

    def wants_categories(self) -> bool:
        return True

    def _width(self, n_features: int) -> int:
        """How many columns it reads."""
        if columns := known_columns(self):
            return len(numeric_positions(self.columns, columns))
        if self.columns is None:
            return n_features
        return len(self.columns) if isinstance(self.columns, list) else 1

    def check_shape(self, n_rows: int, n_features: int) -> None:
        super().check_shape(n_rows, n_features)
        self._width(n_features)

    def _choose(self, rows: Rows) -> Rows:
        self.chosen_ = numeric_positions(self.columns, self.columns_)
        if self.columns is None and (left := rows.shape[1] - len(self.chosen_)):
            message = f"It reads numbers only, so {left} column(s) of categories or flags were left out."
            warnings.warn(message, GpudmWarning, stacklevel=4)
        return self._chosen(rows)

    def _chosen(self, rows: Rows) -> Rows:
        if len(self.chosen_) == rows.shape[1]:
            return rows
        return rows.transformed(lambda block: take_columns(block, self.chosen_))
