"""What every classifier shares: classes, weights, and predictions in the labels' own terms."""

import warnings
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import DataConversionWarning

from gpudm.backend import HOST, Array, Placement, namespace, placement_of, to_host
from gpudm.backend.ops import as_float64, gather
from gpudm.core import Estimator, Rows
from gpudm.core.inputs import as_vector, as_weights
from gpudm.core.labels import Labels, encode
from gpudm.core.parameters import NonNegative
from gpudm.errors import InputError

ClassWeight: TypeAlias = Literal["balanced"] | dict[Any, NonNegative] | None


class Target(NamedTuple):
    """Arrays beside the rows."""

    codes: Array  # (n,) int64 positions in `classes_`
    n_classes: int
    weights: Array | None  # (n,) float64: sample weights times class weights
    sample_weights: Array | None = None  # the same without the class weights


@dataclass(eq=False, repr=False, kw_only=True)
class Classifier(ClassifierMixin, Estimator, ABC):
    """A subclass fits on class codes, and scores every class for new rows; the highest is predicted.

    Parameters
    ----------
    class_weight : 'balanced' or dict, optional
        A factor on the rows of each class. 'balanced' gives all classes the same total weight.

    Attributes
    ----------
    classes_ : NumPy array
        The class labels, sorted. Scores and probabilities are in this order.
    """

    task = "classify"

    @abstractmethod
    def _fit(self, rows: Rows, target: Target) -> None: ...

    @abstractmethod
    def _class_scores(self, rows: Rows) -> Array:
        """(n, n_classes) float64 scores, each row's on its own. Ties go to the first class."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        with self._fitting(X) as job:
            labels = _classes_of(y, job.rows.shape[0])
            codes = job.rows.place.put(labels.codes)
            by_row = as_weights(sample_weight, job.rows)
            weights = self._with_class_weights(by_row, codes, labels)
            self.classes_ = labels.names
            self._fit(job.rows, Target(codes, len(labels.names), weights, by_row))
        return self

    def predict(self, X: Any) -> Array:
        """Labels in the input's array type; text labels are always a NumPy array."""
        with self._applying(X) as job:
            return _named(self.classes_, self._class_codes(job.rows), job.home)

    def _class_codes(self, rows: Rows) -> Array:
        scores = self._class_scores(rows)
        return namespace(scores).argmax(scores, axis=1)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy."""
        right = to_host(self.predict(X)) == to_host(as_vector(y, "y"))
        return float(np.average(right, weights=None if sample_weight is None else to_host(sample_weight)))

    def _with_class_weights(self, weights: Array | None, codes: Array, labels: Labels) -> Array | None:
        """Applies the `class_weight` parameter of subclasses that declare one."""
        asked = getattr(self, "class_weight", None)
        if asked is None:
            return weights
        names = labels.names.tolist()
        if asked == "balanced":
            totals = labels.sizes if weights is None else np.bincount(to_host(codes), to_host(weights))
            factors = totals.sum() / (len(names) * np.where(totals > 0, totals, np.inf))
        elif unknown := [name for name in asked if name not in names]:
            raise InputError(
                f"class_weight names {unknown[0]!r}, but the classes are {names[:20]}. Use those."
            )
        else:
            factors = np.array([asked.get(name, 1.0) for name in names])
        per_row = gather(placement_of(codes).put(as_float64(factors)), codes)
        return per_row if weights is None else per_row * weights


def _classes_of(y: Any, n_rows: int) -> Labels:
    if y is None:
        raise InputError("A classifier requires y to be passed, but the target y is None.")
    if placement_of(y) == HOST and np.asarray(y).ndim == 2 and np.asarray(y).shape[1] == 1:
        message = "A column-vector y was passed when a 1d array was expected. It is read as one label a row."
        warnings.warn(message, DataConversionWarning, stacklevel=3)
    labels = encode(y, "y", n_rows)
    if labels.names.dtype.kind == "f" and not np.all(
        np.isfinite(labels.names) & (labels.names == np.round(labels.names))
    ):
        raise InputError(
            "Unknown label type: the target holds continuous values or infinity. Give it classes."
        )
    if len(labels.names) < 2:
        raise InputError(
            f"The target has only one class, {labels.names.tolist()[0]!r}. A classifier needs two or more."
        )
    return labels


def _named(classes: Array, codes: Array, home: Placement) -> Array:
    if classes.dtype.kind not in "fiub":
        return classes[to_host(codes)]
    return gather(home.put(classes), home.put(codes))
