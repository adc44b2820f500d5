import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from gpudm.association import Apriori, association_rules
from tests.support import basket_oracles as oracles
from tests.support.basket_oracles import as_pairs, random_baskets

NULL_INVARIANT = ["all_confidence", "max_confidence", "rule_cosine", "kulczynski"]


@pytest.mark.parametrize("seed", [0, 1, 2, 3])
def test_rules_and_measures_agree_with_brute_force(seed):
    baskets = random_baskets(seed, sparse=seed == 3)
    counts, n = oracles.itemsets(baskets, 3), len(baskets)
    everything = oracles.confidences(counts)
    kind = "closed" if seed == 2 else "frequent"
    rules = association_rules(baskets, min_count=3, min_confidence=0.4, itemsets=kind)
    pairs = as_pairs(rules)
    assert len(pairs) == len(set(pairs)) > 0
    assert set(pairs) == {pair for pair, value in everything.items() if value >= Fraction(2, 5)}
    both = np.array([[everything[a, b], everything[b, a]] for a, b in pairs], float)
    expected = {
        "support": [counts[a | b] / n for a, b in pairs],
        "confidence": both[:, 0],
        "lift": both[:, 0] / [counts[b] / n for _, b in pairs],
        "all_confidence": both.min(axis=1),
        "max_confidence": both.max(axis=1),
        "rule_cosine": np.sqrt(both.prod(axis=1)),
        "kulczynski": both.mean(axis=1),
        "antecedent_support": [counts[a] / n for a, _ in pairs],
        "consequent_support": [counts[b] / n for _, b in pairs],
    }
    for name, values in expected.items():
        assert_allclose(rules[name], values, rtol=1e-14)
    s_a, s_b = (np.array(expected[f"{side}_support"]) for side in ("antecedent", "consequent"))
    assert_allclose(rules["leverage"], expected["support"] - s_a * s_b, atol=1e-15)
    with np.errstate(divide="ignore", invalid="ignore"):
        assert_allclose(rules["conviction"], (1 - s_b) / (1 - both[:, 0]), rtol=1e-12)
    diluted = association_rules(baskets + [[]] * 1000, min_count=3, min_confidence=0.4)
    assert_frame_equal(diluted[NULL_INVARIANT], rules[NULL_INVARIANT], check_exact=True)


@pytest.mark.parametrize("seed", range(16))
def test_each_filter_removes_what_its_definition_says(seed):
    baskets, rng = [*random_baskets(seed), [f"i{item}" for item in range(7)]], np.random.default_rng(seed)
    counts, n = oracles.itemsets(baskets, 2), len(baskets)
    confidence = oracles.confidences(counts)
    some = [{f"i{item}" for item in rng.choice(7, size, replace=False)} for size in (5, 6, 3, 3)]

    def is_new(a, b):
        return all(confidence[part, b] < confidence[a, b] for part in oracles.subsets(a, len(a) - 1))

    filters = {
        "consequent_only": (sorted(some[0]), lambda a, b: b <= some[0]),
        "max_consequent": (2, lambda a, b: len(b) <= 2),
        "min_confidence": (0.3, lambda a, b: confidence[a, b] >= Fraction(3, 10)),
        "min_lift": (1.0, lambda a, b: confidence[a, b] * n >= counts[b]),
        "min_antecedent": (2, lambda a, b: len(a) >= 2),
        "max_antecedent": (3, lambda a, b: len(a) <= 3),
        "antecedent_only": (sorted(some[1]), lambda a, b: a <= some[1]),
        "antecedent_has": (sorted(some[2]), lambda a, b: a & some[2]),
        "consequent_has": (sorted(some[3]), lambda a, b: b & some[3]),
        "prune_redundant": (True, is_new),
    }
    left, removed, params = set(confidence), dict.fromkeys(filters, 0), {"min_confidence": 0}
    for name, (value, keeps) in filters.items():
        if rng.random() < 0.5:
            params[name], kept = value, {pair for pair in left if keeps(*pair)}
            removed[name], left = len(left) - len(kept), kept
    model = Apriori(min_count=2, **params).fit(baskets)
    assert set(as_pairs(model.rules_)) == left
    assert model.removed_ == removed


def test_a_confidence_exactly_on_the_threshold_is_kept():
    baskets = [["a"] * (row < 10) + ["b"] * (row < 8 or row >= 50) for row in range(100)]
    assert as_pairs(association_rules(baskets, 0.05, 0.8)) == [({"a"}, {"b"})]
    assert association_rules(baskets, 0.05, 0.8000001).empty


def test_one_itemset_with_more_rules_than_a_page():
    model = Apriori(min_count=1, min_antecedent=1, max_len=13).fit([list(range(13))])
    assert model.rules().size == 3**13 - 2 * 2**13 + 1


def test_a_column_name_stands_for_its_values():
    table = pd.DataFrame({"sky": ["sun", "sun", "rain"], "wind": ["no", "no", "no"], "play": ["y", "y", "n"]})
    rules = association_rules(table, 0.3, 1, consequent_only="play", prune_redundant=True)
    assert set(as_pairs(rules)) == {
        (frozenset({"sky=sun"}), frozenset({"play=y"})),
        (frozenset({"sky=rain"}), frozenset({"play=n"})),
    }


def test_rules_follow_the_parameters_of_the_fit_and_survive_pickling():
    baskets = random_baskets(1)
    model = Apriori(min_count=3).fit(baskets).set_params(min_confidence=0.99)
    assert_frame_equal(pickle.loads(pickle.dumps(model)).rules_, association_rules(baskets, min_count=3))


def test_the_tables_work_as_data_frames(tmp_path):
    rules = association_rules([["tea", "milk"], ["tea", "milk", "jam"]], 1)
    assert sorted(rules["antecedent"].map(", ".join)) == ["milk", "tea"]
    assert list(rules["consequent"].list.len()) == [1, 1]
    assert sorted(rules.explode("antecedent")["antecedent"]) == ["milk", "tea"]
    assert "milk" in repr(rules.sort_values("lift"))
    assert "milk" in rules.to_csv()
