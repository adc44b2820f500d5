"""One-hot encoding of categories."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpudm.backend import Array, namespace, placement_of, to_host
from gpudm.backend.memory import require
from gpudm.backend.ops import as_float64
from gpudm.core import Rows, register, saved
from gpudm.core.columns import Column
from gpudm.core.parameters import Count
from gpudm.core.streaming import StreamedRows
from gpudm.preprocessing.base import Step, map_columns, to_device_of


@register("one_hot")
@saved(sources="_sources", values="_values")
@dataclass(eq=False, repr=False, kw_only=True)
class OneHotEncoder(Step):
    """Replace a column of categories by one column of 0 and 1 for each.

    By default it takes the nominal columns. Outside a run, a table without any has all its columns encoded.

    Parameters
    ----------
    max_categories : int, default=100
        The commonest are kept. Any other value, like a missing value or one unseen in training, gives zeros.

    Attributes
    ----------
    categories_ : list of NumPy arrays
        The sorted values or codes that were kept, for each encoded column.
    """

    allows_missing = True
    takes_categories = True

    max_categories: Count = 100

    def wants_categories(self) -> bool:
        return True

    def _choose(self) -> list[int]:
        nominal = [at for at, column in enumerate(self.columns_) if column.is_nominal]
        is_in_run = hasattr(self, "_given_columns")
        return nominal if self.columns is None and (nominal or is_in_run) else super()._choose()

    def _fit(self, rows: Rows, y: Any) -> None:
        self.categories_ = map_columns(self._commonest, rows)
        self._sources = np.repeat(np.arange(rows.shape[1]), list(map(len, self.categories_)))
        self._values = np.concatenate(self.categories_)

    def _commonest(self, cells: Array) -> Array:
        xp = namespace(cells)
        values, counts = map(to_host, xp.unique_counts(cells[~xp.isnan(cells)]))
        return np.sort(as_float64(values)[np.lexsort((values, -counts))[: self.max_categories]])

    def _checked(self, rows: Rows) -> Rows:
        width = len(getattr(self, "_values", ()))
        remedy = "Lower max_categories, or drop columns with many categories."
        if not isinstance(rows, StreamedRows):
            require(rows.place, 8 * rows.shape[0] * width, f"The table as {width} encoded columns", remedy)
        return super()._checked(rows)

    def _transform(self, tile: Array) -> Array:
        spread = namespace(tile).take(tile, placement_of(tile).put(self._sources), axis=1)
        return as_float64(spread) == to_device_of(self._values, tile)

    def _origins(self) -> list[int]:
        return [self.chosen_[source] for source in to_host(self._sources).tolist()]

    def _made(self) -> list[Column]:
        return [
            Column(f"{column.name}={_spelt(column, value)}", "asymmetric_binary")
            for column, values in zip(self._chosen_columns, self.categories_, strict=True)
            for value in values
        ]

    def notes(self) -> list[str]:
        return [f"one_hot made {len(self._values)} column(s) of 0 and 1 from {len(self.categories_)}."]


def _spelt(column: Column, value: float) -> str:
    if not column.levels:
        return f"{value:.15g}"
    return column.levels[int(value)] if value >= 0 else "(other)"
