"""One column as a least-squares fit on others: to smooth it, or to store less."""

from abc import ABC
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpudm.backend import Array, namespace, placement_of, to_host
from gpudm.backend.ops import as_float64, scatter
from gpudm.core import Rows, register, saved
from gpudm.core.columns import Column
from gpudm.core.moments import mean_and_scale
from gpudm.core.parameters import NonNegative
from gpudm.errors import InputError
from gpudm.preprocessing.base import (
    ColumnName,
    ColumnNames,
    InvertibleStep,
    Step,
    positions_of,
    take_columns,
    to_device_of,
)


@saved(centre="_centre", level="_level", others="_others", fitted_target="_target")
@dataclass(eq=False, repr=False, kw_only=True)
class RegressionStep(Step, ABC):
    """
    Parameters
    ----------
    target : name or number
        The column to fit.
    predictors : names or numbers, optional
        By default all other columns of numbers.

    Attributes
    ----------
    coef_ : float64 array
        The weight of each predictor, in the table's order.
    intercept_ : float
        The fit's constant term.
    """

    target: ColumnName
    predictors: ColumnNames | None = None

    def _choose(self) -> list[int]:
        usable, (target, *more) = super()._choose(), positions_of(self.target, self.columns_)
        predictors = usable if self.predictors is None else positions_of(self.predictors, self.columns_)
        chosen = sorted({target, *predictors})
        for at in [*more, *set(chosen) - set(usable)]:
            raise InputError(f"Column '{self.columns_[at].name}' is not a column of numbers. Name another.")
        if len(chosen) < 2:
            raise InputError(f"'{self.target}' is the only one of 1 feature(s) to fit on. Name predictors.")
        self._target = chosen.index(target)
        self._others = [at for at in range(len(chosen)) if at != self._target]
        return chosen

    def _fit(self, rows: Rows, y: Any) -> None:
        """By QR of the standardised columns, which squares no condition number."""
        xp, (mean, scale) = rows.place.xp, mean_and_scale(rows)
        factors = rows.map(lambda _, block: _triangle((as_float64(block) - mean) / scale))
        factor, mean, scale = to_host(xp.concat(factors)), to_host(mean), to_host(scale)
        slopes = np.linalg.lstsq(factor[:, self._others], factor[:, self._target], rcond=1e-12)[0]
        self.coef_ = slopes * scale[self._target] / scale[self._others]
        self._centre, self._level = mean[self._others], float(mean[self._target])
        self.intercept_ = self._level - float(self._centre @ self.coef_)

    def _fitted(self, predictors: Array) -> Array:
        centred = as_float64(predictors) - to_device_of(self._centre, predictors)
        return (self._level + centred @ to_device_of(self.coef_, predictors))[:, None]

    def _completed(self, predictors: Array) -> Array:
        parts = predictors[:, : self._target], self._fitted(predictors), predictors[:, self._target :]
        return namespace(predictors).concat([as_float64(part) for part in parts], axis=1)


def _triangle(block: Array) -> Array:
    if isinstance(block, np.ndarray):
        return np.linalg.qr(block, mode="r")
    return namespace(block).linalg.qr(block)[1]


@register("regression_smoothing")
@dataclass(eq=False, repr=False, kw_only=True)
class RegressionSmoother(RegressionStep):
    """Replace a column by its least-squares fit on others."""

    def _made(self) -> list[Column]:
        return [
            Column(one.name) if at == self._target else one for at, one in enumerate(self._chosen_columns)
        ]

    def _transform(self, tile: Array) -> Array:
        return self._completed(take_columns(tile, self._others))


@register("regression_reduction")
@dataclass(eq=False, repr=False, kw_only=True)
class RegressionReducer(RegressionStep, InvertibleStep):
    """Drop a column, keeping its least-squares fit on others and the values that the fit misses badly.

    Parameters
    ----------
    threshold : float, default=3
        A value is kept if its residual exceeds this many standard deviations of the residuals.

    Attributes
    ----------
    exception_rows_, exception_values_ : arrays
        The training rows that the fit misses badly, and their values.
    """

    threshold: NonNegative = 3.0

    def _fit(self, rows: Rows, y: Any) -> None:
        super()._fit(rows, y)
        xp, values = rows.place.xp, rows.collect(lambda _, block: as_float64(block[:, self._target]))
        misses = abs(values - rows.collect(lambda _, b: self._fitted(take_columns(b, self._others)))[:, 0])
        misses = misses / (float(xp.max(misses)) or 1.0)
        far = misses > self.threshold * xp.sqrt(xp.mean(misses * misses))
        self.exception_rows_, self.exception_values_ = xp.nonzero(far)[0], values[far]

    def _made(self) -> list[Column]:
        return [self._chosen_columns[at] for at in self._others]

    def _origins(self) -> list[int]:
        return [self.chosen_[at] for at in self._others]

    def _transform(self, tile: Array) -> Array:
        return take_columns(tile, self._others)

    def _inverse_transform(self, tile: Array) -> Array:
        return self._completed(tile)

    def restore_training(self, X: Any) -> Array:
        """`inverse_transform` of the reduced training rows, with the kept values put back."""
        table = self.inverse_transform(X)
        xp, place = namespace(table), placement_of(table)
        cells = place.put(self.exception_rows_) * table.shape[1] + self.chosen_[self._target]
        values = xp.astype(place.put(self.exception_values_), table.dtype)
        return xp.reshape(scatter(xp.reshape(table, (-1,)), cells, values), table.shape)

    def notes(self) -> list[str]:
        count = self.exception_rows_.shape[0]
        return [f"Column '{self.target}' was dropped; a linear fit restores it, but for {count:,} value(s)."]
