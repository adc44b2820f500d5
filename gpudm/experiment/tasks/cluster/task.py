"""`task: cluster`."""

from typing import Any

from gpudm.backend import Array
from gpudm.core.labels import NOISE, encode
from gpudm.data import Dataset, Source
from gpudm.experiment.task import Task

_MOST_NOISE = 0.9
_MOST_IN_ONE = 0.99


class Cluster(Task):
    name = "cluster"
    main_metric = "silhouette"
    target_inputs = ("truth",)

    def read_target(self, dataset: Dataset, source: Source) -> dict[str, Array]:
        return {"truth": encode(dataset.target, f"The target '{source.target}'").codes}

    def outputs(self, model: Any) -> dict[str, Array]:
        return {"labels": model.labels_}

    def figures(self, model: Any, outputs: dict[str, Array]) -> dict[str, float]:
        names, _, sizes = encode(outputs["labels"], "labels")
        return {
            "n_clusters": int((names != NOISE).sum()),
            "noise_share": float(sizes[names == NOISE].sum() / sizes.sum()),
        }

    def why_degenerate(self, outputs: dict[str, Array]) -> str | None:
        """A few stray rows set against all the others often have the highest silhouette."""
        names, _, counts = encode(outputs["labels"], "labels")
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
