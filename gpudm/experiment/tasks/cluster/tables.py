"""Each row's cluster, the clusters' profiles, how far they hold, and a flat view of the rows."""

from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.utils.extmath import randomized_svd

from gpudm import cluster
from gpudm.backend import Array, to_host
from gpudm.core.labels import NOISE, encode
from gpudm.core.rows import sample_of
from gpudm.data import Dataset
from gpudm.experiment.plan.stages import PreparedStage
from gpudm.experiment.store.finished import FinishedRun
from gpudm.experiment.task import Answers
from gpudm.experiment.tasks._columns import as_dense_points, as_points, in_own_units
from gpudm.experiment.tasks._texts import cluster_words
from gpudm.experiment.tasks.cluster.evidence import evidence
from gpudm.experiment.tasks.cluster.profiles import profiles_of, traits_of
from gpudm.neighbors import NeighborGraph
from gpudm.preprocessing import UMAP
from gpudm.report.sections.cluster import FEWEST_FOR_EVIDENCE, FEWEST_IN_GROUP

_MOST_SHOWN = 30  # clusters
_MOST_COLUMNS = 25
_VIEW_ROWS = 4000
_JUDGED_ROWS = 1500
_FEWEST_MAPPED = 100
_MOST_LOST = 0.15  # of the neighbours in a row's own cluster, before a map replaces the components
_EVIDENCE_ROWS, _EVIDENCE_ROWS_EACH, _MOST_EVIDENCE_ROWS = 4000, 50, 10_000


def answers(done: FinishedRun[PreparedStage]) -> Answers:
    labels = done.output(done.shown, "labels")
    names, codes, sizes = encode(labels, "labels")
    about: dict[str, Any] = {"cluster": names, "size": sizes, "share": sizes / len(codes)}
    largest = np.sort(np.argsort(-sizes, stable=True)[:_MOST_SHOWN])
    facts: dict[str, Any] = {"view": _view(done, labels, codes, largest), "evidence": _evidence(done, labels)}
    figures: dict[str, Any] = {}
    about |= cluster_words(done.dataset, codes, len(sizes))
    if (dataset := done.dataset.without_vectors).columns:
        about["set_apart_by"], figures, facts["profiles"] = _described(dataset, codes, sizes, largest)
    if facts["evidence"]:
        about["stability"] = [facts["evidence"]["stability"].get(str(name)) for name in names]
    facts["clusters"] = {key: [values[at] for at in largest] for key, values in about.items()}
    facts["smallest"] = sizes[names != NOISE].min(initial=len(codes))
    is_stray = sizes < min(FEWEST_IN_GROUP, len(codes) / 100, sizes.mean() / 10)
    facts["strays"] = sizes[is_stray & (names != NOISE)]
    tables = {
        "clusters": done.with_source_columns({"cluster": labels}, None),
        "cluster_profiles": pa.table(about | figures),
    }
    return Answers(tables, facts)


def _described(
    dataset: Dataset, codes: Array, sizes: Array, largest: Array
) -> tuple[list[str], dict[str, Any], list[dict[str, Any]]]:
    """Each cluster's traits, its figures by header, and the most telling columns for the page."""
    profiles, columns = profiles_of(dataset, codes, sizes), dataset.columns

    def in_units(figures: Array, at: int) -> list[Any]:
        return [in_own_units(dataset, columns[at], value) for value in figures[:, at]]

    figures = {}
    for at, column in enumerate(columns):
        if not column.levels:
            figures[f"median {column.name}"] = in_units(profiles.median, at)
        figures[f"{'commonest' if column.levels else 'mean'} {column.name}"] = in_units(profiles.typical, at)
    telling = [
        {
            "column": columns[at].name + " (mean)" * (not (columns[at].levels or profiles.is_by_median[at])),
            "values": in_units(
                (profiles.median if profiles.is_by_median[at] else profiles.typical)[largest], at
            ),
            "gaps": None if columns[at].is_nominal else profiles.gap[largest, at],
        }
        for at in np.argsort(-(sizes @ profiles.gap**2), stable=True)[:_MOST_COLUMNS]
    ]
    return [traits_of(dataset, profiles, code) for code in range(len(sizes))], figures, telling


def _is_judged(done: FinishedRun[PreparedStage]) -> bool:
    """Whether the config asks for distinctness, and the model saw plain numbers."""
    preparation = done.planned(done.shown)[0].preparation
    is_plain = not (preparation.keeps_missing or any(column.is_nominal for column in preparation.columns))
    return is_plain and "distinctness" in done.shown["metrics"]


def _prepared(done: FinishedRun[PreparedStage], rows: Array) -> Array:
    stage = done.planned(done.shown)[0]
    prepared = stage.preparation.transform(stage.config.place.put(done.dataset.features[rows]))
    return as_dense_points(to_host(prepared))


def _evidence(done: FinishedRun[PreparedStage], labels: Array) -> dict[str, Any] | None:
    """For the models that are quick, and whose parameters mean the same on a sample."""
    stage, trial = done.planned(done.shown)
    if not _is_judged(done) or trial.record.get("degenerate") or len(labels) < FEWEST_FOR_EVIDENCE:
        return None
    model, count = trial.choice.build(), trial.record["metrics"]["n_clusters"]
    rows = sample_of(len(labels), min(max(_EVIDENCE_ROWS, _EVIDENCE_ROWS_EACH * count), _MOST_EVIDENCE_ROWS))
    if isinstance(model, cluster.HDBSCAN):
        suits = model.metric == "euclidean" and (model.min_cluster_size < 1 or len(rows) == len(labels))
    else:
        suits = isinstance(model, cluster.KMeans | cluster.GaussianMixture) and 4 * count <= len(rows)
    sources = [column.name.partition("=")[0] for column in stage.preparation.columns]
    return evidence(model, _prepared(done, rows), labels[rows], sources) if suits else None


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
    if _is_judged(done):
        points = _prepared(done, rows)
        points = points - points.mean(axis=0)
    else:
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
