"""Categories as columns of 0 and 1."""

from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
from annotated_types import Ge
from sklearn.base import TransformerMixin

from gpudm.backend import Array, to_host
from gpudm.backend.memory import map_tiles, require
from gpudm.backend.ops import as_float64
from gpudm.core import Estimator, Rows, register
from gpudm.core.parameters import Count
from gpudm.errors import InputError


@register("one_hot")
@dataclass(eq=False, repr=False, kw_only=True)
class OneHotEncoder(TransformerMixin, Estimator):
    """Replace a column of category codes by one column of 0 and 1 for each category.

    Parameters
    ----------
    columns : list of int, optional
        The columns to encode, counting from 0; by default all. In a run, the text columns are always
        encoded, and by default only they.
    max_categories : int, default=100
        The commonest are kept. Any other value, like one unseen in training, gives zeros.

    Attributes
    ----------
    categories_ : list of sorted NumPy arrays, one for each encoded column
    """

    task = "prepare"

    columns: list[Annotated[int, Ge(0)]] | None = None
    max_categories: Count = 100

    def check_shape(self, n_rows: int, n_features: int) -> None:
        if self.columns and max(self.columns) >= n_features:
            raise InputError(f"columns holds {max(self.columns)}, but the last column is {n_features - 1}.")

    def fit(self, X: Any, y: Any = None) -> Self:
        with self._fitting(X) as job:
            every = range(job.rows.shape[1])
            found = {
                at: self._commonest(job.rows, at)
                for at in sorted(every if self.columns is None else self.columns)
            }
            self.categories_ = list(found.values())
            # For each output column: where it comes from, and its category, or NaN if it is a copy.
            values = [found.get(at, np.array([np.nan])) for at in every]
            self._sources, self._values = np.repeat(every, list(map(len, values))), np.concatenate(values)
        return self

    def _commonest(self, rows: Rows, column: int) -> Array:
        cells = to_host(rows.collect(lambda _, block: as_float64(block[:, column])))
        values, counts = np.unique(cells, return_counts=True)
        return np.sort(values[np.argsort(-counts, stable=True)[: self.max_categories]])

    def transform(self, X: Any) -> Array:
        with self._applying(X) as job:
            place, width = job.rows.place, len(self._values)
            remedy = "Lower max_categories, or drop columns with many categories."
            require(place, 8 * job.rows.shape[0] * width, f"The table as {width} encoded columns", remedy)
            xp, sources, values = place.xp, place.put(self._sources), place.put(self._values)

            def of_tile(tile: Array) -> Array:
                spread = xp.take(tile, sources, axis=1)
                return xp.where(xp.isnan(values), spread, xp.astype(as_float64(spread) == values, tile.dtype))

            return job.answer(job.rows.collect(lambda _, b: map_tiles(of_tile, b, bytes_per_row=8 * width)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
