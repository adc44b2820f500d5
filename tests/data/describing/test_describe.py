from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from gpudm.data import describe
from gpudm.errors import GpudmWarning, InputError


def untidy_frame(seed, n=300):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "heavy": rng.standard_t(2, n).round(1),
            "count": rng.poisson(2, n).astype(float),
            "group": rng.choice(list("abcdefg"), n, p=[0.4, 0.3, 0.2, 0.08, 0.01, 0.005, 0.005]),
        }
    )
    return frame.mask(rng.random(frame.shape) < 0.2)


def by_pandas(values, ddof):
    first, third = values.quantile([0.25, 0.75])
    inside = values.between(first - 1.5 * (third - first), third + 1.5 * (third - first))
    return {
        "count": values.count(),
        "missing": values.isna().sum(),
        "distinct": values.nunique(),
        "mean": values.mean(),
        "min": values.min(),
        "2.5%": values.quantile(0.025),
        "70%": values.quantile(0.7),
        "max": values.max(),
        "iqr": third - first,
        "variance": values.var(ddof=ddof),
        "std": values.std(ddof=ddof),
        "outliers": values.count() - inside.sum(),
    }


@pytest.mark.parametrize("seed", range(4))
def test_each_group_as_in_pandas(seed):
    frame, ddof = untidy_frame(seed), seed % 2
    frame.loc[frame["group"] == "d", "count"] = np.nan
    found = describe(frame, quantiles=[0.7, 0.025], ddof=ddof, by="group")
    groups = frame.fillna({"group": "(missing)"}).groupby("group")
    assert len(found) == 2 * len(groups)
    for group, rows in groups:
        for column in ("heavy", "count"):
            ours, theirs = found.loc[column, group], by_pandas(rows[column], ddof)
            assert_allclose(ours[list(theirs)].astype(float), list(theirs.values()), atol=1e-12)
            has_mode = theirs["distinct"] < theirs["count"] or theirs["count"] == 1
            assert ours["modes"] == (rows[column].mode().tolist() if has_mode else [])


def test_arrays_of_any_library(engine):
    table = untidy_frame(0)[["heavy", "count"]].astype(np.float32)
    found = describe(engine.put(table.to_numpy()))
    assert list(found.index) == ["0", "1"]
    shared = ["count", "mean", "std", "min", "25%", "50%", "75%", "max"]
    assert_allclose(found[shared], table.astype(float).describe().T[shared])
    assert describe(engine.put(np.arange(5)))["mean"].item() == 2


@pytest.mark.parametrize("convert", [pd.DataFrame, pa.table, dict])
def test_categories_dates_and_empty_columns(convert):
    columns = {
        "town": ["b", "a", None, "b", "a", "c"],
        "paid": [True, False, True, True, None, True],
        "day": np.array(["2020-01-01", "2020-01-03", "NaT", "2020-01-03", "2020-01-05", "NaT"], "M8[s]"),
        "price": [Decimal("1.5")] * 6,
        "nothing": [None] * 6,
    }
    found = describe(convert(columns))
    assert found["modes"].tolist() == [["a", "b"], ["true"], ["2020-01-03"], [1.5], []]
    assert found["missing"].tolist() == [1, 1, 2, 0, 6]
    assert found.loc["day", "mean"] == pd.Timestamp("2020-01-03")
    assert (found.loc["day", "iqr"], found.loc["price", "std"]) == (1, 0)


def test_ordered_categories_have_a_median():
    sizes = pd.Categorical(["L", "S", "M", "L", "S"], ["S", "M", "L", "XL"], ordered=True)
    found = describe(pd.Series(sizes, name="size")).loc["size"]
    assert (found["median_level"], found["distinct"], found["modes"]) == ("M", 3, ["S", "L"])


@pytest.mark.parametrize(("offset", "unit"), [(1.7e12, 1), (0, 1e-200), (0, 1e200)])
def test_spread_in_any_units(offset, unit):
    values = np.random.default_rng(0).integers(100, size=1000).astype(float)
    assert describe(values * unit + offset)["std"].item() / unit == pytest.approx(
        values.std(ddof=1), rel=1e-12
    )


def test_a_constant_column_has_no_spread():
    found = describe(np.full(1001, 0.1)).loc["0"]
    assert (found["mean"], found["std"], found["outliers"]) == (0.1, 0, 0)


def test_infinities_count_as_missing_with_a_warning():
    with pytest.warns(GpudmWarning, match="'0': 1 infinite"):
        assert describe([1, 3, np.inf])[["mean", "missing"]].to_numpy().tolist() == [[2, 1]]


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ({"price": [1]}, {"by": "prise"}, "Did you mean 'price'"),
        ({"a": [1, "two"]}, {}, "Column 'a' must hold"),
        ({"a": [1], "b": [1, 2]}, {}, "differ in length"),
        ({"a": []}, {}, "no rows"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), {}, "same name"),
        ("table.csv", {}, "must be a table"),
        ([1, 2], {"quantiles": [25]}, "at most 1"),
    ],
)
def test_refusals(data, options, message):
    with pytest.raises(InputError, match=message):
        describe(data, **options)
