"""Steps that keep some columns."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gpudm.backend import Array, to_host
from gpudm.core import ArrayRows, Rows, register, saved
from gpudm.core.columns import Column
from gpudm.core.moments import is_constant, mean_and_scale
from gpudm.core.parameters import Count, NonNegative
from gpudm.errors import InputError
from gpudm.preprocessing._groups import without_missing
from gpudm.preprocessing.base import Step, map_columns, take_columns


@saved(kept="_kept")
@dataclass(eq=False, repr=False, kw_only=True)
class Selector(Step, ABC):
    @abstractmethod
    def _worth_keeping(self, rows: Rows, y: Any) -> Array:
        """A mask on the host."""

    def _fit(self, rows: Rows, y: Any) -> None:
        self._kept: list[int] = np.flatnonzero(self._worth_keeping(rows, y)).tolist()

    def _transform(self, tile: Array) -> Array:
        return take_columns(tile, self._kept)

    def _made(self) -> list[Column]:
        return [self.columns_[at] for at in self._origins()]

    def _origins(self) -> list[int]:
        return [self.chosen_[at] for at in self._kept]

    def get_support(self) -> Array:
        """A mask of the columns that stay."""
        dropped = set(self.chosen_) - set(self._origins() if self.chosen_ else ())
        return np.array([at not in dropped for at in range(len(self.columns_))])

    def notes(self) -> list[str]:
        dropped = [
            one.name for one, stays in zip(self.columns_, self.get_support(), strict=True) if not stays
        ]
        names = ", ".join(dropped[:10]) + (", ..." if len(dropped) > 10 else "")
        return [f"Selection dropped {len(dropped):,} column(s): {names}."] if dropped else []


@register("variance_threshold")
@dataclass(eq=False, repr=False, kw_only=True)
class VarianceThreshold(Selector):
    """Keep the columns whose variance exceeds `threshold`. Rounding noise and missing values add none.

    Parameters
    ----------
    threshold : float, default=0
        The variance that a column must exceed.

    Attributes
    ----------
    variances_ : (d,) float64 array
        The columns' variances.
    """

    allows_missing = True

    threshold: NonNegative = field(default=0.0, kw_only=False)

    def _worth_keeping(self, rows: Rows, y: Any) -> Array:
        has_missing = np.isnan(rows.bounds.low).any()
        deviations = np.array(map_columns(_deviation, rows)) if has_missing else _deviations(rows)
        with np.errstate(over="ignore", under="ignore"):
            self.variances_ = deviations**2
        kept = self.variances_ > self.threshold if self.threshold else deviations > 0
        if not kept.any() and len(self.chosen_) == len(self.columns_):
            raise InputError(
                f"No variance is above {self.threshold:g} (n_samples={rows.shape[0]}). Lower `threshold`."
            )
        return kept


def _deviations(rows: Rows) -> Array:
    return np.where(is_constant(rows), 0.0, to_host(mean_and_scale(rows)[1]))


def _deviation(cells: Array) -> float:
    known = without_missing(cells)
    return float(_deviations(ArrayRows(known[:, None]))[0]) if known.shape[0] else 0.0


@register("tree_selection")
@dataclass(eq=False, repr=False, kw_only=True)
class TreeFeatureSelector(Selector):
    """Keep the columns that a CART tree splits on. If it makes no split, all stay.

    Parameters
    ----------
    max_depth : int, optional
        The depth of the tree. A shallower one keeps fewer columns.
    """

    allows_missing = True
    takes_categories = True
    needs_classes = True

    max_depth: Count | None = None

    def _worth_keeping(self, rows: Rows, y: Any) -> Array:
        from gpudm.classify.trees.decision_tree import DecisionTreeClassifier

        tree = DecisionTreeClassifier(max_depth=self.max_depth).with_columns(self._chosen_columns)
        nodes = tree.fit(rows.whole(), y).trees_
        # Not by importance: a split that gains nothing itself can make way for others.
        used = np.isin(np.arange(rows.shape[1]), nodes.column[nodes.branches > 0])
        return used if used.any() else ~used
