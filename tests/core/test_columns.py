from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

from gpudm.cluster import KMeans
from gpudm.core import Estimator
from gpudm.core.columns import Column
from gpudm.core.nested import build
from gpudm.errors import InputError


@dataclass(eq=False, repr=False, kw_only=True)
class Echo(Estimator):
    allows_missing = True

    def wants_categories(self):
        return True

    def fit(self, X):
        with self._fitting(X) as job:
            self.seen_ = job.rows.whole()
        return self

    def transform(self, X):
        with self._applying(X) as job:
            return job.rows.whole()


def test_a_frames_text_is_coded_and_new_rows_get_the_training_codes():
    sizes = pd.Categorical(["S", "L", "S"], ["S", "M", "L"], ordered=True)
    model = Echo().fit(pd.DataFrame({"town": ["b", None, "a"], "size": sizes, "age": [1, 2.5, None]}))
    assert model.columns_ == [
        Column("town", "symmetric_binary", ("a", "b")),
        Column("size", "ordinal", ("S", "M", "L")),
        Column("age"),
    ]
    assert_array_equal(model.seen_, [[1, 0, 1], [np.nan, 2, 2.5], [0, 0, np.nan]])
    new = pd.DataFrame({"town": ["z", "b"], "size": ["M", "XL"], "age": [3, 4]})
    assert_array_equal(model.transform(new), [[-1, 1, 3], [1, -1, 4]])


def test_the_bins_of_pandas_are_levels_and_shuffled_columns_are_named_as_such():
    frame = pd.DataFrame({"age": pd.cut([15, 3, np.nan], [0, 9, 20]), "fare": [1, 2, 3]})
    model = Echo().fit(frame)
    assert model.columns_[0] == Column("age", "ordinal", ("(0, 9]", "(9, 20]"))
    assert_array_equal(model.transform(frame)[:, 0], [1, 0, np.nan])
    with pytest.raises(InputError, match="another order"):
        model.transform(frame[["fare", "age"]])


def test_lists_and_text_arrays_are_coded():
    assert_array_equal(Echo().fit([["y", 10], ["x", 9]]).seen_, [[1, 10], [0, 9]])
    assert_array_equal(Echo().fit(np.array([["y", "a"], ["x", "a"]])).seen_, [[1, 0], [0, 0]])
    with pytest.raises(InputError, match="mixes text and numbers"):
        Echo().fit([["y"], [3]])


def test_given_columns_outlast_a_clone_and_must_match():
    columns = [Column("colour", "nominal", ("red", "green", "blue"))]
    model = clone(Echo().with_columns(columns))
    assert model.fit(np.array([[2.0], [0.0]])).columns_ == columns
    assert_array_equal(model.transform(np.array([["blue"]])), [[2]])
    with pytest.raises(InputError, match="2 columns, not the 1"):
        model.fit(np.eye(2))


def test_a_nested_method_is_built_checked_and_seeded():
    model = build({"kmeans": {"n_clusters": 3}}, "cluster", seed=4)
    assert (type(model), model.n_clusters, model.random_state) == (KMeans, 3, 4)
    assert build(model, "cluster", seed=9).random_state == 4
    for value, words in [
        ("kmean", "Did you mean 'kmeans'"),
        ({"kmeans": {"n_cluster": 3}}, "Did you mean 'n_clusters'"),
        ({"kmeans": {"n_clusters": 0}}, "at least 1"),
    ]:
        with pytest.raises(InputError, match=words):
            build(value, "cluster")
