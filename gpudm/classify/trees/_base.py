"""What the classifiers that are made of trees share. They fit and predict on the host."""

import math
import warnings
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, TypeAlias

import numpy as np
from annotated_types import Ge, Le

from gpudm.backend import HOST, Array, Placement, to_host
from gpudm.classify.base import Classifier, ClassWeight, Target
from gpudm.classify.trees._arrays import LEAF, SUBSET, THRESHOLD, Trees
from gpudm.classify.trees._inspection import importances
from gpudm.classify.trees._pruning import best_first
from gpudm.core import Findings, Rows, saved
from gpudm.core.columns import Column
from gpudm.core.estimator import Seed
from gpudm.core.inputs import refuse_cells
from gpudm.core.parameters import Count, NonNegative, Share
from gpudm.errors import GpudmWarning, InputError

if TYPE_CHECKING:
    from gpudm.classify.trees._loops.builder import TreeSettings
    from gpudm.classify.trees._loops.ranks import Ranked

MaxFeatures: TypeAlias = Count | Share | Literal["sqrt", "log2"] | None

_FEW_LEVELS = 20


@saved(had_gaps="_had_missing")
@dataclass(eq=False, repr=False, kw_only=True)
class TreeModel(Classifier):
    """
    Attributes
    ----------
    trees_ : Trees
        Plain arrays; see `gpudm.classify.trees._arrays`.
    feature_importances_ : (d,) float64 array
        Each column's share of the fall in impurity.
    """

    allows_missing = True
    _category_split: ClassVar[int] = SUBSET

    @abstractmethod
    def _grow(self, cells: Array, table: "Ranked", labels: Array, weights: Array | None) -> Trees: ...

    def _is_entropy(self) -> bool:
        return True

    def wants_categories(self) -> bool:
        return True

    def memory_needed(self, n_rows: int, n_features: int) -> int:
        return n_rows * (16 * n_features + 64)

    def seconds_off_gpu(self, n_rows: int, n_features: int, n_training_rows: int) -> float:
        return 0.0

    def _placement(self, home: Placement) -> Placement:
        super()._placement(home)  # refuses a device that is not there
        return HOST

    def _fit(self, rows: Rows, target: Target) -> None:
        from gpudm.classify.trees._loops.ranks import ranked

        cells, columns = to_host(rows.whole()), self.columns_
        weights = None if target.weights is None else to_host(target.weights)
        if weights is not None and not weights.any():
            raise InputError("The weights leave no row. Give some class of the target a weight above 0.")
        kinds = [self._category_split if self._is_category(column) else THRESHOLD for column in columns]
        table = ranked(cells, kinds, [len(column.levels) for column in columns])
        if np.isinf(table.values).any():
            refuse_cells(np.isinf(cells), cells)
        for at, column in enumerate(columns):
            if column.levels:
                codes = table.values[table.starts[at] : table.starts[at + 1]]
                _check_codes(column, codes)
                if column.is_nominal and len(codes) > max(
                    _FEW_LEVELS, (len(cells) - table.n_missing[at]) / 2
                ):
                    table.kinds[at] = LEAF
                    message = (
                        f"Column '{column.name}' is left out: most of its values occur once, as names do."
                    )
                    warnings.warn(message, GpudmWarning, stacklevel=3)
        self._had_missing = table.n_missing > 0
        self.trees_ = self._grow(cells, table, to_host(target.codes), weights)

    def _is_category(self, column: Column) -> bool:
        return column.is_nominal

    def _walk(self, rows: Rows, walk: Callable[[Trees, Array], Array | None]) -> Array:
        def of_block(offset: int, block: Array) -> Array:
            if (answers := walk(self.trees_, cells := to_host(block))) is None:
                refuse_cells(np.isinf(cells), cells, offset)
            return rows.place.put(answers)

        return rows.collect(of_block)

    def _class_scores(self, rows: Rows) -> Array:
        from gpudm.classify.trees._loops.walk import summed_values

        return self._walk(rows, summed_values) / len(self.trees_.roots)

    def _class_codes(self, rows: Rows) -> Array:
        from gpudm.classify.trees._loops.walk import winning_outputs

        return self._walk(rows, winning_outputs)

    def predict_proba(self, X: Array) -> Array:
        with self._applying(X) as job:
            return job.answer(self._class_scores(job.rows))

    @property
    def feature_importances_(self) -> Array:
        return importances(self.trees_, self._is_entropy())

    def findings(self) -> Findings:
        shares, names = self.feature_importances_, np.array([column.name for column in self.columns_])
        order = np.argsort(-shares, kind="stable")
        return {"importances": {"column": names[order], "importance": shares[order]}}


