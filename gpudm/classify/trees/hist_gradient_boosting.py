"""Histogram-based gradient boosting, fitted by scikit-learn and kept as gpudm's tree arrays."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from annotated_types import Ge, Le
from threadpoolctl import threadpool_limits

from gpudm.backend import Array, to_host
from gpudm.backend.threads import thread_count
from gpudm.classify._adopted import AdoptedClassifier, small_seed
from gpudm.classify._probability import softmax
from gpudm.classify.base import ClassWeight, Target
from gpudm.classify.trees._arrays import LEAF, SUBSET, THRESHOLD, Trees, joined, single_tree
from gpudm.classify.trees.boosting import can_hold_out
from gpudm.core import Rows, register, saved
from gpudm.core.inputs import refuse_infinity
from gpudm.core.parameters import Count, NonNegative, Positive, ProperShare, Share

_LEAST_THREADED_CELLS = 500_000  # on fewer, starting threads at every node costs more than they save


@register("hist_gradient_boosting")
@saved(start="_start")
@dataclass(eq=False, repr=False, kw_only=True)
class HistGradientBoostingClassifier(AdoptedClassifier):
    """Gradient-boosted trees on binned columns. It takes categories and missing values as they are.

    Parameters
    ----------
    learning_rate : float, default=0.1
        A factor on each tree's values.
    max_iter : int, default=100
        The most rounds of boosting. A round grows one tree, or one for each of three or more classes.
    max_leaf_nodes : int or None, default=31
        The most leaves in a tree.
    max_depth : int, optional
        The most splits from a tree's root to a leaf.
    min_samples_leaf : int, default=20
        The fewest rows in a leaf.
    l2_regularization : float, default=0
        The L2 penalty on the leaves' values.
    max_features : float, default=1
        The share of the columns that is drawn for each split.
    max_bins : int, default=255
        The most bins of a column. Categories beyond so many of the commonest count as missing.
    early_stopping : 'auto' or bool, default='auto'
        Stop once the loss on rows set aside no longer falls; 'auto' does so above 10,000 rows. It is off
        where some class has too few rows to set any aside.
    validation_fraction : float, default=0.1
        The share of the rows that early stopping sets aside.
    n_iter_no_change : int, default=10
        The rounds without a gain after which it stops.
    tol : float, default=1e-7
        The least fall in the loss that counts as a gain.

    Attributes
    ----------
    trees_ : Trees
        All trees as flat arrays. Their values include the learning rate.
    n_iter_ : int
        The rounds that were grown.

    References
    ----------
    .. [1] Ke et al. "LightGBM: A Highly Efficient Gradient Boosting Decision Tree." NeurIPS 2017.
    """

    adopted_from = "scikit-learn"
    allows_missing = True

    learning_rate: Positive = 0.1
    max_iter: Count = 100
    max_leaf_nodes: Annotated[int, Ge(2), Le(10**9)] | None = 31
    max_depth: Count | None = None
    min_samples_leaf: Annotated[int, Ge(1), Le(10**9)] = 20
    l2_regularization: NonNegative = 0.0
    max_features: Share = 1.0
    max_bins: Annotated[int, Ge(2), Le(255)] = 255
    early_stopping: Literal["auto"] | bool = "auto"
    validation_fraction: ProperShare = 0.1
    n_iter_no_change: Count = 10
    tol: NonNegative = 1e-7
    class_weight: ClassWeight = None

    def wants_categories(self) -> bool:
        return True

    def memory_needed(self, n_rows: int, n_features: int) -> int:
        return n_rows * (26 * n_features + 64)  # three copies in float64, and the bins

    def seconds_off_gpu(self, n_rows: int, n_features: int, n_training_rows: int) -> float:
        return 0.0

    def _fit(self, rows: Rows, target: Target) -> None:
        from sklearn import ensemble

        codes, k = to_host(target.codes), target.n_classes
        table, order, level_bins = self._recoded(to_host(refuse_infinity(rows).whole()))
        params = self.get_params() | {
            "random_state": small_seed(self.random_state),
            "max_features": float(self.max_features),
            "early_stopping": can_hold_out(codes, self.validation_fraction) and self.early_stopping,
            "categorical_features": np.arange(len(order)) < len(level_bins),
            "class_weight": None,  # it is in the rows' weights
        }
        del params["device"]
        with threadpool_limits(thread_count() if table.size >= _LEAST_THREADED_CELLS else 1, "openmp"):
            theirs = ensemble.HistGradientBoostingClassifier(**params).fit(
                table, codes, None if target.weights is None else to_host(target.weights)
            )
        outputs = [1] if k == 2 else range(k)
        n_levels = np.array([len(column.levels) for column in self.columns_])
        self.trees_ = joined(
            [
                _exported(member, order, level_bins, n_levels, output, k)
                for members in theirs._predictors
                for output, member in zip(outputs, members, strict=True)
            ]
        )
        self.n_iter_, self._start = theirs.n_iter_, np.zeros(k)
        self._start[outputs] = theirs._baseline_prediction.ravel()

    def _recoded(self, cells: Array) -> tuple[Array, Array, list[Array]]:
        """The table as scikit-learn would recode it: categories first, and numbered without holes.

        Also each of its columns' position in `cells`, and each level's number, which is -1 if it has none.
        """
        order = np.argsort([not column.is_nominal for column in self.columns_], stable=True)
        table, level_bins = np.take(cells, order, axis=1).astype(np.float64, copy=False), []
        for values, column in zip(table.T, (self.columns_[at] for at in order), strict=True):
            if column.levels:
                values[~((values >= 0) & (values < len(column.levels)))] = np.nan
            if np.isnan(values[0]) and np.isnan(values).all():
                values[:] = 0  # scikit-learn cannot bin an empty column
            if column.is_nominal:
                levels = values[is_known := ~np.isnan(values)].astype(np.intp)
                counts = np.bincount(levels, minlength=len(column.levels))
                kept = np.sort(
                    np.argsort(-counts, stable=True)[: min(self.max_bins, np.count_nonzero(counts))]
                )
                level_bins.append(bins := np.full(len(counts), -1))
                bins[kept] = np.arange(len(kept))
                values[is_known] = np.where(bins < 0, np.nan, bins)[levels]
        return table, order, level_bins

    def _probabilities(self, table: Array) -> Array:
        from gpudm.classify.trees._loops.walk import summed_values

        return softmax(self._start + np.asarray(summed_values(self.trees_, table)))


def _exported(
    predictor: Any, columns: Array, level_bins: list[Array], n_levels: Array, output: int, n_outputs: int
) -> Trees:
    """One of scikit-learn's trees, on the original columns and levels, with siblings side by side."""
    is_split = predictor.nodes["is_leaf"] == 0
    order = np.r_[0, np.c_[predictor.nodes["left"], predictor.nodes["right"]][is_split].ravel()]
    nodes, is_split = predictor.nodes[order], is_split[order]
    is_subset, missing = is_split & (nodes["is_categorical"] != 0), nodes["missing_go_to_left"] == 0
    operand, words = nodes["num_threshold"].copy(), list[int]()
    for at in np.flatnonzero(is_subset):
        bins, left = (
            level_bins[nodes["feature_idx"][at]],
            predictor.raw_left_cat_bitsets[nodes["bitset_idx"][at]],
        )
        goes_right = np.where(bins < 0, missing[at], (left[bins >> 5] >> (bins & 31)) & 1 == 0)
        bits = np.r_[goes_right, np.zeros(-len(bins) % 64, bool)]
        operand[at] = len(words)
        words += np.packbits(bits, bitorder="little").view("<i8").tolist()
    return single_tree(
        n_levels,
        n_outputs,
        kind=np.select([is_subset, is_split], [SUBSET, THRESHOLD], LEAF),
        column=columns[nodes["feature_idx"]],
        operand=operand,
        child=np.argsort(order)[nodes["left"]],
        branches=2 * is_split,
        missing=missing,
        weight=nodes["count"],
        value_start=np.arange(len(order) + 1),
        value_output=np.full(len(order), output),
        value=nodes["value"],
        words=words,
    )
