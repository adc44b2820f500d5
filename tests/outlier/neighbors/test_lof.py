import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.neighbors import LocalOutlierFactor

from gpudm.backend import to_host
from gpudm.errors import InputError
from gpudm.outlier import LOF
from tests.support import oracles
from tests.support.tables import make_table, with_duplicates


def scores_of(engine, table, **parameters):
    return to_host(LOF(**parameters).fit(engine.put(table)).decision_scores_)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
def test_distinct_rows_score_as_in_scikit_learn(engine, metric):
    table, new = make_table("plain64", 400, 7), make_table("plain64", 50, 7, seed=1)
    theirs = LocalOutlierFactor(10, metric=metric, novelty=True).fit(table)
    ours = LOF(10, metric=metric).fit(engine.put(table))
    assert_allclose(to_host(ours.decision_scores_), -theirs.negative_outlier_factor_, rtol=1e-8)
    assert_allclose(to_host(ours.decision_function(engine.put(new))), -theirs.score_samples(new), rtol=1e-8)


@pytest.mark.parametrize(("duplicates", "repeated"), [("weigh", 1.0171), ("collapse", 1.0436)])
def test_duplicates_do_not_hide_the_outlier(engine, duplicates, repeated):
    scores = scores_of(engine, with_duplicates(), duplicates=duplicates)
    assert scores.argmax() == 330
    assert scores[330] == pytest.approx(12.119, abs=1e-3)
    assert scores[300:330] == pytest.approx([repeated] * 30, abs=1e-4)


def test_weighing_follows_its_definition(engine):
    table, new = make_table("equal_rows", 200, 3), make_table("plain64", 9, 3, seed=1)
    nodes, node_of_row, copies = np.unique(table, axis=0, return_inverse=True, return_counts=True)
    distances, indices = oracles.nearest(oracles.distances(nodes, nodes), 4, np.arange(len(nodes)))
    radius = distances[:, -1]
    members = np.column_stack([np.arange(len(nodes)), indices])
    weights = np.column_stack([copies - 1, copies[indices]])
    density = 1 / np.average(np.column_stack([radius, np.maximum(distances, radius[indices])]), 1, weights)
    model = LOF(4).fit(engine.put(table))
    assert_allclose(
        to_host(model.decision_scores_), (np.average(density[members], 1, weights) / density)[node_of_row]
    )
    distances, indices = oracles.nearest(oracles.distances(new, nodes), 4)
    reach = np.average(np.maximum(distances, radius[indices]), 1, copies[indices])
    assert_allclose(
        to_host(model.decision_function(engine.put(new))),
        reach * np.average(density[indices], 1, copies[indices]),
    )


@pytest.mark.parametrize("unit", [1e-200, 1e-12, 1e12, 1e200])
def test_units_change_nothing(engine, unit):
    table = np.delete(with_duplicates(), slice(300, 330), axis=0)
    assert scores_of(engine, table * unit)[-1] == pytest.approx(12.119, abs=1e-3)


def test_epoch_seconds(engine):
    assert scores_of(engine, make_table("epoch_seconds", 1000, 16), n_neighbors=10).max() == pytest.approx(
        1.1911, abs=1e-4
    )


def test_too_few_distinct_rows_are_refused():
    with pytest.raises(InputError, match=r"only 9 distinct.*at most 8"):
        LOF(20).fit(make_table("ties", 300, 2))
