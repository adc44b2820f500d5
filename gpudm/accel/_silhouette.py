"""`silhouette_samples`, which `silhouette_score` calls."""

from typing import Any

import numpy as np
from sklearn.preprocessing import LabelEncoder
from sklearn.utils import check_X_y

from gpudm.accel._calls import Call, Declined, decline_if, metric_of, require_dense
from gpudm.accel._patching import adapts
from gpudm.backend import Array, to_host
from gpudm.core.inputs import as_rows
from gpudm.metrics import silhouette_samples


@adapts("sklearn.metrics.cluster._unsupervised", "silhouette_samples", "silhouette")
def widths(call: Call, X: Any, labels: Any, *, metric: Any, **kwds: Any) -> Array:
    require_dense(X)
    name, p = metric_of(metric, None, {key: value for key, value in kwds.items() if key != "n_jobs"})
    try:
        X, labels = check_X_y(X, labels)
    except (TypeError, ValueError):
        raise Declined("bad input") from None
    codes = LabelEncoder().fit_transform(labels)  # here -1 is a cluster like any other
    decline_if(not 0 < codes.max() < len(codes) - 1, "bad input")
    decline_if(name == "cosine" and not X.any(axis=1).all(), "rows of zeros")
    place = call.accept(X, 1e-9 * len(X) ** 2 * (6 + X.shape[1] / 50))
    found = to_host(silhouette_samples(as_rows(X, place), place.put(codes), metric=name, p=p))
    is_single = X.dtype == np.float32 and metric in ("euclidean", "l2", "cosine")
    return found.astype(np.float32 if is_single else np.float64)
