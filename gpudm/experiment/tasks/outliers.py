"""`task: outliers`."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpudm.backend import Array, namespace, placement_of, to_host
from gpudm.backend.ops import as_float64, gather
from gpudm.core import Rows
from gpudm.core.labels import encode, positive_code
from gpudm.core.registry import name_of
from gpudm.data import Dataset, Source
from gpudm.errors import GpudmWarning, InputError
from gpudm.experiment.tasks.base import Task
from gpudm.metrics.splits import cross_validation
from gpudm.outlier.base import Detector
from gpudm.preprocessing.preparation import Prepared

_FOLDS = 5


class Outliers(Task):
    name = "outliers"
    main_metric = "roc_auc"
    target_inputs = ("is_positive",)

    def read_target(self, dataset: Dataset, source: Source) -> dict[str, Array]:
        classes = encode(dataset.target, f"The target '{source.target}'")
        names = classes.names.tolist()
        if len(names) > 2 and source.positive is None:
            raise InputError(
                f"The target has {len(names)} classes ({str(names[:8])[1:-1]}). "
                "Name the outliers' under data.positive."
            )
        code = positive_code(classes, source.positive)
        if 2 * classes.sizes[code] > classes.sizes.sum():
            if source.positive is None and set(names) == {-1, 1}:
                raise InputError(
                    "The target holds -1 and 1, and most rows are 1. Name the outliers' class, "
                    "as in `positive: -1`, under data.positive."
                )
            dataset.notes.append(
                f"The class {names[code]!r} counts as the outliers, although most rows have it. "
                "Check data.positive."
            )
        elif source.positive is None and names[code] != 1:
            dataset.notes.append(
                f"The class {names[code]!r} was taken as the outliers; data.positive changes that."
            )
        return {"is_positive": classes.codes == code}

    def check_step(self, name: str, step: Any) -> None:
        super().check_step(name, step)
        if getattr(step, "drops_outliers", False):
            raise InputError(f"{name} would drop the very rows that the detectors are to score. Remove it.")

    def check_model(self, model: Any, truth: dict[str, Array]) -> None:
        if _needs_labels(model):
            if "is_positive" not in truth:
                raise InputError(
                    f"{name_of(model)} learns from labelled anomalies, and there is no target. Name their "
                    "column under data.target, or use autoencoder, which needs no labels."
                )
            _fold_count(to_host(truth["is_positive"]))

    def answer(
        self, fit: Callable[[Prepared], Any], rows: Prepared, truth: dict[str, Array]
    ) -> tuple[Any, dict[str, Array], dict[str, float]]:
        """A detector that learns from the target is saved as fitted on all rows, but answers for none of
        them: each row's score comes from a fit that left the row out."""
        if "is_positive" in truth:
            rows = rows._replace(labels=_labels_of(rows, to_host(truth["is_positive"])))
        model = fit(rows)
        if "is_positive" in truth and getattr(model, "scores_top_only", False):
            warnings.warn(
                "This search scores only its top rows and ties the rest, so roc_auc and average_precision "
                "judge its flags alone. knn_distance flags the same rows and ranks all.",
                GpudmWarning,
                stacklevel=1,
            )
        if not _needs_labels(model):
            return super().answer(lambda _: model, rows, truth)
        scores = _held_out_scores(fit, rows, model.random_state)
        ruled = model if model._rules_given() else getattr(model, "detector_", model)
        rule = {name: getattr(ruled, name) for name in ruled._rules_given()}
        held_out = _GivenScores(**rule).fit(scores[:, None])
        return model, *super().answer(lambda _: held_out, rows, truth)[1:]

    def details(self, model: Any) -> dict[str, Any]:
        return {"scores_held_out": True} if _needs_labels(model) else {}

    def outputs(self, model: Any) -> dict[str, Array]:
        return {"scores": model.decision_scores_, "flags": model.labels_}

    def figures(self, model: Any, outputs: dict[str, Array]) -> dict[str, float]:
        return {"n_flagged": int(namespace(outputs["flags"]).sum(outputs["flags"]))}


@dataclass(eq=False, repr=False)
class _GivenScores(Detector):
    """Flags a column of scores by the rules that all detectors share."""

    def _fit_scores(self, rows: Rows) -> Array:
        return as_float64(rows.whole()[:, 0])


def _needs_labels(model: Any) -> bool:
    return bool(getattr(model, "needs_labels", False))


def _labels_of(rows: Prepared, is_anomaly: Array) -> Array:
    """A row that stands for several is an anomaly if it holds more than its share of them."""
    if rows.members is not None:
        held, sizes = (np.bincount(rows.members, one, rows.features.shape[0]) for one in (is_anomaly, None))
        is_anomaly = held * len(is_anomaly) > sizes * is_anomaly.sum()
    return is_anomaly.astype(np.int64)


def _fold_count(labels: Array) -> int:
    anomalies = int(labels.sum())
    if (fewest := min(anomalies, len(labels) - anomalies)) < 2:
        raise InputError(
            f"{anomalies:,} of the {len(labels):,} training rows are labelled as anomalies. Scoring rows "
            "that were held out takes two rows of each kind. Label more, or use autoencoder."
        )
    return min(_FOLDS, fewest)


def _held_out_scores(fit: Callable[[Prepared], Any], rows: Prepared, seed: int) -> Array:
    """Rows that were merged are one row here, so they are held out together."""
    place, labels = placement_of(rows.features), to_host(rows.labels)
    scores = np.empty(len(labels))
    for train, test in cross_validation(labels, n_splits=_fold_count(labels), random_state=seed):
        model = fit(Prepared(gather(rows.features, place.put(train)), labels[train], rows.columns))
        scores[test] = to_host(model.decision_function(gather(rows.features, place.put(test))))
    return place.put(scores)
