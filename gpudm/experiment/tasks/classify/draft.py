"""The config that `gpudm init` drafts for classification."""

from collections.abc import Iterator

import numpy as np

from gpudm.core.labels import Labels, encode, positive_code
from gpudm.data import Dataset, Source, load
from gpudm.experiment.task import Draft
from gpudm.experiment.tasks._drafting import MOST_PAIR_WORK, encoded_shape, sweep_text
from gpudm.experiment.tasks.classify.classes import MOST_IN_MATRIX
from gpudm.experiment.tasks.classify.doubts import about_data, is_amount

_MOST_CROSS_VALIDATED = 200_000  # rows; a holdout of more measures well enough, at a third of the work
_STOPS_BY_ITSELF = 10_000  # rows, above which boosting stops early by default
_LEAST_STOPPED_EARLY = 20_000  # rows; a tenth of fewer is too noisy to stop by, and is missed in training
# Boosting's work is counted in cells visited, of which two cores take about this many in 30 seconds.
_BOOSTING_WORK, _ROW_OVERHEAD, _TREE_OVERHEAD = 1.6e10, 20, 2e6
_LEAST_ROUNDS, _USUAL_ROUNDS, _MOST_ROUNDS = 10, 100, 500
_MOST_SVM_DECISIONS = 1e7  # rows x classes x classes
_RARE_SHARE = 1 / 3
_LEAST_FOR_F1 = 50  # positive rows. With fewer, F1 peaks at a handful of them, and so by chance


def draft(source: Source) -> Draft:
    dataset = load(source)
    classes = None if dataset.target is None else encode(dataset.target, f"The target '{source.target}'")
    lines = [*_models(dataset, classes), "", *_validation(dataset, classes)]
    doubts: tuple[str, ...] = ()
    if classes is not None and len(classes.names) > 1:
        lines += _threshold(classes, source)
        doubts = tuple(about_data(dataset, str(source.target), classes.names, classes.codes))
    return Draft(lines, dataset, doubts, target_prompt="target:   # Name the column of classes here")


def _models(dataset: Dataset, classes: Labels | None) -> Iterator[str]:
    (rows, width), n_classes = encoded_shape(dataset), 2 if classes is None else len(classes.names)
    yield "models:"
    if (
        classes is not None
        and is_amount(classes.names, classes.sizes)
        and n_classes > MOST_IN_MATRIX
        and not dataset.is_sparse
    ):
        yield "  - gaussian_nb   # the quickest, since no classifier suits an amount"
        return
    # The penalty hardly matters once there are thousands of rows for each column.
    is_penalty_slight = rows > max(_MOST_CROSS_VALIDATED, 1000 * width)
    yield "  - logistic_regression" + ("" if is_penalty_slight else ": {C: {sweep: [0.1, 1, 10]}}")
    if dataset.is_sparse:  # the other models would need `svd` first
        yield "  - linear_svm"
        return
    yield f"  - hist_gradient_boosting: {{{', '.join(_boosting(rows, len(dataset.columns), n_classes))}}}"
    if rows * len(dataset.columns) < 5e6 and rows <= _MOST_CROSS_VALIDATED:
        yield "  - random_forest"
    if rows * rows * width <= MOST_PAIR_WORK:
        yield f"  - knn: {{n_neighbors: {sweep_text([5, 15], rows // 3)}}}"
    if (
        rows <= 10_000
        and rows * rows * width <= MOST_PAIR_WORK
        and rows * n_classes**2 <= _MOST_SVM_DECISIONS
    ):
        yield "  - svm: {C: {sweep: [1, 10]}, probability: true}"


def _boosting(rows: int, n_columns: int, n_classes: int) -> Iterator[str]:
    """As many rounds as time allows, with longer steps if they are few. Small trees suit noisy targets."""
    fits = 2 if rows > _MOST_CROSS_VALIDATED else 6
    trees = n_classes if n_classes > 2 else 1
    rounds = _BOOSTING_WORK / (fits * trees * (rows * (n_columns + _ROW_OVERHEAD) + _TREE_OVERHEAD))
    if rounds >= 2 * _USUAL_ROUNDS and rows <= _MOST_CROSS_VALIDATED:
        rounds /= 2
        yield "max_leaf_nodes: {sweep: [6, 31]}"
    most = _MOST_ROUNDS if rows >= _LEAST_STOPPED_EARLY else _USUAL_ROUNDS
    if (rounds := int(np.clip(round(rounds, -1), _LEAST_ROUNDS, most))) != _USUAL_ROUNDS:
        yield f"max_iter: {rounds}"
    if rounds < _USUAL_ROUNDS:
        yield f"learning_rate: {min(0.3, round(10 / rounds, 2))}"
    if _STOPS_BY_ITSELF < rows < _LEAST_STOPPED_EARLY:
        yield "early_stopping: false"
    yield "l2_regularization: 1"  # or a leaf of a rare class takes a huge step
    if rows < 400:
        yield f"min_samples_leaf: {max(1, rows // 20)}"


def _validation(dataset: Dataset, classes: Labels | None) -> Iterator[str]:
    """Also beside a test file, which then measures the choice without having made it."""
    rows = len(dataset.table)
    yield "# Add `group: COLUMN` if rows belong together, or `time: COLUMN` to test on later rows only."
    if rows > _MOST_CROSS_VALIDATED:
        yield "validate: {method: holdout, test_size: 0.25}"
    else:
        # Every fold needs two classes to be measured.
        second = rows if classes is None else np.sort(classes.sizes)[-2:][0]
        yield f"validate: {{method: cross_validation, n_splits: {min(5, max(2, min(rows // 4, second)))}}}"


def _threshold(classes: Labels, source: Source) -> Iterator[str]:
    """At a probability of one half, a rare class is seldom predicted at all."""
    if len(classes.names) != 2:
        return
    fewest, positives = classes.sizes.min(), classes.sizes[positive_code(classes, source.positive)]
    share = fewest / classes.sizes.sum()
    yield ""
    yield "# The probability from which a row is called positive: a number, or the metric to tune it for."
    if share >= _RARE_SHARE:
        yield "# threshold: f1"
    else:
        goal = "f1" if _LEAST_FOR_F1 <= positives == fewest else "balanced_accuracy"
        yield f"threshold: {goal}   # since one class has only {100 * share:.2g}% of the rows"
