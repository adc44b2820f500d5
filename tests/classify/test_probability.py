import numpy as np
from scipy import special

from gpudm.backend import to_host
from gpudm.classify._probability import log_softmax, softmax


def test_they_match_scipy_at_any_size_of_score(engine):
    scores = np.random.default_rng(0).normal(size=(6, 4)) * np.logspace(-3, 7, 6)[:, None]
    placed = engine.put(scores)
    np.testing.assert_allclose(to_host(softmax(placed)), special.softmax(scores, axis=1), rtol=1e-12)
    np.testing.assert_allclose(to_host(log_softmax(placed)), special.log_softmax(scores, axis=1), atol=1e-12)
