import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpudm.backend import to_host
from gpudm.errors import InputError
from gpudm.outlier import KNNDistance
from tests.support import oracles
from tests.support.tables import make_table

SUMMARIES = {"largest": np.max, "mean": np.mean, "median": np.median}


@pytest.mark.parametrize("method", SUMMARIES)
@pytest.mark.parametrize(
    ("kind", "k"), [("plain32", 5), ("plain32", 6), ("equal_rows", 10), ("ties", 41), ("constant", 3)]
)
def test_against_brute_force(engine, method, kind, k):
    table, new = make_table(kind, 200, 3), make_table("ties", 20, 3, seed=1)
    model = KNNDistance(k, method=method).fit(engine.put(table))
    own = oracles.nearest(oracles.distances(table, table), k, np.arange(200))[0]
    assert_allclose(to_host(model.decision_scores_), SUMMARIES[method](own, axis=1), rtol=1e-12)
    theirs = oracles.nearest(oracles.distances(new, table), k)[0]
    assert_allclose(
        to_host(model.decision_function(engine.put(new))), SUMMARIES[method](theirs, axis=1), rtol=1e-12
    )


def test_training_rows_are_scored_once(engine):
    table = engine.put(np.random.default_rng(0).normal(size=(500, 3)))
    model = KNNDistance(5)
    assert to_host(model.fit_predict(table)).sum() == 50
    scores = to_host(model.decision_scores_)
    assert scores.mean() == pytest.approx(0.56013, abs=1e-5)
    assert model.threshold_ == pytest.approx(np.percentile(scores, 90))


def test_top_n_flags_exactly_that_many_despite_ties(engine):
    table = engine.put([[0.0], [1], [2], [3], [4], [50]])
    assert_array_equal(to_host(KNNDistance(1, top_n=3).fit(table).labels_), [1, 1, 0, 0, 0, 1])


def test_a_threshold_flags_old_and_new_rows_alike():
    model = KNNDistance(1, threshold=2).fit([[0.0], [1], [2], [50]])
    assert_array_equal(model.labels_, [0, 0, 0, 1])
    assert_array_equal(model.predict([[4], [4.1]]), [0, 1])


def test_two_flag_rules_are_refused():
    with pytest.raises(InputError, match="both set"):
        KNNDistance(1, top_n=1, threshold=1).fit([[0], [1], [2]])
