import bz2
import zlib

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.spatial.distance import cdist
from sklearn import covariance, decomposition
from sklearn.metrics import roc_auc_score

from gpudm.core import ArrayRows
from gpudm.errors import GpudmWarning, InputError
from gpudm.outlier.distance.collective import CollectiveOutlier
from gpudm.outlier.isolation_forest import IsolationForest
from gpudm.outlier.statistical.compression import CompressionOutlier
from gpudm.outlier.statistical.contextual import ContextualOutlier
from gpudm.outlier.statistical.deviation import DeviationOutlier
from gpudm.outlier.statistical.grubbs import Grubbs
from gpudm.outlier.statistical.hbos import HBOS
from gpudm.outlier.statistical.mahalanobis import Mahalanobis
from gpudm.outlier.statistical.pca_outlier import PCAOutlier
from gpudm.outlier.statistical.zscore import ZScore
from tests.outlier.neighbors.test_published_neighbors import adbench_splits, pyod_splits
from tests.support.reference import expected, read_outliers

RNG = np.random.default_rng(0)
TABLE, NEW = np.split(RNG.standard_t(4, size=(340, 5)) @ RNG.normal(size=(5, 5)), [300])
NEW = 2 * NEW
UNIT_FREE = [
    ZScore(),
    Mahalanobis(),
    Grubbs(columns=1),
    CompressionOutlier(reference_size=50, random_state=0),
    ContextualOutlier(context=0),
]
ON_BLOCKS = [
    *UNIT_FREE,
    HBOS(),
    PCAOutlier(),
    DeviationOutlier(),
    IsolationForest(n_estimators=3, random_state=0),
]


def scores(model, table):
    return model.fit(table).decision_scores_


@pytest.mark.parametrize("repeats", [1, 12], ids=["narrow", "wide"])
def test_zscore(repeats):
    table = np.tile(TABLE, repeats)
    z = np.abs(stats.zscore(table)).max(axis=1)
    assert_allclose(scores(model := ZScore(), table), z)
    assert_array_equal(model.labels_, z > 3)
    assert_allclose(model.decision_function(2 * table), np.abs(stats.zmap(2 * table, table)).max(axis=1))


def grubbs_flags(values, alpha):
    left = np.arange(len(values))
    while (n := len(left)) > 2 and np.ptp(values[left]):
        z, t = np.abs(stats.zscore(values[left], ddof=1)), stats.t.isf(alpha / (2 * n), n - 2)
        if z.max() <= (n - 1) / np.sqrt(n) * np.sqrt(t**2 / (n - 2 + t**2)):
            break
        left = np.delete(left, z.argmax())
    return ~np.isin(np.arange(len(values)), left)


@pytest.mark.parametrize(
    "values",
    [
        np.array([199.31, 199.53, 200.19, 200.82, 201.92, 201.95, 202.18, 245.57]),
        TABLE[:, 0] ** 3,
        np.r_[TABLE[:, 1], 1e18, -1e9, 90, 90],
        np.r_[np.ones(20), 5],
        3.0 ** np.arange(40),
        np.linspace(0, 1, 30),
    ],
)
def test_grubbs(values):
    model = Grubbs(alpha=0.1).fit(values[:, None])
    assert_allclose(model.decision_scores_, np.abs(stats.zscore(values, ddof=1)), atol=1e-12)
    assert_array_equal(model.labels_, grubbs_flags(values, 0.1))
    assert not np.any(model.predict(values[:, None]) > model.labels_)


def test_mahalanobis():
    theirs, model = covariance.EmpiricalCovariance().fit(TABLE), Mahalanobis().fit(TABLE)
    assert_allclose(model.decision_scores_**2, theirs.mahalanobis(TABLE))
    assert_allclose(model.decision_function(NEW) ** 2, theirs.mahalanobis(NEW))
    assert_array_equal(model.labels_, theirs.mahalanobis(TABLE) > stats.chi2.isf(0.025, 5))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_constant_and_collinear_columns_add_nothing_to_mahalanobis(dtype):
    wider = np.c_[TABLE, TABLE[:, 0] + TABLE[:, 1] + 100, TABLE[:, 2], np.full(300, 0.1)].astype(dtype)
    plain, model = Mahalanobis().fit(TABLE), Mahalanobis().fit(wider)
    assert_allclose(model.decision_scores_, plain.decision_scores_, rtol=1e-3)
    assert (model.rank_, model.threshold_) == (5, plain.threshold_)


