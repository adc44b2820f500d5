"""Naive Bayes. Both kinds count categories and fit a normal curve to measurements, so any table suits."""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from gpudm.backend import HOST, Array, Placement, to_host
from gpudm.backend.memory import require
from gpudm.backend.ops import bincount
from gpudm.classify._probability import log_softmax, softmax
from gpudm.classify.base import Classifier, Target
from gpudm.classify.bayes._statistics import (
    ColumnSummary,
    first_block,
    largest_cell,
    level_counts,
    moments_of,
    over_tiles,
    summarise_columns,
)
from gpudm.core import Rows, register, saved
from gpudm.core.parameters import NonNegative, Positive
from gpudm.core.rows import join
from gpudm.errors import InputError
from gpudm.kernels.curve_sums import curve_sums
from gpudm.kernels.dispatch import in_tiles_of
from gpudm.kernels.level_sums import level_sums

Priors: TypeAlias = Sequence[NonNegative] | np.ndarray | None

_BARE_CODES, _FEW_CODES = 1 << 16, 32
_EPSILON = float(np.finfo(np.float64).eps)
_FURTHEST = 1e100  # in a column's ranges; it keeps squares finite


@saved(curve_columns="_curve_columns", curve_frame="_curve_frame", curves="_curves", level_logs="_level_logs")
@dataclass(eq=False, repr=False, kw_only=True)
class NaiveBayes(Classifier):
    """A missing value, or a category not seen in training, is left out of the row's product.

    Attributes
    ----------
    class_count_, class_prior_, class_log_prior_ : (n_classes,) float64 arrays
        Each class's weight in training, its prior probability, and the logarithm of that.
    is_counted_ : (d,) bool array
        Whether a column is counted as categories, rather than given a normal curve.
    category_count_, feature_log_prob_ : lists of (n_classes, n_levels) arrays
        For each counted column, its counts by class and their smoothed log-probabilities.
    theta_, var_ : (n_classes, columns) arrays
        The means and variances of the other columns, by class.
    """

    allows_missing = True

    alpha: Positive = 1.0
    var_smoothing: NonNegative = 1e-9

    @abstractmethod
    def _code_limit(self, n_rows: int) -> float:
        """A numeric column of whole numbers from 0 to under this is counted."""

    @abstractmethod
    def _priors(self) -> Array | None: ...

    def wants_categories(self) -> bool:
        return True

    def can_stream(self, place: Placement) -> bool:
        return True

    def _fit(self, rows: Rows, target: Target) -> None:
        self._fit_priors(target)
        limit = self._code_limit(rows.shape[0])
        found, n_levels = (
            summarise_columns(rows, limit > 0),
            np.array([len(column.levels) for column in self.columns_]),
        )
        is_code = found.is_whole & (found.low >= 0) & (found.high >= 0)
        is_code &= (n_levels == 0) & (found.high < limit)
        levels = np.where(is_code, found.high + 1, n_levels)
        n_bytes = 32 * target.n_classes * int(levels.sum())
        require(
            HOST, n_bytes, "The counts of categories", "Set numeric to 'auto', or number the codes from 0."
        )
        self.is_counted_ = levels > 0
        self._fit_counts(rows, target, levels[self.is_counted_].astype(np.int64), found)
        self._fit_curves(rows, target, found)

    def _fit_priors(self, target: Target) -> None:
        if target.weights is None:
            self.class_count_ = to_host(bincount(target.codes, target.n_classes)).astype(np.float64)
        else:
            self.class_count_ = np.bincount(to_host(target.codes), to_host(target.weights), target.n_classes)
        self.class_prior_ = self.class_count_ / self.class_count_.sum()
        if (given := self._priors()) is not None:
            self.class_prior_ = priors = np.array(to_host(given), np.float64)
            if priors.shape != (target.n_classes,) or not (priors.min() >= 0 and np.isclose(priors.sum(), 1)):
                raise InputError(
                    f"The priors are {priors.tolist()!s:.80}. Give one for each of the classes "
                    f"{self.classes_.tolist()[:20]}, from 0 up, with a sum of 1."
                )
        with np.errstate(divide="ignore"):
            self.class_log_prior_ = np.log(self.class_prior_)

    def _fit_counts(self, rows: Rows, target: Target, n_levels: Array, found: ColumnSummary) -> None:
        self.category_count_: list[Array] = []
        if len(n_levels):
            counts = level_counts(rows, target, np.flatnonzero(self.is_counted_), n_levels, found)
            self.category_count_ = [part.T.copy() for part in np.split(counts, np.cumsum(n_levels)[:-1])]
        smoothed = (counts + self.alpha for counts in self.category_count_)
        self.feature_log_prob_ = [np.log(part / part.sum(axis=1, keepdims=True)) for part in smoothed]
        # A level that only other folds hold says nothing. A bare array's codes all count, as in scikit-learn.
        logs = (
            logs.T * (counts.any(axis=0)[:, None] | (not self._columns_are_declared))
            for logs, counts in zip(self.feature_log_prob_, self.category_count_, strict=True)
        )
        self._level_logs = np.ascontiguousarray(np.concatenate([*logs, np.zeros((1, target.n_classes))]))

    def _fit_curves(self, rows: Rows, target: Target, found: ColumnSummary) -> None:
        """About the middle of each column, in units of its range, so that no shift or scale costs digits."""
        columns = np.flatnonzero(~self.is_counted_)
        low, high = (np.where(np.isfinite(end), end, 0.0)[columns] for end in (found.low, found.high))
        origin = np.where(high - low <= np.minimum(np.abs(low), np.abs(high)), low / 2 + high / 2, 0.0)
        unit = np.ldexp(1.0, np.maximum(np.frexp(high - low)[1], -1000))
        mean: Array = np.ones((len(columns), target.n_classes))
        variance: Array = mean
        varies = np.zeros(len(columns), bool)
        if len(columns):
            moments = moments_of(rows, target, columns, origin, unit)
            pooled, is_seen = moments.pooled(), moments.weight > 0
            overall = pooled.squares / np.where(pooled.weight > 0, pooled.weight, 1.0)
            mean = np.where(is_seen, moments.mean, pooled.mean)
            variance = np.where(is_seen, moments.squares / np.where(is_seen, moments.weight, 1.0), overall)
            variance += max(self.var_smoothing, _EPSILON**2) * overall
            noise = 8 * _EPSILON * (np.abs(origin / unit) + np.abs(pooled.mean[:, 0]))
            varies = np.sqrt(overall[:, 0]) > np.maximum(noise, 1e-30)
        with np.errstate(over="ignore"):
            self.theta_, self.var_ = mean.T * unit + origin, variance.T * unit * unit
        self._curve_columns, variance = columns[varies], variance[varies].T
        self._curve_frame = np.array([origin, 1 / unit, _FURTHEST * np.minimum(unit, 1e200)])[:, varies]
        self._curves = np.array([mean[varies].T, -0.5 / variance, -0.5 * np.log(variance)])

    def _scores(self, rows: Rows, finish: Callable[[Array], Array]) -> Array:
        """`finish` of each tile's log joint probabilities, which lack a constant of the row."""
        counted, curved = np.flatnonzero(self.is_counted_), self._curve_columns
        n_levels = np.array([part.shape[1] for part in self.category_count_], np.int64)
        logs, frame, curves, priors = map(
            rows.place.put, (self._level_logs, self._curve_frame, self._curves, self.class_log_prior_)
        )

        def of_tile(offset: int, block: Array) -> Array:
            largest_cell(offset, block)
            total = curve_sums(block, curved, frame, curves, priors)
            if len(counted):
                total += level_sums(block, counted, n_levels, logs)
            return finish(total)

        with in_tiles_of(first_block(rows)):
            return over_tiles(rows, of_tile, join, rows.shape[1] + len(self.classes_), len(self._level_logs))

    def _class_scores(self, rows: Rows) -> Array:
        return self._scores(rows, lambda scores: scores)

    def _class_codes(self, rows: Rows) -> Array:
        return self._scores(rows, lambda scores: rows.place.xp.argmax(scores, axis=1))

    def predict_proba(self, X: Any) -> Array:
        with self._applying(X) as job:
            return job.answer(self._scores(job.rows, softmax))

    def predict_log_proba(self, X: Any) -> Array:
        with self._applying(X) as job:
            return job.answer(self._scores(job.rows, log_softmax))


