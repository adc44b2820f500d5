"""Scores from a detector that learns from labels: each row's comes from a fit that left the row out."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpudm.backend import Array, placement_of, to_host
from gpudm.backend.ops import as_float64, gather
from gpudm.core import Rows
from gpudm.core.streaming import in_memory
from gpudm.errors import InputError
from gpudm.kernels.distinct_rows import distinct_rows
from gpudm.metrics.splits import cross_validation, keeping_together
from gpudm.outlier.base import Detector
from gpudm.preprocessing.preparation import Prepared

_FOLDS = 5


@dataclass(eq=False, repr=False)
class _GivenScores(Detector):
    """Flags a column of scores by the rules that all detectors share."""

    def _fit_scores(self, rows: Rows) -> Array:
        return as_float64(rows.whole()[:, 0])


def labels_of(rows: Prepared, is_anomaly: Array) -> Array:
    """A row that stands for several is an anomaly if it holds more than its share of them."""
    if rows.members is not None:
        held, sizes = (np.bincount(rows.members, one, rows.features.shape[0]) for one in (is_anomaly, None))
        is_anomaly = held * len(is_anomaly) > sizes * is_anomaly.sum()
    return is_anomaly.astype(np.int64)


def count_folds(labels: Array, units: Array, noun: str) -> int:
    """So many that every fit sees both labels. Rows of one unit stay together."""
    sizes, anomalies = np.bincount(units), np.bincount(units, labels)
    n_anomalous, n_ordinary = int((anomalies > 0).sum()), int((anomalies < sizes).sum())
    if min(n_anomalous, n_ordinary) < 2:
        raise InputError(
            f"{n_anomalous:,} of the {np.count_nonzero(sizes):,} {noun} are labelled as anomalies, and "
            f"{n_ordinary:,} as ordinary. Scoring rows that were held out takes two of each. Label more, or "
            "use autoencoder."
        )
    return min(_FOLDS, n_anomalous, n_ordinary)


def held_out_detector(
    fit: Callable[[Prepared], Any], model: Any, rows: Prepared, truth: dict[str, Array]
) -> Detector:
    """Holds the scores, and their flags by the rule of `model`."""
    rows = rows._replace(features=in_memory(rows.features))
    place, labels, (units, noun) = placement_of(rows.features), to_host(rows.labels), _units(rows, truth)
    n_splits, scores = count_folds(labels, units, noun), np.empty(len(labels))
    with warnings.catch_warnings(action="ignore"):  # a unit with both labels counts for one of them there
        splits = keeping_together(
            units, cross_validation, labels, n_splits=n_splits, random_state=model.random_state
        )
    for train, test in splits:
        own = fit(Prepared(gather(rows.features, place.put(train)), labels[train], rows.columns))
        scores[test] = to_host(own.decision_function(gather(rows.features, place.put(test))))
    ruled = model if model._rules_given() else getattr(model, "detector_", model)
    rule = {name: getattr(ruled, name) for name in ruled._rules_given()}
    return _GivenScores(**rule).fit(place.put(scores)[:, None])


def _units(rows: Prepared, truth: dict[str, Array]) -> tuple[Array, str]:
    """Which rows could reveal each other's label, as numbers, and a name for such sets."""
    if "group" not in truth:
        return to_host(distinct_rows(rows.features).of_row), "distinct rows"
    if rows.members is not None:
        raise InputError("Merged rows would mix the groups. Remove cluster_reduction, or validate.group.")
    return to_host(truth["group"]), "groups"
