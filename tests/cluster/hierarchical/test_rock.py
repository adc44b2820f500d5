import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from gpudm.backend import to_host
from gpudm.backend.memory import memory_limit
from gpudm.cluster.hierarchical import rock
from gpudm.cluster.hierarchical.rock import ROCK, merge_by_links
from gpudm.core.sharing import share_work
from gpudm.errors import GpudmWarning, InputError
from tests.support.medoid_oracles import R

pytestmark = pytest.mark.filterwarnings("ignore:ROCK stopped")
BASKETS = np.array(R["baskets"], float)


def test_it_gives_cbas_clusters(engine):
    for case in R["rock"]:
        model = ROCK(case["k"], theta=case["theta"]).fit(engine.put(BASKETS))
        assert_array_equal(to_host(model.labels_), case["labels"])


@pytest.mark.parametrize("seed", range(8))
def test_every_merge_is_the_best_and_ties_go_to_the_earlier_pair(seed):
    upper = np.triu(np.random.default_rng(seed).random((22, 22)) < 0.04 * (seed + 1), 1).astype(np.int32)
    links = (upper + upper.T) @ (upper + upper.T)
    clusters, merges = {row: [row] for row in range(22)}, []

    def goodness(pair):
        a, b = (clusters[first] for first in pair)
        return links[np.ix_(a, b)].sum() / ((len(a) + len(b)) ** 1.5 - (len(a) ** 1.5 + len(b) ** 1.5))

    while len(clusters) > 1 and goodness(pair := max(itertools.combinations(clusters, 2), key=goodness)):
        merges.append(pair)
        clusters[pair[0]] += clusters.pop(pair[1])
    assert merge_by_links(links, 1.5) == merges


def test_a_pair_exactly_on_the_threshold_is_neighbours():
    table = np.array([[1, 1, 1, 1, 1], [0, 1, 1, 1, 1], [1, 0, 1, 1, 1]])
    with pytest.warns(GpudmWarning, match="stopped at 2 clusters, 1 of one row"):
        assert_array_equal(ROCK(1, theta=0.8).fit(table).labels_, [0, 1, 1])


def test_new_rows_join_their_neighbours_or_are_noise():
    table = [list(word) for word in ["aaaa", "aaab", "aaba", "abaa", "zzzz", "zzzy", "zzyz", "zyzz"]]
    model = ROCK(2, theta=0.3).fit(table)
    assert_array_equal(model.labels_, [0, 0, 0, 0, 1, 1, 1, 1])
    assert_array_equal(model.predict([list("zzzq"), list("qaaa"), list("qqqa")]), [1, 0, -1])


def test_a_sweep_merges_once(monkeypatch):
    alone = [ROCK(k, theta=0.3).fit(BASKETS).labels_ for k in (3, 9)]
    calls = []
    monkeypatch.setattr(rock, "merge_by_links", lambda *given: calls.append(1) or merge_by_links(*given))
    models = [ROCK(k, theta=0.3) for k in (3, 9)]
    with share_work(models):
        assert_array_equal([model.fit(BASKETS).labels_ for model in models], alone)
    assert len(calls) == 1


def test_refusals():
    with memory_limit(50_000), pytest.raises(InputError, match=r"72 KB.*Fit a sample"):
        ROCK().fit(BASKETS)
    with pytest.raises(InputError, match=r"absent .* or present .*'gower'"):
        ROCK().fit(BASKETS * 2.5)


def test_the_papers_mushroom_clusters(reference_data):
    frame = pd.read_csv(reference_data / "classes/mushrooms.csv", na_values="?")
    counts = pd.crosstab(ROCK(20, theta=0.8).fit(frame.drop(columns="type")).labels_, frame["type"])
    assert len(counts) == 21
    assert sorted(counts.sum(axis=1))[-5:] == [704, 768, 1296, 1728, 1728]
    assert counts[counts.min(axis=1) > 0].to_numpy().tolist() == [[32, 72]]
