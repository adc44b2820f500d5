"""`task: outliers`."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from gpudm.backend import Array, namespace, to_host
from gpudm.core.labels import encode, positive_code
from gpudm.core.registry import METHODS, name_of
from gpudm.core.streaming import answers_by_block
from gpudm.data import Dataset, Source
from gpudm.errors import GpudmWarning, InputError
from gpudm.experiment.config.document import Document
from gpudm.experiment.config.resolve import DEFAULT_PROTOCOL, SPLIT_KEYS, Config, Validation
from gpudm.experiment.config.yaml_text import KeyPath
from gpudm.experiment.execution import StageRun
from gpudm.experiment.plan.stages import PreparedStage
from gpudm.experiment.plan.tables import LoadedTable
from gpudm.experiment.store.finished import FinishedRun
from gpudm.experiment.store.models import SavedModel
from gpudm.experiment.task import Answers, Draft
from gpudm.experiment.tasks._features import UnsupervisedTask, for_all_rows
from gpudm.experiment.tasks.outliers.draft import draft
from gpudm.experiment.tasks.outliers.held_out import count_folds, held_out_detector, labels_of
from gpudm.experiment.tasks.outliers.reasons import count_explained, explained, ordinary_rows
from gpudm.experiment.tasks.outliers.tables import answers
from gpudm.experiment.trial import Record, Trial
from gpudm.outlier.base import Detector

_ORDINARY_LABELS = ("0", "0.0", "false", "no", "normal", "ok")


class Outliers(UnsupervisedTask):
    name = "outliers"
    main_metric = "roc_auc"
    target_inputs = ("is_positive",)
    moves_dates_back = True

    def draft(self, source: Source) -> Draft:
        return draft(source)

    def check_step(self, name: str, step: Any) -> None:
        super().check_step(name, step)
        if getattr(step, "drops_outliers", False):
            raise InputError(f"{name} would drop the very rows that the detectors are to score. Remove it.")

    def read_validation(self, document: Document, given: Any) -> Validation | None:
        """Only a group, for the folds of a detector that learns from labels."""
        if given is None:
            return None
        keys = dict(given) if isinstance(given, dict) else {}
        if keys.pop("method", DEFAULT_PROTOCOL) != DEFAULT_PROTOCOL or set(keys) != {"group"}:
            raise InputError(
                "Task 'outliers' is measured on all rows. Remove `validate`, or keep only its `group`, "
                "for devnet."
            )
        group = document.checked(("validate",), keys, SPLIT_KEYS, "There is no key")["group"]
        return Validation(DEFAULT_PROTOCOL, {}, group, None, False)

    def read(self, config: Config, path: KeyPath) -> LoadedTable:
        table = super().read(config, path)
        if "labelled" in table.truth and np.array_equal(table.truth["labelled"], table.truth["is_positive"]):
            del table.truth["labelled"]
            table.note(
                "Only outliers are labelled, so the metrics count every other row as ordinary, and an "
                "outlier that nobody has found yet as a false alarm."
            )
        return table

    def read_target(self, table: LoadedTable) -> dict[str, Array]:
        dataset, source = table.dataset, table.source
        classes = encode(dataset.target, f"The target '{source.target}'")
        names = classes.names.tolist()
        if len(names) > 2 and source.positive is None:
            raise InputError(
                f"The target has {len(names)} classes ({str(names[:8])[1:-1]}). "
                "Name the outliers' under data.positive."
            )
        code = positive_code(classes, source.positive)
        if len(names) == 1 and source.positive is None and str(names[0]).lower() in _ORDINARY_LABELS:
            raise InputError(
                f"Every label is {names[0]!r}, so no outlier is known. Move '{source.target}' from "
                "data.target to data.drop."
            )
        # Rows picked for review may well be mostly outliers.
        if 2 * classes.sizes[code] > len(dataset.row_numbers):
            if source.positive is None and set(names) == {-1, 1}:
                raise InputError(
                    "The target holds -1 and 1, and most rows are 1. Name the outliers' class, "
                    "as in `positive: -1`, under data.positive."
                )
            table.note(
                f"The class {names[code]!r} counts as the outliers, although most rows have it. "
                "Check data.positive."
            )
        elif source.positive is None and names[code] != 1:
            table.note(f"The class {names[code]!r} was taken as the outliers; data.positive changes that.")
        return {"is_positive": classes.codes == code}

    def check_model(self, model: Any, table: LoadedTable) -> None:
        if not getattr(model, "needs_labels", False):
            return
        if (labels := table.truth.get("is_positive")) is None:
            raise InputError(
                f"{name_of(model)} learns from labelled anomalies, and there is no target. Name their "
                "column under data.target, or use autoencoder, which needs no labels."
            )
        if "group" in table.truth:
            count_folds(labels, table.truth["group"], "groups")
        else:
            count_folds(labels, np.arange(len(labels)), "training rows")

    def bytes_per_row(self, stage: PreparedStage) -> int:
        return 40

    def run_trial(self, stage: PreparedStage, trial: Trial, run: StageRun) -> tuple[Any, dict[str, Array]]:
        """A detector that learns from the target is saved as fitted on all rows, but scores none of them."""
        rows, truth = stage.training, stage.table.truth
        fit = partial(_flagging_by_tail(trial).fit, stage.config.place)
        if "is_positive" in truth:
            rows = rows._replace(labels=labels_of(rows, to_host(truth["is_positive"])))
        model = scorer = fit(rows)
        if getattr(model, "scores_top_only", False):
            trial.record["scores_top_only"] = True
            if "is_positive" in truth:
                warnings.warn(
                    "This search scores only its top rows and ties the rest, so roc_auc and "
                    "average_precision judge its flags alone. knn_distance flags the same rows and "
                    "ranks all.",
                    GpudmWarning,
                    stacklevel=1,
                )
        if getattr(model, "needs_labels", False):
            scorer, trial.record["scores_held_out"] = held_out_detector(fit, model, rows, truth), True
        outputs = for_all_rows({"scores": scorer.decision_scores_, "flags": scorer.labels_}, rows)
        run.measure(trial, model, outputs)
        trial.record["metrics"]["n_flagged"] = int(namespace(outputs["flags"]).sum(outputs["flags"]))
        if self.why_not_applicable(model) is None:
            model.ordinary_rows_ = ordinary_rows(stage)
        return model, outputs

    def choose_best(self, stages: list[PreparedStage], records: list[Record]) -> Record | None:
        """Without labels no metric can choose, and a blend of ranks is worse at the top than its members.

        The default detector then answers, or else the first that ranks every row and takes new ones.
        """
        if "is_positive" in stages[0].table.truth and (best := super().choose_best(stages, records)):
            return best

        def drawbacks(record: Record) -> tuple[bool, ...]:
            kind = METHODS[record["model"]].estimator
            is_partial = bool(getattr(kind, "scores_top_only", False))
            return record["model"] != "sample_distance", bool(self.why_not_applicable(kind)), is_partial

        return min((one for one in records if one.get("status") != "failed"), key=drawbacks, default=None)

    def answers(self, done: FinishedRun[PreparedStage]) -> Answers:
        return answers(done)

    def why_not_applicable(self, model: Any) -> str | None:
        if hasattr(model, "decision_function"):
            return None
        return "it scores only the rows that it is fitted on, and cannot take new rows"

    def apply(self, saved: SavedModel, dataset: Dataset, features: Array) -> dict[str, Array]:
        if saved.profile.is_of(dataset.features):
            warnings.warn(
                "These look like the training rows. They were scored as new rows, so under a neighbour score "
                "each finds itself and seems more ordinary than in the run.",
                GpudmWarning,
                stacklevel=1,
            )
        scores = answers_by_block(saved.model.decision_function, features)
        for rows in dataset.departures.values():
            scores = _raised(scores, rows, saved.model.threshold_)
        flags, order = scores > saved.model.threshold_, np.argsort(-scores, stable=True)
        ranks = np.empty(len(order), np.int64)
        ranks[order] = np.arange(1, len(order) + 1)
        columns = {"score": scores, "label": flags.astype(np.int64), "rank": ranks}
        if (ordinary := getattr(saved.model, "ordinary_rows_", None)) is not None:
            first = order[: count_explained(flags)]
            texts, _ = explained(ordinary, dataset, first)
            columns["unusual_in"] = texts.take(pa.array(ranks - 1, mask=ranks > len(first)))
        return columns


def _flagging_by_tail(trial: Trial) -> Trial:
    """The same trial, with `contamination: auto` unless the config chose a rule."""
    choice, model = trial.choice, trial.choice.build()
    if not isinstance(model, Detector) or model.keeps_its_rule(choice.given):
        return trial
    trial.record["flags_by_tail"] = True
    return replace(trial, choice=replace(choice, params=choice.params | {"contamination": "auto"}))


def _raised(scores: Array, rows: Array, threshold: float) -> Array:
    """No detector has seen a constant column vary. Each departure adds the threshold's size, and flags."""
    raised = scores.astype(np.float64)
    raised[rows] = np.maximum(raised[rows] + (abs(threshold) or 1), np.nextafter(threshold, np.inf))
    return raised
