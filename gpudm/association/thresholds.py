"""Thresholds that suit the baskets at hand."""

import math
from decimal import ROUND_FLOOR, Context
from typing import Any, NamedTuple

import numpy as np

from gpudm.association._limits import TooLargeError, attempt, trial_budget
from gpudm.association.apriori import Apriori
from gpudm.association.baskets import Baskets
from gpudm.association.rules import USUAL_P_VALUE

# Longer rules are seldom significant, and so many that they would force the support up.
_SHAPE: dict[str, Any] = {"max_len": 3, "max_consequent": 1, "min_lift": 1, "prune_redundant": True}
_MOST_ITEMSETS = 100_000
_CONFIDENCES = (0.5, 0.3, 0.2, 0.1, 0.05, 0.02, 0.01, 0.0)
_LEAST_USEFUL_CONFIDENCE = 0.1
_ENOUGH_RULES, _FEW_RULES, _MOST_DOUBTFUL_RULES = 1000, 10, 50


class Suggestion(NamedTuple):
    params: dict[str, Any]  # Apriori's
    min_count: int
    n_rules: int


def suggest_thresholds(baskets: Baskets) -> Suggestion:
    """The lowest support that is cheap to mine, and the highest confidence that leaves enough rules.

    Only significant rules are asked for, if there are any; if not, the few that most baskets bear out.
    """
    min_count = _lowest_count(baskets)
    params = {"min_support": _as_support(min_count, baskets), "min_confidence": 0.0, **_SHAPE}
    if Apriori(**params, max_p_value=USUAL_P_VALUE).fit(baskets).rules().size:
        params["max_p_value"] = USUAL_P_VALUE
    both, antecedent, _ = Apriori(**params).fit(baskets).rules().counts()
    if "max_p_value" not in params and len(both) > _MOST_DOUBTFUL_RULES:
        min_count = int(np.sort(both)[-_MOST_DOUBTFUL_RULES])
        params["min_support"] = _as_support(min_count, baskets)
    params["min_confidence"] = _highest_confidence((both / antecedent)[both >= min_count])
    model = Apriori(**params).fit(baskets)
    return Suggestion(params, model.min_count_, model.rules().size)


def _as_support(count: int, baskets: Baskets) -> float:
    """With two digits, rounded down."""
    return min(1.0, float(Context(prec=2, rounding=ROUND_FLOOR).divide(count, len(baskets))))


def _lowest_count(baskets: Baskets) -> int:
    """No rule rests on under 5 baskets (3 of under 50), or on under one in 10,000."""
    sizes = np.diff(baskets.offsets)
    # A few baskets that hold much of the range, such as a wholesaler's, link all items with each other.
    n_huge = int(np.count_nonzero(sizes > max(10 * sizes.mean(), len(baskets.names) / 10)))
    low = floor = max(3 if len(baskets) < 50 else 5, len(baskets) // 10_000, 2 * n_huge)
    high = max(floor, int(baskets.counts.max()))
    count = max(floor, high // 2)  # from above, where searches are quick
    while True:
        with trial_budget():
            model = attempt(lambda: Apriori(min_count=count, max_len=_SHAPE["max_len"]).fit(baskets))  # noqa: B023
        if isinstance(model, TooLargeError):
            low = count + 1
        elif len(counts := model.tree_.count) > _MOST_ITEMSETS:
            return int(np.sort(counts)[-_MOST_ITEMSETS]) + 1
        else:
            high = count
        if high <= low:
            return high
        count = max(floor, high // 4) if low == floor else math.isqrt(low * high)


def _highest_confidence(confidences: Any) -> float:
    """It goes below the least useful one only to have a few rules at all."""
    useful = int(np.count_nonzero(confidences >= _LEAST_USEFUL_CONFIDENCE))
    wanted = min(useful, _ENOUGH_RULES) if useful >= _FEW_RULES else min(len(confidences), _FEW_RULES)
    return next(least for least in _CONFIDENCES if np.count_nonzero(confidences >= least) >= wanted)
