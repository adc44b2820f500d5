"""A named distance as the kernels see it: a Minkowski norm on re-expressed rows."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal, Self

from annotated_types import Ge

from gpudm.backend import Array, namespace
from gpudm.backend.ops import as_float64
from gpudm.core import saved
from gpudm.core.parameters import check_value
from gpudm.core.rows import Rows

DistanceName = Literal["euclidean", "cosine", "manhattan", "chebyshev", "minkowski"]
Exponent = Annotated[float, Ge(1)]

_NORMS = {"euclidean": 2.0, "cosine": 2.0, "manhattan": 1.0, "chebyshev": math.inf}


@saved("distance")
@dataclass(frozen=True)
class Distance:
    """Cosine distance is half the squared Euclidean distance between rows of length 1.

    A row of zeros has no direction. It is at cosine distance 1 from every other row, and 0 from its like.
    """

    p: float
    cosine: bool = False
    unit: float = 1.0
    zero_column: bool = False  # an extra column gives rows of zeros a direction of their own

    @classmethod
    def fit(cls, name: DistanceName, p: float, rows: Rows) -> Self:
        check_value("metric", name, DistanceName)
        check_value("p", p, Exponent)
        if name != "cosine":
            return cls(_NORMS.get(name, float(p)), unit=rows.frame.unit)
        xp = rows.place.xp
        return cls(2.0, True, zero_column=any(rows.map(lambda _, block: bool(xp.any(_is_zero(block))))))

    def embed(self, block: Array) -> Array:
        if not self.cosine:
            return block if self.unit == 1 else as_float64(block) / self.unit
        xp = namespace(block)
        # Dividing by the largest value first makes multiples of one row exactly equal.
        largest = as_float64(xp.max(xp.abs(block), axis=1, keepdims=True))
        shape = as_float64(block) / xp.where(largest > 0, largest, 1.0)
        direction = shape / xp.sqrt(xp.clip(xp.sum(shape * shape, axis=1, keepdims=True), min=1.0))
        return xp.concat([direction, as_float64(largest == 0)], axis=1) if self.zero_column else direction

    def restore(self, distances: Array, embedded: Array) -> Array:
        """True distances, from the kernels' (m, k) ones for the m embedded rows."""
        if not self.cosine:
            return distances if self.unit == 1 else distances * self.unit
        return namespace(distances).where(_is_zero(embedded)[:, None], 1.0, distances * distances / 2)

    def to_norms(self, distances: Array) -> Array:
        """The inverse of `restore`, apart from rounding."""
        return namespace(distances).sqrt(2 * distances) if self.cosine else distances / self.unit


def _is_zero(block: Array) -> Array:
    return namespace(block).all(block == 0, axis=1)
