import json
from collections import Counter

import pytest

from gpudm.association import Apriori
from gpudm.data.baskets.reading import read_baskets

KINDS = {"frequent_itemsets": "frequent", "closed_itemsets": "closed", "maximal_itemsets": "maximal"}


def measure(baskets, method, metric, params):
    if method == "rule_measure":
        model = Apriori(min_support=0.006, min_confidence=0.25, antecedent_only=params["lhs"])
        (value,) = model.set_params(consequent_only=params["rhs"]).fit(baskets).rules_[metric]
        return value
    given = {name: value for name, value in params.items() if name != "min_count"}
    model = Apriori(itemsets=KINDS.get(method, "frequent"), **given).fit(baskets)
    assert model.min_count_ == params["min_count"]
    if metric == "n_rules_of_size_2_3_4":
        sizes = Counter(model.rules_["antecedent"].list.len() + 1)
        return [sizes[2], sizes[3], sizes[4]]
    return len(model.rules_ if metric == "n_rules" else model.itemset_nodes())


@pytest.mark.parametrize("file", ["chess.dat", "mushroom.dat", "retail.dat.gz", "groceries.csv"])
def test_every_reference_value(reference_data, file):
    entries = json.loads((reference_data / "expected.json").read_text(encoding="utf-8"))
    entries = [entry for entry in entries if entry["file"] == f"baskets/{file}"]
    baskets = read_baskets(reference_data / "baskets" / file)
    assert entries
    for entry in entries:
        found = measure(baskets, entry["method"], entry["metric"], entry["params"])
        assert found == pytest.approx(entry["value"], abs=entry["tolerance"], rel=0), entry["params"]


def test_the_mushroom_table_is_the_mushroom_baskets(reference_data):
    baskets = read_baskets(reference_data / "classes/mushrooms.csv", layout="table")
    assert baskets.shape == (8124, 119)
    assert len(Apriori(min_support=0.2).fit(baskets).itemsets_) == 53_583
