import re
import tracemalloc

import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from gpudm.association import Apriori, Baskets, _eclat, _speedups, closed_itemsets, maximal_itemsets
from gpudm.association._ranking import RankedItems
from gpudm.backend.memory import memory_limit
from gpudm.backend.threads import use_threads
from gpudm.core.sharing import share_work
from gpudm.errors import InputError
from tests.support import basket_oracles as oracles
from tests.support.basket_oracles import as_counts, random_baskets

SPEEDUPS = [None, "hash", "reduction", "partition", "sampling"]
every_speedup = pytest.mark.parametrize("speedup", SPEEDUPS)


@pytest.mark.parametrize("seed", range(12))
def test_every_search_agrees_with_brute_force(seed):
    is_sparse = seed % 3 == 0
    baskets, rng = random_baskets(seed, is_sparse), np.random.default_rng(seed)
    min_count = 2 if is_sparse else int(rng.integers(1, len(baskets) // 4 + 2))
    assert RankedItems.frequent(Baskets.from_lists(baskets), min_count).is_dense != is_sparse
    max_len = [None, 2, None, 3, 1][seed % 5]
    options = {"n_buckets": 37, "n_partitions": 3, "sample_fraction": 0.3, "random_state": seed}
    for kind in ("frequent", "closed", "maximal"):
        model = Apriori(min_count=min_count, itemsets=kind, max_len=max_len, **options)
        first, *others = (clone(model).set_params(speedup=s).fit(baskets).itemsets_ for s in SPEEDUPS)
        assert as_counts(first) == oracles.itemsets(baskets, min_count, kind, max_len)
        assert all(items == sorted(items) for items in first["items"])
        assert (first["support"] == first["count"] / len(baskets)).all()
        for other in others:
            assert_frame_equal(other, first)


@pytest.mark.parametrize("few", [0, 10**6])
@pytest.mark.parametrize("max_len", [None, 2])
def test_both_ways_to_the_closed_itemsets_of_sparse_baskets(few, max_len, monkeypatch):
    monkeypatch.setattr(_eclat, "_FEW_ITEMSETS", few)
    baskets = random_baskets(6, sparse=True)
    for kind in ("closed", "maximal"):
        found = Apriori(min_count=2, itemsets=kind, max_len=max_len).fit(baskets).itemsets_
        assert as_counts(found) == oracles.itemsets(baskets, 2, kind, max_len)


def test_items_that_always_go_together():
    flags = np.random.default_rng(0).random((40, 5)) < 0.6
    flags = np.column_stack([flags, flags[:, :2], flags[:, 2] | flags[:, 3], np.ones(40, bool)])
    baskets = [list(map(str, np.flatnonzero(row))) for row in flags]
    for kind in ("frequent", "closed", "maximal"):
        found = Apriori(min_count=3, itemsets=kind).fit(flags).itemsets_
        assert as_counts(found) == oracles.itemsets(baskets, 3, kind)


def test_counting_on_every_engine(engine):
    flags = np.random.default_rng(0).random((70, 6)) < 0.6
    found = Apriori(min_count=9, speedup="hash").fit(engine.put(flags)).itemsets_
    assert as_counts(found) == oracles.itemsets([map(str, np.flatnonzero(row)) for row in flags], 9)


def test_a_search_that_pauses_and_splits_gives_the_same_table_on_any_threads():
    flags = np.random.default_rng(0).random((1500, 16)) < 0.8
    with use_threads(1):
        alone = Apriori(min_support=0.1).fit(flags).itemsets_
    with use_threads(3):
        assert_frame_equal(Apriori(min_support=0.1).fit(flags).itemsets_, alone)
    assert len(alone) > 30_000
    assert_frame_equal(Apriori(min_support=0.1, speedup="hash").fit(flags).itemsets_, alone)
    for items, count in zip(alone["items"][::997], alone["count"][::997], strict=True):
        assert flags[:, list(map(int, items))].all(axis=1).sum() == count


@pytest.mark.parametrize("speedup", SPEEDUPS[1:])
def test_each_speedup_spares_the_scan_some_work(speedup, monkeypatch):
    rng = np.random.default_rng(0)
    baskets = [[int(item), int(item) ^ 1, 40 + item // 8] for item in rng.integers(40, size=600).tolist()]
    baskets += [[item] for item in rng.integers(40, size=600).tolist()]
    scans, scan = [], _speedups.Scan.__call__

    def record(self, ranks):
        scans.extend([(len(self.ranked.baskets), *ranks.shape)] if len(ranks) else [])
        return scan(self, ranks)

    monkeypatch.setattr(_speedups.Scan, "__call__", record)
    Apriori(min_count=12, speedup=speedup, sample_fraction=0.5, lowering=0.3, random_state=0).fit(baskets)
    if speedup == "reduction":
        assert scans[-1][::2] == (600, 3)
    elif speedup == "sampling":  # the sample is searched to the end before all baskets are scanned, once
        assert [scan[::2] for scan in scans] == [(600, 2), (600, 3), (1200, 2), (1200, 3)]
    else:
        assert scans[0][1] < 45 * 44 / 2 / 10


def test_an_inexact_sample_may_miss_itemsets_but_miscounts_none():
    baskets = random_baskets(3, sparse=True)
    model = Apriori(min_count=2, speedup="sampling", exact=False, random_state=0).fit(baskets)
    assert as_counts(model.itemsets_).items() < oracles.itemsets(baskets, 2).items()
    assert (model.rules_["confidence"] >= 0.5).all()


@every_speedup
def test_a_count_exactly_on_the_threshold_is_frequent(speedup):
    baskets = [["a", "b"]] * 7 + [["c"]] * 93
    assert frozenset("ab") in as_counts(Apriori(min_support=0.07, speedup=speedup).fit(baskets).itemsets_)
    assert len(Apriori(min_support=0.0700001, speedup=speedup).fit(baskets).itemsets_) == 1
    assert len(Apriori(min_support=5 / 6, speedup=speedup).fit([["a"]] * 5 + [[]]).itemsets_) == 1


@every_speedup
def test_nothing_frequent_gives_empty_tables(speedup):
    for baskets in ([["a"], ["b"], []], [[], []]):
        model = Apriori(min_support=0.9, speedup=speedup).fit(baskets)
        assert model.itemsets_.shape == (0, 3)
        assert model.rules_.shape == (0, 14)


def peak_bytes(function):
    function()  # loads the compiled code
    tracemalloc.start()
    try:
        return function(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("speedup", [None, "hash"])
def test_many_candidate_pairs_take_little_memory(speedup):
    flags = np.random.default_rng(0).random((5000, 300)) < 0.05
    found, peak = peak_bytes(lambda: Apriori(min_support=0.025, speedup=speedup).fit(flags).itemsets_)
    assert list(map(len, found["items"])) == [1] * 300
    assert peak < 20e6


@pytest.mark.parametrize(
    "params", [{}, {"speedup": "hash"}, {"min_support": 0.2}, {"itemsets": "closed", "min_confidence": None}]
)
def test_too_large_a_result_stops_within_the_budget_and_the_advice_works(params):
    baskets = Baskets.from_one_hot(np.random.default_rng(0).random((200, 22)) < 0.7)
    model, budget = Apriori(**{"min_support": 0.01} | params), 6_000_000

    def refusal():
        with memory_limit(budget), pytest.raises(InputError, match="memory budget of 6 MB") as caught:
            model.fit(baskets).rules_  # noqa: B018
        return str(caught.value)

    message, peak = peak_bytes(refusal)
    assert peak < budget
    advice = re.findall(r"(min_support|max_len): ([\d.]+) \(([\d,]+) itemsets", message)
    assert [name for name, _, _ in advice] == ["min_support", "max_len"]
    for name, value, promised in advice:
        advised = clone(model).set_params(**{name: int(value) if name == "max_len" else float(value)})
        with memory_limit(budget):
            (found, _), peak = peak_bytes(lambda m=advised: (m.fit(baskets).itemsets_, m.rules_))
        assert f"{len(found):,}" == promised
        assert peak < budget


def test_closed_itemsets_are_found_where_the_frequent_ones_could_not_be_listed():
    common = [f"c{item}" for item in range(200)]
    baskets = [[*common, "a"], [*common, "b"], [*common, "b"]]
    assert as_counts(closed_itemsets(baskets, 0.5)) == {frozenset(common): 3, frozenset([*common, "b"]): 2}
    assert as_counts(maximal_itemsets(baskets, 0.5)) == {frozenset([*common, "b"]): 2}
    with memory_limit(10**6), pytest.raises(InputError, match="Closed itemsets"):
        Apriori(min_support=0.5).fit(baskets)


@pytest.mark.parametrize("kind", ["frequent", "maximal"])
def test_a_sweep_searches_once(kind, monkeypatch):
    baskets, calls, search = random_baskets(6, sparse=True), [], _eclat.search
    models = [Apriori(min_support=share, itemsets=kind) for share in (0.05, 0.005, 0.02)]
    alone = [clone(model).fit(baskets) for model in models]
    monkeypatch.setattr(_eclat, "search", lambda *given: calls.append(1) or search(*given))
    with share_work(models):
        for model in models:
            model.fit(baskets)
    assert len(calls) == 1
    for model, expected in zip(models, alone, strict=True):
        assert as_counts(model.itemsets_) == as_counts(expected.itemsets_)
        assert list(model.rules_["lift"]) == list(expected.rules_["lift"])
        assert oracles.as_pairs(model.rules_) == oracles.as_pairs(expected.rules_)


def test_a_support_that_is_too_low_fails_alone_in_its_sweep():
    baskets = Baskets.from_one_hot(np.random.default_rng(0).random((200, 22)) < 0.7)
    high, low = Apriori(min_support=0.6), Apriori(min_support=0.01)
    with memory_limit(10**6), share_work([high, low]):
        assert len(high.fit(baskets).itemsets_) >= 22
        with pytest.raises(InputError, match="would not fit"):
            low.fit(baskets)
    with pytest.raises(NotFittedError):
        low.itemsets_  # noqa: B018


@pytest.mark.parametrize(
    ("params", "words"),
    [
        ({"min_support": 5}, "at most 1"),
        ({"min_support": 0.1, "min_count": 3}, "Keep one"),
        ({"exact": False}, "speedup: sampling"),
        ({"consequent_has": ["mlk"]}, "Did you mean 'milk'"),
    ],
)
def test_bad_parameters(params, words):
    with pytest.raises(InputError, match=words):
        Apriori(**params).fit([["milk"]])
