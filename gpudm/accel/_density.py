"""DBSCAN and HDBSCAN."""

from typing import Any

import numpy as np
from sklearn.utils.validation import _check_sample_weight, validate_data

from gpudm.accel._calls import Call, decline_if, metric_of, require_dense, search_seconds
from gpudm.accel._patching import adapts
from gpudm.backend import Array, to_host
from gpudm.backend.ops import gather
from gpudm.cluster import DBSCAN
from gpudm.core.inputs import as_rows, as_weights
from gpudm.core.rows import Rows
from gpudm.core.sharing import share_work
from gpudm.neighbors import NeighborGraph, Neighbors
from gpudm.neighbors.index import NeighborIndex

# Distances this close, relative to their size, are ordered by rounding.
_ROUNDING = 1e-12
# The share of distinct rows whose core distance may be a tie. On a grid, ties move whole clusters.
_MOST_TIED = 0.01


@adapts("sklearn.cluster:DBSCAN", "fit", "DBSCAN.fit")
def fit_dbscan(call: Call, model: Any, X: Any, y: Any, sample_weight: Any) -> Any:
    model._validate_params()
    require_dense(X)
    decline_if(model.metric_params and model.p is not None, "both p and metric_params")
    metric, p = metric_of(model.metric, model.p, model.metric_params)
    decline_if(metric == "cosine" and model.algorithm.endswith("tree"), "no tree serves the metric")
    X = validate_data(model, X)
    decline_if(metric == "cosine" and not X.any(axis=1).all(), "rows of zeros")
    rows = as_rows(X, call.accept(X, search_seconds(len(X), *X.shape)))
    weights = None if sample_weight is None else as_weights(_check_sample_weight(sample_weight, X), rows)
    eps = float(model.eps)
    is_exact = metric != "cosine" and p in (1, 2) and eps.is_integer() and (np.round(X) == X).all()
    radii = [eps] if is_exact else [eps * (1 - _ROUNDING), eps * (1 + _ROUNDING)]
    ours = [DBSCAN(radius, min_samples=model.min_samples, metric=metric, p=p) for radius in radii]
    with share_work(ours):
        found = [_cores_and_labels(one.fit(rows, sample_weight=weights), rows, weights) for one in ours]
    decline_if(not all(map(np.array_equal, found[0], found[-1])), "rounding decides rows at exactly eps")
    model.core_sample_indices_, model.labels_ = cores, _ = found[0]
    model.components_ = X[cores] if len(cores) else np.empty((0, X.shape[1]))
    return model


def _cores_and_labels(fitted: DBSCAN, rows: Rows, weights: Array | None) -> tuple[Array, Array]:
    """scikit-learn gives a border row to the lowest cluster within reach, not to the nearest."""
    cores, labels = to_host(fitted.core_sample_indices_), to_host(fitted.labels_).astype(np.intp)
    is_border = labels >= 0
    is_border[cores] = False
    if labels.max() > 0 and is_border.any():
        # Were more rows than this within reach, a border row would be a core row.
        lightest = 1.0 if weights is None else to_host(weights)[cores].min()
        most = int(min(len(cores), fitted.min_samples / max(lightest, 1 / len(cores))))
        metric: Any = fitted.metric
        index = NeighborIndex(as_rows(rows.take(fitted.core_sample_indices_)), metric, fitted.p)
        borders = gather(rows.whole(), rows.place.put(np.flatnonzero(is_border)))
        distances, nearest = map(to_host, index.nearest_rows(borders, max(most, 1)))
        reached = np.where(distances <= fitted.eps, labels[cores][nearest], labels[is_border, None])
        labels[is_border] = reached.min(axis=1)
    return cores, labels


@adapts("sklearn.cluster._hdbscan.hdbscan", "_hdbscan_prims", "HDBSCAN spanning tree")
def link_hdbscan(
    call: Call,
    X: Array,
    algo: str,
    min_samples: int,
    alpha: float,
    metric: Any,
    leaf_size: int,
    n_jobs: int | None,
    **metric_params: Any,
) -> Array:
    """The single-linkage tree. scikit-learn condenses it and selects the clusters."""
    from sklearn.cluster._hdbscan.hdbscan import MST_edge_dtype, _process_mst

    decline_if(alpha != 1, "alpha")
    (n, d), (metric, p) = X.shape, metric_of(metric, None, metric_params)
    rows = as_rows(X, call.accept(X, 1e-9 * n * n * (2 + d / 2)))
    graph = NeighborGraph(rows, min(min_samples + (5 if d <= 16 else 24), n - 1), metric=metric, p=p)
    around_core = to_host(graph.distances)[:, max(min_samples - 2, 0) :][:, :2]
    is_tied = around_core[:, :-1] >= around_core[:, 1:] * (1 - _ROUNDING)
    decline_if(is_tied.sum() > _MOST_TIED * graph.n_nodes, "many tied distances, which its own walk settles")
    edges = np.empty(n - 1, MST_edge_dtype)
    edges["current_node"], edges["next_node"], edges["distance"] = _prims_edges(graph, min_samples)
    return _process_mst(edges)


def _prims_edges(graph: NeighborGraph, min_samples: int) -> tuple[Array, Array, Array]:
    """In the order of scikit-learn's walk, which visits equal rows one by one."""
    from gpudm.cluster.density._mutual_reachability import tree_of_graph
    from gpudm.cluster.density._prim_order import in_prim_order
    from gpudm.neighbors.spanning_tree import Edges

    _, node_of_row, _, cores, edges = tree_of_graph(graph, min_samples)
    first_rows = np.unique(node_of_row, return_index=True)[1]
    duplicates = np.delete(np.arange(len(node_of_row)), first_rows)
    between_rows = Edges(
        np.append(first_rows[edges.first], first_rows[node_of_row[duplicates]]),
        np.append(first_rows[edges.second], duplicates),
        np.append(edges.length, cores[node_of_row[duplicates]]),
    )
    lists = Neighbors(*(np.ascontiguousarray(to_host(part)) for part in graph.row_neighbors()))
    return in_prim_order(between_rows, lists, cores[node_of_row])
