import torch

from gpudm.kernels.dense_steps import Examples, Noise, Objective, dense_steps


def launch_every_shape():
    batches = torch.zeros((1, 8), dtype=torch.int64)
    for loss, width in [("mse", 9), ("bce", 100), ("softmax", 3), ("softmax", 100)]:
        objective = Objective((width, 20, width), loss)
        examples, dropout = Examples(torch.zeros(8, width)), Noise(torch.ones(4, 20))
        if loss == "softmax":
            examples, dropout = (
                Examples(examples.inputs, batches[0], torch.ones(8) if width > 3 else None),
                Noise(),
            )
        dense_steps(torch.zeros(3, objective.layers[-1].stop), objective, examples, dropout, batches, 1e-3, 0)
    examples = Examples(torch.zeros(8, 9), None, torch.ones(8))
    for objective, given, noise in [
        (Objective((9, 20, 9), "mse", sparsity=0.1), examples, Noise()),
        (Objective((9, 4, 9), "mse", beta=1.0), examples, Noise(normals=torch.ones(4, 2))),
        (Objective((9, 20, 1), "deviation"), Examples(examples.inputs, batches[0]), Noise()),
    ]:
        dense_steps(torch.zeros(3, objective.layers[-1].stop), objective, given, noise, batches, 1e-3, 0)


def needs_tensor_cores(name, options):
    return name in ("_through_layer", "_update")
