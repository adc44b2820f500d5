"""Frequent itemsets and association rules."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from types import SimpleNamespace
from typing import Annotated, Any, ClassVar, Literal, Self, TypeAlias, cast

import numpy as np
import pyarrow as pa
from annotated_types import Ge, Le, MinLen
from sklearn.utils.validation import check_is_fitted

from gpudm.association import _speedups, measures
from gpudm.association._levelwise import Counter, grow
from gpudm.association._limits import TooLargeError, as_fraction, attempt, least_count, settings_that_fit
from gpudm.association._prefix_tree import ItemsetTree
from gpudm.association._ranking import RankedItems
from gpudm.association._shapes import as_baskets
from gpudm.association._tables import MOST_FINDINGS, as_frame, as_text, filter_table
from gpudm.association.baskets import Baskets
from gpudm.association.rules import (
    FILTERS,
    SIDES,
    USUAL_P_VALUE,
    RuleArrays,
    find_rules,
    items_named,
    leading,
)
from gpudm.backend import Array, Placement, placement_of
from gpudm.core import Findings
from gpudm.core.estimator import Estimator, Seed, host_generator
from gpudm.core.parameters import Count, NonNegative, Proportion, Share
from gpudm.core.registry import register
from gpudm.core.rows import Rows
from gpudm.core.sharing import Need, shared
from gpudm.errors import InputError

Confidence: TypeAlias = Proportion | None
Items: TypeAlias = str | int | Annotated[Sequence[str | int], MinLen(1)] | None

# A shared search is sized by its support, in whole steps.
_SUPPORT_STEPS = 10**12
# With fewer baskets a card waits on the host's joins, and the depth-first search is done first.
_LEAST_BASKETS_ON_GPU = 500_000


@register("apriori")
@dataclass(eq=False, repr=False, kw_only=True)
class Apriori(Estimator):
    """Frequent itemsets, and the association rules among them.

    Parameters
    ----------
    min_support : float, default=0.01
        The least share of all baskets that must hold an itemset.
    min_count : int, optional
        The same as a number of baskets. It takes the place of min_support.
    min_confidence : float or None, default=0.5
        The least confidence of a rule. None finds no rules.
    max_len : int, optional
        The most items in an itemset or a rule.
    itemsets : 'frequent', 'closed' or 'maximal'
        Which itemsets are listed. Rules always come from all frequent ones.
    min_lift : float, optional
        The least lift of a rule.
    min_antecedent, max_antecedent, max_consequent : int
        Limits on the number of items on either side of a rule.
    antecedent_has, consequent_has : list of items, optional
        That side must hold one of these at least. A table's column name stands for all its values.
    antecedent_only, consequent_only : list of items, optional
        That side may hold no others.
    prune_redundant : bool, default=False
        Drop a rule if a part of its antecedent gives the same consequent with no less confidence.
    max_p_value : float, optional
        Keep the rules that chance would give at most this often, allowing for all the rules tried.
        `rules_` then has the column p_value, and the smallest first. 1 keeps every rule.
    rank_by : 'p_value' or 'lift', default='p_value'
        The order of a run's rules.csv and report.
    speedup : 'hash', 'reduction', 'partition' or 'sampling', optional
        Search level by level with this classical speed-up. The default search is faster than all four.
    n_buckets : int, default=65536
        Buckets for pairs, under 'hash'.
    n_partitions : int, default=4
        Parts of the baskets, under 'partition'.
    sample_fraction, lowering : float, default=0.1 and 0.8
        Under 'sampling', the share of baskets drawn, and the factor on min_support among them.
    exact : bool, default=True
        False lets 'sampling' stop after one scan, which may miss itemsets. Their counts stay exact.

    Attributes
    ----------
    itemsets_, rules_ : pandas.DataFrame
        With Arrow list columns. Rules are found when they are first asked for.
    removed_ : dict
        How many rules each filter removed.
    n_significant_ : int
        How many of the rules have a p-value of 0.05 or less.

    References
    ----------
    .. [1] Agrawal, Srikant. "Fast Algorithms for Mining Association Rules." VLDB 1994.
    """

    task: ClassVar[str] = "rules"

    min_support: Share = 0.01
    min_count: Count | None = None
    min_confidence: Confidence = 0.5
    max_len: Count | None = None
    itemsets: Literal["frequent", "closed", "maximal"] = "frequent"
    min_lift: NonNegative | None = None
    min_antecedent: Count = 1
    max_antecedent: Count | None = None
    max_consequent: Count | None = None
    antecedent_has: Items = None
    consequent_has: Items = None
    antecedent_only: Items = None
    consequent_only: Items = None
    prune_redundant: bool = False
    max_p_value: Share | None = None
    rank_by: Literal["p_value", "lift"] = "p_value"
    speedup: Literal["hash", "reduction", "partition", "sampling"] | None = None
    n_buckets: Annotated[int, Ge(1), Le(1 << 26)] = 65536
    n_partitions: Count = 4
    sample_fraction: Share = 0.1
    lowering: Share = 0.8
    exact: bool = True
    random_state: Seed = None

    def check_parameters(self) -> None:
        super().check_parameters()
        if self.min_count is not None and self.min_support != Apriori.min_support:
            raise InputError("min_support and min_count are both set. Keep one of them.")
        if not self.exact and self.speedup != "sampling":
            raise InputError(
                "exact is false, which only `speedup: sampling` can use. Set that, or remove it."
            )

    def check_baskets(self, baskets: Baskets) -> dict[str, Any]:
        """Refuse baskets that these parameters do not suit. Returns the value of each rule filter."""
        if not len(baskets):
            raise InputError("There are no baskets.")
        filters = {name: getattr(self, name) for name in (*FILTERS, "max_p_value")}
        for side in SIDES:
            if filters[side] is not None:
                filters[side] = items_named(side, filters[side], baskets.names)
        return filters

    def seconds_off_gpu(self, n_rows: int, n_features: int, n_training_rows: int) -> float:
        if not self.speedup and n_rows < _LEAST_BASKETS_ON_GPU:  # the search stays on the host
            return 0.0
        return super().seconds_off_gpu(n_rows, n_features, n_training_rows)

    def needs(self) -> list[Need]:
        """One search, at the lowest support, serves all higher ones and every filter."""
        if not self.exact:
            return []
        options = (
            (self.n_buckets, self.n_partitions, self.sample_fraction, self.lowering) if self.speedup else ()
        )
        settings = (self.min_count is None, self.itemsets == "frequent", self.max_len, self.speedup, *options)
        size = self.min_count or math.floor(as_fraction(self.min_support) * _SUPPORT_STEPS)
        return [Need("itemset search", settings, -size)]

    def fit(self, X: Any, y: Any = None) -> Self:
        """X: lists of items, a one-hot or sparse matrix, a data frame of categories, or `Baskets`."""
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        self.check_parameters()
        baskets, closed = as_baskets(X), self.itemsets != "frequent"
        filters = self.check_baskets(baskets)
        home = placement_of(X) if hasattr(X, "__dlpack__") and hasattr(X, "device") else baskets.place
        place, n = self._placement(home), len(baskets)
        min_count = int(self.min_count or least_count(as_fraction(self.min_support), n))

        def search(size: int) -> ItemsetTree:
            count = -size if self.min_count else least_count(Fraction(-size, _SUPPORT_STEPS), n)
            return self._search(baskets, place, int(count), self.max_len, closed)

        def size(count: int, max_len: int | None) -> str:
            tree = self._search(baskets, place, count, max_len, closed)
            return _size(tree, self.itemsets, count, max_len, filters, kept)

        def own_or_shared() -> ItemsetTree:
            if needs := self.needs():
                return shared(needs[0], cast(Rows, SimpleNamespace(identity=X)), search).within(min_count)
            return self._search(baskets, place, min_count, self.max_len, closed)

        kept = baskets if closed and self.min_confidence is not None else None
        tree = attempt(own_or_shared)
        if isinstance(tree, TooLargeError):
            other = "" if closed else " Closed itemsets, with no min_confidence, are fewer too."
            raise TooLargeError(f"{tree} {self._advice(size, n, min_count, self.max_len)}{other}")
        self.tree_, self.n_baskets_, self.min_count_ = tree, n, min_count
        self._kind, self._max_len, self._filters, self._baskets = self.itemsets, self.max_len, filters, kept
        self._memo: dict[str, Any] = {}
        return self

    def _search(
        self, baskets: Baskets, place: Placement, min_count: int, max_len: int | None, closed: bool
    ) -> ItemsetTree:
        ranked = RankedItems.frequent(baskets, min_count)
        suits_gpu = place.is_gpu and not closed and len(baskets) >= _LEAST_BASKETS_ON_GPU and ranked.is_dense
        if not (self.speedup or suits_gpu):
            return _depth_first(ranked, min_count, max_len, closed)
        with place.activate():
            if self.speedup == "reduction":
                reduction = _speedups.Reduction(ranked, place)
                return grow(ranked, reduction, min_count, max_len, closed, reduction.drop_baskets)
            longest = max_len and max_len + closed  # closure looks one item further
            return grow(
                ranked,
                self._counter(_speedups.Scan(ranked, place), min_count, longest),
                min_count,
                max_len,
                closed,
            )

    def _counter(self, scan: _speedups.Scan, min_count: int, max_len: int | None) -> Counter:
        if self.speedup == "hash":
            return _speedups.hashing(scan, min_count, self.n_buckets)
        if self.speedup == "partition":
            return _speedups.partitioning(scan, min_count, max_len, self.n_partitions)
        if self.speedup == "sampling":
            n = len(scan.ranked.baskets)
            drawn = host_generator(self.random_state).choice(
                n, math.ceil(self.sample_fraction * n), replace=False
            )
            return _speedups.sampling(scan, min_count, max_len, np.sort(drawn), self.lowering, self.exact)
        return scan

    def _advice(
        self, size: Callable[[int, int | None], str], n: int, min_count: int, max_len: int | None
    ) -> str:
        settings = settings_that_fit(size, n, min_count, max_len, by_count=self.min_count is not None)
        return f"What would fit: {', or '.join(settings)}." if settings else "Raise the budget."

    def itemset_nodes(self) -> Array:
        """The listed itemsets, as nodes of `tree_`."""
        return self.tree_.nodes(self._kind, self.min_count_)

    def itemset_columns(self, nodes: Array) -> dict[str, Any]:
        counts = self.tree_.count.take(nodes)
        supports = measures.support(counts, self.n_baskets_)
        return {"items": self.tree_.item_lists(nodes), "count": counts, "support": supports}

    def rules(self) -> RuleArrays:
        """The rules as nodes of a tree, with what each filter removed."""
        check_is_fitted(self)
        tree, limits, inputs = self.tree_, (self.min_count_, self._max_len), (self._filters, self._baskets)

        def size(count: int, max_len: int | None) -> str:
            return _size(tree.within(count, max_len), self._kind, count, max_len, *inputs)

        rules = self._memo.get("rules") or attempt(lambda: _rules(tree, *limits, *inputs))
        if isinstance(rules, TooLargeError):
            raise TooLargeError(
                f"{rules} {self._advice(size, self.n_baskets_, *limits)} Stricter rule filters help too, "
                "and `min_confidence: null` asks for the itemsets alone."
            )
        self._memo["rules"] = rules
        return rules

    @property
    def itemsets_(self) -> Any:
        check_is_fitted(self)
        if "itemsets_" not in self._memo:
            self._memo["itemsets_"] = as_frame(self.itemset_columns(self.itemset_nodes()))
        return self._memo["itemsets_"]

    @property
    def rules_(self) -> Any:
        rules = self.rules()
        if "rules_" not in self._memo:
            self._memo["rules_"] = as_frame(rules.columns())
        return self._memo["rules_"]

    @property
    def removed_(self) -> dict[str, int]:
        """How many rules each filter removed, in the order in which they are applied."""
        return self.rules().removed

    @property
    def n_significant_(self) -> int:
        """How many of the rules have a p-value of 0.05 or less, allowing for all the rules tried."""
        return int(self._tested_rules().within(USUAL_P_VALUE).sum())

    def _tested_rules(self) -> RuleArrays:
        rules = self.rules()
        if "tested" not in self._memo:
            self._memo["tested"] = rules.tested_to_rank(self._filters["max_consequent"], MOST_FINDINGS)
        return cast(RuleArrays, self._memo["tested"])

    def findings(self) -> Findings:
        """The leading rules and itemsets, with their items as text, and what each filter removed."""
        nodes, rules = self.itemset_nodes(), self.rules()
        commonest = nodes[leading(self.tree_.count.take(nodes), MOST_FINDINGS)]
        found = {"itemsets": as_text(self.itemset_columns(commonest))}
        if self._filters["min_confidence"] is not None:
            if self.rank_by == "lift":
                listed = rules.by_lift(MOST_FINDINGS).tested(self._filters["max_consequent"])
            else:
                listed = self._tested_rules().by_p_value(MOST_FINDINGS)
            found["rules"] = as_text(listed.columns())
            found["rule_filters"] = filter_table(rules, self._filters)
        return found

    def whole_findings(self) -> dict[str, Any]:
        """Every itemset and rule, as Arrow tables."""
        tables = {"itemsets": self.itemset_columns(self.itemset_nodes())}
        if self._filters["min_confidence"] is not None:
            tables["rules"] = self.rules().columns()
        return {name: pa.table(columns) for name, columns in tables.items()}

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "tree_")


def _depth_first(ranked: RankedItems, min_count: int, max_len: int | None, closed: bool) -> ItemsetTree:
    from gpudm.association._eclat import search

    return search(ranked, min_count, max_len and int(max_len), closed)


def _rules(
    tree: ItemsetTree, min_count: int, max_len: int | None, filters: dict[str, Any], baskets: Baskets | None
) -> RuleArrays:
    if filters["min_confidence"] is None:
        return RuleArrays(tree, np.empty((3, 0), np.int32), dict.fromkeys(FILTERS, 0))
    if baskets is not None:  # the tree lacks the subsets that are not closed
        tree = _depth_first(RankedItems.frequent(baskets, min_count), min_count, max_len, closed=False)
    rules, most = find_rules(tree, filters), filters["max_p_value"]
    return rules if most is None else rules.significant(most, filters["max_consequent"])


def _size(
    tree: ItemsetTree,
    kind: str,
    min_count: int,
    max_len: int | None,
    filters: dict[str, Any],
    baskets: Baskets | None,
) -> str:
    words = f"{len(tree.nodes(kind, min_count)):,} itemsets"
    if filters["min_confidence"] is None:
        return words
    rules = _rules(tree, min_count, max_len, filters, baskets)
    return f"{words}, {rules.size:,} rules"
