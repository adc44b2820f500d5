"""The config that `gpudm init` drafts for classification."""

from gpudm.data import Dataset, Source, load
from gpudm.experiment.task import Draft
from gpudm.experiment.tasks._drafting import MOST_PAIR_WORK, encoded_shape, sweep_text


def draft(source: Source) -> Draft:
    dataset = load(source)
    return Draft(_models(dataset), dataset, target_prompt="target:   # Name the column of classes here")


def _models(dataset: Dataset) -> list[str]:
    rows, width = encoded_shape(dataset)
    lines = ["models:", "  - logistic_regression: {C: {sweep: [0.1, 1, 10]}}"]
    if rows * len(dataset.columns) < 5e6:
        lines.append("  - random_forest")
    if rows * rows * width <= MOST_PAIR_WORK:
        lines.append(f"  - knn: {{n_neighbors: {sweep_text([5, 15], rows // 3)}}}")
    if rows <= 10_000:
        lines.append("  - svm: {C: {sweep: [1, 10]}}")
    if dataset.test is not None:
        return lines
    splits = (
        "holdout, test_size: 0.25"
        if rows > 200_000
        else f"cross_validation, n_splits: {min(5, max(2, rows // 4))}"
    )
    return [
        *lines,
        "",
        "# Add `group: COLUMN` if rows belong together, or `time: COLUMN` to test on later rows only.",
        f"validate: {{method: {splits}}}",
    ]
