import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.metrics import roc_auc_score

from gpudm.backend import to_host
from gpudm.core.sharing import share_work
from gpudm.errors import GpudmWarning, InputError
from gpudm.outlier.distance import _loci_scans, loci
from gpudm.outlier.distance.loci import LOCI
from gpudm.plots import loci_plot
from tests.support import distance_oracles as oracles
from tests.support.reference import expected, read_elki


def sample(n=70, whole=False):
    rng = np.random.default_rng(0)
    table = rng.normal(size=(n, 2)) * rng.choice([1, 4], size=(n, 1))
    table[3] = 30
    return (np.round(table) if whole else table) + 1e9


@pytest.mark.parametrize(("whole", "alpha"), [(False, 0.5), (True, 0.5), (True, 0.3), (True, 1)])
def test_every_radius_is_tried(whole, alpha):
    table, new = np.split(sample(80, whole), [70])
    new[0] += 1e4
    model, distances = LOCI(alpha, n_min=8).fit(table), cdist(table, table)
    scores = oracles.loci(distances, distances, alpha=alpha, n_min=8)
    assert_allclose(model.decision_scores_, scores, atol=1e-12)
    assert_array_equal(model.labels_, scores > 3)
    positive = scores > 0
    assert_allclose(model.mdef_[positive] / model.sigma_mdef_[positive], scores[positive])
    scores = oracles.loci(distances, cdist(new, table), alpha=alpha, n_min=8, is_new=True)
    assert_allclose(model.decision_function(new), scores, atol=1e-12)


def test_a_set_of_radii(engine):
    table, new = np.split(sample(80, whole=True), [70])
    model, distances = LOCI(n_radii=9).fit(engine.put(table)), cdist(table, table)
    scores = to_host(model.decision_scores_)
    assert_allclose(scores, oracles.loci(distances, distances, radii=model.radii_), atol=1e-12)
    assert np.argmax(scores) == 3
    scores = oracles.loci(distances, cdist(new, table), radii=model.radii_, is_new=True)
    assert_allclose(to_host(model.decision_function(engine.put(new))), scores, atol=1e-12)


def test_sums_too_large_for_float64_go_in_parts(monkeypatch):
    table = sample()
    whole = LOCI(n_radii=9).fit(table).decision_scores_
    monkeypatch.setattr(_loci_scans, "_EXACT_SUM", 70 * 128)
    monkeypatch.setattr(_loci_scans, "_LIMB", 128)
    assert_array_equal(LOCI(n_radii=9).fit(table).decision_scores_, whole)


@pytest.mark.parametrize("n_radii", ["all", 9])
def test_other_proximities(n_radii):
    table, new = np.split(sample(80, whole=True), [70])
    plain = LOCI(n_radii=n_radii, metric="manhattan").fit(table)
    model = LOCI(n_radii=n_radii, metric="precomputed").fit(cdist(table, table, "cityblock"))
    assert_array_equal(model.decision_scores_, plain.decision_scores_)
    assert_array_equal(model.decision_function(cdist(new, table, "cityblock")), plain.decision_function(new))


@pytest.mark.parametrize("n_radii", ["all", 9])
def test_a_row_without_a_radius_takes_the_largest_score(n_radii):
    table = sample()
    with pytest.warns(GpudmWarning, match=r"row\(s\) have fewer than n_min=20"):
        model = LOCI(r_max=5, n_radii=n_radii).fit(table)
    scores = oracles.loci(*[cdist(table, table)] * 2, r_max=5, radii=model.radii_)
    assert_array_equal(np.isnan(model.mdef_), np.isnan(scores))
    assert_allclose(model.decision_scores_, np.nan_to_num(scores, nan=np.nanmax(scores)), atol=1e-12)
    assert model.decision_function(table[:1] + 99) == model.decision_scores_.max()
    with pytest.raises(InputError, match="Raise r_max"):
        LOCI(r_max=1e-3, n_radii=n_radii).fit(table)
    assert not LOCI(n_radii=n_radii).fit(np.ones((30, 2))).decision_scores_.any()


def test_size_limits(monkeypatch):
    with pytest.raises(InputError, match=r"at most 4,000 rows.*use lof"):
        LOCI(n_radii="all").check_shape(4001, 2)
    with pytest.raises(InputError, match="Lower n_min, or use knn_distance"):
        LOCI().check_shape(19, 2)
    monkeypatch.setattr(loci, "MOST_EXACT_ROWS", 50)
    with pytest.warns(GpudmWarning, match="exact up to 50 rows"):
        assert len(LOCI().fit(sample()).radii_) == 48


def test_a_sweep_over_k_scans_once():
    table, models = sample(), [LOCI(k=1), LOCI(k=3)]
    with share_work(models):
        loose, strict = (model.fit(table) for model in models)
    assert loose._scan is strict._scan
    assert loose.labels_.sum() > strict.labels_.sum() > 0


@pytest.mark.parametrize("n_radii", ["all", 9])
def test_the_plot_shows_the_counts(n_radii):
    table = sample(whole=True)
    model, distances = LOCI(n_radii=n_radii).fit(table), cdist(table, table)
    for index, row in ((None, 3), (10, 10)):
        radii, count, mean, deviation = oracles.loci_curve(distances, distances[row], radii=model.radii_).T
        assert_allclose(model.curve(index)["deviation"], deviation)
    theirs, ours = loci_plot(model, 10).axes[0].lines
    assert_allclose([*ours.get_data(), theirs.get_ydata()], [radii, count, mean])
    assert set(model.findings()["loci"]["row"]) == {3}
    assert loci_plot(model.findings()["loci"]).axes
    with pytest.raises(InputError, match="index is 70"):
        loci_plot(model, 70)


@pytest.mark.filterwarnings("ignore::gpudm.errors.GpudmWarning")
def test_elkis_values(reference_data):
    entry = reference_data, "clusters/3clusters-and-noise-2d.csv", "loci"
    table, labels = read_elki(reference_data / entry[1])
    scores = LOCI(r_max=0.5).fit(table).decision_scores_
    expected(*entry, "score_at_row").check(scores[145])
    expected(*entry, "roc_auc").check(roc_auc_score(labels == "Noise", scores))
