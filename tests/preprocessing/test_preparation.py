"""Steps that change columns, against scikit-learn or the definition."""

import numpy as np
import pandas as pd
import pytest
import sklearn.decomposition
import sklearn.impute
import sklearn.preprocessing
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_selection import VarianceThreshold as TheirThreshold
from sklearn.linear_model import LinearRegression

from gpudm import preprocessing as steps
from gpudm.backend import to_host
from gpudm.backend.memory import memory_limit
from gpudm.core import ArrayRows
from gpudm.core.columns import Column
from gpudm.errors import InputError
from gpudm.preprocessing import PCA, OneHotEncoder, Preparation, SimpleImputer, StandardScaler
from tests.support.tables import make_table


def correlated(n, d):
    rng = np.random.default_rng(0)
    return rng.normal(size=(n, d)) * 0.8 ** np.arange(d) @ rng.normal(size=(d, d)) + 3


@pytest.mark.parametrize(("offset", "unit"), [(0, 1), (1e6, 1), (0, 1e-200), (0, 1e200)])
def test_scalers_ignore_shifts_and_units(engine, offset, unit):
    table = make_table("plain64", 300, 4)
    rows = ArrayRows(engine.put(table * unit + offset), block_rows=128)
    for scaler, expected in [
        (StandardScaler(), sklearn.preprocessing.scale(table)),
        (steps.MinMaxScaler(feature_range=[-1, 2]), sklearn.preprocessing.minmax_scale(table, (-1, 2))),
    ]:
        with memory_limit(20_000):  # several tiles
            scaled = scaler.fit_transform(rows)
        assert_allclose(to_host(scaled), expected, atol=1e-8)
        assert_allclose(to_host(scaler.inverse_transform(scaled)), table * unit + offset, rtol=1e-9)


@pytest.mark.parametrize("strategy", ["mean", "median", "most_frequent", "constant"])
def test_impute_as_in_scikit_learn(engine, strategy):
    table = make_table("plain64", 300, 4).round(1)
    table[table > 1] = np.nan
    assert_allclose(
        to_host(SimpleImputer(strategy=strategy).fit_transform(engine.put(table))),
        sklearn.impute.SimpleImputer(strategy=strategy).fit_transform(table),
    )


def test_constant_and_empty_columns_become_zero(engine):
    table = np.tile([0.1, np.nan], (301, 1))
    table[5, 0] = np.nan
    assert_array_equal(
        to_host(StandardScaler().fit_transform(SimpleImputer().fit_transform(engine.put(table)))), 0
    )


def test_a_column_that_varies_by_rounding_alone_becomes_exactly_zero(engine):
    table = np.where(np.arange(50) % 3, 0.1 + 0.2, 0.3)[:, None]
    assert_array_equal(to_host(StandardScaler().fit_transform(engine.put(table))), 0)


def test_infinity_is_not_a_missing_value():
    with pytest.raises(InputError, match="inf at row 1, column 0"):
        SimpleImputer().fit([[np.nan], [np.inf]])


def test_cluster_impute_takes_the_clusters_mean_else_the_columns(engine):
    nan = np.nan
    table = np.array([[0, 1, 5], [1, 3, 7], [2, nan, nan], [100, 10, nan], [101, nan, nan], [102, 14, nan]])
    filled = steps.ClusterImputer(n_clusters=2, random_state=0).fit_transform(engine.put(table))
    assert_allclose(to_host(filled)[:, 1:], [[1, 5], [3, 7], [2, 6], [10, 6], [12, 6], [14, 6]])


def test_one_hot_as_in_scikit_learn(engine):
    table = np.random.default_rng(0).integers(5, size=(200, 3)).astype(np.float32)
    new = table[:50] * 2
    expected = sklearn.preprocessing.OneHotEncoder(handle_unknown="ignore").fit(table).transform(new)
    found = OneHotEncoder().fit(ArrayRows(engine.put(table), block_rows=64)).transform(engine.put(new))
    assert_array_equal(to_host(found), expected.toarray())


def test_one_hot_keeps_the_commonest_and_leaves_other_columns_in_place():
    table = [[0.5, 7, 9], [0.6, 3, 9], [0.7, 7, 9], [0.8, 1, 9], [0.9, 3, 9]]
    encoder = OneHotEncoder(columns=[1], max_categories=2).fit(table)
    assert encoder.transform(table[2:]).tolist() == [[0.7, 0, 1, 9], [0.8, 0, 0, 9], [0.9, 1, 0, 9]]
    encoder = OneHotEncoder().fit(pd.DataFrame({"town": ["Ely", "Ayr"], "age": [3, 4]}))
    assert encoder.get_feature_names_out().tolist() == ["town=Ayr", "town=Ely", "age"]


