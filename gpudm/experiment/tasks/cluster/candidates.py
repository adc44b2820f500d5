"""Which clusterings are worth a run, judged on a sample of the prepared rows."""

import math
import warnings
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpudm.backend import Array
from gpudm.core.registry import METHODS
from gpudm.errors import GpudmWarning, InputError
from gpudm.experiment.tasks._drafting import MOST_PAIR_WORK
from gpudm.experiment.tasks.cluster.evidence import beats, structureless
from gpudm.kernels.distinct_rows import distinct_rows
from gpudm.metrics.borders import distinctness_of_each

SAMPLE_ROWS = 10_000
_FEW, _MOST = 10, 400  # clusters
_RUNG = 1.25  # from one count to the next, among the many
_FEWEST_ROWS = 5  # of a cluster, or for each column of a Gaussian
_MOST_CELLS_FOR_ALL = 500_000
_WORK_FOR_STARTS = 4e9  # cells x clusters x starts
_MOST_TREE_COLUMNS = 4  # up to here, HDBSCAN's time hardly grows faster than the rows
_MOST_MIXTURE_WORK = 2e8  # rows x columns x columns
_FINALISTS = 4


class Family(NamedTuple):
    name: str
    swept: str


KMEANS, GMM, HDBSCAN = (
    Family("kmeans", "n_clusters"),
    Family("gmm", "n_components"),
    Family("hdbscan", "min_cluster_size"),
)
Candidate = tuple[Family, Any]


@dataclass
class CandidateModels:
    values: dict[Family, list[Any]]
    n_rows: int
    width: int
    note: str = ""

    def fixed(self, family: Family) -> dict[str, Any]:
        cells = self.n_rows * self.width
        if family is KMEANS:
            return {"n_init": int(np.clip(_WORK_FOR_STARTS / cells / max(self.values[KMEANS]), 1, 10))}
        if family is GMM:
            return {"n_init": 2 if cells <= _MOST_CELLS_FOR_ALL else 1, "reg_covar": 0.0001}
        return {"min_samples": 5, "noise": "nearest"}


def candidates(sample: Array, n_rows: int, has_shapes: bool) -> CandidateModels:
    """Without `has_shapes`, some columns have few values: Gaussians collapse, and each value is dense."""
    (n, width), n_distinct = sample.shape, distinct_rows(sample).of_row.max() + 1
    found = CandidateModels(
        {KMEANS: list(range(2, max(2, min(_FEW, n // 4, n_distinct)) + 1))}, n_rows, width
    )
    if has_shapes:
        if n_rows * width**2 <= _MOST_MIXTURE_WORK:
            found.values[GMM] = [k for k in (2, 3, 4, 5, 6, 8, 10) if _FEWEST_ROWS * k * width <= n]
        if width <= _MOST_TREE_COLUMNS or n_rows**2 * width <= MOST_PAIR_WORK / 2:
            found.values[HDBSCAN] = [s for s in (0.005, 0.01, 0.02, 0.05, 0.1, 0.2) if s * n >= _FEWEST_ROWS]
    # Each combination of categories would be a cluster, so only the measurements can ask for many.
    measurements = np.ascontiguousarray(sample[:, [len(np.unique(one)) > _FEW for one in sample.T]])
    if many := _many_clusters(measurements):
        found.values[KMEANS] += many
        found.note = f"A trial on {n:,} rows points to about {many[len(many) // 2]} groups."
    if n_rows * width > _MOST_CELLS_FOR_ALL:
        tried = [(family, value) for family, values in found.values.items() for value in values]
        scores = _scores(sample, tried, found)
        ranked = sorted(tried, key=scores.__getitem__, reverse=True)
        # k-means is the quickest, so another family stays only if it wins.
        found.values = {
            family: sorted([value for own, value in ranked if own is family][:count])
            for family, count in ({ranked[0][0]: _FINALISTS // 2} | {KMEANS: _FINALISTS}).items()
        }
        found.note = f"These did best of {len(tried)} candidates, tried on {n:,} rows."
    found.values = {family: values for family, values in found.values.items() if values}
    return found


def _many_clusters(table: Array) -> list[int]:
    """The best count for k-means and its neighbours, if that is a large one and no accident."""
    most = min(_MOST, len(table) // (2 * _FEWEST_ROWS))
    if most <= _FEW or not table.shape[1]:
        return []
    scores: dict[int, float] = {}

    def best_with(counts: Iterable[float]) -> int:
        fresh = sorted({k for count in counts if 2 <= (k := round(count)) <= most} - set(scores))
        scores.update(zip(fresh, _scores(table, [(KMEANS, k) for k in fresh]).values(), strict=True))
        return max(scores, key=scores.__getitem__)

    best = best_with([*range(2, _FEW), *(_FEW * _RUNG ** np.arange(math.log(most / _FEW, _RUNG) + 1))])
    # Rows on a curve or a grid score higher the finer they are cut, with hardly a clear border.
    if best < _FEW or (best * _RUNG**2 > most and scores[best] < math.log(2)):
        return []
    best = best_with(best * _RUNG ** np.linspace(-0.75, 0.75, 7))
    by_chance = [_scores(other, [(KMEANS, best)])[KMEANS, best] for other in structureless(table, 2)]
    if not beats(scores[best], by_chance):
        return []
    step = max(1, best // 25)
    return [k for k in range(best - 2 * step, best + 3 * step, step) if k > _FEW]


def _scores(
    table: Array, tried: list[Candidate], plan: CandidateModels | None = None
) -> dict[Candidate, float]:
    """Each one's distinctness, or minus infinity where it has none."""
    labels = {}
    for family, value in tried:
        model = METHODS[family.name].estimator(
            **{family.swept: value}, **(plan.fixed(family) if plan else {})
        )
        if hasattr(model, "random_state"):
            model.random_state = 0
        with warnings.catch_warnings(), suppress(InputError):
            warnings.simplefilter("ignore", GpudmWarning)
            labels[family, value] = model.fit(table).labels_
    values = distinctness_of_each(table, labels.values()) if labels else []
    scored = zip(labels, values, strict=True)
    return dict.fromkeys(tried, -math.inf) | {one: value for one, value in scored if not math.isnan(value)}
