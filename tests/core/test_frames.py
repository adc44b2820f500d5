import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline

from gpudm.classify import DecisionTreeClassifier
from gpudm.cluster import KMeans, KMedoids
from gpudm.errors import InputError
from gpudm.preprocessing import OneHotEncoder, SimpleImputer, StandardScaler

FRAME = pd.DataFrame(
    {
        "plan": ["x", "y", None, "x", "y", "y"],
        "size": pd.Categorical(list("LSSLML"), list("SML"), ordered=True),
        "spend": [1.0, np.nan, 3.0, 4.0, 9.0, 8.0],
    }
)
SIZES = pl.col("size").cast(pl.String).cast(pl.Enum(list("SML")))
LIBRARIES = [lambda frame: frame, lambda frame: pl.from_pandas(frame).with_columns(SIZES), pa.table]


@pytest.mark.parametrize("convert", LIBRARIES)
def test_the_default_steps_work_as_a_pipeline(convert):
    steps = make_pipeline(SimpleImputer(), OneHotEncoder(), StandardScaler())
    plain = np.column_stack(
        [pd.get_dummies(FRAME["plan"].fillna("(missing)")), FRAME["size"].cat.codes, FRAME["spend"].fillna(5)]
    ).astype(float)
    assert_allclose(steps.fit_transform(convert(FRAME)), (plain - plain.mean(0)) / plain.std(0))
    assert list(steps.get_feature_names_out()) == ["plan=(missing)", "plan=x", "plan=y", "size", "spend"]
    new = convert(FRAME.assign(plan="z"))
    assert set(steps[0].transform(new)["plan"]) == {"z"} and not steps[:2].transform(new)[:, :3].any()


@pytest.mark.parametrize("convert", LIBRARIES[1:])
def test_estimators_read_any_frame_as_they_read_pandas(convert):
    frame, y = FRAME.dropna(), [0, 0, 1, 1]
    for model in (DecisionTreeClassifier(), KMedoids(2, metric="gower", random_state=0)):
        expected = model.fit(frame, y).predict(frame)
        assert_array_equal(model.fit(convert(frame), y).predict(convert(frame)), expected)
        assert list(model.feature_names_in_) == list(frame) and model.columns_[1].levels == ("S", "M", "L")
    with pytest.raises(InputError, match="numbers"):
        KMeans(2).fit(convert(frame))