def test_a_preparation_encodes_the_nominal_columns_alone():
    table = np.array([[0.5, 0], [0.6, 1]])
    assert Preparation([OneHotEncoder()]).fit(table).features is table
    columns = [Column("rate"), Column("town", "nominal", ("Ayr", "Ely"))]
    assert Preparation([OneHotEncoder()], columns).fit(table).features.tolist() == [[0.5, 1, 0], [0.6, 0, 1]]
    scaled = Preparation([StandardScaler()], columns)
    assert_allclose(scaled.fit(table).features, [[-1, 0], [1, 1]])
    with pytest.raises(InputError, match="'town' holds categories"):
        scaled.require_numbers()


def test_a_rare_category_is_not_scaled_up():
    table = np.c_[np.arange(100), np.arange(100) == 0]
    columns = [Column("age"), Column("town", "nominal", ("Ayr", "Ely"))]
    prepared = Preparation([OneHotEncoder(), StandardScaler()], columns).fit(table.astype(float))
    assert_allclose(prepared.features[0], [-49.5 / np.arange(100).std(), 0, 1])


def test_a_gap_becomes_a_category_of_its_own_or_the_commonest_rank():
    columns = [Column("town", "nominal", ("Ayr", "Ely")), Column("size", "ordinal", ("S", "M", "L"))]
    table = np.array([[0, 2], [np.nan, 2], [1, 0], [1, np.nan]])
    prepared = Preparation([SimpleImputer(), OneHotEncoder()], columns).fit(table)
    assert prepared.features.tolist() == [[1, 0, 0, 2], [0, 0, 1, 2], [0, 1, 0, 0], [0, 1, 0, 2]]
    assert [column.name for column in prepared.columns] == ["town=Ayr", "town=Ely", "town=(missing)", "size"]


def test_a_step_limited_to_named_columns_leaves_the_others_and_their_gaps_alone():
    frame = pd.DataFrame(correlated(40, 4), columns=list("abcd"))
    frame.loc[3, "a"] = np.nan
    pca = PCA(n_components=2, columns=["d", "b"]).fit(frame)
    assert pca.get_feature_names_out().tolist() == ["a", "pca0", "pca1", "c"]
    assert_array_equal(pca.transform(frame)[:, [0, 3]], frame[["a", "c"]])
    assert_allclose(pca.inverse_transform(pca.transform(frame)), frame)
    with pytest.raises(InputError, match="NaN at row 3, column 0"):
        PCA(columns=["a", "c"]).fit(frame)
    with pytest.raises(InputError, match=r"no column 'cc'.*Did you mean 'c'"):
        PCA(columns="cc").fit(frame)


@pytest.mark.parametrize(("shape", "count"), [((300, 8), 3), ((300, 8), 0.9), ((20, 60), 4), ((20, 60), 15)])
def test_projections_as_in_scikit_learn(engine, shape, count):
    table = correlated(*shape)
    pairs = [(PCA, sklearn.decomposition.PCA(count, svd_solver="full"))]
    if count >= 1:
        pairs += [(steps.TruncatedSVD, sklearn.decomposition.TruncatedSVD(count, algorithm="arpack"))]
    for kind, theirs in pairs:
        ours = kind(n_components=count).fit(ArrayRows(engine.put(table), block_rows=128))
        expected = theirs.fit_transform(table)
        assert_allclose(to_host(found := ours.transform(engine.put(table))), expected, atol=1e-7)
        assert_allclose(to_host(ours.inverse_transform(found)), theirs.inverse_transform(expected), atol=1e-7)
        for name in ("singular_values_", "explained_variance_", "explained_variance_ratio_"):
            assert_allclose(to_host(getattr(ours, name)), getattr(theirs, name), rtol=1e-7)


def test_pca_keeps_small_components_beside_epoch_seconds_and_in_any_units():
    table = correlated(2000, 4)
    table[:, 1] = 1.7e9 + np.random.default_rng(1).uniform(0, 3e8, 2000)
    expected = np.linalg.svd(table - table.mean(axis=0), compute_uv=False)
    for unit in (1, 1e-200, 1e200):
        assert_allclose(PCA().fit(table * unit).singular_values_ / unit, expected, rtol=1e-6)


