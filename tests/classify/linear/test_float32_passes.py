"""On a card, logistic regression descends in float32, and stops only on a float64 pass."""

import numpy as np
import pytest
from scipy.special import logsumexp

from gpudm import use_precision
from gpudm.backend import to_host
from gpudm.classify import LogisticRegression
from gpudm.classify.linear._objective import Objective
from gpudm.kernels.dispatch import use_body

RNG = np.random.default_rng(0)
PLAIN = RNG.normal(size=(60, 3))
SCORES = PLAIN @ RNG.normal(size=(3, 3)) + RNG.gumbel(size=(60, 3))
TABLES = {
    "plain": PLAIN,
    "far float32": (PLAIN + 1e5).astype(np.float32),
    "nearly equal columns": PLAIN[:, :1] * 1e6 + PLAIN,
    "beyond float32": PLAIN * [1e50, 1, 1e-50],
}


@pytest.fixture
def passes(kernel_engine, monkeypatch):
    """Whether each pass over the rows was in float32."""
    if kernel_engine.body != "gpu":
        pytest.skip("only the Triton body rounds")
    noted, at = [], Objective.at
    monkeypatch.setattr(Objective, "at", lambda own, theta: noted.append(own.loss.is_rough) or at(own, theta))
    return noted


def objective(model, table, classes):
    coefficients = to_host(model.coef_)
    scores = table @ coefficients.T + to_host(model.intercept_)
    scores = scores if scores.shape[1] > 1 else np.column_stack([0 * scores, scores])
    losses = logsumexp(scores, axis=1) - scores[np.arange(len(table)), classes]
    return losses.sum() + np.sum(coefficients**2) / 2


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("name", TABLES)
def test_the_optimum_is_that_of_float64(kernel_engine, passes, name, n_classes):
    table, classes = TABLES[name], SCORES[:, :n_classes].argmax(axis=1)
    model = LogisticRegression().fit(kernel_engine.put(table), classes)
    assert (passes[0], passes[-1]) == (True, False)
    if name == "plain":
        assert passes.count(False) <= 2 < passes.count(True)
    with use_body("portable"):
        exact = LogisticRegression().fit(table, classes)
    assert objective(model, table, classes) == pytest.approx(objective(exact, table, classes), rel=1e-8)


def test_precision_float64_rounds_no_pass(kernel_engine, passes):
    with use_precision("float64"):
        LogisticRegression().fit(kernel_engine.put(PLAIN), SCORES[:, 0] > 0)
    assert set(passes) == {False}
