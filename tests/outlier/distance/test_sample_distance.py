import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from gpudm.backend import to_host
from gpudm.core import ArrayRows
from gpudm.outlier import SampleDistance
from gpudm.outlier.distance.sample_distance import _Samples
from tests.support.orders import FAULTS, orders


def fitted(table):
    return SampleDistance(contamination="auto", random_state=0).fit(table)


def test_distances_are_to_each_samples_nearest_other_row(engine):
    table = np.random.default_rng(0).normal(size=(40, 3))
    samples, own = _Samples.drawn(table, np.arange(40), 4, 5, np.random.default_rng(0))
    distances = np.stack([cdist(table, samples.rows[nth::5], "cityblock") for nth in range(5)])
    assert_allclose(own, np.where(distances > 0, distances, np.inf).min(axis=2).mean(axis=0))
    new = to_host(samples.mean_distances(engine.put(table)))
    assert_allclose(new, distances.min(axis=2).mean(axis=0))


def test_each_kind_of_fault_in_a_mixed_table_leads_the_list_and_is_flagged_in_new_rows():
    model = fitted(orders(0))
    assert set(np.argsort(-model.decision_scores_)[: len(FAULTS)]) == set(range(len(FAULTS)))
    flags = model.predict(orders(1))
    assert flags[: len(FAULTS)].all() and flags[len(FAULTS) :].mean() < 0.01


def test_a_missing_value_is_no_evidence():
    table = orders(0)
    has_gap, scores = table.isna().any(axis=1), fitted(table).decision_scores_
    assert np.quantile(scores[has_gap], 0.95) < np.quantile(scores[~has_gap], 0.98)
    assert not fitted(table.dropna()).predict(table[has_gap]).any()


def test_a_group_of_equal_outliers_does_not_vouch_for_itself():
    table = np.random.default_rng(0).normal(size=(1000, 5))
    table[:80] = 6
    flags = fitted(table).labels_
    assert flags[:80].all() and flags[80:].mean() < 0.01


def test_unit_vectors_that_belong_to_none_of_many_topics():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(40, 96))[rng.integers(40, size=1500)] + 0.7 * rng.normal(size=(1500, 96))
    table[:10] = rng.normal(size=(10, 96))
    scores = fitted(table / np.linalg.norm(table, axis=1)[:, None]).decision_scores_
    assert np.count_nonzero(np.argsort(-scores)[:10] < 10) >= 9


@pytest.mark.parametrize(("shift", "scale"), [(1e6, 1), (0, 1e-200), (0, 1e200)])
def test_units_do_not_matter(shift, scale):
    table = np.random.default_rng(0).lognormal(size=(300, 3))
    assert_allclose(fitted(table * scale + shift).decision_scores_, fitted(table).decision_scores_, atol=1e-6)


def test_a_long_table_scores_the_same_in_blocks():
    table = np.random.default_rng(0).normal(size=(10_500, 2))
    model = SampleDistance(n_samples=2, random_state=0)
    assert_allclose(model.fit(table).decision_scores_, model.fit(ArrayRows(table, 4000)).decision_scores_)


def test_constant_and_empty_columns_and_categories_alone():
    assert not fitted(np.c_[np.ones(30), np.full(30, np.nan)]).decision_scores_.any()
    table = pd.DataFrame({"colour": ["mauve", *["red", "green", "blue"] * 100]})
    assert np.flatnonzero(fitted(table).labels_).tolist() == [0]


@pytest.mark.parametrize("shape", [(12, 4), (30, 12), (60, 1)])
def test_a_wild_value_in_a_small_table(shape):
    table = np.random.default_rng(0).normal(size=shape)
    table[0, 0] = 50
    assert np.flatnonzero(fitted(table).labels_).tolist() == [0]
