"""`task: cluster`."""

import warnings
from dataclasses import replace
from typing import Any

from gpudm.backend import Array
from gpudm.core.labels import NOISE, encode
from gpudm.core.registry import METRICS
from gpudm.core.streaming import answers_by_block
from gpudm.data import Dataset, Source
from gpudm.errors import GpudmWarning
from gpudm.experiment.config.resolve import Config
from gpudm.experiment.execution import StageRun
from gpudm.experiment.measures import MetricSpec
from gpudm.experiment.plan.stages import PreparedStage
from gpudm.experiment.plan.streaming import encoded_width
from gpudm.experiment.plan.tables import LoadedData, LoadedTable
from gpudm.experiment.store.finished import FinishedRun
from gpudm.experiment.store.models import SavedModel
from gpudm.experiment.task import Answers, Draft
from gpudm.experiment.tasks._features import UnsupervisedTask, for_all_rows
from gpudm.experiment.tasks.cluster.draft import draft
from gpudm.experiment.tasks.cluster.tables import answers
from gpudm.experiment.trial import Trial

_MOST_NOISE = 0.9
_MOST_IN_ONE = 0.99
# The exact silhouette is the default up to about five seconds on two cores. A pair costs some columns more.
_MOST_PAIR_CELLS, _COLUMNS_PER_PAIR = 4e11, 10
_SPARSE_SAMPLE = 5000  # a pair of sparse rows costs as much as thousands of dense columns


class Cluster(UnsupervisedTask):
    name = "cluster"
    main_metric = "silhouette"
    target_inputs = ("truth",)

    def draft(self, source: Source) -> Draft:
        return draft(source)

    def adapt_measures(self, config: Config, tables: list[LoadedData]) -> list[MetricSpec]:
        """Where the default silhouette would be slow, it is an estimate, under a name of its own."""
        sampled = MetricSpec(METRICS["sampled_silhouette"], {}, asked=False)
        size = sampled.metric.parameters["sample_size"].default
        loaded = [one for one in tables if isinstance(one, LoadedTable)]
        shapes = ((one.shape[0], encoded_width(one.dataset)) for one in loaded)
        is_slow = any(n > size and n * n * (d + _COLUMNS_PER_PAIR) > _MOST_PAIR_CELLS for n, d in shapes)
        if any(one.dataset.is_sparse and one.shape[0] > 2 * _SPARSE_SAMPLE for one in loaded):
            is_slow, size = True, _SPARSE_SAMPLE
            sampled = replace(sampled, params={"sample_size": size})
        measures = [
            sampled if is_slow and one.name == "silhouette" and not one.asked else one
            for one in config.measures
        ]
        for table in tables if sampled in measures else ():
            table.note(
                f"{sampled.name} is the silhouette of {size:,} random rows. "
                "The exact one measures every pair of rows; list `silhouette` under `metrics` to get it."
            )
        return measures

    def read_target(self, table: LoadedTable) -> dict[str, Array]:
        return {"truth": encode(table.dataset.target, f"The target '{table.source.target}'").codes}

    def bytes_per_row(self, stage: PreparedStage) -> int:
        return 16

    def run_trial(self, stage: PreparedStage, trial: Trial, run: StageRun) -> tuple[Any, dict[str, Array]]:
        model = trial.fit(stage.config.place, stage.training)
        outputs = for_all_rows({"labels": model.labels_}, stage.training)
        names, sizes = encode(outputs["labels"], "labels")[::2]
        if reason := _why_degenerate(names, sizes):
            trial.record["degenerate"] = reason
            warnings.warn(f"This result cannot be the best: {reason}.", GpudmWarning, stacklevel=1)
        run.measure(trial, model, outputs)
        trial.record["metrics"] |= {
            "n_clusters": int((names != NOISE).sum()),
            "noise_share": float(sizes[names == NOISE].sum() / sizes.sum()),
        }
        return model, outputs

    def answers(self, done: FinishedRun[PreparedStage]) -> Answers:
        return answers(done)

    def apply(self, saved: SavedModel, dataset: Dataset, features: Array) -> dict[str, Array]:
        return {"cluster": answers_by_block(saved.model.predict, features)}


def _why_degenerate(names: Array, counts: Array) -> str | None:
    """A few stray rows set against all the others often have the highest silhouette."""
    sizes = counts[names != NOISE]
    if (noise := 1 - sizes.sum() / counts.sum()) > _MOST_NOISE:
        return f"{noise:.0%} of the rows are noise"
    if len(sizes) == 1:
        return "it found one cluster"
    if sizes.max() > _MOST_IN_ONE * sizes.sum() or (sizes > 1).sum() == 1:
        return f"one cluster holds all but {sizes.sum() - sizes.max():,} of the clustered rows"
    if 2 * (sizes == 1).sum() > sizes.sum():
        return "most rows are alone in their cluster"
    return None
