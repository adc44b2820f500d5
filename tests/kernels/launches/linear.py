import numpy as np
import torch

from gpudm.kernels.linear_loss import (
    LOGISTIC,
    SQUARED_HINGE,
    Loss,
    Planes,
    linear_hessian,
    linear_loss,
    linear_scores,
)


def launch_every_shape():
    codes, weights = torch.ones(64, dtype=torch.int64), torch.ones(64, dtype=torch.float64)
    for d, dtype, loss, weighted in [
        (3, torch.float32, SQUARED_HINGE, False),
        (64, torch.float32, LOGISTIC, False),
        (123, torch.float64, LOGISTIC, True),
        (4096, torch.float32, LOGISTIC, True),
    ]:
        table, planes = torch.zeros(64, d, dtype=dtype), Planes(np.zeros(d), np.zeros((1, d + 1)))
        targets = codes, weights if weighted else None
        linear_loss(table, planes, *targets, loss)
        if d == 123:
            linear_scores(table, planes)
            linear_hessian(table, planes, *targets, loss, np.ones(d), True)
    for d, dtype, k in [(300, torch.float64, 64), (128, torch.float32, 10)]:
        table, planes = torch.zeros(64, d, dtype=dtype), Planes(np.zeros(d), np.zeros((k, d + 1)))
        linear_loss(table, planes, codes, weights if k > 10 else None, LOGISTIC)
    linear_scores(table, planes)
    for d, k in [(64, 1), (128, 10), (300, 64)]:
        planes = Planes(np.zeros(d), np.zeros((k, d + 1)))
        linear_loss(torch.zeros(64, d), planes, codes, None, Loss(is_rough=True))
    linear_loss(torch.zeros(64, d, dtype=torch.float64), planes, codes, weights, Loss(is_rough=True))


def needs_tensor_cores(name, options):
    return False  # sm_86 multiplies float64 without them
