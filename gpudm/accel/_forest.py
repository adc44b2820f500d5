"""IsolationForest. The trees are scikit-learn's own, from its own draws."""

from typing import Any

import numpy as np
from sklearn.ensemble._iforest import _average_path_length

from gpudm.accel._calls import Call, Declined, decline_if, require_dense
from gpudm.accel._patching import adapts
from gpudm.backend import Array, to_host
from gpudm.core.inputs import as_table
from gpudm.kernels.leaf_sums import leaf_sums

_CLASS = "sklearn.ensemble:IsolationForest"


@adapts(_CLASS, "fit", "IsolationForest.fit")
def fit(call: Call, model: Any, X: Any, y: Any, sample_weight: Any) -> None:
    raise Declined("its own draws grow the trees")


@adapts(_CLASS, "_compute_score_samples", "IsolationForest scores")
def score(call: Call, model: Any, X: Array, subsample_features: bool) -> Array:
    require_dense(X)
    decline_if(model.verbose, "verbose")
    place = call.accept(X, 4e-8 * len(X) * len(model.estimators_))
    decline_if(not np.isfinite(X).all(), "missing or infinite values")
    depths = to_host(leaf_sums(as_table(X, place), *_flattened(model, subsample_features)))
    usual = len(model.estimators_) * _average_path_length([model._max_samples])
    return 2 ** -np.divide(depths, usual, out=np.ones_like(depths), where=usual != 0)


def _flattened(model: Any, subsample_features: bool) -> tuple[Array, Array, Array, Array, Array, int]:
    """The forest as `leaf_sums` takes it: renumbered so that siblings stand side by side."""
    parts, roots = [], [0]
    for at, estimator in enumerate(model.estimators_):
        tree = estimator.tree_
        splits = tree.children_left >= 0
        order = np.append(0, np.column_stack([tree.children_left, tree.children_right])[splits])
        column = np.where(splits, tree.feature, 0)
        number = roots[-1] + np.argsort(order)
        nodes = (
            model.estimators_features_[at][column] if subsample_features else column,
            np.where(splits, tree.threshold, np.inf),
            np.where(splits, number[tree.children_left], number),
            model._decision_path_lengths[at] + model._average_path_length_per_tree[at] - 1.0,
        )
        parts.append([part[order] for part in nodes])
        roots.append(roots[-1] + len(order))
    column, threshold, child, path = map(np.concatenate, zip(*parts, strict=True))
    depth = max(estimator.tree_.max_depth for estimator in model.estimators_)
    return np.array(roots[:-1]), column.astype(np.uint32), threshold, child.astype(np.uint32), path, depth