def test_hbos_is_pyods_away_from_the_edges():
    table = np.c_[TABLE, np.full(300, 2.0)]
    new = np.c_[NEW, np.full(40, 2.01)]
    costs = 0
    for known, asked in zip(table.T, np.r_[table, new].T, strict=True):
        density, edges = np.histogram(known, 7, density=True)
        beyond = np.maximum(edges[0] - asked, asked - edges[-1]) > 0.3 * (edges[1] - edges[0])
        costs -= np.log2(np.where(beyond, density.min(), density[np.digitize(asked, edges[1:-1])]) + 0.2)
    model = HBOS(n_bins=7, alpha=0.2, tol=0.3).fit(table)
    assert_allclose(np.r_[model.decision_scores_, model.decision_function(new)], costs)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_value_on_an_edge_is_scored_in_the_bin_that_counted_it(dtype):
    values = np.repeat([0, 3, 7, 10], [1, 90, 8, 1])
    found = scores(HBOS(), (values[:, None] / 10 + 1.1).astype(dtype))
    assert_allclose(found, -np.log2(np.bincount(values)[values] / 10 + 0.1), atol=1e-5)


def exception_set(table, most):
    def factor(removed):
        left = np.delete(table, removed, axis=0)
        return len(left) * (table.var(axis=0).sum() - left.var(axis=0).sum())

    chosen = []
    while len(chosen) < most:
        left = np.delete(np.arange(len(table)), chosen)
        furthest = left[np.sum((table[left] - table[left].mean(axis=0)) ** 2, axis=1).argmax()]
        if factor([*chosen, furthest]) <= factor(chosen):
            break
        chosen.append(furthest)
    return [factor([row]) for row in range(len(table))], sorted(chosen)


@pytest.mark.parametrize("max_size", [None, 7, 300])
@pytest.mark.parametrize("table", [np.tile(TABLE, 8), np.tile(TABLE[:100], (3, 1)), TABLE[:, :1]])
def test_deviation(table, max_size):
    factors, chosen = exception_set(table, max_size or len(table) / 10)
    model = DeviationOutlier(max_size=max_size).fit(table)
    assert_allclose(model.decision_scores_, factors, atol=1e-8)
    assert np.flatnonzero(model.labels_).tolist() == chosen


@pytest.mark.parametrize("n_components", [1, 3, 0.9])
def test_pca_outlier(n_components):
    theirs, model = (
        decomposition.PCA(n_components).fit(TABLE),
        PCAOutlier(n_components=n_components).fit(TABLE),
    )
    for table, found in (TABLE, model.decision_scores_), (NEW, model.decision_function(NEW)):
        assert_allclose(
            found, np.linalg.norm(table - theirs.inverse_transform(theirs.transform(table)), axis=1)
        )


def test_pca_outlier_without_centring():
    axes = np.linalg.svd(table := TABLE + 3)[2]
    assert_allclose(
        scores(PCAOutlier(n_components=2, center=False), table), np.linalg.norm(table @ axes[2:].T, axis=1)
    )


def test_pca_outlier_never_ranks_rounding_errors():
    assert PCAOutlier(n_components=0.9999999).fit(TABLE).n_components_ == 4
    with pytest.warns(GpudmWarning, match="all score 0"):
        model = PCAOutlier(n_components=2).fit(TABLE[:, :2] @ TABLE[:2] + 50)
    assert not model.decision_scores_.any()
    assert_array_equal(model.predict(np.r_[NEW[:1, :2] @ TABLE[:2], NEW[:1]] + 50), [0, 1])


def lz78_bits(reference, row):
    """Symbol by symbol: each keeps a share of the leaves that are still possible. A column has 5 symbols."""
    phrases, phrase, bits = set(), (), 0
    for symbol in reference:
        if (phrase := (*phrase, symbol)) not in phrases:
            phrases.add(phrase)
            phrase = ()

    def leaves(prefix):
        return 1 + 4 * sum(one[: len(prefix)] == prefix for one in phrases)

    for column, symbol in enumerate(row):
        possible = sum(leaves((*phrase, other)) for other in range(5 * column, 5 * column + 5))
        bits += np.log2(possible / leaves(phrase := (*phrase, symbol)))
        phrase = phrase if phrase in phrases else ()
    return bits


