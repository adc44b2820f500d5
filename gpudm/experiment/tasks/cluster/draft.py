"""The config that `gpudm init` drafts for clusters."""

import numpy as np

from gpudm.data import Dataset, Source, load
from gpudm.experiment.task import Draft
from gpudm.experiment.tasks._drafting import MOST_PAIR_WORK, TARGET_PROMPT, encoded_shape, sweep_text

_RARE = 0.1


def draft(source: Source) -> Draft:
    dataset = load(source, keeps_unlabelled=True)
    flags = sorted(_rare_flags(dataset)) if source.types is None else []
    types = dict.fromkeys(flags, "nominal   # scaled, this rare flag would outweigh the rest")
    return Draft(_models(dataset), dataset, target_prompt=TARGET_PROMPT, types=types)


def _rare_flags(dataset: Dataset) -> set[str]:
    """Scaled as a number, a rare 1 lies so far from 0 that its rows become a cluster for that alone."""
    sample = dataset.features[:: max(1, len(dataset.features) // 20_000)]
    return {
        column.name
        for column, values in zip(dataset.columns, sample.T, strict=True)
        if column.kind == "symmetric_binary"
        and not column.levels
        and (counts := np.unique(values[~np.isnan(values)], return_counts=True)[1]).max(initial=0)
        > (1 - _RARE) * counts.sum()
    }


def _is_continuous(dataset: Dataset) -> bool:
    """A Gaussian collapses onto a column of few values."""
    sample = dataset.features[:: max(1, len(dataset.features) // 2000), :100]
    return not dataset.categories and all(len(np.unique(values)) > 10 for values in sample.T)


def _models(dataset: Dataset) -> list[str]:
    rows, width = encoded_shape(dataset)
    counts = [2, 3, 4, 5, 6, 7, 8, 10] if rows * width < 2e7 else [2, 4, 8]
    lines = ["models:", f"  - kmeans: {{n_clusters: {sweep_text(counts, max(2, rows // 4))}}}"]
    if _is_continuous(dataset) and rows > 30 * width and rows * width**2 < 1e8:
        lines.append(f"  - gmm: {{n_components: {sweep_text([2, 3, 4, 6], rows // (10 * width))}}}")
    if rows * rows * width > MOST_PAIR_WORK:
        lines += [
            "",
            "# The silhouette, which usually picks the best, compares all pairs of rows: slow here on a CPU.",
            f"metrics: [davies_bouldin{', ari, nmi' * (dataset.target is not None)}]",
        ]
    return lines
