import numpy as np
from numpy.testing import assert_allclose

from gpudm.backend import to_host
from gpudm.kernels.layout_steps import Curve, layout_steps


def test_a_step_follows_the_gradient_of_the_cross_entropy(kernel_engine):
    rng, curve = np.random.default_rng(0), Curve(1.5, 29 / 32)
    fixed, moving = (rng.uniform(0, 9, (3, 70)).astype(np.float32) for _ in range(2))
    partners, anchors = rng.integers(70, size=(1, 70), dtype=np.int32), np.arange(70, dtype=np.int32)

    def loss(at):
        def likeness(others):
            return 1 / (1 + curve.a * np.sum((at - fixed[:, others]) ** 2, axis=0) ** curve.b)

        return -2 * np.log(likeness(partners[0])) - sum(
            np.log1p(-likeness((anchors + by) % 70)) for by in (3, 50)
        )

    slopes = [(loss(moving + nudge) - loss(moving - nudge)) / 2e-6 for nudge in 1e-6 * np.eye(3)[:, :, None]]
    given = map(kernel_engine.put, (moving, fixed, partners, anchors, np.array([[3, 50]], np.int32)))
    assert_allclose(moving - to_host(layout_steps(*given, 1.0, curve)), slopes, atol=0.01)