def _check_codes(column: Column, codes: Array) -> None:
    if len(wrong := codes[(codes >= len(column.levels)) | (codes != np.floor(codes))]):
        raise InputError(
            f"Column '{column.name}' holds {wrong[0]:g}, but its {len(column.levels)} levels are coded as "
            "whole numbers from 0. Give it those codes, or declare it without levels."
        )


@dataclass(eq=False, repr=False, kw_only=True)
class BinaryTreeModel(TreeModel):
    """CART's parameters, which a forest has too.

    Parameters
    ----------
    criterion : 'gini', 'entropy' or 'log_loss', default='gini'
        The impurity that a split lowers. The last two are the same.
    max_depth : int, optional
        The most splits from the root to a leaf. By default there is no limit.
    min_samples_split : int or float, default=2
        The fewest rows that a node needs to be split; a float is a share of all rows.
    min_samples_leaf : int or float, default=1
        The fewest rows in a leaf; a float is a share of all rows.
    min_weight_fraction_leaf : float, default=0.0
        The least share of the total weight in a leaf.
    min_impurity_decrease : float, default=0.0
        The least gain of a split, weighted by its node's share of the rows.
    max_features : int, float, 'sqrt', 'log2' or None, default=None
        How many columns are drawn for each split. None tries them all.
    max_leaf_nodes : int, optional
        The most leaves in a tree. The splits that gain most are kept.
    """

    criterion: Literal["gini", "entropy", "log_loss"] = "gini"
    max_depth: Count | None = None
    min_samples_split: Annotated[int, Ge(2)] | Share = 2
    min_samples_leaf: Count | Share = 1
    min_weight_fraction_leaf: Annotated[float, Ge(0), Le(0.5)] = 0.0
    min_impurity_decrease: NonNegative = 0.0
    max_features: MaxFeatures = None
    max_leaf_nodes: Annotated[int, Ge(2)] | None = None
    class_weight: ClassWeight = None
    random_state: Seed = None

    def _is_entropy(self) -> bool:
        return self.criterion != "gini"

    def check_shape(self, n_rows: int, n_features: int) -> None:
        if isinstance(self.max_features, int | np.integer) and self.max_features > n_features:
            raise InputError(
                f"max_features is {self.max_features}, but the table has {n_features} feature(s). "
                f"Set it to at most {n_features}."
            )

    def _limited(self, tree: Trees) -> Trees:
        return best_first(tree, self._is_entropy(), self.max_leaf_nodes) if self.max_leaf_nodes else tree

    def _settings(self, n_rows: int, n_features: int) -> "TreeSettings":
        from gpudm.classify.trees._loops.builder import TreeSettings

        drawn = self.max_features
        if isinstance(drawn, str):
            drawn = int(math.sqrt(n_features) if drawn == "sqrt" else math.log2(n_features))
        depth = min(self.max_depth or n_rows, (self.max_leaf_nodes or n_rows + 1) - 1)
        return TreeSettings(
            self._is_entropy(),
            int(depth) if self.max_depth or self.max_leaf_nodes else None,
            None if drawn is None else count_of(drawn, n_features, math.floor),
            count_of(self.min_samples_split, n_rows, math.ceil),
            count_of(self.min_samples_leaf, n_rows, math.ceil),
            self.min_impurity_decrease,
            self.min_weight_fraction_leaf,
        )


def count_of(asked: float, total: int, rounded: Callable[[float], int]) -> int:
    """A whole number is a count, and a float a share of `total`."""
    return max(1, int(asked) if isinstance(asked, int | np.integer) else rounded(asked * total))
