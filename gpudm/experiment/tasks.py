"""What a trial of each task fits, and what it hands to the metrics."""

from typing import Any, ClassVar

from gpudm.backend import Array, namespace
from gpudm.core.labels import NOISE, encode, positive_code
from gpudm.core.registry import Metric
from gpudm.data import Dataset, Source
from gpudm.errors import InputError


class Task:
    name: ClassVar[str]
    main_metric: ClassVar[str]  # picks the best trial unless the config lists metrics
    target_inputs: ClassVar[tuple[str, ...]] = ()  # the metric inputs that come from the target
    is_supervised: ClassVar[bool] = False  # fitted on the target, so measured on rows held out

    def needs_target(self, metric: Metric) -> bool:
        return not set(metric.inputs).isdisjoint(self.target_inputs)

    def read_target(self, dataset: Dataset, source: Source) -> dict[str, Array]:
        """`target_inputs` by name."""
        return {}

    def outputs(self, model: Any) -> tuple[dict[str, Array], dict[str, float]]:
        """A fitted model's metric inputs by name, and figures that every trial reports."""
        return {}, {}


class Cluster(Task):
    name = "cluster"
    main_metric = "silhouette"
    target_inputs = ("truth",)

    def read_target(self, dataset: Dataset, source: Source) -> dict[str, Array]:
        return {"truth": encode(dataset.target, f"The target '{source.target}'").codes}

    def outputs(self, model: Any) -> tuple[dict[str, Array], dict[str, float]]:
        names, _, sizes = encode(model.labels_, "labels")
        figures = {
            "n_clusters": int((names != NOISE).sum()),
            "noise_share": float(sizes[names == NOISE].sum() / sizes.sum()),
        }
        return {"labels": model.labels_}, figures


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

    def outputs(self, model: Any) -> tuple[dict[str, Array], dict[str, float]]:
        flagged = int(namespace(model.labels_).sum(model.labels_))
        return {"scores": model.decision_scores_}, {"n_flagged": flagged}


class Classify(Task):
    """Its metric inputs differ from fold to fold: see `folds.py`."""

    name = "classify"
    main_metric = "accuracy"
    is_supervised = True


TASKS: dict[str, Task] = {task.name: task for task in (Cluster(), Outliers(), Classify())}
