"""ORCA, RBRP and the partition search against the full search."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist

import gpudm
from gpudm.backend import to_host
from gpudm.core.sharing import share_work
from gpudm.outlier import KNNDistance
from gpudm.outlier.distance import _top_search, orca
from gpudm.outlier.distance.orca import ORCA
from gpudm.outlier.distance.partition_outlier import PartitionOutlier, _bounds
from gpudm.outlier.distance.rbrp import RBRP

SEARCHES = {ORCA: {}, RBRP: {"bin_size": 40}, PartitionOutlier: {"n_partitions": 20}}
every_search = pytest.mark.parametrize("search", SEARCHES)


@pytest.fixture(autouse=True)
def _short_stretches(monkeypatch):
    """So that small tables go through every stage."""
    monkeypatch.setattr(orca, "_LEAST_STRETCH", 16)


def draw(kind, n=500, seed=0):
    rng = np.random.default_rng(seed)
    table = rng.normal(size=(n, 3)) * rng.choice([0.01, 1, 4], size=(n, 1))
    return {
        "plain": table,
        "ties and copies": np.round(table),
        "repeated outliers": table[rng.integers(n // 3, size=n)],
        "far groups": (table + 1e4 * rng.integers(3, size=(n, 1))).astype(np.float32),
        "offset": table + 1.7e9,
        "tiny": table * 1e-200,
        "grid": np.indices((20, 20)).reshape(2, -1).T * 1.0,
        "three points": np.eye(3)[rng.integers(3, size=40)],
        "one point": np.ones((40, 2)),
    }[kind]


def check(search, table, **settings):
    model = search(random_state=0, **SEARCHES[search], **settings).fit(table)
    has_rule = {"top_n", "contamination", "threshold"} & set(settings)
    full = KNNDistance(**settings, **({} if has_rule else {"top_n": min(30, -(-len(table) // 10))})).fit(
        table
    )
    scores, wanted = to_host(model.decision_scores_), to_host(full.decision_scores_)
    assert_array_equal(to_host(model.labels_), to_host(full.labels_))
    assert model.threshold_ == full.threshold_
    lowest = wanted[wanted <= full.threshold_].max() if "contamination" in settings else full.threshold_
    assert_array_equal(scores, np.where(wanted >= lowest, wanted, 0))
    return model, full


@every_search
def test_it_finds_the_full_searchs_top_on_every_backend(engine, search):
    table = engine.put(draw("repeated outliers"))
    model, full = check(search, table, top_n=7)
    assert_array_equal(*(to_host(one.decision_function(table[:9, :] + 1)) for one in (model, full)))


@every_search
@pytest.mark.parametrize(
    "kind", ["ties and copies", "far groups", "offset", "tiny", "grid", "three points", "one point"]
)
def test_hard_tables(search, kind):
    check(search, draw(kind))
    check(search, draw(kind, seed=1), n_neighbors=17, top_n=1)


@every_search
def test_every_rule_and_metric(search):
    for settings in ({"contamination": 0.03}, {"threshold": 2.0}, {"threshold": 1e9}, {"top_n": 499}):
        check(search, draw("plain"), n_neighbors=1, **settings)
    for metric in ("cosine", "manhattan", "chebyshev", "minkowski"):
        check(search, draw("ties and copies"), metric=metric, p=3, top_n=9)


@every_search
def test_most_rows_are_never_scored(search, monkeypatch):
    scored, score = [], _top_search.TopNSearch.score
    monkeypatch.setattr(
        _top_search.TopNSearch, "score", lambda top, nodes: scored.extend(nodes) or score(top, nodes)
    )
    check(search, draw("plain", 2000), top_n=5)
    assert 6 <= len(scored) < 200


def test_partition_bounds_hold():
    table = np.random.default_rng(0).random((300, 2))
    cells = (table * 6).astype(int) @ [6, 1]
    boxes = np.array([[table[cells == cell].min(0), table[cells == cell].max(0)] for cell in range(36)])
    lower, upper = _bounds(boxes, np.bincount(cells), 40, 2)[cells].T
    distances = np.sort(cdist(table, table), axis=1)[:, 40]
    assert np.all((lower <= distances) & (distances <= upper))
    assert lower.max() > 0
    assert upper.max() < 0.8


def test_the_searches_share_their_tree():
    table, models = draw("plain"), [ORCA(3), RBRP(9), PartitionOutlier(top_n=4)]
    with share_work(models):
        assert len({id(model.fit(table)._index) for model in models}) == 1


def test_a_search_leaves_the_mean_rank_to_those_that_rank_every_row(tmp_path):
    config = {"task": "outliers", "data": {"builtin": "wine"}, "models": ["lof", "orca"]}
    gpudm.run(config, out=tmp_path / "run")
    table = pd.read_csv(tmp_path / "run" / "tables" / "outliers.csv")
    assert table.mean_rank.equals(table.lof_rank)
