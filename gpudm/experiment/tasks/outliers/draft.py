"""The config that `gpudm init` drafts for outliers."""

import numpy as np

from gpudm.core.labels import encode, positive_code
from gpudm.data import Dataset, Source, load
from gpudm.experiment.task import Draft
from gpudm.experiment.tasks._drafting import TARGET_PROMPT

_NEIGHBORS = 10
_LEAST_KNOWN = 5  # one for each fold


def draft(source: Source) -> Draft:
    dataset = load(source, keeps_unlabelled=True)
    lines = [
        "models:",
        "  - sample_distance   # flags what stands out; {top_n: 100} or {contamination: 0.01} sets a count",
    ]
    if not dataset.without_vectors.columns:
        count, is_by_angle = (
            min(_NEIGHBORS, max(1, len(dataset.table) // 3)),
            dataset.is_sparse or dataset.unit_vectors,
        )
        lines[1] = f"  - knn_distance: {{n_neighbors: {count}{', metric: cosine' * bool(is_by_angle)}}}"
    elif _count_known(dataset, source) >= _LEAST_KNOWN:
        lines.append(
            "  - guided_distance   # learns from the known outliers; measured on rows that it did not see"
        )
    else:
        lines.append("  # - isolation_forest   # a second opinion, as a column of ranks; so is knn_distance")
    return Draft(lines, dataset, target_prompt=TARGET_PROMPT)


def _count_known(dataset: Dataset, source: Source) -> int:
    """The distinct rows that are labelled as outliers."""
    if dataset.target is None:
        return 0
    classes = encode(dataset.target, f"The target '{source.target}'")
    labelled = (
        np.arange(len(dataset.target)) if dataset.labelled is None else np.flatnonzero(dataset.labelled)
    )
    known = labelled[classes.codes == positive_code(classes, source.positive)]
    return len({row.tobytes() for row in dataset.features[known[:1000]]})
