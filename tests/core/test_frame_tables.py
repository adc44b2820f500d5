"""Data frames give the table that scikit-learn makes of them."""

import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.utils import check_array

from gpudm.core.inputs import as_table


def test_mixed_column_types():
    kinds = ["float16", "float32", "float64", "int8", "int32", "uint64", "bool", "Int64", "Float32"]
    for first, second in itertools.product(kinds, repeat=2):
        frame = pd.DataFrame({"a": [1, 0], "b": [0, 1]}).astype({"a": first, "b": second})
        expected = check_array(frame, dtype=[np.float64, np.float32])
        np.testing.assert_array_equal(as_table(frame), expected, strict=True)


def test_a_dask_frame():
    lazy = pytest.importorskip("dask.dataframe").from_pandas(pd.DataFrame({"a": [1.0, 2.0]}))
    with pytest.importorskip("dask.config").set(scheduler="synchronous"):
        assert as_table(lazy).tolist() == [[1.0], [2.0]]
