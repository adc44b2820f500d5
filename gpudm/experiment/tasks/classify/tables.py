"""The tables of the best classifier's held-out predictions."""

from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from gpudm.backend import Array
from gpudm.backend.memory import map_tiles
from gpudm.experiment.store.finished import FinishedRun
from gpudm.experiment.task import Answers
from gpudm.experiment.tasks._curves import MOST_CURVES, curves_of
from gpudm.experiment.tasks.classify.calibration import by_score
from gpudm.experiment.tasks.classify.classes import MOST_SCORE_COLUMNS, Classes, score_columns
from gpudm.experiment.tasks.classify.importance import permutation_importance, why_no_importance
from gpudm.experiment.tasks.classify.trials import ClassifyStage
from gpudm.experiment.trial import Record, Trial

_MOST_CLASS_CURVES = 10
_MOST_IMPORTANCES_SHOWN = 12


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
    side, is_binary = "test" if rows is None else "held_out", len(classes.names) == 2
    facts = {
        "curves": _curves(done, classes, side),
        "positive": classes.names[classes.positive] if is_binary else None,
        "target": str(done.table.source.target),
        "threshold": done.stage.config.written_threshold,
    }
    if (scores := done.output(done.shown, f"{side}_scores")) is not None:
        truth, facts["are_probabilities"] = _truth(done, done.shown, side), _are_probabilities(scores)
        if is_binary:
            facts["lift"] = by_score(truth == classes.positive, scores[:, classes.positive])
            tables["lift"] = pa.table(facts["lift"])
        if facts["are_probabilities"]:
            facts["calibration"] = facts.get("lift") or by_score(
                map_tiles(partial(np.argmax, axis=1), scores) == truth,
                map_tiles(partial(np.max, axis=1), scores),
            )
    stage, trial = done.planned(done.shown)
    try:
        if reason := why_no_importance(stage, trial):
            facts["why_no_importance"] = reason
        elif (importances := _importances(done, stage, trial)) is not None:
            tables["column_importance"] = importances
            facts["importance"] = importances.slice(0, _MOST_IMPORTANCES_SHOWN).to_pydict()
            facts["least_importance"] = importances["roc_auc_lost"][-1].as_py()
    except Exception as error:  # the answers stand without them
        done.folder.files.notes.append(f"The columns' importance could not be measured ({error!s:.300}).")
    return Answers(tables, facts)


def _importances(done: FinishedRun[ClassifyStage], stage: ClassifyStage, trial: Trial) -> Any:
    falls = done.folder.cached_output(trial, "importance", partial(permutation_importance, stage, trial))
    if falls is None:
        return None
    order = np.argsort(-falls, stable=True)
    names = done.dataset.layout.feature_names
    return pa.table({"column": [names[at] for at in order], "roc_auc_lost": falls[order]})


def _truth(done: FinishedRun[ClassifyStage], trial: Record, side: str) -> Array:
    classes, test = done.stage.classes, done.dataset.test
    if test is not None and side == "test":
        return classes.codes_of(test.target)
    return classes.at(done.output(trial, "held_out_rows"))


def _columns(done: FinishedRun[ClassifyStage], classes: Classes, side: str, truth: Array) -> dict[str, Any]:
    predictions, scores = (done.output(done.shown, f"{side}_{part}") for part in ("predictions", "scores"))
    names = classes.names.astype(str) if classes.names.dtype.kind == "S" else classes.names
    correct = (predictions == truth).astype(np.int8)
    columns = {"prediction": pa.DictionaryArray.from_arrays(predictions, names), "correct": correct}
    if scores is None or len(names) > MOST_SCORE_COLUMNS:
        return columns
    positive = classes.positive if len(names) == 2 else None
    return columns | score_columns(names, scores, positive, _are_probabilities(scores))


def _are_probabilities(scores: Array) -> bool:
    sums = map_tiles(partial(np.sum, axis=1), scores)
    return bool(scores.min() >= 0 and max(1 - sums.min(), sums.max() - 1) <= 1e-4)


def _curves(done: FinishedRun[ClassifyStage], classes: Classes, side: str) -> dict[str, Any]:
    """With two classes, a curve for each model. With more, the best trial's for its commonest classes."""
    is_binary, curves = len(classes.names) == 2, {}
    for trial in done.run.best_per_model[: MOST_CURVES if is_binary else 1]:
        if (scores := done.output(trial, f"{side}_scores")) is None:
            continue
        truth = _truth(done, trial, side)
        if is_binary:
            curves[trial["model"]] = curves_of(truth == classes.positive, scores[:, classes.positive])
            continue
        for code in np.sort(np.argsort(-np.bincount(truth), stable=True)[:_MOST_CLASS_CURVES]):
            curves[str(classes.names[code])] = curves_of(truth == code, scores[:, code])
    return curves
