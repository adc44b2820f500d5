"""Steps that drop, merge or join rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_blobs

from gpudm import preprocessing as steps
from gpudm.errors import GpudmWarning, InputError

PEOPLE = pd.DataFrame(
    {
        "age": [17, 30, None, 45],
        "home town": ["Ayr", "a `b`", "Ely", None],
        "joined": pd.to_datetime(["2020-01-05", "2021-03-01", "2022-07-09", None]),
    }
)


@pytest.mark.parametrize(
    "where",
    [
        "age >= 18",
        "18 <= age < 45 or `home town` == 'Ely'",
        "not age > 20 and `home town` not in ['Ely']",
        "`home town` != 'Ayr'",
        "age in [17, 45] and age > -1",
        "joined >= '2021-01-01'",
    ],
)
def test_select_as_in_pandas(where):
    pd.testing.assert_frame_equal(steps.select(PEOPLE, ["age"], where), PEOPLE.query(where)[["age"]])


def test_backticks_inside_text_stay_text():
    assert steps.select(PEOPLE, where="`home town` == 'a `b`'").index.tolist() == [1]


@pytest.mark.parametrize(
    ("where", "words"),
    [
        ("len('ab') > age", "fails"),
        ("age.real > 1", "one column"),
        ("age = 3", "cannot be read"),
        ("age > 'old'", "holds numbers"),
        ("agee > 3", "Did you mean 'age'"),
        ("`home town` == Ayr", "Text needs quotes"),
        ("(" * 900 + "age" + ")" * 900, "cannot be read"),
    ],
    ids=lambda text: text[:20],
)
def test_a_condition_is_never_run_as_code(where, words):
    with pytest.raises(InputError, match=words):
        steps.select(PEOPLE, where=where)


def test_drop_missing_drops_training_rows_and_fills_new_ones():
    table = np.array([[1, 2], [np.nan, 9], [3, 4], [5, np.nan]])
    assert_array_equal(steps.drop_missing(table), pd.DataFrame(table).dropna())
    assert steps.drop_missing(PEOPLE, "age").index.tolist() == [0, 1, 3]
    step = steps.DropMissing()
    left, labels = step.fit_resample(table, list("abcd"))
    assert (left.tolist(), labels.tolist()) == ([[1, 2], [3, 4]], ["a", "c"])
    assert step.transform(table).tolist() == [[1, 2], [2, 9], [3, 4], [5, 3]]


def test_cluster_denoise_drops_noise_and_small_clusters():
    table = np.r_[np.arange(20) / 10, 50, 80, 80.1, 80.2][:, None]
    step = steps.ClusterDenoiser(clusterer={"dbscan": {"min_samples": 2}})
    assert_array_equal(step.fit_resample(table)[0], table[:20])


def test_cluster_reduction_gives_centroids_and_counts_within_classes():
    table, groups = make_blobs([30, 50, 20], cluster_std=0.1, random_state=1)
    step = steps.ClusterReducer(n_clusters=3, random_state=0)
    centroids = step.fit_resample(table)[0]
    assert_allclose(centroids[step.destinations_], pd.DataFrame(table).groupby(groups).transform("mean"))
    assert sorted(step.counts_) == [20, 30, 50]
    classes = np.arange(100) % 2
    labels = step.set_params(n_clusters=6).fit_resample(table, classes)[1]
    assert_array_equal(labels[step.destinations_], classes)


@pytest.mark.parametrize("how", ["outer", "inner", "left", "right"])
def test_integrate_joins_as_pandas_does(how):
    first = pd.DataFrame({"id": list("ccbaa"), "spend": [1, 2, 3, 4, 4]})
    second = pd.DataFrame({"key": list("dca"), "age": [30, 40, 50]})
    table, conflicts, n_duplicates = steps.integrate([first, second], "id", how, {"key": "id"})
    expected = first.drop_duplicates().merge(second.rename(columns={"key": "id"}), how)
    pd.testing.assert_frame_equal(
        *(one.sort_values(list(one), ignore_index=True) for one in (table, expected))
    )
    assert (table["id"][0], len(conflicts), n_duplicates) == ("c", 0, 1)


def test_the_first_source_wins_gaps_give_way_and_missing_keys_match_nothing():
    first = pd.DataFrame({"id": ["a", "b", "c", None], "age": [30, None, 50, 60]})
    second = pd.DataFrame({"id": ["a", "b", "c", None], "age": [31, 40, 50, 70]})
    table, conflicts, _ = steps.integrate([first, second], on="id")
    assert table["age"].tolist() == [30, 40, 50, 60, 70]
    assert conflicts.to_numpy().tolist() == [["a", "age", 30, 31, 1]]
    assert len(steps.integrate([first, second]).table) == 7


@pytest.mark.parametrize(
    ("keys", "words"), [(["1", "1"], "repeats both"), (["01", "02"], "No key"), ([1, 2], "type")]
)
def test_keys_that_cannot_be_paired_are_refused(keys, words):
    with pytest.raises(InputError, match=words):
        steps.integrate(
            [pd.DataFrame({"id": ["1", "1"], "a": [1, 2]}), pd.DataFrame({"id": keys, "b": [1, 2]})], "id"
        )


def test_a_key_may_share_a_name_with_the_report_and_categories_may_differ():
    first, second = ({"source": [1, 2], "a": pd.Categorical(cells)} for cells in (["x", None], ["y", "z"]))
    table, conflicts, _ = steps.integrate([first, second], "source")
    assert table["a"].tolist() == ["x", "z"] and conflicts.to_numpy().tolist() == [[1, "a", "x", "y", 1]]


def test_columns_that_are_spelt_two_ways_are_not_stacked_apart():
    with pytest.raises(InputError, match="'Home town' and another 'home_town'"):
        steps.integrate([{"Home town": ["Ayr"]}, {"home_town": ["Ely"]}])


def test_select_gives_the_columns_in_the_order_asked():
    assert list(steps.select(PEOPLE, ["joined", "age"])) == ["joined", "age"]


def test_a_misspelt_category_is_named():
    with pytest.warns(GpudmWarning, match="'ely', which 'home town' never holds"):
        steps.select(PEOPLE.astype({"home town": "category"}), where="`home town` not in ['Ayr', 'ely']")
