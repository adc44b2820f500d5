"""Any named proximity, fitted to a table: how rows become points, and how points are compared."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self, get_args

from gpudm.backend import Array, placement_of, to_host
from gpudm.backend.ops import as_float64
from gpudm.core import saved
from gpudm.core.columns import Column, numbered
from gpudm.core.inputs import LARGEST_VALUE, refuse_cells
from gpudm.core.parameters import check_value
from gpudm.core.rows import Rows
from gpudm.errors import InputError
from gpudm.kernels.distance_tiles import Form
from gpudm.proximity.distance import Distance, DistanceName, Exponent
from gpudm.proximity.encoding import Encoding
from gpudm.proximity.precomputed import check_not_negative

MetricName = Literal[
    "euclidean",
    "cosine",
    "manhattan",
    "chebyshev",
    "minkowski",
    "haversine",
    "haversine_km",
    "interval_distance",
    "ordinal_distance",
    "one_hot_distance",
    "matching",
    "binary_symmetric",
    "binary_asymmetric",
    "jaccard",
    "gower",
    "precomputed",
]
_MISMATCHES = ("matching", "binary_symmetric", "binary_asymmetric", "jaccard", "gower")


def wants_categories(metric: str) -> bool:
    """Whether one-hot encoding or scaling the table beforehand would change what the metric means."""
    return metric not in (*get_args(DistanceName), "interval_distance")


def allows_missing(metric: str) -> bool:
    return metric in _MISMATCHES


def refuse_text(metric: str, columns: Sequence[Column]) -> None:
    if not wants_categories(metric) and (text := next((c for c in columns if c.is_nominal), None)):
        raise InputError(
            f"Column '{text.name}' is text, which the metric '{metric}' cannot measure. "
            "Use 'gower' or 'matching', or encode the column first."
        )


@saved("proximity")
@dataclass(frozen=True, eq=False)
class Metric:
    """Small and plain enough to save. With neither part, rows already are distances to the training rows."""

    encoding: Encoding | None = None
    distance: Distance | None = None  # where the points are compared by a Minkowski norm

    @classmethod
    def fit(
        cls, name: MetricName, p: float, rows: Rows, columns: Sequence[Column] | None = None, reader: str = ""
    ) -> Self:
        """`reader` names another way to read the columns than the metric's own."""
        check_value("metric", name, MetricName)
        if name == "precomputed":
            return cls()
        columns = columns or numbered(rows.shape[1])
        refuse_text(name, columns)
        if name in get_args(DistanceName):
            named: Any = "chebyshev" if name == "minkowski" and p == math.inf else name
            return cls(distance=Distance.fit(named, 2 if p == math.inf else p, rows))
        encoding = Encoding.fit(reader or name, _on_host(rows.whole()), columns)
        if name in _MISMATCHES:
            return cls(encoding)
        if p != math.inf:
            check_value("p", p, Exponent)
        return cls(encoding, Distance(float(p)))

    @property
    def is_precomputed(self) -> bool:
        return self.encoding is None and self.distance is None

    @property
    def form(self) -> Form:
        if self.distance is not None:
            return Form(self.distance.p)
        return Form(flags=self.encoding.flags if self.encoding else 0)

    def embed(self, block: Array) -> Array:
        """Rows, new ones too, as the points that kernels compare."""
        if self.encoding is not None:
            return placement_of(block).put(self.encoding.encode(_on_host(block), self.distance is None))
        if self.distance is not None:
            return self.distance.embed(block)
        check_not_negative(block)
        return block

    def restore(self, distances: Array, points: Array) -> Array:
        """True distances, from the kernels' (m, k) ones for m points."""
        return distances if self.distance is None else self.distance.restore(distances, points)


def _on_host(block: Array) -> Array:
    """Missing cells pass; infinite ones do not."""
    table = to_host(block)
    refuse_cells(abs(as_float64(table)) > LARGEST_VALUE, table)
    return table
