"""The migration of a saved model from format 1, which named classes by their module paths."""

from typing import Any

from gpudm.core.registry import METHODS

# A method's class is public, and so has kept its name. These are the others.
_PARTS = {
    "gpudm.classify.foreign_trees.Float32Units": "float32_units",
    "gpudm.classify.svm_machine.Machine": "svm_machine",
    "gpudm.classify.svm_machine.Space": "svm_space",
    "gpudm.classify.tree_arrays.Trees": "tree_arrays",
    "gpudm.cluster.birch.Summary": "birch_summary",
    "gpudm.cluster.clique._Level": "clique_level",
    "gpudm.cluster.dense_units.ItemRows": "clique_bitsets",
    "gpudm.cluster.grid.Grid": "cell_grid",
    "gpudm.cluster.merge_tree.MergeTree": "merge_tree",
    "gpudm.cluster.sting.Cells": "sting_cells",
    "gpudm.core.columns.Column": "column",
    "gpudm.neighbors.index.NeighborIndex": "neighbor_index",
    "gpudm.network.dense.DenseNetwork": "dense_network",
    "gpudm.network.dense.Scaling": "network_scaling",
    "gpudm.outlier.contextual.Group": "context_group",
    "gpudm.outlier.contextual.Roles": "context_roles",
    "gpudm.outlier.equal_bins.EqualBins": "equal_bins",
    "gpudm.outlier.exact_axes.ExactAxes": "exact_axes",
    "gpudm.outlier.loci_scans.ExactScan": "loci_exact_scan",
    "gpudm.outlier.loci_scans.GridScan": "loci_grid_scan",
    "gpudm.outlier.loci_scans.Settings": "loci_settings",
    "gpudm.preprocessing.preparation.Preparation": "preparation",
    "gpudm.proximity.distance.Distance": "distance",
    "gpudm.proximity.encoding.Encoding": "proximity_encoding",
    "gpudm.proximity.encoding.Reading": "column_encoding",
    "gpudm.proximity.metric.Metric": "proximity",
    "gpudm.proximity.space.Anchors": "reference_rows",
}


def migrated(document: dict[str, Any]) -> dict[str, Any]:
    """The content of a `model.json`, in format 2."""
    document = document | {"precision": "float64"}  # what its float64 tables were given
    return document | {key: _renamed(document[key]) for key in ("preparation", "model")}


def _renamed(value: Any) -> Any:
    match value:
        case list():
            return [_renamed(item) for item in value]
        case {"class": str(path), "state": dict(state)}:
            fields = {_field(name, state): _renamed(item) for name, item in state.items() if name != "_memo"}
            return {"class": _class_name(path), "state": fields}
        case {"tuple": _} | {"dict": _}:
            return {key: _renamed(item) for key, item in value.items()}
    return value


def _class_name(path: str) -> str:
    methods = (name for name, method in METHODS.items() if path.endswith(f".{method.estimator.__name__}"))
    return _PARTS.get(path) or next(methods, path)


def _field(attribute: str, state: dict[str, Any]) -> str:
    """A private attribute's field has no underscore, and a prefix where a parameter has its name."""
    field = attribute.removeprefix("_")
    return f"fitted_{field}" if field != attribute and field in state else field
