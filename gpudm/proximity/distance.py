"""A named distance as the kernels see it: a Minkowski norm on re-expressed rows."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal, Self

from annotated_types import Ge
from scipy import sparse

from gpudm.backend import Array, namespace
from gpudm.backend.memory import map_tiles
from gpudm.backend.ops import as_float64
from gpudm.core import saved
from gpudm.core.parameters import check_value
from gpudm.core.rows import Rows
from gpudm.core.sparse_tables import unit_rows
from gpudm.errors import InputError

DistanceName = Literal[
    "euclidean", "cosine", "manhattan", "chebyshev", "minkowski", "haversine", "haversine_km"
]
Exponent = Annotated[float, Ge(1)]

_NORMS = {"euclidean": 2.0, "cosine": 2.0, "manhattan": 1.0, "chebyshev": math.inf}
_EARTH_RADIUS = 6371.0088  # the mean one, in kilometres


def is_geographic(metric: object) -> bool:
    """Whether the columns are a latitude and a longitude, which scaling would make into other places."""
    return metric in ("haversine", "haversine_km")


@saved("distance")
@dataclass(frozen=True)
class Distance:
    """Cosine distance is half the squared Euclidean distance between rows of length 1.

    A row of zeros has no direction. It is at cosine distance 1 from every other row, and 0 from its like.
    Haversine distance is the arc over the chord between two points on a sphere of radius 1.
    """

    p: float
    cosine: bool = False
    unit: float = 1.0
    zero_column: bool = False  # an extra column gives rows of zeros a direction of their own
    haversine: str = ""  # its name, which says the units

    @classmethod
    def fit(cls, name: DistanceName, p: float, rows: Rows) -> Self:
        check_value("metric", name, DistanceName)
        check_value("p", p, Exponent)
        if is_geographic(name):
            if rows.shape[1] != 2:
                raise InputError(
                    f"The metric '{name}' takes 2 columns, latitude and then longitude, but there are "
                    f"{rows.shape[1]}. Keep only those two."
                )
            return cls(2.0, unit=_EARTH_RADIUS if name == "haversine_km" else 1.0, haversine=name)
        if name != "cosine":
            return cls(_NORMS.get(name, float(p)), unit=rows.bounds.unit)
        xp = rows.place.xp
        return cls(2.0, True, zero_column=any(rows.map(lambda _, block: bool(xp.any(_is_zero(block))))))

    @property
    def is_norm(self) -> bool:
        """Whether true distances are in proportion to the kernels', not just in their order."""
        return not (self.cosine or self.haversine)

    def embed(self, block: Array) -> Array:
        if self.haversine:
            return _on_sphere(as_float64(block), in_degrees=self.haversine == "haversine_km")
        if not self.cosine:
            return block if self.unit == 1 else as_float64(block) / self.unit
        if sparse.issparse(block):
            zeros = [sparse.csr_array(_is_zero(block)[:, None])] if self.zero_column else []
            return sparse.hstack([unit_rows(block), *zeros], format="csr")
        return map_tiles(self._directions, block)

    def _directions(self, block: Array) -> Array:
        xp = namespace(block)
        # Dividing by the largest value first makes multiples of one row exactly equal.
        largest = as_float64(xp.max(xp.abs(block), axis=1, keepdims=True))
        shape = as_float64(block) / xp.where(largest > 0, largest, 1.0)
        direction = shape / xp.sqrt(xp.clip(xp.sum(shape * shape, axis=1, keepdims=True), min=1.0))
        return xp.concat([direction, as_float64(largest == 0)], axis=1) if self.zero_column else direction

    def restore(self, distances: Array, embedded: Array) -> Array:
        """True distances, from the kernels' (m, k) ones for the m embedded rows."""
        if self.haversine:
            xp = namespace(distances)
            arcs = xp.asin(xp.clip(distances / 2, max=1.0)) * (2 * self.unit)
            return xp.where(distances < math.inf, arcs, distances)
        if not self.cosine:
            return distances if self.unit == 1 else distances * self.unit
        return namespace(distances).where(_is_zero(embedded)[:, None], 1.0, distances * distances / 2)

    def to_norms(self, distances: Array) -> Array:
        """The inverse of `restore`, apart from rounding."""
        if self.haversine:
            xp, halves = namespace(distances), distances / (2 * self.unit)
            return xp.where(halves <= math.pi / 2, 2 * xp.sin(xp.clip(halves, max=2.0)), math.inf)
        return namespace(distances).sqrt(2 * distances) if self.cosine else distances / self.unit


def _on_sphere(places: Array, in_degrees: bool) -> Array:
    xp, half_turn = namespace(places), 180.0 if in_degrees else math.pi
    for column, (name, limit) in enumerate([("latitude", half_turn / 2), ("longitude", 2 * half_turn)]):
        if (largest := float(xp.max(xp.abs(places[:, column])))) > limit * (1 + 1e-6):
            raise InputError(
                f"A {name} is {largest:g} from 0, and can be at most {limit:.4g}. The columns must be "
                "latitude and then longitude, unscaled: in degrees for the metric 'haversine_km', and in "
                "radians for 'haversine'."
            )
    latitude, longitude = xp.unstack(places * (math.pi / half_turn), axis=1)
    ring = xp.cos(latitude)
    return xp.stack([ring * xp.cos(longitude), ring * xp.sin(longitude), xp.sin(latitude)], axis=1)


def _is_zero(block: Array) -> Array:
    if sparse.issparse(block):
        return block.count_nonzero(axis=1) == 0
    return namespace(block).all(block == 0, axis=1)
