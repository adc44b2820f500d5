"""Filling missing values."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from gpudm.backend import Array, namespace, to_host
from gpudm.core import Rows, register, saved
from gpudm.core.columns import UNSEEN, Column, decoded
from gpudm.core.frames import as_pandas, is_pandas_frame
from gpudm.core.moments import known_means
from gpudm.errors import InputError
from gpudm.preprocessing.base import Step, map_columns, to_device_of

_MISSING = "(missing)"


@register("impute")
@saved(gets_level="_gets_level")
@dataclass(eq=False, repr=False, kw_only=True)
class SimpleImputer(Step):
    """Fill each column's missing values with one value. A column with no values is kept, as zeros.

    Parameters
    ----------
    strategy : 'mean', 'median', 'most_frequent' or 'constant', default='mean'
        Except under 'most_frequent', a nominal column's missing values become a category of their own.
        An ordinal column's take its commonest level.
    fill_value : float, default=0
        The constant.

    Attributes
    ----------
    statistics_ : (d,) float64 array
        The value that fills each column.
    """

    allows_missing = True
    takes_categories = True
    takes_vectors = False

    strategy: Literal["mean", "median", "most_frequent", "constant"] = "mean"
    fill_value: float = 0.0

    def check_parameters(self) -> None:
        super().check_parameters()
        if self.fill_value and self.strategy != "constant":
            raise InputError("fill_value is used only with `strategy: constant`. Add that, or remove it.")

    def _fit(self, rows: Rows, y: Any) -> None:
        xp, columns = rows.place.xp, self._chosen_columns
        has_missing = np.isnan(rows.bounds.low)
        if self.strategy == "mean":
            fills = to_host(known_means(rows))
        elif self.strategy == "constant":
            fills = np.full(len(columns), float(self.fill_value))
        else:
            summary = _median if self.strategy == "median" else _commonest
            fills = np.array(map_columns(lambda cells: summary(cells[~xp.isnan(cells)]), rows))
        self._gets_level = [False] * len(columns)
        for at, column in enumerate(columns):
            if column.is_nominal and self.strategy != "most_frequent":
                self._gets_level[at] = bool(has_missing[at])
                fills[at] = len(column.levels) if has_missing[at] else UNSEEN
            elif column.levels:
                (fills[at],) = map_columns(lambda codes: _commonest(codes[codes >= 0]), rows, [at])
        self.statistics_ = fills

    def _codes_text_of(self, X: Any) -> bool:
        return is_pandas_frame(X)

    def transform(self, X: Any) -> Any:
        """A frame with categories comes back as a pandas frame, so that the next step still sees them."""
        filled = super().transform(X := as_pandas(X))
        if not (is_pandas_frame(X) and any(column.levels for column in self.columns_)):
            return filled
        cells = np.asarray(filled)
        frame = X.copy(deep=False)
        for at, column in enumerate(self.columns_out()):
            if at in self.chosen_:
                frame.isetitem(at, _with_unseen(cells[:, at], column, X.iloc[:, at]))
        return frame

    def _made(self) -> list[Column]:
        return [
            Column(one.name, "nominal", (*one.levels, _MISSING)) if gets_level else one
            for one, gets_level in zip(self._chosen_columns, self._gets_level, strict=True)
        ]

    def _is_idle_on(self, rows: Rows) -> bool:
        return not np.isnan(rows.bounds.low).any()

    def _transform(self, tile: Array) -> Array:
        xp = namespace(tile)
        return xp.where(xp.isnan(tile), xp.astype(to_device_of(self.statistics_, tile), tile.dtype), tile)


def _with_unseen(cells: Array, column: Column, given: Any) -> Any:
    """A category that training lacked keeps its name."""
    values = decoded(cells, column).array
    if column.levels and (is_unseen := cells == UNSEEN).any():
        names = given[is_unseen].astype(object).fillna(_MISSING).astype(str)
        values = values.add_categories(sorted(set(names) - set(column.levels)))
        values[is_unseen] = names.to_numpy()
    return values


def _median(cells: Array) -> float:
    ordered, count = namespace(cells).sort(cells, stable=False), cells.shape[0]
    return float(ordered[(count - 1) // 2]) / 2 + float(ordered[count // 2]) / 2 if count else 0.0


def _commonest(cells: Array) -> float:
    """The least of them, if several are."""
    xp = namespace(cells)
    values, counts = xp.unique_counts(cells)
    return float(xp.min(values[counts == xp.max(counts)])) if cells.shape[0] else 0.0
