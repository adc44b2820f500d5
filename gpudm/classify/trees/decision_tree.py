"""Single decision trees: ID3, C4.5 and CART."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import numpy as np
from annotated_types import Ge, Gt, Le
from sklearn.utils.validation import check_is_fitted

from gpudm.backend import Array
from gpudm.classify.base import ClassWeight
from gpudm.classify.trees._arrays import LEAF, MULTIWAY, Trees
from gpudm.classify.trees._base import BinaryTreeModel, TreeModel
from gpudm.classify.trees._error_pruning import pruned_by_error
from gpudm.classify.trees._inspection import MOST_RULES, node_table, rule_table
from gpudm.classify.trees._pruning import pruned_by_cost
from gpudm.core import Findings, register
from gpudm.core.columns import Column
from gpudm.core.estimator import host_generator
from gpudm.core.parameters import Count, NonNegative

if TYPE_CHECKING:
    from gpudm.classify.trees._loops.ranks import Ranked


@dataclass(eq=False, repr=False, kw_only=True)
class SingleTree(TreeModel):
    def rules(self) -> list[str]:
        """A sentence for each leaf, in the table's own names and values; the heaviest first."""
        table = rule_table(self._fitted_tree(), self.columns_, self.classes_, self._had_missing)
        return [
            f"IF {conditions} THEN {answer} (n = {weight:.6g}, {100 * confidence:.3g}% right)"
            for conditions, answer, weight, confidence in zip(*table.values(), strict=True)
        ]

    def findings(self) -> Findings:
        described = self._fitted_tree(), self.columns_, self.classes_, self._had_missing
        tables = {"tree": node_table(*described), "tree_rules": rule_table(*described, MOST_RULES)}
        return tables | super().findings()

    def get_depth(self) -> int:
        return int(self._fitted_tree().depths().max())

    def get_n_leaves(self) -> int:
        return int(np.sum(self._fitted_tree().kind == LEAF))

    def _fitted_tree(self) -> Trees:
        check_is_fitted(self)
        return self.trees_


@register("id3")
@dataclass(eq=False, repr=False, kw_only=True)
class ID3Classifier(SingleTree):
    """An unpruned tree by information gain, with a branch for each value of a category.

    Parameters
    ----------
    max_depth : int, optional
        The most splits from the root to a leaf. By default there is no limit.
    min_samples_split : int, default=2
        The fewest rows that a node needs to be split.

    Notes
    -----
    A missing category is a value like any other, and one that a node never saw takes the node's majority.
    The paper has no numeric columns; here they are cut in two at the threshold of highest gain.

    References
    ----------
    .. [1] Quinlan. "Induction of Decision Trees." Machine Learning, 1986.
    """

    _category_split = MULTIWAY

    max_depth: Count | None = None
    min_samples_split: Annotated[int, Ge(2)] = 2
    class_weight: ClassWeight = None

    def _is_category(self, column: Column) -> bool:
        return bool(column.levels)

    def _grow(self, cells: Array, table: "Ranked", labels: Array, weights: Array | None) -> Trees:
        from gpudm.classify.trees._loops.builder import TreeBuilder, TreeSettings

        settings = TreeSettings(True, self.max_depth, min_rows_to_split=self.min_samples_split)
        return TreeBuilder(table, labels, len(self.classes_), weights, settings).tree()


@register("c45")
@dataclass(eq=False, repr=False, kw_only=True)
class C45Classifier(SingleTree):
    """A tree by gain ratio, pruned by its estimated errors. A missing value goes down every branch in part.

    Parameters
    ----------
    min_samples_leaf : int, default=2
        The least weight of two branches of any split. Weights whose mean is under 1 are scaled up to it.
    confidence : float or None, default=0.25
        Lower prunes more. None keeps every split that mends a training error.
    max_depth : int, optional
        The most splits from the root to a leaf. By default there is no limit.

    Notes
    -----
    This is release 8, as Weka's J48: thresholds pay for their description and are values of the training
    table, and pruning may replace a node by its largest branch.

    References
    ----------
    .. [1] Quinlan. "C4.5: Programs for Machine Learning." Morgan Kaufmann, 1993.
    .. [2] Quinlan. "Improved Use of Continuous Attributes in C4.5." JAIR, 1996.
    """

    _category_split = MULTIWAY

    min_samples_leaf: Count = 2
    confidence: Annotated[float, Gt(0), Le(0.5)] | None = 0.25
    max_depth: Count | None = None
    class_weight: ClassWeight = None

    def _grow(self, cells: Array, table: "Ranked", labels: Array, weights: Array | None) -> Trees:
        from gpudm.classify.trees._loops.builder import TreeBuilder, TreeSettings
        from gpudm.classify.trees._loops.ranks import ranked

        if weights is not None and not (kept := weights > 0).all():  # or their values would be thresholds
            table, labels, weights = (
                ranked(cells[kept], table.kinds, table.n_levels),
                labels[kept],
                weights[kept],
            )
        # Boosting hands over weights that sum to 1, which would count as a single case.
        cases = np.ones(len(labels)) if weights is None else weights / min(1.0, weights.mean())
        settings = TreeSettings(True, self.max_depth, min_cases=self.min_samples_leaf)
        grown = TreeBuilder(table, labels, len(self.classes_), cases, settings).tree()
        return pruned_by_error(grown, table, labels, cases, self.confidence)


@register("cart")
@dataclass(eq=False, repr=False, kw_only=True)
class DecisionTreeClassifier(SingleTree, BinaryTreeModel):
    """A binary tree, split on thresholds of numbers and subsets of categories.

    Parameters
    ----------
    criterion : {'gini', 'entropy', 'log_loss'}, default='gini'
        The last two are the same.
    min_samples_leaf : int or float, default=1
        In these two, a float is a share of the rows.
    max_features : int, float, 'sqrt' or 'log2', optional
        Columns to draw for each node. By default all; a tie goes to the one that split the root best.
    max_leaf_nodes : int, optional
        The splits that lower impurity most come first.
    ccp_alpha : float, default=0.0
        Prune to the subtree of least impurity + ccp_alpha * leaves.
    random_state : int or generator, optional
        Used only with `max_features`.

    Notes
    -----
    Missing values go to the side that scores better, or to the heavier where a node saw none.
    scikit-learn rounds the table to float32; here every float64 digit counts.

    References
    ----------
    .. [1] Breiman, Friedman, Olshen, Stone. "Classification and Regression Trees." Wadsworth, 1984.
    """

    ccp_alpha: NonNegative = 0.0

    def _grow(self, cells: Array, table: "Ranked", labels: Array, weights: Array | None) -> Trees:
        from gpudm.classify.trees._loops.builder import TreeBuilder

        builder = TreeBuilder(table, labels, len(self.classes_), weights, self._settings(*cells.shape))
        grown = self._limited(builder.tree(int(host_generator(self.random_state).integers(2**63))))
        return pruned_by_cost(grown, self._is_entropy(), self.ccp_alpha) if self.ccp_alpha else grown
