"""Rows of unit length."""

from dataclasses import dataclass, field
from typing import Any, Literal

from gpudm.backend import Array, namespace
from gpudm.backend.ops import as_float64
from gpudm.core import Rows, register
from gpudm.core.columns import Column, vector_spans
from gpudm.core.sparse_tables import unit_rows
from gpudm.preprocessing.base import Step


@register("normalize")
@dataclass(eq=False, repr=False, kw_only=True)
class Normalizer(Step):
    """Give each row length 1, so that the nearest rows are the nearest by cosine. Rows of zeros stay.

    In a table with vectors, each vector gets length 1, and the other columns pass unchanged.

    Parameters
    ----------
    norm : 'l2', 'l1' or 'max', default='l2'
        The length: Euclidean, the sum of the absolute values, or the greatest of them.
    """

    keeps_sparse = True

    norm: Literal["l2", "l1", "max"] = field(default="l2", kw_only=False)

    def _choose(self) -> list[int]:
        chosen = super()._choose()
        in_vectors = [at for at in chosen if self.columns_[at].vector]
        return in_vectors if in_vectors and self.columns is None else chosen

    def _fit(self, rows: Rows, y: Any) -> None:
        """Each row is scaled by itself."""

    def _made(self) -> list[Column]:
        return [Column(one.name, "vector" if one.vector else "interval") for one in self._chosen_columns]

    def _transform(self, tile: Array) -> Array:
        spans = list(vector_spans(self._chosen_columns).values())
        if len(spans) < 2 or sum(span.stop - span.start for span in spans) < tile.shape[1]:
            return self._unit(tile)
        return namespace(tile).concat([self._unit(tile[:, span]) for span in spans], axis=1)

    def _transform_sparse(self, table: Array) -> Array:
        return unit_rows(table, self.norm)

    def _unit(self, tile: Array) -> Array:
        xp = namespace(tile)
        largest = as_float64(xp.max(abs(tile), axis=1, keepdims=True))
        tile = as_float64(tile) / xp.where(largest > 0, largest, 1.0)  # so that no square overflows
        if self.norm == "max":
            return tile
        lengths = xp.sum(abs(tile), axis=1) if self.norm == "l1" else xp.sqrt(xp.vecdot(tile, tile))
        return tile / xp.clip(lengths, min=1.0)[:, None]
