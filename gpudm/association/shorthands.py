"""One part of Apriori's result under its own name: a function in Python, a model in a config."""

from dataclasses import dataclass
from typing import Any, Literal

from gpudm.association.apriori import Apriori, Confidence
from gpudm.core.registry import register


@register("closed_itemsets")
@dataclass(eq=False, repr=False, kw_only=True)
class ClosedItemsets(Apriori):
    """The frequent itemsets that no superset equals in support, without rules. See apriori."""

    min_confidence: Confidence = None
    itemsets: Literal["closed"] = "closed"


@register("maximal_itemsets")
@dataclass(eq=False, repr=False, kw_only=True)
class MaximalItemsets(Apriori):
    """The frequent itemsets that have no frequent superset, without rules. See apriori."""

    min_confidence: Confidence = None
    itemsets: Literal["maximal"] = "maximal"


@register("association_rules")
@dataclass(eq=False, repr=False, kw_only=True)
class AssociationRules(Apriori):
    """Another name for apriori."""


def frequent_itemsets(baskets: Any, min_support: float = 0.01, **params: Any) -> Any:
    """A data frame of items, count and support. `params` are Apriori's."""
    return Apriori(min_support=min_support, **params).fit(baskets).itemsets_


def closed_itemsets(baskets: Any, min_support: float = 0.01, **params: Any) -> Any:
    """The frequent itemsets that no superset equals in support."""
    return ClosedItemsets(min_support=min_support, **params).fit(baskets).itemsets_


def maximal_itemsets(baskets: Any, min_support: float = 0.01, **params: Any) -> Any:
    """The frequent itemsets that have no frequent superset."""
    return MaximalItemsets(min_support=min_support, **params).fit(baskets).itemsets_


def association_rules(
    baskets: Any, min_support: float = 0.01, min_confidence: float = 0.5, **params: Any
) -> Any:
    """A data frame of antecedent, consequent and the measures. `params` are Apriori's."""
    return Apriori(min_support=min_support, min_confidence=min_confidence, **params).fit(baskets).rules_
