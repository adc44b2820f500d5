"""COF, INFLO, ODIN and ABOD."""

import tracemalloc
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpudm.backend import to_host
from gpudm.core import ArrayRows
from gpudm.core.sharing import share_work
from gpudm.errors import GpudmWarning, InputError
from gpudm.neighbors.search import Search
from gpudm.outlier import LOF, KNNDistance
from gpudm.outlier.neighbors.abod import ABOD
from gpudm.outlier.neighbors.cof import COF
from gpudm.outlier.neighbors.inflo import INFLO
from gpudm.outlier.neighbors.odin import ODIN
from tests.support.neighbor_oracles import BruteScores, angle_variance
from tests.support.tables import make_table, with_duplicates

every_score = pytest.mark.parametrize("detector", [COF, INFLO, ODIN, ABOD])


def scores_of(engine, model, table, new):
    model.fit(engine.put(table))
    return to_host(model.decision_scores_), to_host(model.decision_function(engine.put(new)))


def assert_scores(found, expected, rtol=1e-9):
    for ours, theirs in zip(found, expected, strict=True):
        assert_allclose(ours, theirs, rtol=rtol)


def split(kind, n, d):
    """Training rows, and 25 new ones of which the first is a training row."""
    table = make_table(kind, n + 24, d)
    return table[:n], table[n - 1 :]


@every_score
@pytest.mark.parametrize(
    ("kind", "duplicates"),
    [
        ("plain32", "weigh"),
        ("far_groups64", "weigh"),
        ("epoch_seconds", "weigh"),
        ("equal_rows", "weigh"),
        ("equal_rows", "collapse"),
        ("ties", "weigh"),
    ],
)
def test_scores_follow_their_definitions(engine, detector, kind, duplicates):
    table, new = split(kind, 120, 4)
    expected = getattr(BruteScores(table, new, 7, duplicates), detector.__name__.lower())()
    assert_scores(scores_of(engine, detector(7, duplicates=duplicates), table, new), expected)


@every_score
def test_a_fill_value_in_most_rows_and_float32_new_rows(engine, detector):
    table, new = make_table("plain64", 90, 3), make_table("plain32", 20, 3, seed=1)
    table[30:, 0] = new[8:, 0] = np.float32(9.97e36)
    expected = getattr(BruteScores(table, new, 6), detector.__name__.lower())()
    assert_scores(scores_of(engine, detector(6), table, new), expected)


@pytest.mark.parametrize("detector", [COF, INFLO, ODIN])
@pytest.mark.parametrize(("metric", "p"), [("cosine", "cosine"), ("manhattan", 1), ("minkowski", 3)])
def test_metrics(engine, detector, metric, p):
    table, new = make_table("plain32", 80, 5), make_table("plain32", 20, 5, seed=1)
    expected = getattr(BruteScores(table, new, 6, p=p), detector.__name__.lower())()
    assert_scores(scores_of(engine, detector(6, metric=metric, p=3), table, new), expected, rtol=1e-7)


def test_a_new_row_of_zeros_is_at_cosine_distance_one():
    table, new = np.array([[1.0, 0], [0, 1], [-1, 0], [0, -1]]), np.array([[0.0, 0], [2, 0]])
    assert_allclose(COF(2, metric="cosine").fit(table).decision_function(new), [1, 1 / 3])
    assert_allclose(ODIN(2, metric="cosine").fit(table).decision_function(new), [0, -0.5])


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("kind", "d", "duplicates"),
    [("offset", 3, "weigh"), ("plain64", 50, "weigh"), ("equal_rows", 2, "weigh"), ("ties", 3, "collapse")],
)
def test_abod_over_all_rows(engine, kind, d, duplicates, weighted):
    table, new = split(kind, 30, d)
    model = ABOD(method="default", weighted=weighted, duplicates=duplicates)
    expected = BruteScores(table, new, 1, duplicates).abod("default", weighted)
    assert_scores(scores_of(engine, model, table, new), expected)


@pytest.mark.parametrize("method", ["fast", "default"])
@pytest.mark.parametrize("weighted", [False, True])
def test_abod_keeps_its_digits_beside_near_twins_and_far_rows(engine, method, weighted):
    table, new = make_table("plain64", 30, 3), np.full((1, 3), 1e7)
    table[1] = table[0] + 1e-9
    found = scores_of(engine, ABOD(method=method, weighted=weighted), table, new)
    assert_scores(found, BruteScores(table, new, 5).abod(method, weighted), rtol=1e-6)


def test_unweighted_abod_over_all_rows_is_pyods():
    theirs = pytest.importorskip("pyod.models.abod").ABOD(method="default")
    table = make_table("plain64", 20, 3)[[*range(20), 0, 0, 7]]
    ours = ABOD(method="default", weighted=False)
    assert_allclose(ours.fit(table).decision_scores_, theirs.fit(table).decision_scores_)


