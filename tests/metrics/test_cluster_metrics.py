import numpy as np
import pytest
import sklearn.metrics as theirs
from numpy.testing import assert_allclose

from gpudm import use_precision
from gpudm.backend import to_host
from gpudm.errors import InputError, UndefinedMetricError
from gpudm.metrics import ari, davies_bouldin, nmi, purity, silhouette, silhouette_samples
from tests.support import oracles
from tests.support.tables import make_table, with_fill_values


@pytest.mark.parametrize(
    "kind", ["plain32", "offset", "far_groups32", "far_groups64", "ties", "equal_rows", "constant", "huge32"]
)
@pytest.mark.parametrize(("precision", "error"), [("auto", 1e-5), ("float64", 2e-9)])
def test_silhouette_against_brute_force(engine, kind, precision, error):
    table = make_table(kind, 500, 7)
    labels = np.where(np.arange(500) % 11 == 0, -1, np.argsort(np.argsort(table[:, 0])) // 90 * 3)
    expected = oracles.silhouette_samples(oracles.distances(table, table), labels)
    with use_precision(precision):
        widths = to_host(silhouette_samples(engine.put(table), engine.put(labels)))
    assert_allclose(widths, expected, rtol=0, atol=error)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan", "chebyshev"])
@use_precision("float64")
def test_silhouette_metrics_and_text_labels(engine, metric):
    table = make_table("plain64", 300, 7)
    labels = np.where(table[:, 0] > 0.5, "high", np.where(table[:, 1] > 0, "north", "south"))
    assert silhouette(engine.put(table), labels, metric=metric) == pytest.approx(
        theirs.silhouette_score(table, labels, metric=metric), abs=1e-9
    )


def test_noise_scores_zero_and_is_no_cluster(engine):
    rng = np.random.default_rng(0)
    table = engine.put(
        np.vstack([rng.normal(size=(100, 2)), rng.normal(size=(100, 2)) + 10, rng.uniform(-30, 40, (50, 2))])
    )
    assert silhouette(table, np.repeat([0, 1, -1], [100, 100, 50])) == pytest.approx(0.69930, abs=1e-5)
    for metric in (silhouette, davies_bouldin):
        with pytest.raises(UndefinedMetricError, match="1 cluster"):
            metric(table, np.repeat([0, -1], [200, 50]))


def test_fill_values_in_every_row_hide_no_distance(engine):
    table, labels = make_table("plain32", 300, 5), np.arange(300) % 6
    table[:, 3] += 9 * (labels // 3)
    table[np.arange(300), labels % 3] = 9.97e36
    expected = oracles.silhouette_samples(oracles.distances(table, table), labels).mean()
    assert silhouette(engine.put(table), labels) == pytest.approx(expected, abs=2e-5)


def test_davies_bouldin_beside_a_cluster_of_huge_values(engine):
    table = with_fill_values(1000, 5, 1e20, np.float64)
    labels = np.where(table[:, 0] > 1e9, 2, table[:, 1] > 0)
    expected = theirs.davies_bouldin_score(table[600:], labels[600:]) * 2 / 3
    assert davies_bouldin(engine.put(table), labels) == pytest.approx(expected)


def test_singletons_score_zero(engine):
    assert_allclose(
        to_host(silhouette_samples(engine.put([[0], [1], [5], [20]]), [0, 0, 2, 7])), [0.8, 0.75, 0, 0]
    )


def test_a_sampled_silhouette_is_the_samples_own():
    table = make_table("plain64", 300, 2)
    labels, chosen = table[:, 0] > 0, np.random.default_rng(4).choice(300, 50, replace=False)
    expected = theirs.silhouette_score(table[chosen], labels[chosen])
    assert silhouette(table, labels, sample_size=50, random_state=4) == pytest.approx(expected)


def test_more_pairs_than_int32_holds(engine):
    if engine.body == "portable":
        pytest.skip("two billion pairs are for the tuned bodies")
    table = make_table("plain32", 46_400, 7)
    labels = (table[:, 0] > 0).astype(int)
    last = oracles.distances(table[-1:], table)[0]
    own = labels == labels[-1]
    within, between = last[own].sum() / (own.sum() - 1), last[~own].mean()
    width = to_host(silhouette_samples(engine.put(table), labels))[-1]
    assert width == pytest.approx((between - within) / max(within, between), abs=2e-5)


@pytest.mark.parametrize(("offset", "unit"), [(0, 1), (1e6, 1), (0, 1e-12), (0, 1e200)])
def test_davies_bouldin_ignores_noise_shifts_and_units(engine, offset, unit):
    table = make_table("plain64", 400, 7)
    labels = np.where(table[:, 2] > 1.5, -1, (table[:, 0] > 0) + 2 * (table[:, 1] > 0))
    expected = theirs.davies_bouldin_score(table[labels >= 0], labels[labels >= 0])
    assert davies_bouldin(engine.put(table * unit + offset), labels) == pytest.approx(expected, rel=1e-8)


def test_davies_bouldin_is_undefined_for_clusters_with_one_centre():
    with pytest.raises(UndefinedMetricError, match="same centre"):
        davies_bouldin([[-1], [1], [-5], [5]], [0, 0, 1, 1])


@pytest.mark.parametrize("seed", range(4))
def test_agreement_as_in_scikit_learn(engine, seed):
    rng = np.random.default_rng(seed)
    truth = rng.integers(-1, 3 + 40 * seed, 400) * 10**seed
    labels = np.where(rng.random(400) < 0.5, truth, rng.integers(5, size=400))
    pair = engine.put(truth), engine.put(labels)
    assert ari(*pair) == pytest.approx(theirs.adjusted_rand_score(truth, labels))
    for average in ("arithmetic", "geometric"):
        assert nmi(*pair, average_method=average) == pytest.approx(
            theirs.normalized_mutual_info_score(truth, labels, average_method=average)
        )


def test_a_worked_example():
    truth, labels = list("AAABBCCCBC"), [0] * 5 + [1] * 3 + [2] * 2
    assert [purity(truth, labels), ari(truth, labels), nmi(truth, labels)] == pytest.approx(
        [0.7, 0.3525, 0.5794], abs=1e-4
    )


def test_large_counts(engine):
    index = np.arange(1_000_000, dtype=np.int32)
    pair = engine.put(index % 2), engine.put(np.where(index % 10 < 2, 1 - index % 2, index % 2))
    assert [ari(*pair), nmi(*pair)] == pytest.approx([0.359999360, 0.278071905], abs=1e-9)


def test_constant_labellings():
    assert [nmi([1, 1, 1], [4, 4, 4]), nmi([1, 1, 1], [0, 1, 2]), ari([1, 1], [0, 0])] == [1, 0, 1]


@pytest.mark.parametrize(
    ("labels", "message"),
    [([0, 1], "2 values for 3 rows"), ([0, np.nan, 1], "row 1"), (["a", None, "b"], "missing")],
)
def test_bad_labels_are_refused(labels, message):
    with pytest.raises(InputError, match=message):
        nmi([0, 1, 1], labels)
