"""`task: outliers`."""

from typing import Any

from gpudm.backend import Array, namespace
from gpudm.core.labels import encode, positive_code
from gpudm.data import Dataset, Source
from gpudm.errors import InputError
from gpudm.experiment.tasks.base import Task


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

    def outputs(self, model: Any) -> dict[str, Array]:
        return {"scores": model.decision_scores_, "flags": model.labels_}

    def figures(self, model: Any, outputs: dict[str, Array]) -> dict[str, float]:
        return {"n_flagged": int(namespace(outputs["flags"]).sum(outputs["flags"]))}