def test_abod_with_duplicates_is_finite_and_finds_the_outlier(engine):
    model = ABOD(10, weighted=False).fit(engine.put(with_duplicates()))
    scores = to_host(model.decision_scores_)
    assert np.isfinite(scores).all()
    assert scores.argmax() == 330
    assert scores[330] == pytest.approx(-3.2132e-7, rel=1e-4)
    assert to_host(model.labels_).sum() == 33


def test_a_row_without_a_pair_takes_the_lowest_score():
    table = np.array([[0.0, 0], [1, 0], [1, 0], [1, 0], [0, 3]])
    with pytest.warns(GpudmWarning, match="n_neighbors is 2"):
        model = ABOD(2).fit(table)
    assert model.decision_scores_.min() == pytest.approx(min(-angle_variance(x, table, True) for x in table))
    assert model.decision_function(np.array([[0.0, 3]])) == model.decision_scores_.min() < 0
    with pytest.warns(GpudmWarning):
        model = ABOD(1).fit(np.array([[0.0], [1], [3]]))
    assert_array_equal(model.decision_scores_, 0)


def test_cof_follows_the_nearest_path_and_scores_new_rows_against_the_training_rows(engine):
    rng = np.random.default_rng(0)
    table, new = rng.normal(size=(300, 2)), rng.normal(size=(40, 2)) + 100
    model = COF(10)
    training, together = scores_of(engine, model, table, new)
    assert training[:3] == pytest.approx([1.11232, 1.0533, 1.23877], abs=1e-5)
    assert [together.min(), together.max(), together[0]] == pytest.approx([90.38, 93.01, 90.889], abs=5e-3)
    assert to_host(model.predict(engine.put(new))).all()


@every_score
def test_memory_grows_with_the_lists_alone(detector):
    table = np.random.default_rng(0).normal(size=(5000, 2))
    detector(5).fit(table).decision_function(table)  # compiles
    tracemalloc.start()
    detector(5).fit(table).decision_function(table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 << 20


@every_score
def test_a_new_row_scores_the_same_alone_in_a_crowd_and_in_blocks(engine, detector):
    table = make_table("plain64", 150, 3)
    crowd = table[3] + make_table("plain64", 200, 3, seed=1) * 0.05
    new = np.vstack([table[:2], [[1e6, 0, 0]], crowd, crowd[:1]])
    model = detector(6)
    together = scores_of(engine, model, table, new)[1]
    alone = [to_host(model.decision_function(engine.put(new[[row]])))[0] for row in (0, 2, 3, 203)]
    assert_allclose(alone, together[[0, 2, 3, 203]], rtol=1e-9)
    assert_allclose(to_host(model.decision_function(ArrayRows(engine.put(new), 70))), together, rtol=1e-9)


@pytest.mark.parametrize("detector", [COF, INFLO, ODIN])
@pytest.mark.parametrize("unit", [1e-200, 1e-12, 1e200])
def test_units_change_nothing(engine, detector, unit):
    table, new = split("plain64", 60, 3)
    assert_scores(
        scores_of(engine, detector(5), table * unit, new * unit), scores_of(engine, detector(5), table, new)
    )


@pytest.mark.parametrize("method", ["fast", "default"])
def test_abod_goes_as_the_units_fourth_power_or_refuses(engine, method):
    table, new = split("plain64", 40, 3)
    plain = scores_of(engine, ABOD(method=method), table, new)
    for unit in (1e-60, 1e60):
        found = scores_of(engine, ABOD(method=method), table * unit, new * unit)
        assert_scores([scores * unit**4 for scores in found], plain)
    for extreme in (table * 1e-90, table * 1e90, np.vstack([table, table * 1e-100])):
        with pytest.raises(InputError, match="leaves float64"):
            ABOD(method=method).fit(engine.put(extreme))


@every_score
def test_too_few_distinct_rows_are_refused(detector):
    with pytest.raises(InputError, match=r"only 9 distinct.*at most 8"):
        detector(20).fit(make_table("ties", 300, 2))


def test_abod_over_all_rows_needs_an_angle():
    with pytest.raises(InputError, match="3 distinct rows, but the table has 2"):
        ABOD(method="default").fit(np.eye(2).repeat(9, axis=0))


def test_a_sweep_searches_once_and_changes_no_score(engine):
    table = engine.put(make_table("ties", 300, 5))

    def sweep():
        return [kind(k) for kind in (KNNDistance, LOF, COF, INFLO, ODIN, ABOD) for k in (3, 10)]

    together = sweep()
    with mock.patch.object(Search, "nearest", autospec=True, side_effect=Search.nearest) as search:
        with share_work(together):
            for model in together:
                model.fit(table)
        assert search.call_count == 1
    for shared, alone in zip(together, sweep(), strict=True):
        assert_array_equal(to_host(shared.decision_scores_), to_host(alone.fit(table).decision_scores_))
