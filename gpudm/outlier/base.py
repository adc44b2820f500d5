"""The contract that every detector keeps: scores, one threshold, labels 0 and 1."""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from annotated_types import Gt, Le
from scipy.special import erf
from sklearn.base import clone
from sklearn.utils import ClassifierTags

from gpudm.backend import Array, namespace, placement_of, to_host
from gpudm.backend.ops import order_statistics
from gpudm.core import ArrayRows, Estimator, Rows
from gpudm.core.parameters import Count
from gpudm.errors import GpudmWarning, InputError
from gpudm.outlier._tail_fence import tail_fence

_USUAL_CONTAMINATION = 0.1
_FOLDS = 5


class _ForNewRows:
    """A method that is absent, and says why, where a detector cannot score new rows."""

    def __init__(self, method: Callable[..., Array]) -> None:
        self._method = method

    def __get__(self, detector: "Detector | None", owner: type["Detector"]) -> Any:
        if reason := (detector or owner).why_not_new_rows:
            raise AttributeError(f"{owner.__name__} cannot score new rows: {reason}. Read decision_scores_.")
        return self._method.__get__(detector, owner)


@dataclass(eq=False, repr=False, kw_only=True)
class Detector(Estimator, ABC):
    """Training rows are scored by `fit`, and new rows by `decision_function`.

    Parameters
    ----------
    contamination : float or 'auto', optional
        Flag training scores above this upper quantile. 'auto', a run's default, flags the scores that stand
        out from their own tail. In Python the default is the method's own rule, else 0.1; and should that
        flag nothing because the strangest rows tie, those rows, if they are under half.
    top_n : int, optional
        Flag exactly this many training rows instead; among equal scores, the first.
    threshold : float, optional
        Flag scores above this value instead.

    Attributes
    ----------
    decision_scores_ : (n,) float64 array
        The training rows' scores. Higher is stranger.
    labels_ : (n,) int64 array
        1 for each flagged training row, else 0.
    threshold_ : float
        The score above which a new row is flagged.
    """

    task = "outliers"
    why_not_new_rows: ClassVar[str | None] = None  # given by a detector that scores only its training rows
    highest_score: ClassVar[float | None] = None  # a bound that crowds the strangest rows' scores together
    # On fewer rows than this times the columns to the power of 1.5, new rows score above training rows.
    overfits_below: ClassVar[float] = 0
    # The parameters of the method's own rule for flagging, or None if that rule is the method's point.
    rule_parameters: ClassVar[tuple[str, ...] | None] = ()

    contamination: Annotated[float, Gt(0), Le(0.5)] | Literal["auto"] | None = None
    top_n: Count | None = None
    threshold: float | None = None

    @abstractmethod
    def _fit_scores(self, rows: Rows) -> Array:
        """Fit, and return the training rows' float64 scores."""

    def _new_scores(self, rows: Rows) -> Array:
        """Score each new row on its own."""
        raise NotImplementedError

    def _own_threshold(self, scores: Array) -> float | None:
        """The method's own rule, as the score above which it flags."""
        return None

    def _own_flags(self, scores: Array) -> Array | None:
        """For a rule that no threshold expresses on the training rows."""
        return None

    def check_parameters(self) -> None:
        super().check_parameters()
        if len(rules := self._rules_given()) > 1:
            raise InputError(f"{rules[0]} and {rules[1]} are both set. Keep one of them.")

    def _rules_given(self) -> list[str]:
        return [name for name in ("contamination", "top_n", "threshold") if getattr(self, name) is not None]

    def keeps_its_rule(self, given: Collection[str]) -> bool:
        """Whether a run, whose config set the parameters `given`, leaves the choice of a threshold to it."""
        own = self.rule_parameters
        return own is None or bool(self._rules_given()) or any(name in given for name in own)

    def check_shape(self, n_rows: int, n_features: int) -> None:
        if self.top_n is not None and self.top_n >= n_rows:
            raise InputError(f"top_n is {self.top_n}, but there are {n_rows} rows. Set it below that.")

    def fit(self, X: Any, y: Any = None) -> Self:
        with self._fitting(X) as job:
            scores = self._fit_scores(job.rows)
            xp = namespace(scores)
            self.threshold_ = self._choose_threshold(scores)
            flagged = None if self._rules_given() else self._own_flags(scores)
            flagged = scores > self.threshold_ if flagged is None else flagged
            if self.top_n is not None:
                flagged = self._top_flags(scores, self.top_n)
            if self.contamination == "auto":
                self.threshold_ = max(self.threshold_, self._held_out_fence(job.rows))
            self.decision_scores_ = job.answer(scores)
            self.labels_ = job.answer(xp.astype(flagged, xp.int64))
        return self

    def fit_predict(self, X: Any, y: Any = None) -> Array:
        return self.fit(X, y).labels_

    @_ForNewRows
    def decision_function(self, X: Any) -> Array:
        """Scores of new rows. For the training rows read `decision_scores_`: here each would find itself."""
        with self._applying(X) as job:
            return job.answer(self._new_scores(job.rows))

    @_ForNewRows
    def predict(self, X: Any) -> Array:
        scores = self.decision_function(X)
        xp = namespace(scores)
        return xp.astype(scores > self.threshold_, xp.int64)

    @_ForNewRows
    def predict_proba(self, X: Any, method: Literal["linear", "unify"] = "linear") -> Array:
        """PyOD's (n, 2) array, whose second column is a new row's score brought between 0 and 1.

        'linear' spans the training scores' range; 'unify' is the error function of the z-score among them.
        Neither is a calibrated probability.
        """
        if method not in ("linear", "unify"):
            raise InputError(f"method is {method!r}. Use 'linear' or 'unify'.")
        scores, known = self.decision_function(X), to_host(self.decision_scores_)
        if method == "linear":
            strange = (to_host(scores) - known.min()) / (np.ptp(known) or 1.0)
        else:
            strange = erf((to_host(scores) - known.mean()) / (known.std() or 1.0) / math.sqrt(2))
        strange = strange.clip(0, 1)
        return placement_of(scores).put(np.column_stack([1 - strange, strange]))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags = ClassifierTags(multi_class=False)  # `predict_proba` has two columns
        return tags

    def _held_out_fence(self, rows: Rows) -> float:
        """From scores of rows that a fit left out, where they would differ from the training rows'."""
        n, d = rows.shape
        if n >= self.overfits_below * d**1.5 or not isinstance(rows, ArrayRows):
            return -math.inf
        folds, scores, twin = np.arange(n) % _FOLDS, [], clone(self).set_params(contamination=None)
        if hasattr(self, "columns_"):
            twin.with_columns(self.columns_)
        for fold in range(min(n, _FOLDS)):
            seen, unseen = (
                rows.take(rows.place.put(np.flatnonzero(one))) for one in (folds != fold, folds == fold)
            )
            try:
                with warnings.catch_warnings(action="ignore"):
                    scores.append(to_host(twin.fit(seen).decision_function(unseen)))
            except InputError:  # too few rows are left
                return -math.inf
        return tail_fence(np.concatenate(scores), self.highest_score)

    def _choose_threshold(self, scores: Array) -> float:
        last = scores.shape[0] - 1
        if self.contamination == "auto":
            return tail_fence(to_host(scores), self.highest_score)
        if self.threshold is not None:
            return float(self.threshold)
        if self.top_n is not None:
            return order_statistics(scores, [last - self.top_n])[0]
        if self.contamination is None and (own := self._own_threshold(scores)) is not None:
            return own
        position: float = last * (1 - (self.contamination or _USUAL_CONTAMINATION))
        below, above = order_statistics(scores, [math.floor(position), math.ceil(position)])
        return self._mind_the_top(scores, below + (above - below) * (position % 1))

    def _top_flags(self, scores: Array, count: int) -> Array:
        """The rows above the threshold, and the first of those on it, up to `count` in all."""
        xp, above, tied = namespace(scores), scores > self.threshold_, scores == self.threshold_
        room = count - int(xp.count_nonzero(above))
        return above | (tied & (xp.cumulative_sum(xp.astype(tied, xp.int64)) <= room))

    def _mind_the_top(self, scores: Array, quantile: float) -> float:
        """Where the strangest rows tie across the quantile, none lies above it."""
        xp = namespace(scores)
        if float(xp.max(scores)) > quantile or float(xp.min(scores)) == quantile:
            return quantile
        n_rows, n_tied = scores.shape[0], int(xp.count_nonzero(scores == quantile))
        if self.contamination is None and 2 * n_tied < n_rows:
            return order_statistics(scores, [n_rows - n_tied - 1])[0]
        warnings.warn(
            f"No row is flagged: the {n_tied:,} strangest tie, and are more than the share to flag. "
            f"top_n={n_tied} flags them all.",
            GpudmWarning,
            stacklevel=4,
        )
        return quantile


@dataclass(eq=False, repr=False, kw_only=True)
class LabelledDetector(Detector, ABC):
    """While it is being fitted, and no longer, `_given_labels` holds `y`."""

    def fit(self, X: Any, y: Any = None) -> Self:
        self._given_labels = y
        try:
            return super().fit(X)
        finally:
            self.__dict__.pop("_given_labels", None)
