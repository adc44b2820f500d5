"""Frequent itemsets and association rules."""

from gpudm.association.apriori import Apriori
from gpudm.association.baskets import Baskets
from gpudm.association.measures import (
    all_confidence,
    confidence,
    conviction,
    kulczynski,
    leverage,
    lift,
    max_confidence,
    rule_cosine,
    support,
)
from gpudm.association.shorthands import (
    AssociationRules,
    ClosedItemsets,
    MaximalItemsets,
    association_rules,
    closed_itemsets,
    frequent_itemsets,
    maximal_itemsets,
)

__all__ = [
    "Apriori",
    "AssociationRules",
    "Baskets",
    "ClosedItemsets",
    "MaximalItemsets",
    "all_confidence",
    "association_rules",
    "closed_itemsets",
    "confidence",
    "conviction",
    "frequent_itemsets",
    "kulczynski",
    "leverage",
    "lift",
    "max_confidence",
    "maximal_itemsets",
    "rule_cosine",
    "support",
]
