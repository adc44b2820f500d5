import numpy as np
import pytest
import sklearn.metrics as theirs

from gpudm.errors import InputError, UndefinedMetricError
from gpudm.metrics import average_precision, roc_auc


@pytest.mark.parametrize("decimals", [0, 1, 8])
def test_as_in_scikit_learn_with_and_without_ties(engine, decimals):
    rng = np.random.default_rng(0)
    truth = rng.random(700) < 0.2
    scores = (rng.normal(size=700) + truth).round(decimals)
    pair = engine.put(truth), engine.put(scores)
    assert roc_auc(*pair) == pytest.approx(theirs.roc_auc_score(truth, scores))
    assert average_precision(*pair) == pytest.approx(theirs.average_precision_score(truth, scores))


def test_a_million_tied_scores(engine):
    index = np.arange(1_000_000, dtype=np.int32)
    assert (
        roc_auc(engine.put(index % 2), engine.put(np.where(index % 10 < 2, 1 - index % 2, index % 2))) == 0.8
    )


@pytest.mark.parametrize(
    ("truth", "pos_label", "expected"),
    [
        ([0, 1, 1], None, 1),
        ([False, True, True], None, 1),
        (["fraud", "ok", "ok"], None, 0),
        (["a", "b", "b"], "b", 1),
        ([1, 2, 3], 3, 1),
    ],
)
def test_which_class_is_positive(truth, pos_label, expected):
    assert roc_auc(truth, [1, 2, 3], pos_label=pos_label) == expected


@pytest.mark.parametrize("metric", [roc_auc, average_precision])
def test_refusals(metric):
    with pytest.raises(UndefinedMetricError, match="two classes"):
        metric([1, 1], [0.1, 0.2])
    with pytest.raises(InputError, match="NaN at row 1"):
        metric([0, 1], [0.1, np.nan])
    with pytest.raises(InputError, match="pos_label"):
        metric([0, 1, 2], [1, 2, 3])
