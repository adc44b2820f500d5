"""What the best classifier said about rows that it had not trained on."""

from typing import Any

import numpy as np
import pyarrow as pa

from gpudm.backend import Array
from gpudm.backend.memory import map_tiles, spill_if_large
from gpudm.experiment.store.finished import FinishedRun
from gpudm.experiment.task import Answers
from gpudm.experiment.tasks._curves import MOST_CURVES, curves_of
from gpudm.experiment.tasks.classify.classes import Classes
from gpudm.experiment.tasks.classify.trials import ClassifyStage

_MOST_CLASS_CURVES = 10
_MOST_SCORE_COLUMNS = 20


def answers(done: FinishedRun[ClassifyStage]) -> Answers:
    classes, test = done.stage.classes, done.dataset.test
    tables = {}
    if test is not None:
        truth = classes.codes_of(test.target)
        tables["test_predictions"] = done.with_source_columns(
            _columns(done, classes, "test", truth), None, test
        )
    if (rows := done.output(done.shown, "held_out_rows")) is not None:
        columns = _columns(done, classes, "held_out", map_tiles(classes.codes.take, rows))
        tables["predictions"] = done.with_source_columns(
            columns, None if len(rows) == len(classes.codes) else rows
        )
    curves = _curves(done, classes, "test" if rows is None else "held_out")
    positive = classes.names[classes.positive] if len(classes.names) == 2 else None
    return Answers(tables, {"curves": curves, "positive": positive})


def _columns(done: FinishedRun[ClassifyStage], classes: Classes, side: str, truth: Array) -> dict[str, Any]:
    predictions, scores = (done.output(done.shown, f"{side}_{part}") for part in ("predictions", "scores"))
    names = classes.names.astype(str) if classes.names.dtype.kind == "S" else classes.names
    correct = (predictions == truth).astype(np.int8)
    columns = {"prediction": pa.DictionaryArray.from_arrays(predictions, names), "correct": correct}
    if scores is None or len(names) > _MOST_SCORE_COLUMNS:
        return columns
    kind = "probability" if scores.min() >= 0 and map_tiles(_adds_up_to_one, scores).all() else "score"
    wanted = [classes.positive] if len(names) == 2 else range(len(names))
    return columns | {f"{kind} {names[code]}": spill_if_large(scores[:, code]) for code in wanted}


def _adds_up_to_one(scores: Array) -> Array:
    return np.isclose(scores.sum(axis=1), 1, atol=1e-4)


def _curves(done: FinishedRun[ClassifyStage], classes: Classes, side: str) -> dict[str, Any]:
    """With two classes, a curve for each model. With more, the best trial's for its commonest classes."""
    is_binary, test, curves = len(classes.names) == 2, done.dataset.test, {}
    for trial in done.run.best_per_model[: MOST_CURVES if is_binary else 1]:
        if (scores := done.output(trial, f"{side}_scores")) is None:
            continue
        if test is not None and side == "test":
            truth = classes.codes_of(test.target)
        else:
            truth = map_tiles(classes.codes.take, done.output(trial, "held_out_rows"))
        if is_binary:
            curves[done.run.label(trial)] = curves_of(truth == classes.positive, scores[:, classes.positive])
            continue
        for code in np.sort(np.argsort(-np.bincount(truth), stable=True)[:_MOST_CLASS_CURVES]):
            curves[str(classes.names[code])] = curves_of(truth == code, scores[:, code])
    return curves