@register("naive_bayes")
@dataclass(eq=False, repr=False, kw_only=True)
class CategoricalNB(NaiveBayes):
    """Naive Bayes on categories, with Laplace's correction. Measurements among them get a normal curve.

    Parameters
    ----------
    alpha : float, default=1.0
        A value's probability is (count + alpha) / (class size + alpha * the column's number of values).
    numeric : {'auto', 'codes', 'gaussian'}, default='auto'
        Whether to count a numeric column of whole numbers from 0. 'auto' does if they are under 32 or the
        root of the number of rows; in a bare array, which scikit-learn reads as codes, under 65,536.
    fit_prior : bool, default=True
        If false, the classes are equally likely.
    class_prior : list of float, optional
        The classes' probabilities, in place of their shares of the rows.
    var_smoothing : float, default=1e-9
        As in `GaussianNB`.

    References
    ----------
    .. [1] Domingos, Pazzani. "On the Optimality of the Simple Bayesian Classifier under Zero-One Loss."
       Machine Learning, 1997.
    """

    numeric: Literal["auto", "codes", "gaussian"] = "auto"
    fit_prior: bool = True
    class_prior: Priors = None

    def _code_limit(self, n_rows: int) -> float:
        automatic = max(_FEW_CODES, math.sqrt(n_rows)) if self._columns_are_declared else _BARE_CODES
        return {"auto": automatic, "codes": math.inf, "gaussian": 0}[self.numeric]

    def _priors(self) -> Array | None:
        if self.class_prior is None and not self.fit_prior:
            return np.full(len(self.classes_), 1 / len(self.classes_))
        return self.class_prior


@register("gaussian_nb")
@dataclass(eq=False, repr=False, kw_only=True)
class GaussianNB(NaiveBayes):
    """Naive Bayes with a normal curve for each class and numeric column. Text columns are counted.

    Parameters
    ----------
    var_smoothing : float, default=1e-9
        This share of a column's own variance is added to each class's.
    priors : list of float, optional
        The classes' probabilities, in place of their shares of the rows.
    alpha : float, default=1.0
        As in `CategoricalNB`.

    Notes
    -----
    scikit-learn adds a share of the largest variance of any column, so that a column in large units drowns
    the others. The two agree on standardised data.

    References
    ----------
    .. [1] John, Langley. "Estimating Continuous Distributions in Bayesian Classifiers." UAI 1995.
    """

    priors: Priors = None

    def _code_limit(self, n_rows: int) -> float:
        return 0

    def _priors(self) -> Array | None:
        return self.priors
