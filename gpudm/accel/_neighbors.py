"""`kneighbors`, which NearestNeighbors, KNeighborsClassifier, LocalOutlierFactor and their kin all call."""

import copy
from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.neighbors import LocalOutlierFactor
from sklearn.neighbors._base import KNeighborsMixin
from sklearn.utils.validation import _num_samples

from gpudm.accel._calls import (
    Call,
    Declined,
    decline_if,
    is_fitting,
    metric_of,
    require_dense,
    search_seconds,
)
from gpudm.accel._patching import adapts
from gpudm.backend import Array, Placement, to_host
from gpudm.core.inputs import as_rows, as_table
from gpudm.kernels.distinct_rows import distinct_rows
from gpudm.neighbors.index import NeighborIndex

# Fewer queries do not repay indexing the fitted rows, which is done anew for each call.
_LEAST_QUERIES = 200
# Distances this close, relative to their size, are ordered by rounding.
_TIE = 1e-11

_kneighbors = KNeighborsMixin.kneighbors  # scikit-learn's own


class _Tree:
    """Answers as scikit-learn's trees do. Where neighbours tie, the model's own search chooses among them."""

    def __init__(self, model: Any, metric: Any, p: float, place: Placement, in_order: bool) -> None:
        self._model, self._metric, self._in_order = copy.copy(model), metric, in_order
        vars(self._model).pop("feature_names_in_", None)  # queries arrive as checked arrays
        self._index = NeighborIndex(as_rows(model._fit_X, place), metric, p)

    def query(self, X: Array, k: int, return_distance: bool) -> Any:
        lists = self._index.nearest_rows(X, min(k + 1, self._index.n_rows))
        distances, indices = map(to_host, lists)
        deciding = distances if self._in_order else distances[:, k - 1 :]
        is_tied = (deciding[:, :-1] >= deciding[:, 1:] * (1 - _TIE)).any(axis=1)
        if k > 1:  # LOF divides by what rounding leaves of a zero
            is_tied |= distances[:, k - 1] == 0
        if self._metric == "cosine":
            is_tied |= ~X.any(axis=1)
        distances, indices = distances[:, :k].copy(), indices[:, :k].astype(np.intp)
        if len(tied := np.flatnonzero(is_tied)):
            first_rows, of_row, _ = distinct_rows(as_table(X[tied]))
            own = _kneighbors(self._model, X[tied[first_rows]], k)
            distances[tied], indices[tied] = (part[of_row] for part in own)
        if self._metric == "cosine" and X.dtype == self._model._fit_X.dtype == np.float32:
            distances = distances.astype(np.float32)
        return (distances, indices) if return_distance else indices


def _with_our_tree(call: Call, model: Any, X: Any, in_order: bool) -> Any:
    """A passing copy of the model, so that the model itself holds nothing of gpudm's.

    Votes and densities need no order among equally near neighbours, which spares most ties a second search.
    """
    decline_if(not hasattr(model, "_fit_method"), "not fitted")
    for table in (model._fit_X, X):
        require_dense(table)
    metric, p = metric_of(model.effective_metric_, None, model.effective_metric_params_)
    decline_if(not isinstance(fitted := model._fit_X, np.ndarray), "fitted on a tree")
    decline_if(not (X is None or hasattr(X, "__len__")), "not a table")
    n_queries = _num_samples(fitted if X is None else X)
    decline_if(n_queries < _LEAST_QUERIES and not call.settings.force, "too small to gain")
    place = call.accept(fitted, search_seconds(n_queries, *fitted.shape))
    twin = copy.copy(model)
    twin._fit_method, twin._tree, twin.n_jobs = "kd_tree", _Tree(model, metric, p, place, in_order), 1
    return twin


@adapts("sklearn.neighbors._base:KNeighborsMixin", "kneighbors", "{model} search")
def kneighbors(call: Call, model: Any, X: Any, n_neighbors: Any, return_distance: bool) -> Any:
    if not isinstance(getattr(model, "_tree", None), _Tree):
        model = _with_our_tree(call, model, X, not (is_fitting() and type(model) is LocalOutlierFactor))
    return call.original(model, X, n_neighbors, return_distance)


@adapts("sklearn.neighbors:LocalOutlierFactor", "fit", "{model}.fit")
def fit_lof(call: Call, model: Any, X: Any, y: Any) -> Any:
    call.open_fit()
    return call.original(model, X, y)


@adapts("sklearn.neighbors:KNeighborsClassifier", "predict", "{model} search")
@adapts("sklearn.neighbors:KNeighborsClassifier", "predict_proba", "{model} search")
def vote(call: Call, model: Any, X: Any) -> Any:
    with suppress(Declined):  # `kneighbors` gives the reason
        model = _with_our_tree(call, model, X, in_order=False)
    return call.original(model, X)


@adapts("sklearn.neighbors._base:RadiusNeighborsMixin", "radius_neighbors", "{model}.radius_neighbors")
def radius_neighbors(
    call: Call, model: Any, X: Any, radius: Any, return_distance: bool, sort_results: bool
) -> None:
    raise Declined("not covered")
