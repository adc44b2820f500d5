"""Replace dates by the time that has passed since them."""

import copy
import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from gpudm.backend import Array, to_host
from gpudm.backend.ops import as_float64
from gpudm.core import Rows, register
from gpudm.errors import GpudmWarning, InputError
from gpudm.preprocessing.base import Step, map_columns

_MOST_STRAYS, _STRAY_GAP = 0.05, 90  # a share of the dates; days
_FEW_ROWS = 30


@register("recency")
@dataclass(eq=False, repr=False, kw_only=True)
class Recency(Step):
    """Turn dates into days before the table's latest date, so that next month's file has its own.

    That is the latest in any of `columns`, which must be given. A new table whose dates all lie before the
    training table's latest, such as a list of idle customers, counts back from the training table's.
    A few dates that lie over 90 days after all others, as a mistyped year does, are not taken as the latest.

    Attributes
    ----------
    latest_ : float
        The training table's latest date, in days since 1970, as a run reads dates.

    Examples
    --------
    >>> from gpudm.preprocessing import Recency
    >>> step = Recency(columns=[0]).fit([[100.0], [130]])
    >>> step.transform([[100.0], [160]]).ravel().tolist()
    [60.0, 0.0]
    """

    allows_missing = True

    def check_parameters(self) -> None:
        super().check_parameters()
        if self.columns is None:
            raise InputError("recency needs the dates. Name them, as in recency: {columns: [last_order]}.")

    def _fit(self, rows: Rows, y: Any) -> None:
        self.latest_ = float(np.nan_to_num(_latest(rows)))

    def _transform(self, tile: Array) -> Array:
        return self.latest_ - as_float64(tile)

    def _for_table(self, X: Any) -> Self:
        """Blocks are transformed one by one, so the date is settled first."""
        with self._applying(X) as job:
            step, rows = copy.copy(self), self._checked(job.rows)
            step.latest_ = float(np.fmax(self.latest_, _latest(rows)))
        if step.latest_ > self.latest_ and rows.shape[0] < _FEW_ROWS:
            warnings.warn(
                f"Recency counts back from {np.datetime64(int(step.latest_), 'D')}, the latest date in only "
                f"{rows.shape[0]} row(s), so they may seem more recent than they are. Give the whole table.",
                GpudmWarning,
                stacklevel=3,
            )
        return step

    def transform(self, X: Any) -> Array:
        return Step.transform(self._for_table(X), X)

    def transform_if_needed(self, X: Any, is_fitted_on: bool = False, overwrite: bool = False) -> Array:
        return Step.transform_if_needed(
            self if is_fitted_on else self._for_table(X), X, is_fitted_on, overwrite
        )


def _latest(rows: Rows) -> float:
    return float(np.fmax.reduce(map_columns(_latest_without_strays, rows)))


def _latest_without_strays(column: Array) -> float:
    """Or one wrong date would make every other row idle."""
    dates = np.sort(to_host(column))
    dates = dates[np.isfinite(dates)]
    if not len(last := dates[-1 - int(_MOST_STRAYS * len(dates)) :]):
        return np.nan
    return float(last[np.append(np.diff(last) > _STRAY_GAP, True).argmax()])
