"""`contamination="auto"`."""

import numpy as np
import pytest

from gpudm.core.nested import build
from gpudm.errors import InputError
from gpudm.outlier import LOF, ORCA
from gpudm.outlier._tail_fence import tail_fence

NOISE = {"normal": (), "uniform": (), "lognormal": (), "standard_t": (3,), "poisson": (1,)}


def auto(name):
    return build(name, "outliers", 0).set_params(contamination="auto")


@pytest.mark.parametrize("shape", [(200, 50), (1500, 3)])
@pytest.mark.parametrize("noise", ["normal", "uniform", "lognormal"])
@pytest.mark.parametrize(
    "name",
    ["sample_distance", "isolation_forest", "ecod", "knn_distance", "mahalanobis", "mixture", "zscore"],
)
def test_noise_is_left_alone(name, noise, shape):
    draw, shares = getattr(np.random.default_rng(0), noise), []
    for _ in range(4):  # the tail of a few hundred scores is a matter of chance
        model = auto(name).fit(draw(size=shape))
        shares.append([model.labels_.mean(), model.predict(draw(size=(1000, shape[1]))).mean()])
    assert np.mean(shares, axis=0).max() < 0.01


@pytest.mark.parametrize("noise", NOISE)
def test_one_column_of_noise_is_left_alone(noise):
    table = getattr(np.random.default_rng(0), noise)(*NOISE[noise], size=(2000, 1))
    assert auto("sample_distance").fit(table).labels_.mean() < 0.01


@pytest.mark.parametrize("n_planted", [1, 10, 150])
def test_a_group_is_found_whatever_its_size_and_the_scores_units(n_planted):
    rng = np.random.default_rng(n_planted)
    scores = np.r_[rng.normal(size=1000 - n_planted), rng.uniform(8, 30, n_planted)]
    for changed in (scores, 1e-9 * scores - 5):
        flags = changed > tail_fence(changed)
        assert flags[-n_planted:].all() and flags[:-n_planted].mean() < 0.005


def test_ties():
    assert tail_fence(np.ones(50)) == tail_fence(np.ones(1)) == 1
    assert tail_fence(np.r_[np.zeros(49), 3]) == 0


def test_python_keeps_pyods_tenth_and_a_top_search_has_no_tail():
    table = np.random.default_rng(0).normal(size=(200, 2))
    assert LOF().fit(table).labels_.sum() == 20
    with pytest.raises(InputError, match="Set top_n"):
        ORCA(contamination="auto").fit(table)
