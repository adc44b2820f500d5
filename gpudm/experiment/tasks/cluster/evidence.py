"""Whether a clustering shows real groups or is only a useful cut, and whether it comes back."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from sklearn.base import clone

from gpudm.backend import Array
from gpudm.errors import GpudmWarning
from gpudm.metrics import silhouette, stability
from gpudm.metrics.borders import MutualPairs

# A small table's chance gaps are wide, and its clustering was the best of some twenty.
_REFERENCES, _REFERENCE_ROWS, _REFERENCE_CELLS = (4, 24), 16_000, 1_000_000
_BOOTSTRAPS = 8
_MARGIN = 1.1  # over the best reference, since a few draws do not show all that chance can do
_LEAST_CLEAR = 0.2  # of the labels' entropy, beyond the references'


def structureless(table: Array, count: int, sources: Sequence[str] | None = None) -> Iterator[Array]:
    """Tables with these covariances and no groups: in turn one Gaussian, and one evenly filled box.

    Columns of two values are shuffled instead, those of one source together, so that they are no finding.
    """
    generator, (n, d) = np.random.default_rng(0), table.shape
    is_flag = np.array([len(np.unique(column)) <= 2 for column in table.T])
    centred = table[:, ~is_flag] - table[:, ~is_flag].mean(axis=0)
    if centred.shape[1] > n:  # the covariance matrix would be far larger than the table
        axes, lengths, _ = np.linalg.svd(centred.T, full_matrices=False)
        variances = lengths**2 / n
    else:
        variances, axes = np.linalg.eigh(centred.T @ centred / n)
    names, shape = np.array(range(d) if sources is None else sources), (n, len(variances))
    for draw in range(count):
        other = np.empty_like(table)
        unit = generator.uniform(-(3**0.5), 3**0.5, shape) if draw % 2 else generator.normal(size=shape)
        other[:, ~is_flag] = unit * np.sqrt(np.maximum(variances, 0)) @ axes.T
        for name in np.unique(names[is_flag]):
            together = is_flag & (names == name)
            other[:, together] = generator.permutation(table[:, together])
        yield other


def beats(value: float, by_chance: Sequence[float]) -> bool:
    return value > _MARGIN * max(0.0, *by_chance)


def evidence(model: Any, table: Array, labels: Array, sources: Sequence[str]) -> dict[str, Any]:
    """Of `labels`, which `model` gave these rows. Copies of it are fitted on references and on resamples."""
    clear, width = _clear_share_and_silhouette(table, labels)
    count = int(np.clip(min(_REFERENCE_ROWS // len(table), _REFERENCE_CELLS // table.size), *_REFERENCES))
    # Without groups to find, one start is about as good as the best of many.
    once = clone(model).set_params(**{"n_init": 1} if hasattr(model, "n_init") else {})
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", GpudmWarning)  # they would not be about the user's table
        by_chance = [
            _clear_share_and_silhouette(other, once.fit(other).labels_)
            for other in structureless(table, count, sources)
        ]
    clear_by_chance, width_by_chance = np.max(by_chance, axis=0)
    is_distinct = clear > clear_by_chance + _LEAST_CLEAR
    again = stability(table, model, n_bootstrap=_BOOTSTRAPS, labels=labels, random_state=0)
    return {
        "verdict": "distinct" if is_distinct else "overlapping" if beats(width, [width_by_chance]) else "cut",
        "rows": len(table),
        "clear_share": [clear, clear_by_chance],
        "silhouette": [width, width_by_chance],
        "stability": dict(zip(map(str, again.clusters.tolist()), again.means, strict=True)),
    }


def _clear_share_and_silhouette(table: Array, labels: Array) -> tuple[float, float]:
    if len(np.unique(labels[labels >= 0])) < 2:
        return 0.0, 0.0
    clear, entropy = MutualPairs(table).information(labels)
    return clear / entropy, silhouette(table, labels)