@pytest.mark.parametrize("codec", ["lz78", "gzip", "bz2"])
def test_compression(codec):
    table, packers = TABLE[:90], {"gzip": zlib, "bz2": bz2}
    model = CompressionOutlier(codec=codec, n_bins=4, reference_size=60, random_state=0).fit(table)
    bins = [np.digitize(values, np.histogram_bin_edges(values, 4)[1:-1]) for values in table.T]
    symbols = np.transpose(bins) + 5 * np.arange(5)

    def bits(at):
        text, row = symbols[np.setdiff1d(model.reference_rows_, at)].ravel().tolist(), symbols[at].tolist()
        if codec == "lz78":
            return lz78_bits(text, row)
        return 8 * (
            len(packers[codec].compress(bytes(text + row))) - len(packers[codec].compress(bytes(text)))
        )

    assert_allclose(model.decision_scores_, [bits(at) for at in range(90)])


def test_compression_finds_a_rare_combination_of_categories():
    frame = pd.DataFrame([list("abcdef"), list("uvwxyz")] * 200 + [list("avcxez")])
    found = scores(model := CompressionOutlier(), frame)
    assert found[-1] > found[:-1].max()
    assert model.decision_function(pd.DataFrame([list("??????")]))[0] >= found[-1]


def test_a_tie_among_the_strangest_is_not_passed_over():
    table = np.random.default_rng(0).normal(size=(120, 2))
    table[50] = 30
    model = CollectiveOutlier().fit(table)
    assert model.labels_[50] == 1
    assert_array_equal(model.labels_, model.decision_scores_ == model.decision_scores_.max())
    assert_array_equal(model.labels_, model.decision_scores_ > model.threshold_)
    with pytest.warns(GpudmWarning, match=f"No row is flagged.*top_n={model.labels_.sum()} "):
        assert not CollectiveOutlier(contamination=0.1).fit_predict(table).any()


def test_a_context_scores_new_rows_only_if_its_detector_does():
    with pytest.raises(AttributeError, match="ContextualOutlier cannot score new rows"):
        ContextualOutlier(context=0, detector="rof").predict(np.eye(2))


def test_a_categorical_context():
    frame = pd.DataFrame({"shop": ["a", "b", "c"] * 99 + ["d"] * 3, "x": TABLE[:, 0], "y": TABLE[:, 1]})
    frame.loc[frame.shop == "b", "x"] += 50
    with pytest.warns(GpudmWarning, match="3 of 300 rows"):
        model = ContextualOutlier(context="shop", behavior="x").fit(frame)
    z = frame.groupby("shop").x.transform(stats.zscore).abs().to_numpy(copy=True)
    z[-3:] = np.abs(stats.zscore(frame.x))[-3:]
    assert_allclose(model.decision_scores_, z)
    assert_array_equal(model.labels_, z > 3)
    new = pd.DataFrame({"shop": ["a", "b", "new"], "x": 50.0, "y": 0.0})
    assert_array_equal(model.predict(new), [1, 0, 0])
    numbered = np.c_[np.arange(297) % 3, frame.x[:297]]
    assert_allclose(scores(ContextualOutlier(context=0, categorical=True), numbered), z[:297])


def test_a_numeric_context_within_a_categorical_one():
    def residuals(rows, known, first):
        nearest = cdist(rows[:, :2], known[:, :2]).argsort(axis=1)[:, first : first + 7]
        return rows[:, 2:] - known[nearest, 2:].mean(axis=1)

    model = ContextualOutlier(context=[0, 1], detector="mahalanobis", n_neighbors=7).fit(TABLE)
    theirs = covariance.EmpiricalCovariance().fit(known := residuals(TABLE, TABLE, 1))
    assert_allclose(model.decision_scores_**2, theirs.mahalanobis(known))
    assert_allclose(model.decision_function(NEW) ** 2, theirs.mahalanobis(residuals(NEW, TABLE, 0)))
    frame = (
        pd.DataFrame(np.r_[TABLE, TABLE[::-1] ** 2])
        .assign(shop=np.repeat(["a", "b"], 300))
        .rename(columns=str)
    )
    assert_allclose(
        scores(model.set_params(context=[0, 1, "shop"]), frame)[:300] ** 2, theirs.mahalanobis(known)
    )


