"""A classifier's target as codes, and its predictions measured against them."""

from typing import Any, NamedTuple

import numpy as np

from gpudm.backend import Array, to_host
from gpudm.backend.memory import map_tiles, spill_if_large
from gpudm.core.labels import encode, positive_code
from gpudm.core.streaming import answers_by_block
from gpudm.errors import InputError
from gpudm.experiment.measures import MetricSpec, Values, compute_metrics
from gpudm.experiment.plan.tables import LoadedTable
from gpudm.experiment.tasks.classify.threshold import decided
from gpudm.metrics.classification import trial_inputs

_MOST_CLASSES = 10_000
MOST_IN_MATRIX = 100
MOST_SCORE_COLUMNS = 20


class Predictions(NamedTuple):
    """On the host, in class codes."""

    truth: Array
    predictions: Array
    scores: Array | None  # (rows, classes)
    are_probabilities: bool


class Classes:
    """The target as codes, which are the same in every fold and in the test file."""

    def __init__(self, table: LoadedTable, measures: list[MetricSpec]) -> None:
        dataset, self._measures = table.dataset, measures
        known = encode(dataset.target, what := f"The target '{table.source.target}'")
        _check_classes(known.names, what)
        self.labels: Array = dataset.target
        self.names = known.names
        if dataset.test is not None:
            self.names = np.union1d(known.names, self._test_classes(table, dataset.test.target))
        self.codes = map_tiles(self.codes_of(known.names).take, known.codes)
        positive = known.names[positive_code(known, table.source.positive)]
        self.positive = int(self.codes_of(positive))
        if len(self.names) > 2 and table.source.positive is not None:
            table.note(f"data.positive is not used: metrics average over all {len(self.names)} classes.")
        elif len(self.names) == 2 and table.source.positive is None and positive != 1:
            table.note(
                f"The class {self.name(self.positive)} is the positive one; data.positive changes that."
            )

    def _test_classes(self, table: LoadedTable, target: Array) -> Array:
        names, known = encode(target, "The test file's target").names, self.names.tolist()
        unseen = [name for name in names.tolist() if name not in known]
        if len(unseen) == len(names):
            raise InputError(
                f"The test file's classes {unseen[:8]} are not among the training classes {known[:8]}. "
                "Spell them alike."
            )
        if unseen:
            table.note(f"Only the test file has the class(es) {unseen[:8]}, so those rows count as wrong.")
        return names

    def codes_of(self, labels: Array) -> Array:
        return np.searchsorted(self.names, to_host(labels))

    def counts(self, rows: Array | None = None) -> Array:
        """Of each class, among these rows or all."""
        return np.bincount(self.codes if rows is None else self.at(rows), minlength=len(self.names))

    def at(self, rows: Array) -> Array:
        return map_tiles(self.codes.take, rows)

    def name(self, code: int) -> str:
        return repr(self.names[code : code + 1].tolist()[0])

    def predict(
        self, model: Any, features: Array, truth: Array, threshold: float | None = None
    ) -> Predictions:
        """Without a threshold, the model decides."""
        wanted = any({"scores", "probabilities"} & set(measure.metric.inputs) for measure in self._measures)
        is_scored = threshold is not None or (wanted and has_scores(model))
        scores = class_scores(model, features, self.names) if is_scored else None
        if threshold is None:
            predictions = answers_by_block(
                lambda rows: self.codes_of(model.predict(rows)), features, len(self.names)
            )
        else:
            predictions = decided(scores, threshold, self.positive)
        return Predictions(truth, predictions, scores, has_probabilities(model))

    def predict_majority(self, counts: Array, truth: Array) -> Predictions:
        """`counts` are the training rows' in each class."""
        scores = np.broadcast_to(counts / counts.sum(), (len(truth), len(self.names)))
        return Predictions(truth, spill_if_large(np.full(len(truth), counts.argmax())), scores, True)

    def confusion(self, predicted: Predictions) -> Array | None:
        """A row for each actual class. None where there are too many classes to read it."""
        if (k := len(self.names)) > MOST_IN_MATRIX:
            return None
        return np.bincount(predicted.truth * k + predicted.predictions, minlength=k * k).reshape(k, k)

    def measure(self, predicted: Predictions, where: str = "") -> Values:
        inputs = trial_inputs(*predicted[:3], len(self.names), self.positive, predicted.are_probabilities)
        return compute_metrics(self._measures, inputs, where=where)


def has_probabilities(model: Any) -> bool:
    return hasattr(model, "predict_proba")


def has_scores(model: Any) -> bool:
    return has_probabilities(model) or hasattr(model, "decision_function")


def class_scores(model: Any, features: Array, names: Array) -> Array:
    """On the host, a column for each of the sorted classes `names`: probabilities, if the model has them."""

    def of_block(rows: Array) -> Array:
        if has_probabilities(model):
            own, lowest = to_host(model.predict_proba(rows)), 0.0
        else:
            own, lowest = to_host(model.decision_function(rows)), -np.inf
        scores = np.full((len(own), len(names)), lowest)  # a class that it never saw ranks last
        own = np.stack([-own, own], axis=1) if own.ndim == 1 else own
        scores[:, np.searchsorted(names, to_host(model.classes_))] = own
        return scores

    return answers_by_block(of_block, features, len(names))


def score_columns(
    names: Array, scores: Array, positive: int | None, are_probabilities: bool
) -> dict[str, Array]:
    """For a table of answers: the positive class's scores or, without one, each class's."""
    kind = "probability" if are_probabilities else "score"
    names = names.astype(str) if names.dtype.kind == "S" else names
    codes = range(len(names)) if positive is None else [positive]
    return {f"{kind} {names[code]}": spill_if_large(scores[:, code]) for code in codes}


def _check_classes(names: Array, what: str) -> None:
    if len(names) < 2:
        raise InputError(f"{what} has only one class, {names.tolist()[0]!r}. A classifier needs two or more.")
    if names.dtype.kind == "f" and np.any(names != np.round(names)):
        raise InputError(
            f"{what} holds fractions, so it is an amount, not classes. Cut it into a few ranges, "
            "or name a column of classes under data.target."
        )
    if len(names) > _MOST_CLASSES:
        raise InputError(
            f"{what} has {len(names):,} different values, and may have {_MOST_CLASSES:,}. "
            "Name a column of classes under data.target."
        )
