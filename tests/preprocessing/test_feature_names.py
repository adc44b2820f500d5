"""Given names reach the columns that a step makes, as a Pipeline asks for them."""

import numpy as np
import pytest

from gpudm.preprocessing import PCA, KBinsDiscretizer, OneHotEncoder, StandardScaler

TABLE = np.array([[0.0, 1], [2, 1], [4, 7], [6, 7]])


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (StandardScaler(columns=1), ["1", "pay"]),
        (OneHotEncoder(columns=1), ["1", "pay=1", "pay=7"]),
        (KBinsDiscretizer(n_bins=2, encode="onehot", columns=0), ["1=0 to 3", "1=3 to 6", "pay"]),
        (PCA(n_components=1), ["pca0"]),
    ],
)
def test_given_names_are_kept(step, expected):
    assert step.fit(TABLE).get_feature_names_out(["1", "pay"]).tolist() == expected
