import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import mutual_info_score

from gpudm.errors import InputError
from gpudm.metrics.impurity import entropy, gain_ratio, gini, gini_split, information_gain


def test_against_scipy_and_scikit_learn(engine):
    rng = np.random.default_rng(0)
    labels = rng.integers(4, size=500)
    attribute = (labels + rng.integers(3, size=500)) // 2
    given = engine.put(attribute), engine.put(labels)
    assert entropy(given[1], base=10) == pytest.approx(stats.entropy(np.bincount(labels), base=10))
    gain = mutual_info_score(attribute, labels)
    assert information_gain(*given) == pytest.approx(gain / np.log(2))
    assert gain_ratio(*given) == pytest.approx(gain / stats.entropy(np.bincount(attribute)))


def test_worked_example():
    outlook, plays = list("ssorrrossrsoor"), list("nnyyynynyyyyyn")
    assert gini(plays) == pytest.approx(1 - (81 + 25) / 196)
    assert gini_split(outlook, plays) == pytest.approx(10 / 14 * 12 / 25)
    assert information_gain(outlook, plays) == pytest.approx(0.2467, abs=1e-4)
    assert gain_ratio(["same"] * 14, plays) == information_gain(["same"] * 14, plays) == entropy([1, 1]) == 0


def test_bad_input():
    with pytest.raises(InputError, match="attribute has 2 values for 3 rows"):
        information_gain([1, 2], [1, 2, 3])
    with pytest.raises(InputError, match="base is 1"):
        entropy([1, 2], base=1)