@pytest.mark.parametrize(("window", "stride"), [(1, 1), (6, 1), (7, 3), (8, 8)])
def test_collective(window, stride):
    table = np.r_[TABLE[:60], np.zeros((40, 5)), TABLE[:22]]
    starts = np.arange(0, len(table) - window + 1, stride)
    windows, found = [table[at : at + window].ravel() for at in starts], np.zeros(len(table))
    for start in [*starts, len(table) - window]:
        distances = cdist([table[start : start + window].ravel()], windows)[0]
        rows = slice(start if start in starts else starts[-1] + window, start + window)
        found[rows] = np.maximum(found[rows], np.sort(distances[np.abs(starts - start) >= window])[2])
    assert_allclose(
        scores(model := CollectiveOutlier(window=window, stride=stride, n_neighbors=3), table), found
    )
    assert not hasattr(model, "decision_function")


@pytest.mark.parametrize("model", UNIT_FREE, ids=repr)
def test_shifts_and_units_change_nothing(model):
    plain = scores(model, TABLE)
    for moved in (TABLE + 1.7e9, TABLE * [1e-12, 1e9, 1, 3, 1e-5], TABLE * 1e200, TABLE * 1e-200):
        assert_allclose(scores(model, moved), plain, atol=1e-4)


@pytest.mark.filterwarnings("ignore::gpudm.errors.GpudmWarning")
@pytest.mark.parametrize("model", ON_BLOCKS, ids=repr)
def test_blocks_equal_rows_and_vast_values(model):
    assert_allclose(scores(model, ArrayRows(TABLE, 70)), scores(model, TABLE), atol=1e-9)
    assert not model.fit(np.full((40, 5), 0.1)).labels_.any()
    assert np.isfinite(scores(model, TABLE * 1e250)).all()
    model.fit(TABLE * 1e-40)
    assert np.isfinite(model.decision_function(NEW * 1e100)).all()


@pytest.mark.parametrize("detector", [ZScore, Mahalanobis])
def test_a_rare_category_is_no_measurement(detector):
    frame = pd.DataFrame(TABLE, columns=list("abcde")).assign(kind=["rare"] * 9 + ["usual"] * 291)
    with pytest.warns(GpudmWarning, match="1 column"):
        assert_array_equal(scores(detector(), frame), scores(detector(), TABLE))
    with pytest.raises(InputError, match="hbos"):
        detector().fit(frame[["kind"]])


@pytest.mark.parametrize("name", ["shuttle", "cover", "http"])
def test_mahalanobis_on_the_reference_data(reference_data, name):
    table, is_outlier = read_outliers(reference_data / (file := f"outliers/{name}.npz"))
    area = roc_auc_score(is_outlier, scores(Mahalanobis(), table))
    expected(reference_data, file, "mahalanobis", "roc_auc").check(area)


@pytest.mark.parametrize(
    "name",
    [
        "outlier-3d-3clusters.ascii",
        "cardio.mat",
        "mnist.mat",
        "shuttle.npz",
        "campaign.npz",
        "cover.npz",
        "http.npz",
    ],
)
def test_isolation_forest_on_the_reference_data(reference_data, name):
    table, is_outlier = read_outliers(reference_data / "outliers" / name)
    if name.endswith("ascii"):
        areas = [roc_auc_score(is_outlier, scores(IsolationForest(random_state=0), table))]
    else:
        areas, splits = [], (pyod_splits if name.endswith("mat") else adbench_splits)(table, is_outlier)
        for seed, (scaler, train, test, _, truth) in enumerate(splits):
            # On cover, the area of 100 trees varies from seed to seed by as much as the tolerance.
            model = IsolationForest(n_estimators=1000, random_state=seed).fit(scaler.fit_transform(train))
            areas.append(roc_auc_score(truth, model.decision_function(scaler.transform(test))))
    expected(reference_data, f"outliers/{name}", "isolation_forest", "roc_auc").check(np.mean(areas))
