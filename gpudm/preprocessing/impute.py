"""Filling missing values."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from gpudm.backend import Array, namespace, to_host
from gpudm.backend.ops import as_float64
from gpudm.core import Rows, register
from gpudm.core.columns import UNSEEN, Column
from gpudm.core.inputs import LARGEST_VALUE, refuse_cells
from gpudm.core.moments import column_sums
from gpudm.preprocessing.base import ColumnStep


@register("impute")
@dataclass(eq=False, repr=False, kw_only=True)
class SimpleImputer(ColumnStep):
    """Replace NaN by the column's mean. A column with no values is kept, as zeros.

    In a run, a nominal column's gaps become a category of their own, and an ordinal's its commonest level.

    Attributes
    ----------
    statistics_ : (d,) float64 array
    """

    allows_missing = True
    keeps_codes = True

    strategy: Literal["mean"] = "mean"

    def _learn(self, rows: Rows) -> dict[str, Array]:
        xp = rows.place.xp
        rows.map(lambda offset, block: refuse_cells(xp.abs(as_float64(block)) > LARGEST_VALUE, block, offset))
        known = xp.clip(column_sums(rows, lambda tile: as_float64(~xp.isnan(tile))), min=1.0)
        mean = column_sums(rows, lambda tile: xp.where(xp.isnan(tile), 0.0, tile)) / known
        # A second pass removes the first one's rounding, so that a constant column stays constant.
        mean = mean + column_sums(rows, lambda tile: xp.where(xp.isnan(tile), 0.0, tile - mean)) / known
        fills = to_host(mean)
        self._gappy = to_host(known) < rows.shape[0]
        for at, column in enumerate(getattr(self, "columns_", ())):
            if column.is_nominal:
                fills[at] = len(column.levels) if self._gappy[at] else UNSEEN
            elif column.levels:
                fills[at] = _commonest(rows, at, len(column.levels))
        return {"statistics_": rows.place.put(fills)}

    def columns_out(self) -> list[Column]:
        return [
            Column(one.name, "nominal", (*one.levels, "(missing)")) if gappy and one.is_nominal else one
            for one, gappy in zip(self.columns_, self._gappy, strict=True)
        ]

    def _change(self, tile: Array, *learnt: Array) -> Array:
        xp = namespace(tile)
        return xp.where(xp.isnan(tile), learnt[0], tile)


def _commonest(rows: Rows, column: int, n_levels: int) -> int:
    def counts(_: int, block: Array) -> Array:
        codes = to_host(block[:, column])
        return np.bincount(codes[codes >= 0].astype(np.int64), minlength=n_levels)

    return int(np.sum(rows.map(counts), axis=0).argmax())
