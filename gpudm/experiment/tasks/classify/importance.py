"""Permutation importance: how far a score on held-out rows falls when a column of the file is shuffled."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from gpudm.backend import HOST, Array
from gpudm.backend.memory import budget, spilling
from gpudm.backend.progress import tracked
from gpudm.core.rows import sample_of
from gpudm.experiment.tasks.classify.classes import MOST_IN_MATRIX, class_scores, has_scores
from gpudm.experiment.tasks.classify.doubts import stratified_sample
from gpudm.experiment.tasks.classify.trials import ClassifyStage
from gpudm.experiment.trial import Trial, recording_warnings
from gpudm.kernels.dispatch import SMALL_ROWS
from gpudm.metrics import roc_auc

_MOST_COLUMNS = 500
_MOST_TRAINING_ROWS = 100_000
_BYTES_PER_CELL = 200  # of the budget: the copies that preparing and fitting make, with room to spare
_MOST_PREDICTIONS, _MOST_ROWS = 200_000, 4000
_MOST_FOLDS = 5
_BATCH_CELLS = 1_000_000


def why_no_importance(stage: ClassifyStage, trial: Trial) -> str | None:
    dataset = stage.table.dataset
    if (n_columns := len(dataset.layout.feature_names)) == 1 and dataset.vectors:
        return "a vector is one column, and there is no other"
    if n_columns > _MOST_COLUMNS:
        return f"the table has more than {_MOST_COLUMNS} columns"
    if len(stage.classes.names) > MOST_IN_MATRIX:
        return f"the target has more than {MOST_IN_MATRIX} classes"
    if not has_scores(model := trial.choice.build()):
        return "the model gives no scores"
    return "the table holds pairs of rows" if model.__sklearn_tags__().input_tags.pairwise else None


def permutation_importance(stage: ClassifyStage, trial: Trial) -> Array | None:
    """Each column's fall in ROC-AUC. None if no held-out rows have two classes.

    The saved model has seen every row, so the trial is fitted again on as many folds as give enough held-out
    rows. A column is shuffled before preparation, so all that is made from it moves with it. A vector
    is one column.
    """
    dataset = stage.table.dataset
    n_columns = len(dataset.layout.feature_names)
    affordable = budget(HOST) // (_BYTES_PER_CELL * max(len(dataset.columns), stage.shape[1]))
    wanted, falls, sizes = min(_MOST_ROWS, _MOST_PREDICTIONS // n_columns, affordable), [], list[int]()
    trial = replace(trial, record={})  # its times stay those of the run
    with recording_warnings([]), spilling(False):  # the trial has given these warnings already
        for train, table, truth, test in islice(_splits(stage, trial), _MOST_FOLDS):
            if len(np.unique(truth[test])) < 2:
                continue
            if len(train) > (most := min(_MOST_TRAINING_ROWS, affordable)):  # it keeps every class
                train = np.union1d(
                    sample_of(train, most), train[stratified_sample(stage.classes.at(train), 500)]
                )
            rows = test[stratified_sample(truth[test], wanted)]
            donors = table[sample_of(test, wanted)]
            falls.append(_falls(stage, trial, train, table[rows], truth[rows], donors))
            sizes.append(len(rows))
            if sum(sizes) >= wanted / 2:
                break
    return np.average(falls, axis=0, weights=sizes) if falls else None


def _splits(stage: ClassifyStage, trial: Trial) -> Iterator[tuple[Array, Array, Array, Array]]:
    """The training rows; and the table, its class codes and the rows of it that are held out."""
    dataset, classes = stage.table.dataset, stage.classes
    if (test := dataset.test) is not None:
        yield (
            np.arange(len(classes.codes)),
            test.features,
            classes.codes_of(test.target),
            np.arange(len(test.features)),
        )
        return
    splits = stage.folds[trial.seed].splits
    if splits.pooled:  # too few rows each to rank, so every fifth is held out together
        for first in range(min(_MOST_FOLDS, len(splits))):
            held = np.concatenate([splits[number][1] for number in range(first, len(splits), _MOST_FOLDS)])
            train = np.delete(np.arange(len(classes.codes)), held)
            if np.count_nonzero(classes.counts(train)) > 1:
                yield train, dataset.features, classes.codes, held
    else:
        for number in reversed(range(len(splits))):  # by time, the last fold has the most to train on
            train, held = splits[number]
            yield train, dataset.features, classes.codes, held


def _falls(
    stage: ClassifyStage, trial: Trial, train: Array, held: Array, truth: Array, donors: Array
) -> Array:
    """`donors` are held-out rows in the classes' true shares, which lend their values."""
    place, classes, (n_rows, width) = stage.config.place, stage.classes, held.shape
    widths = [span.stop - span.start for span in stage.table.dataset.layout.spans.values()]
    n_columns, owners = len(widths), np.repeat(np.arange(len(widths)), widths)
    preparation, training = stage.prepare(
        place.put(stage.table.dataset.features[train]), classes.labels[train]
    )
    model: Any = trial.fit(place, training)
    is_member = truth[:, None] == np.arange(len(classes.names))
    lent = donors[np.resize(np.random.default_rng(trial.seed).permutation(len(donors)), n_rows)]

    def auc_with_shuffled(columns: range) -> list[float]:
        """Column -1 is none."""
        tables = np.concatenate([np.where(owners == at, lent, held) for at in columns])
        scores = class_scores(model, preparation.transform(place.put(tables)), classes.names)
        return [roc_auc(is_member, part) for part in np.split(scores, len(columns))]

    step = max(1, min(_BATCH_CELLS, budget(HOST) // _BYTES_PER_CELL) // (n_rows * max(width, stage.shape[1])))
    if max(len(train), n_rows) <= SMALL_ROWS:  # so that a small table does not wait for the tuned kernels
        step = min(step, SMALL_ROWS // n_rows)
    batches = [range(start, min(start + step, n_columns)) for start in range(-1, n_columns, step)]
    whole, *shuffled = (auc for batch in tracked(batches, "column") for auc in auc_with_shuffled(batch))
    return whole - np.array(shuffled)
