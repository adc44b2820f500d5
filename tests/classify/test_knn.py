from unittest import mock

import numpy as np
import pytest
import sklearn.neighbors
from numpy.testing import assert_allclose, assert_array_equal

from gpudm.backend import to_host
from gpudm.classify.knn import KNeighborsClassifier
from gpudm.core.sharing import share_work
from gpudm.errors import InputError
from gpudm.neighbors.search import Search
from tests.support import oracles
from tests.support.tables import make_table

CLASSES = np.random.default_rng(1).integers(4, size=200)


@pytest.fixture
def searches():
    with mock.patch.object(Search, "nearest", autospec=True, side_effect=Search.nearest) as search:
        yield search


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
def test_it_answers_as_scikit_learn(engine, weights, metric):
    table, new = make_table("plain64", 200, 5), make_table("plain64", 40, 5, seed=1)
    theirs = sklearn.neighbors.KNeighborsClassifier(6, weights=weights, metric=metric).fit(table, CLASSES)
    ours = KNeighborsClassifier(6, weights=weights, metric=metric).fit(engine.put(table), engine.put(CLASSES))
    assert_allclose(to_host(ours.predict_proba(engine.put(new))), theirs.predict_proba(new))
    assert_array_equal(to_host(ours.predict(engine.put(new))), theirs.predict(new))


@pytest.mark.parametrize("kind", ["ties", "equal_rows", "constant", "offset", "epoch_seconds"])
@pytest.mark.parametrize("k", [1, 9, 200])
def test_every_copy_votes_and_ties_go_to_the_earlier_row(engine, kind, k):
    table, new = np.split(make_table(kind, 230, 3), [200])
    model = KNeighborsClassifier(k).fit(engine.put(table), engine.put(CLASSES))
    distances, indices = oracles.nearest(oracles.distances(new, table), k)
    found = model.kneighbors(engine.put(new))
    assert_allclose(to_host(found.distances), distances)
    assert_array_equal(to_host(found.indices), indices)
    votes = np.array([np.bincount(CLASSES[near], minlength=4) for near in indices])
    assert_allclose(to_host(model.predict_proba(engine.put(new))), votes / k)
    assert_array_equal(to_host(model.predict(engine.put(new))), votes.argmax(axis=1))


@pytest.mark.parametrize("unit", [1, 1e-250, 1e250])
def test_equal_rows_decide_alone_under_distance_weights(unit):
    table, new = np.array([[0.0], [0], [0], [1], [4]]) * unit, np.array([[0.0], [2]]) * unit
    model = KNeighborsClassifier(5, weights="distance").fit(table, list("abbcc"))
    assert_allclose(model.predict_proba(new), [[1 / 3, 2 / 3, 0], [1 / 6, 1 / 3, 1 / 2]])
    assert model.predict(new).tolist() == ["b", "c"]


def test_fitting_searches_nothing_and_a_sweep_searches_the_test_rows_once(searches):
    table, new = np.split(make_table("ties", 260, 4), [200])
    sweep = [
        KNeighborsClassifier(k, weights=weights) for k in (1, 5, 30) for weights in ("uniform", "distance")
    ]
    with share_work(sweep):
        for model in sweep:
            model.fit(table, CLASSES)
        assert searches.call_count == 0
        together = [model.predict_proba(new) for model in sweep]
        assert searches.call_count == 1
    for model, shared in zip(sweep, together, strict=True):
        assert_array_equal(shared, model.fit(table, CLASSES).predict_proba(new))


def test_models_with_other_training_rows_share_no_search():
    table, new = np.split(make_table("plain64", 260, 4), [200])
    sweep = [KNeighborsClassifier(3), KNeighborsClassifier(3)]
    with share_work(sweep):
        sweep[0].fit(table[:100], CLASSES[:100]).predict(new)
        shared = sweep[1].fit(table[100:], CLASSES[100:]).predict_proba(new)
    assert_array_equal(shared, sweep[1].predict_proba(new))


def test_more_neighbours_than_rows_are_refused():
    table = make_table("plain64", 200, 2)
    with pytest.raises(InputError, match=r"n_neighbors is 201.*at most 200"):
        KNeighborsClassifier(201).fit(table, CLASSES)
    with pytest.raises(InputError, match="at most 200"):
        KNeighborsClassifier().fit(table, CLASSES).set_params(n_neighbors=201).predict(table)
