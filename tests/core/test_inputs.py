import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from gpudm.backend import to_host
from gpudm.cluster import KMeans
from gpudm.errors import InputError
from gpudm.metrics import nmi, roc_auc
from gpudm.outlier import KNNDistance
from tests.support import oracles
from tests.support.tables import make_table

DATES = np.array(["2020-01-01", "NaT", "2020-01-03"], "datetime64[D]")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (DATES[:, None], "X holds datetime64"),
        (pd.DataFrame({"x": [1.0, 2, 3], "when": DATES}), "Column 'when' holds datetime64"),
        (pd.DataFrame({"took": DATES - DATES[0]}), "Column 'took' holds timedelta64"),
        (pd.DataFrame({"x": [1.0, pd.NA, 3]}, dtype=object), "NaN"),
        (np.ma.masked_equal([[1.0], [2], [3]], 2), "NaN at row 1"),
        ([["a"], ["b"]], "table of numbers"),
    ],
)
def test_what_is_not_a_number_is_refused(table, message):
    with pytest.raises(InputError, match=message):
        KMeans(1).fit(table)


def test_a_huge_value_spoils_no_other_row_or_is_refused(engine):
    table = make_table("plain64", 200, 3)
    expected = oracles.nearest(oracles.distances(table[1:], table[1:]), 5, np.arange(199))[0][:, -1]
    table[0, 1] = 1e200
    assert_allclose(
        to_host(KNNDistance().fit(engine.put(table)).decision_scores_), [1e200, *expected], rtol=1e-12
    )
    table[0, 1] = 1e290
    with pytest.raises(InputError, match="row 0, column 1"):
        KNNDistance().fit(engine.put(table))


def test_masked_and_missing_labels_are_refused():
    with pytest.raises(InputError, match="scores is missing at row 1"):
        roc_auc([0, 1, 1], np.ma.masked_equal([1.0, 2, 3], 2))
    with pytest.raises(InputError, match="missing at row 2"):
        nmi(["a", "b", np.nan], [0, 1, 1])


@pytest.mark.parametrize("weight", [1e305, 1e-320, -1, np.nan, 0])
def test_unusable_weights_are_refused(weight):
    with pytest.raises(InputError, match="sample_weight"):
        KMeans(2).fit(make_table("plain64", 20, 3), sample_weight=np.full(20, weight))
