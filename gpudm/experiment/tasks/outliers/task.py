"""`task: outliers`."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpudm.backend import Array, namespace, placement_of, to_host
from gpudm.backend.ops import as_float64, gather
from gpudm.core import Rows, host_generator
from gpudm.core.labels import encode, positive_code
from gpudm.core.registry import name_of
from gpudm.core.streaming import in_memory
from gpudm.data import Dataset, Source
from gpudm.errors import GpudmWarning, InputError
from gpudm.experiment.task import Task
from gpudm.kernels.distinct_rows import distinct_rows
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
        groups = {} if dataset.groups is None else {"group": encode(dataset.groups, "group").codes}
        return {"is_positive": classes.codes == code} | groups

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
            labels = to_host(truth["is_positive"])
            if "group" in truth:
                _folds(labels, to_host(truth["group"]), "groups", 0)
            else:
                _require_both(int(labels.sum()), int((~labels).sum()), len(labels), "training rows")

    def answer(
        self, fit: Callable[[Prepared], Any], rows: Prepared, truth: dict[str, Array]
    ) -> tuple[Any, dict[str, Array], dict[str, float]]:
        """A detector that learns from the target is saved as fitted on all rows, but answers for none of
        them: each row's score comes from a fit that left the row out."""
        if "is_positive" in truth:
            rows = rows._replace(labels=_labels_of(rows, to_host(truth["is_positive"])))
        model = fit(rows)
        if "is_positive" in truth and _is_top_only(model):
            warnings.warn(
                "This search scores only its top rows and ties the rest, so roc_auc and average_precision "
                "judge its flags alone. knn_distance flags the same rows and ranks all.",
                GpudmWarning,
                stacklevel=1,
            )
        if not _needs_labels(model):
            return super().answer(lambda _: model, rows, truth)
        rows = rows._replace(features=in_memory(rows.features))
        folds = _folds(to_host(rows.labels), *_units(rows, truth), model.random_state)
        scores = _held_out_scores(fit, rows, folds)
        ruled = model if model._rules_given() else getattr(model, "detector_", model)
        rule = {name: getattr(ruled, name) for name in ruled._rules_given()}
        held_out = _GivenScores(**rule).fit(scores[:, None])
        return model, *super().answer(lambda _: held_out, rows, truth)[1:]

    def details(self, model: Any) -> dict[str, Any]:
        marks = {"scores_held_out": _needs_labels(model), "scores_top_only": _is_top_only(model)}
        return {name: True for name, holds in marks.items() if holds}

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


def _is_top_only(model: Any) -> bool:
    return bool(getattr(model, "scores_top_only", False))


def _labels_of(rows: Prepared, is_anomaly: Array) -> Array:
    """A row that stands for several is an anomaly if it holds more than its share of them."""
    if rows.members is not None:
        held, sizes = (np.bincount(rows.members, one, rows.features.shape[0]) for one in (is_anomaly, None))
        is_anomaly = held * len(is_anomaly) > sizes * is_anomaly.sum()
    return is_anomaly.astype(np.int64)


def _require_both(n_anomalous: int, n_ordinary: int, total: int, noun: str) -> None:
    if min(n_anomalous, n_ordinary) < 2:
        raise InputError(
            f"{n_anomalous:,} of the {total:,} {noun} are labelled as anomalies, and {n_ordinary:,} as "
            "ordinary. Scoring rows that were held out takes two of each. Label more, or use autoencoder."
        )


def _units(rows: Prepared, truth: dict[str, Array]) -> tuple[Array, str]:
    """Which rows could reveal each other's label, as numbers, and a name for such sets."""
    if "group" not in truth:
        return to_host(distinct_rows(rows.features).of_row), "distinct rows"
    if rows.members is not None:
        raise InputError("Merged rows would mix the groups. Remove cluster_reduction, or validate.group.")
    return to_host(truth["group"]), "groups"


def _folds(labels: Array, units: Array, noun: str, seed: int) -> Array:
    """Each row's fold. Whole units are dealt out kind by kind, so that every fit sees both labels."""
    sizes, anomalies = np.bincount(units), np.bincount(units, labels)
    has_anomaly, has_other = anomalies > 0, anomalies < sizes
    counts = int(has_anomaly.sum()), int(has_other.sum())
    _require_both(*counts, int(np.count_nonzero(sizes)), noun)
    shuffled = host_generator(seed).permutation(np.flatnonzero(sizes))
    kinds = has_other.astype(np.int8) - has_anomaly
    fold_of_unit = np.zeros(len(sizes), np.int64)
    fold_of_unit[shuffled[np.argsort(kinds[shuffled], stable=True)]] = np.arange(len(shuffled))
    return fold_of_unit[units] % min(_FOLDS, *counts)


def _held_out_scores(fit: Callable[[Prepared], Any], rows: Prepared, folds: Array) -> Array:
    place, labels = placement_of(rows.features), to_host(rows.labels)
    scores = np.empty(len(labels))
    for fold in range(folds.max() + 1):
        train, test = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        model = fit(Prepared(gather(rows.features, place.put(train)), labels[train], rows.columns))
        scores[test] = to_host(model.decision_function(gather(rows.features, place.put(test))))
    return place.put(scores)
