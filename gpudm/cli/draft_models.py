"""The models that a drafted config tries: those that suit the table's size on a CPU."""

from collections.abc import Callable

import numpy as np

from gpudm.data import Dataset

# Rows x rows x columns. A pass over all pairs of rows then takes seconds.
_MOST_PAIR_WORK = 2e11
_FEW_COLUMNS = 12  # in so few, a neighbour search skips nearly all pairs

RULES = [
    "models:",
    "  - apriori:",
    "      min_support: {sweep: [0.05, 0.02, 0.01]}   # the share of baskets that hold an itemset",
    "      min_confidence: 0.5",
    "      min_lift: 1",
    "      max_len: 4",
    "      prune_redundant: true",
]


def _shape(dataset: Dataset) -> tuple[int, int]:
    """Once categories are encoded."""
    return len(dataset.features), sum(len(one.levels) if one.is_nominal else 1 for one in dataset.columns)


def _sweep(values: list[int], most: int) -> str:
    fitting = [value for value in values if value <= most] or [max(1, most)]
    return f"{{sweep: {fitting}}}" if len(fitting) > 1 else str(fitting[0])


def _is_continuous(dataset: Dataset) -> bool:
    """A Gaussian collapses onto a column of few values."""
    sample = dataset.features[:: max(1, len(dataset.features) // 2000), :100]
    return not dataset.categories and all(len(np.unique(values)) > 10 for values in sample.T)


def _cluster(dataset: Dataset) -> list[str]:
    rows, width = _shape(dataset)
    counts = [2, 3, 4, 5, 6, 7, 8, 10] if rows * width < 2e7 else [2, 4, 8]
    lines = ["models:", f"  - kmeans: {{n_clusters: {_sweep(counts, max(2, rows // 4))}}}"]
    if _is_continuous(dataset) and rows > 30 * width and rows * width**2 < 1e8:
        lines.append(f"  - gmm: {{n_components: {_sweep([2, 3, 4, 6], rows // (10 * width))}}}")
    if rows * rows * width > _MOST_PAIR_WORK:
        lines += [
            "",
            "# The silhouette, which usually picks the best, compares all pairs of rows: slow here on a CPU.",
            f"metrics: [davies_bouldin{', ari, nmi' * (dataset.target is not None)}]",
        ]
    return lines


def _outliers(dataset: Dataset) -> list[str]:
    rows, width = _shape(dataset)
    lines = ["models:"]
    if can_search := width <= _FEW_COLUMNS or rows * rows * width <= 10 * _MOST_PAIR_WORK:
        lines += [
            f"  - knn_distance: {{n_neighbors: {_sweep([5, 20], (rows - 1) // 2)}}}",
            f"  - lof: {{n_neighbors: {_sweep([20, 50], (rows - 1) // 2)}}}",
        ]
    if not can_search or (rows >= 1000 and width >= 5 and rows * width < 2e7):
        lines.append("  - autoencoder")
    return lines


def _classify(dataset: Dataset) -> list[str]:
    rows, width = _shape(dataset)
    lines = ["models:", "  - logistic_regression: {C: {sweep: [0.1, 1, 10]}}"]
    if rows * len(dataset.columns) < 5e6:
        lines.append("  - random_forest")
    if rows * rows * width <= _MOST_PAIR_WORK:
        lines.append(f"  - knn: {{n_neighbors: {_sweep([5, 15], rows // 3)}}}")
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


SUGGESTIONS: dict[str, Callable[[Dataset], list[str]]] = {
    "cluster": _cluster,
    "outliers": _outliers,
    "classify": _classify,
    "describe": lambda _: [
        "# With no `models`, the statistics and the plots that suit the columns are made."
    ],
}
