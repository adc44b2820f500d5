"""Each row's cluster, what sets each cluster apart, and a flat view of the rows."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from gpudm.backend import Array
from gpudm.backend.threads import parallel_map, spans
from gpudm.core.labels import NOISE, encode
from gpudm.data import Dataset
from gpudm.experiment.plan.stages import PreparedStage
from gpudm.experiment.store.finished import FinishedRun
from gpudm.experiment.task import Answers
from gpudm.experiment.tasks._columns import as_points, in_own_units, in_words, level_codes, sample_of
from gpudm.neighbors import NeighborGraph
from gpudm.preprocessing import UMAP
from gpudm.report.blocks import percent

_MOST_SHOWN = 30  # clusters
_MOST_COLUMNS = 25
_MOST_TRAITS = 3
_LEAST_GAP = 0.2  # standard deviations
_LEAST_SHARE = 0.05  # of a cluster, for a category to describe it
_VIEW_ROWS = 4000
_JUDGED_ROWS = 1500
_FEWEST_MAPPED = 100
_MOST_LOST = 0.15  # of the neighbours in a row's own cluster, before a map replaces the components
_BLOCK_CELLS = 1 << 18


class Profiles(NamedTuple):
    """Each is (clusters, features)."""

    typical: Array  # the mean, or the commonest level
    gap: Array  # from all rows, in standard deviations
    level: Array  # the level that the gap is about
    own: Array  # the mean, or that level's share
    overall: Array  # the same among all rows


def answers(done: FinishedRun[PreparedStage]) -> Answers:
    dataset, labels = done.dataset, done.output(done.shown, "labels")
    names, codes, sizes = encode(labels, "labels")
    profiles, columns = _profiles(dataset, codes, sizes), dataset.columns
    traits = [_traits(dataset, columns, profiles, cluster) for cluster in range(len(names))]
    about = {"cluster": names, "size": sizes, "share": sizes / len(codes), "set_apart_by": traits}
    typical = [
        [in_own_units(dataset, column, value) for value in values]
        for column, values in zip(columns, profiles.typical.T, strict=True)
    ]
    headers = [f"{'commonest' if column.levels else 'mean'} {column.name}" for column in columns]
    tables = {
        "clusters": done.with_source_columns({"cluster": labels}, None),
        "cluster_profiles": pa.table(about | dict(zip(headers, typical, strict=True))),
    }
    largest = np.sort(np.argsort(-sizes, stable=True)[:_MOST_SHOWN])
    telling = np.argsort(-(sizes @ profiles.gap**2), stable=True)[:_MOST_COLUMNS]
    facts = {
        "clusters": {key: [values[at] for at in largest] for key, values in about.items()},
        "profiles": [
            {
                "column": columns[at].name,
                "values": [typical[at][cluster] for cluster in largest],
                "gaps": None if columns[at].is_nominal else profiles.gap[largest, at],
            }
            for at in telling
        ],
        "view": _view(done, labels, codes, largest),
    }
    return Answers(tables, facts)


def _profiles(dataset: Dataset, codes: Array, sizes: Array) -> Profiles:
    features, k = dataset.features, len(sizes)
    with np.errstate(invalid="ignore", divide="ignore"):  # a cluster may lack a column altogether
        means, mean, spread = _moments(features, codes, k)
        profiles = Profiles(means.copy(), (means - mean) / spread, 0 * means, means, np.tile(mean, (k, 1)))
        for at, column in enumerate(dataset.columns):
            if width := len(column.levels):
                cells = codes * (width + 1) + level_codes(features[:, at], column)
                counts = np.bincount(cells, minlength=k * (width + 1)).reshape(k, -1)[:, :width]
                shares, overall = counts / sizes[:, None], counts.sum(axis=0) / len(codes)
                gaps = 2 * (np.arcsin(np.sqrt(shares)) - np.arcsin(np.sqrt(overall)))  # Cohen's h
                is_trait = (shares >= _LEAST_SHARE) & (counts >= np.minimum(3, sizes)[:, None])
                gaps[~is_trait] = 0
                level = gaps.argmax(axis=1)
                profiles.typical[:, at] = np.where(counts.any(axis=1), counts.argmax(axis=1), np.nan)
                profiles.gap[:, at], profiles.level[:, at] = gaps.max(axis=1), level
                profiles.own[:, at], profiles.overall[:, at] = shares[np.arange(k), level], overall[level]
    return profiles._replace(gap=np.nan_to_num(profiles.gap, posinf=0, neginf=0))


def _moments(features: Array, codes: Array, k: int) -> tuple[Array, Array, Array]:
    """Each cluster's means, and the mean and standard deviation of all rows, over present values."""
    sample = features[sample_of(len(features), 1000)].astype(np.float64)
    origin = np.nan_to_num(np.fmax.reduce(sample, axis=0))  # squares about zero would lose digits

    def sums(span: tuple[int, int]) -> tuple[Array, Array, Array]:
        block, own = features[slice(*span)] - origin, codes[slice(*span)]
        members = sparse.csc_array((np.ones(len(own)), own, np.arange(len(own) + 1)), shape=(k, len(own)))
        counts = np.bincount(own, minlength=k)[:, None]
        if (missing := np.isnan(block)).any():
            block[missing], counts = 0, counts - members @ missing
        return members @ block, counts, np.einsum("ij,ij->j", block, block)

    blocks = spans(len(features), max(4 * k, _BLOCK_CELLS // features.shape[1]))
    totals, counts, squares = map(sum, zip(*parallel_map(sums, blocks), strict=True))
    count = np.sum(counts, axis=0)
    mean = np.sum(totals, axis=0) / count
    return origin + totals / counts, origin + mean, np.sqrt(np.maximum(squares / count - mean**2, 0))


def _traits(dataset: Dataset, columns: Any, profiles: Profiles, cluster: int) -> str:
    _, gaps, levels, own, overall = (part[cluster] for part in profiles)
    traits = []
    for at in np.argsort(-abs(gaps), stable=True)[:_MOST_TRAITS]:
        if abs(gaps[at]) >= _LEAST_GAP:
            column, pair = columns[at], (own[at], overall[at])
            if column.levels:
                ours, theirs = map(percent, pair)
                traits.append(f"{column.name} = {column.levels[int(levels[at])]} in {ours} (all: {theirs})")
            else:
                ours, theirs = in_words(dataset, column, *pair)
                traits.append(f"{column.name} = {ours} (all: {theirs})")
    return "; ".join(traits)


def _view(
    done: FinishedRun[PreparedStage], labels: Array, codes: Array, largest: Array
) -> dict[str, Any] | None:
    """Two numeric columns stand for themselves. More are seen by principal components, or else by UMAP."""
    dataset, rows = done.dataset, sample_of(len(labels), _VIEW_ROWS)
    unseen = largest[~np.isin(largest, codes[rows])]
    rows = np.concatenate([rows, *(np.flatnonzero(codes == code)[:5] for code in unseen)])
    rows = rows[np.argsort(labels[rows] != NOISE, stable=True)]  # noise is drawn underneath
    if len(dataset.columns) == 2 and not any(column.levels for column in dataset.columns):
        return {
            "xy": dataset.features[rows].T,
            "axes": dataset.feature_names,
            "labels": labels[rows],
            "is_projected": False,
        }
    points = as_points(dataset, rows, scaled=bool(done.folder.config.prepare)).values
    if min(points.shape) < 2 or not points.any():
        return None
    directions, lengths, _ = randomized_svd(points, 2, n_iter=3, random_state=0)
    if _hides_clusters(directions * lengths, points, labels[rows]):
        xy = UMAP(random_state=0).fit_transform(points).T
        return {"xy": xy, "axes": ["UMAP 1", "UMAP 2"], "labels": labels[rows], "is_map": True}
    shares = lengths**2 / np.sum(points**2)
    axes = [f"component {number} ({share:.0%} of the variance)" for number, share in enumerate(shares, 1)]
    return {"xy": (directions * lengths).T, "axes": axes, "labels": labels[rows], "is_projected": True}


def _hides_clusters(view: Array, points: Array, labels: Array) -> bool:
    """Whether clustered rows' nearest are of their own cluster much less often in the view than in truth."""
    if len(rows := sample_of(np.flatnonzero(labels != NOISE), _JUDGED_ROWS)) < _FEWEST_MAPPED:
        return False

    def purity(table: Array) -> float:
        nearest = NeighborGraph(table[rows], 3).row_neighbors().indices
        return float(np.mean(labels[rows][nearest] == labels[rows, None]))

    needed = purity(view) + _MOST_LOST
    return needed < 1 and needed < purity(points)
