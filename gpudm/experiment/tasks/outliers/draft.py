"""The config that `gpudm init` drafts for outliers."""

from gpudm.data import Dataset, Source, load
from gpudm.experiment.task import Draft
from gpudm.experiment.tasks._drafting import MOST_PAIR_WORK, TARGET_PROMPT, encoded_shape, sweep_text

_FEW_COLUMNS = 12  # in so few, a neighbour search skips nearly all pairs


def draft(source: Source) -> Draft:
    dataset = load(source, keeps_unlabelled=True)
    return Draft(_models(dataset), dataset, target_prompt=TARGET_PROMPT)


def _models(dataset: Dataset) -> list[str]:
    rows, width = encoded_shape(dataset)
    lines = ["models:"]
    if can_search := width <= _FEW_COLUMNS or rows * rows * width <= 10 * MOST_PAIR_WORK:
        lines += [
            f"  - knn_distance: {{n_neighbors: {sweep_text([5, 20], (rows - 1) // 2)}}}",
            f"  - lof: {{n_neighbors: {sweep_text([20, 50], (rows - 1) // 2)}}}",
        ]
    if not can_search or (rows >= 1000 and width >= 5 and rows * width < 2e7):
        lines.append("  - autoencoder")
    return lines
