import numpy as np
import pytest
from sklearn import preprocessing as oracle

from gpudm.errors import GpudmWarning, InputError
from gpudm.preprocessing import PowerTransformer, Recency, RobustScaler


def skewed(seed, n=300):
    rng = np.random.default_rng(seed)
    table = np.c_[rng.lognormal(5, 1.5, n), rng.gamma(2, size=n), 12 - rng.gamma(2, size=n).clip(max=11)]
    table[rng.random(table.shape) < 0.05] = np.nan
    return table


@pytest.mark.parametrize(
    ("step", "params", "shift"),
    [
        (PowerTransformer, {}, -2),
        (PowerTransformer, {"standardize": False}, -2),
        (PowerTransformer, {"method": "box-cox"}, 0),
        (RobustScaler, {}, 0),
        (RobustScaler, {"with_centering": False, "quantile_range": (5, 90)}, 0),
        (RobustScaler, {"with_scaling": False}, 0),
    ],
)
def test_equals_scikit_learn_and_inverts(step, params, shift):
    train, new = skewed(0) + shift, skewed(1) + shift
    ours, theirs = step(**params).fit(train), getattr(oracle, step.__name__)(**params).fit(train)
    np.testing.assert_allclose(ours.transform(new), theirs.transform(new), rtol=1e-5, atol=1e-6)
    np.testing.assert_allclose(ours.inverse_transform(ours.transform(new)), new, rtol=1e-8)


@pytest.mark.parametrize("step", [PowerTransformer, RobustScaler])
def test_a_constant_column_becomes_zero(step):
    assert not step().fit_transform(np.full((20, 1), 0.1)).any()


def test_box_cox_refuses_zero():
    with pytest.raises(InputError, match="yeo-johnson"):
        PowerTransformer(method="box-cox").fit([[1.0], [2], [5]]).transform([[0.0]])


def test_recency_counts_from_each_tables_latest_date():
    october = np.array([[10, 40, 7], [20, np.nan, 8], [30, 35, 9]])
    step = Recency(columns=[0, 1]).fit(october)
    expected = [[30, 0, 7], [20, np.nan, 8], [10, 5, 9]]
    with pytest.warns(GpudmWarning, match="from 1970-03-12, the latest date in only 3 row"):
        np.testing.assert_array_equal(step.transform(october + [30, 30, 0]), expected)  # noqa: RUF005
    np.testing.assert_array_equal(step.transform(october), expected)
    np.testing.assert_array_equal(step.transform(october[1:]), expected[1:])  # idle rows stay idle


def test_a_mistyped_year_makes_no_other_row_idle():
    dates = np.arange(100.0)[:, None]
    step, later = Recency(columns=[0]).fit(dates), dates + 30
    later[0] += 36_500
    np.testing.assert_array_equal(step.transform(later)[1:], 99 - dates[1:])
    assert Recency(columns=[0]).fit(later).latest_ == 129


def test_recency_must_be_told_the_dates():
    with pytest.raises(InputError, match="Name them"):
        Recency().fit([[1.0], [2]])
