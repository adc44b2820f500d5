"""The multilayer perceptron."""

import warnings
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import numpy as np

from gpudm.backend import Array
from gpudm.backend.ops import gather
from gpudm.classify._probability import softmax
from gpudm.classify.base import Classifier, ClassWeight, Target
from gpudm.core import ArrayRows, Rows, Seed, host_generator, register
from gpudm.core.parameters import Count, NonNegative, Positive
from gpudm.errors import GpudmWarning, InputError
from gpudm.kernels.dense_steps import Examples, Objective
from gpudm.network import DenseNetwork, Scaling, Schedule, train
from gpudm.network.training import memory_needed, training_seconds


@register("mlp")
@dataclass(eq=False, repr=False)
class MLPClassifier(Classifier):
    """A ReLU network with softmax outputs, trained by Adam.

    Parameters
    ----------
    hidden_layer_sizes : int or list of int, default=(100,)
        The width of each hidden layer.
    alpha : float, default=1e-4
        A batch's loss gains alpha / 2 times the squared weights, divided by its rows.
    batch_size : int or 'auto', default='auto'
        The most rows in a step; 'auto' is 200.
    learning_rate_init : float, default=1e-3
        Adam's learning rate.
    max_iter : int, default=200
        The most passes over the rows.
    tol, n_iter_no_change : float and int, default=1e-4 and 10
        Stop after more than this many passes in a row that do not lower the loss by `tol`.

    Attributes
    ----------
    loss_curve_ : list of float
        Each pass's mean cross-entropy.
    n_iter_ : int
        The passes made.
    network_ : DenseNetwork
        The trained weights, and the scaling of their input.

    Notes
    -----
    Unlike scikit-learn's, it standardises the columns itself, so that their units and offsets change
    nothing; two classes get two outputs; and the reported loss leaves out the penalty. Rows of
    weight 0 are dropped first. Training that diverges is an error.

    References
    ----------
    .. [1] Kingma, Ba. "Adam: A Method for Stochastic Optimization." ICLR 2015.
    """

    hidden_layer_sizes: Sequence[Count] | Count = (100,)
    _: KW_ONLY
    alpha: NonNegative = 1e-4
    batch_size: Count | Literal["auto"] = "auto"
    learning_rate_init: Positive = 1e-3
    max_iter: Count = 200
    tol: NonNegative = 1e-4
    n_iter_no_change: Count = 10
    class_weight: ClassWeight = None
    random_state: Seed = None

    def memory_needed(self, n_rows: int, n_features: int) -> int:
        return memory_needed(Objective(self._widths(n_features, 2), "softmax"), self._schedule(), n_rows)

    def seconds_off_gpu(self, n_rows: int, n_features: int, n_training_rows: int) -> float:
        return training_seconds(Objective(self._widths(n_features, 2), "softmax"), self._schedule(), n_rows)

    def predict_proba(self, X: Any) -> Array:
        """(n, n_classes) probabilities, in the order of `classes_`."""
        with self._applying(X) as job:
            return job.answer(softmax(self._class_scores(job.rows)))

    def _fit(self, rows: Rows, target: Target) -> None:
        rows, target = _with_weight(rows, target)
        (n, d), xp, schedule = rows.shape, rows.place.xp, self._schedule()
        weights, mean_weight = None, 1.0
        if target.weights is not None:
            mean_weight = float(xp.mean(target.weights))
            weights = xp.astype(target.weights / mean_weight, xp.float32)
        penalty = self.alpha / (schedule.batches_for(n)[1] * mean_weight)
        objective, scaling = (
            Objective(self._widths(d, target.n_classes), "softmax", penalty),
            Scaling.standard(rows),
        )
        examples = Examples(scaling.training_inputs(rows), target.codes, weights)
        training = train(objective, examples, schedule, host_generator(self.random_state))
        self.network_ = DenseNetwork.of(scaling, objective, training.parameters)
        self.loss_curve_, self.n_iter_ = training.losses, len(training.losses)
        if not training.settled:
            warnings.warn(
                f"The network has not converged: its loss, {training.losses[-1]:.3g}, had not settled after "
                f"max_iter={self.max_iter} passes. Raise max_iter or tol.",
                GpudmWarning,
                stacklevel=3,
            )

    def _class_scores(self, rows: Rows) -> Array:
        return self.network_.apply(rows, lambda inputs, outputs_of: outputs_of(inputs))

    def _widths(self, n_features: int, n_classes: int) -> tuple[int, ...]:
        return n_features, *map(int, np.atleast_1d(self.hidden_layer_sizes)), n_classes

    def _schedule(self) -> Schedule:
        return Schedule(
            epochs=int(self.max_iter),
            batch_size=200 if self.batch_size == "auto" else int(self.batch_size),
            lr=self.learning_rate_init,
            patience=int(self.n_iter_no_change),
            tol=self.tol,
            names=("max_iter", "learning_rate_init"),
        )


def _with_weight(rows: Rows, target: Target) -> tuple[Rows, Target]:
    """Only the rows that have weight, so that the others steer neither the scaling nor the batches."""
    if target.weights is None:
        return rows, target
    (kept,) = rows.place.xp.nonzero(target.weights)
    if kept.shape[0] == 0:
        raise InputError("With class_weight, every row weighs zero. Give some class a weight above 0.")
    if kept.shape[0] == rows.shape[0]:
        return rows, target
    codes, weights = gather(target.codes, kept), gather(target.weights, kept)
    return ArrayRows(rows.take(kept)), Target(codes, target.n_classes, weights)