@pytest.mark.parametrize("strategy", ["quantile", "uniform", "kmeans"])
@pytest.mark.parametrize("encode", ["ordinal", "onehot"])
def test_discretize_as_in_scikit_learn_and_in_tiny_units(strategy, encode):
    table, new = correlated(200, 3), 2 * correlated(50, 3) - 3
    theirs = sklearn.preprocessing.KBinsDiscretizer(
        7,
        strategy=strategy,
        encode=encode.replace("onehot", "onehot-dense"),
        quantile_method="averaged_inverted_cdf",
    )
    for unit in (1, 1e-12):
        ours = steps.KBinsDiscretizer(n_bins=7, strategy=strategy, encode=encode).fit(table * unit)
        assert_array_equal(ours.transform(new * unit), theirs.fit(table).transform(new))


@pytest.mark.parametrize("strategy", ["quantile", "uniform", "kmeans"])
def test_discretize_tells_the_values_of_a_lopsided_flag_apart(strategy):
    table = np.c_[np.arange(100) < 4, np.arange(100) >= 4, np.ones(100)].astype(float)
    bins = steps.KBinsDiscretizer(strategy=strategy).fit_transform(table)
    assert [len(set(column)) for column in bins.T] == [2, 2, 1]


@pytest.mark.parametrize(
    ("by", "expected"),
    [
        ("mean", [9, 9, 9, 22, 22, 22, 29, 29, 29]),
        ("median", [8, 8, 8, 21, 21, 21, 28, 28, 28]),
        ("boundary", [4, 4, 15, 21, 21, 24, 25, 25, 34]),
    ],
)
def test_bin_smoothing_of_three_bins_of_three(by, expected):
    prices = np.array([[4, 8, 15, 21, 21, 24, 25, 28, 34]]).T
    assert_allclose(steps.BinSmoother(n_bins=3, by=by).fit_transform(prices)[:, 0], expected)


def test_regression_steps_against_least_squares():
    table = correlated(200, 4)
    table[7, 1] += 50
    shifted = table + np.array([1e9, 0, 0, 0])
    smoothed = steps.RegressionSmoother(target=1, predictors=[0, 3]).fit_transform(shifted)
    fit = LinearRegression().fit(table[:, [0, 3]], table[:, 1]).predict(table[:, [0, 3]])
    assert_allclose(smoothed[:, 1], fit, atol=1e-5)
    assert_array_equal(smoothed[:, [0, 2, 3]], shifted[:, [0, 2, 3]])

    reducer, others = steps.RegressionReducer(target=1).fit(table), table[:, [0, 2, 3]]
    theirs = LinearRegression().fit(others, table[:, 1])
    assert_allclose([*reducer.coef_, reducer.intercept_], [*theirs.coef_, theirs.intercept_])
    assert_array_equal(reducer.transform(table), others)
    expected = np.where(np.arange(200) == 7, table[:, 1], theirs.predict(others))
    assert_allclose(reducer.restore_training(others)[:, 1], expected)


def test_variance_threshold_as_in_scikit_learn_and_in_tiny_units():
    table = np.c_[correlated(50, 5), np.ones(50)]
    for threshold in (0, 2.0):
        expected = TheirThreshold(threshold).fit_transform(table)
        assert_array_equal(steps.VarianceThreshold(threshold=threshold).fit_transform(table), expected)
    assert steps.VarianceThreshold().fit(table * 1e-200).get_support().tolist() == [True] * 5 + [False]


def test_tree_selection_keeps_the_columns_that_decide_the_class():
    table = np.random.default_rng(0).normal(size=(300, 6))
    selector = steps.TreeFeatureSelector().fit(table, (table[:, 1] > 0) & (table[:, 4] > -0.5))
    assert_array_equal(selector.transform(table), table[:, [1, 4]])


@pytest.mark.parametrize("codec", ["gzip", "bz2"])
def test_compression_gives_everything_back(codec):
    table = np.tile([0.1, np.nan, -0.0], (500, 1)).astype(np.float32)
    packed = steps.compress(table, codec)
    assert packed.restore().tobytes() == table.tobytes()
    assert packed.ratio == pytest.approx(table.nbytes / len(packed.data), rel=0.05)
    frame = pd.DataFrame({"id": ["007", None], "age": [1.5, 2]}, index=[4, 9])
    pd.testing.assert_frame_equal(steps.compress(frame, codec).restore(), frame)


PLACES = pd.DataFrame(
    {
        "street": list("abcd"),
        "city": ["Ayr", "Ely", "Pau", None],
        "country": list("UUFF"),
        "age": [9, 18, 70, -1],
    }
)


