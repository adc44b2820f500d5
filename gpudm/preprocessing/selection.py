"""Choosing columns and rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpudm.backend import Array, placement_of, to_host
from gpudm.core import Rows, register, saved
from gpudm.core.columns import Column, decoded, numbered
from gpudm.errors import InputError, suggest
from gpudm.preprocessing._conditions import Condition
from gpudm.preprocessing.base import ColumnNames, positions_of, take_columns
from gpudm.preprocessing.row_steps import RowStep


@register("select")
@saved(kept="_kept")
@dataclass(eq=False, repr=False, kw_only=True)
class Select(RowStep):
    """Keep only `columns`, and of the training rows only those that meet `where`.

    Parameters
    ----------
    where : str, optional
        Such as "age >= 18 and region in ['EU', 'NA']", on the values as they are at this step.
    """

    allows_missing = True
    takes_categories = True

    where: str | None = None

    def check_parameters(self) -> None:
        super().check_parameters()
        if self.where is not None:
            Condition(self.where)

    def _choose(self) -> list[int]:
        self._kept = super()._choose()
        return list(range(len(self.columns_)))

    def _fit(self, rows: Rows, y: Any) -> None:
        self._keep(_meets(self.where, rows.whole(), self.columns_), "Check `where`, and the steps before it.")

    def _transform(self, tile: Array) -> Array:
        return take_columns(tile, self._kept)

    def _made(self) -> list[Column]:
        return [self.columns_[at] for at in self._kept]

    def _origins(self) -> list[int]:
        return self._kept


def _meets(where: str | None, table: Any, columns: list[Column]) -> Array:
    names = [column.name for column in columns]

    def cells(name: str) -> Any:
        if name not in names:
            raise InputError(
                f"`where` names '{name}', which is no feature. Text needs quotes. {suggest(name, names)}"
            )
        at = names.index(name)
        return table.iloc[:, at] if hasattr(table, "iloc") else decoded(to_host(table[:, at]), columns[at])

    return np.ones(table.shape[0], bool) if where is None else Condition(where).mask(cells)


def select(table: Any, columns: ColumnNames | None = None, where: str | None = None) -> Any:
    """Part of a data frame or an array. In `where`, an array's columns are called `0`, `1` and so on."""
    is_frame = hasattr(table, "iloc")
    named = [Column(str(name)) for name in table.columns] if is_frame else numbered(table.shape[1])
    asked = columns if isinstance(columns, list) else [] if columns is None else [columns]
    kept = [at for one in asked for at in positions_of(one, named)] or list(range(len(named)))
    mask = _meets(where, table, named)
    return table.iloc[mask, kept] if is_frame else take_columns(table[placement_of(table).put(mask)], kept)
