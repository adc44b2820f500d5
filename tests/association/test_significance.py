from math import comb

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import hypergeom

from gpudm.association import Apriori, Baskets, apriori
from gpudm.association.thresholds import suggest_thresholds
from tests.support import basket_oracles as oracles
from tests.support.basket_oracles import as_pairs


def linked(n, seed=0):
    """Item 1 follows 0, and 4 follows 2 and 3 together. 5 is independent."""
    rng = np.random.default_rng(seed)
    flags = rng.random((n, 6)) < 0.4
    flags[:, 1] |= flags[:, 0] & (rng.random(n) < 10 / n**0.5)
    flags[:, 4] |= flags[:, 2] & flags[:, 3] & (rng.random(n) < 20 / n**0.5)
    return [[f"i{item}" for item in np.flatnonzero(row)] for row in flags]


@pytest.mark.parametrize(("n", "rtol"), [(600, 1e-8), (20_000, 1e-3)])
def test_p_values_are_fishers_with_allowance_for_the_rules_tried(n, rtol):
    baskets = linked(n)
    rules = Apriori(min_count=1, min_confidence=0, max_len=4, max_p_value=1).fit(baskets).rules_
    counts = {frozenset(): n, **oracles.itemsets(baskets, 1)}

    def p_value(a, b):
        a, b = frozenset(a), frozenset(b)
        tests = [(counts[a], counts[b], n)] + [
            (counts[side], counts[(a | b) - {item}], counts[side - {item}])
            for side in (a, b)
            for item in side
        ]
        worst = max(hypergeom.sf(counts[a | b] - 1, total, one, other) for one, other, total in tests)
        k = len(a | b)
        return min(1, worst * comb(6, k) * (1 if k == 2 else 2**k - 2) * 2 ** (k - 1))

    assert_allclose(rules["p_value"], [p_value(*pair) for pair in as_pairs(rules)], rtol=rtol)
    assert rules["p_value"].is_monotonic_increasing
    model = Apriori(min_count=1, min_confidence=0, max_len=4, max_p_value=0.05).fit(baskets)
    kept = as_pairs(model.rules_)
    assert kept == as_pairs(rules[rules["p_value"] <= 0.05])
    assert model.removed_["max_p_value"] == len(rules) - len(kept)
    assert ({"i0"}, {"i1"}) in kept and ({"i2", "i3"}, {"i4"}) in kept
    assert not any("i5" in a | b for a, b in kept)


def test_independent_items_seldom_give_a_significant_rule():
    noise = (np.random.default_rng(seed).random((400, 25)) < 0.2 for seed in range(60))
    assert sum(Apriori(min_confidence=0).fit(flags).n_significant_ > 0 for flags in noise) <= 3


def test_the_leading_rules_are_the_same_when_the_rest_are_not_tested_in_full(monkeypatch):
    baskets = linked(600)
    whole = Apriori(min_count=1, min_confidence=0, max_p_value=1).fit(baskets)
    monkeypatch.setattr(apriori, "MOST_FINDINGS", 30)
    model = Apriori(min_count=1, min_confidence=0).fit(baskets)
    for name in ("antecedent", "consequent", "p_value"):
        assert model.findings()["rules"][name].tolist() == whole.findings()["rules"][name].tolist()
    assert model.n_significant_ == (whole.rules_["p_value"] <= 0.05).sum()
    by_lift = Apriori(min_count=1, min_confidence=0, rank_by="lift").fit(baskets).findings()["rules"]
    assert by_lift["lift"].tolist() == sorted(whole.rules_["lift"], reverse=True)[:30]


@pytest.mark.parametrize(
    ("shape", "density", "least"),
    [((12, 30), 0.3, 3), ((60, 40), 0.2, 5), ((300, 120), 0.7, 5), ((1, 1), 1, 1)],
)
def test_suggested_thresholds_give_few_rules_on_noise_and_none_on_few_baskets(shape, density, least):
    baskets = Baskets.from_one_hot(np.random.default_rng(0).random(shape) < density)
    params, _, n_rules = suggest_thresholds(baskets)
    rules = Apriori(**params).fit(baskets).rules_
    assert "max_p_value" not in params and len(rules) == n_rules < 400
    assert (rules["count"] >= least).all()


def test_a_few_huge_baskets_make_no_rules():
    rng = np.random.default_rng(0)
    lists = [rng.choice(1000, 2, replace=False).tolist() for _ in range(2000)] + [list(range(150))] * 8
    assert suggest_thresholds(Baskets.from_lists(lists)).n_rules == 0