@pytest.mark.parametrize(
    ("settings", "column", "expected"),
    [
        ({"mapping": {"Ayr": "UK", "Ely": "UK"}}, "city", ["UK", "UK", "Pau", None]),
        (
            {"mapping": {"UK": ["Ayr", "Ely"], "Pau": "FR", "Europe": ["UK", "FR"]}, "level": 2},
            "city",
            ["Europe"] * 3 + [None],
        ),
        (
            {"mapping": {"child": [0, 18], "adult": [18, None], "old": [65, None]}, "columns": "age"},
            "age",
            ["child", "adult", "old", None],
        ),
        (
            {
                "mapping": {"child": [0, 18], "adult": [18, None], "old": [65, None]},
                "columns": "age",
                "level": 2,
            },
            "age",
            ["child", "adult", "adult", None],
        ),
    ],
)
def test_values_roll_up(settings, column, expected):
    rolled = steps.ConceptHierarchy(**settings).roll_up(PLACES)
    assert [None if pd.isna(value) else value for value in rolled[column]] == expected
    pd.testing.assert_frame_equal(rolled.drop(columns=column), PLACES.drop(columns=column))


@pytest.mark.parametrize("order", ["street < city < country", ["street", "city", "country"]])
def test_columns_roll_up(order):
    for level, left in [(1, ["city", "country", "age"]), ("country", ["country", "age"])]:
        assert list(steps.ConceptHierarchy(order=order, level=level).roll_up(PLACES)) == left


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"order": ["street < city", "city < street"]}, "cycle"),
        ({"order": "stret < city"}, "Did you mean 'street'"),
        ({"mapping": {"Ayr": "UK", "UK": "Ayr"}}, "cycle"),
        ({"mapping": {"UK": ["Ayr"], "FR": ["Ayr"]}}, "under both"),
        ({"mapping": {"Oslo": "NO"}}, "categories that `mapping` names"),
        ({"mapping": {"a": [0, 5], "b": [3, 9]}, "columns": "age"}, "overlap"),
    ],
)
def test_a_bad_hierarchy_is_refused(settings, words):
    with pytest.raises(InputError, match=words):
        steps.ConceptHierarchy(**settings).fit(PLACES)


def test_intervals_are_not_laid_over_every_column_of_numbers():
    with pytest.raises(InputError, match="any of age, fare"):
        step = steps.ConceptHierarchy(mapping={"child": [0, 18]})
        Preparation([step], [Column("age"), Column("fare")]).fit(np.eye(2))


def test_an_order_drops_the_columns_that_one_hot_made():
    rolled = Preparation([OneHotEncoder(), steps.ConceptHierarchy(order="city < country")])
    rolled.columns = [Column(name, "nominal", ("a", "b")) for name in ("city", "country")]
    assert [column.name for column in rolled.fit(np.eye(2)).columns] == ["country=a", "country=b"]


@pytest.mark.parametrize(
    "step",
    [
        steps.KBinsDiscretizer(),
        steps.KBinsDiscretizer(strategy="uniform"),
        steps.BinSmoother(n_bins=3, strategy="kmeans"),
    ],
    ids=["quantile", "uniform", "smoothing"],
)
def test_bins_pass_over_missing_values(step):
    whole, gaps = correlated(40, 2), np.full((3, 2), np.nan)
    expected = np.r_[gaps, step.fit_transform(whole)]
    assert_array_equal(step.fit_transform(np.r_[gaps, whole]), expected)
    assert np.isnan(step.fit_transform(gaps)).all()


def test_a_gap_is_in_no_bin_and_adds_no_variance():
    table = np.array([[1, 5, np.nan], [np.nan, 5, np.nan], [3, np.nan, np.nan]])
    flags = steps.KBinsDiscretizer(n_bins=2, encode="onehot").fit_transform(table[:, :1])
    assert flags.tolist() == [[1, 0], [0, 0], [0, 1]]
    assert steps.VarianceThreshold().fit(table).variances_.tolist() == [1, 0, 0]


def test_tree_selection_keeps_both_columns_of_an_exclusive_or():
    table = np.array([[0, 0, 7], [0, 1, 7], [1, 0, 7], [1, 1, 7]] * 5)
    assert steps.TreeFeatureSelector().fit(table, table.sum(axis=1) % 2).get_support().tolist() == [1, 1, 0]


def test_a_run_copies_no_table_to_impute_nothing():
    whole, gapped = np.array([[1.0, 2.0], [3.0, 6.0]]), np.array([[np.nan, 1.0]])
    preparation = Preparation([SimpleImputer()])
    assert np.shares_memory(preparation.fit(whole).features, whole)
    assert preparation.transform(gapped).tolist() == [[2.0, 1.0]]
    assert not np.shares_memory(SimpleImputer().fit_transform(whole), whole)
