"""The one-class neural network."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Literal

from gpudm.backend import Array
from gpudm.backend.blas import single_threaded_blas
from gpudm.backend.ops import order_statistics
from gpudm.core import Rows, Seed, host_generator, register
from gpudm.core.nested import Nested
from gpudm.core.parameters import Count, Positive, ProperShare
from gpudm.kernels.dense_steps import Examples, Objective
from gpudm.network import DenseNetwork, Scaling, Schedule, train
from gpudm.network.training import memory_needed
from gpudm.outlier.base import Detector
from gpudm.outlier.neural.embedding import build_embedder, embedded, embedded_size

_STEPS = 20


@register("oc_nn")
@dataclass(eq=False, repr=False)
class OCNN(Detector):
    """A one-class SVM's objective on a network f = w · sigmoid(Vx). It scores r - f, and flags above 0.

    Training minimises ½‖w‖² + ½‖V‖² + mean(max(0, r - f)) / nu - r. Before each step, r is set to
    the nu-quantile of f over the batch, and at the end over all rows.

    Parameters
    ----------
    nu : float, default=0.1
        The share of the training rows that is flagged.
    hidden_size : int, default=32
        The width of the hidden layer.
    epoch_num : int, default=50
        An epoch is 20 batches drawn at random, however large the table.
    batch_size : int, default=256
        The rows in a step.
    lr : float, default=1e-2
        Adam's learning rate.
    inputs : {'closeness', 'min_max'}, default='closeness'
        What x is. The objective finds rows that lie toward the origin, so 'closeness' puts far values
        there: a value z standard deviations from its column's mean becomes 1 / (1 + z² / 4).
        'min_max' scales columns to [0, 1], as in the paper, and finds rows with low values.
    embedder : method, optional
        An autoencoder, 'pca' or 'svd', as in `EmbeddingDetector`. Its coordinates replace the columns.

    Attributes
    ----------
    radius_ : float
        The fitted r.
    loss_curve_ : list of float
        Each epoch's mean loss, without the two norms.
    network_ : DenseNetwork
        The trained weights. Its biases are unused.
    embedder_ : estimator or None
        The fitted embedder, if one was asked for.

    Notes
    -----
    The paper fixes r for a whole epoch, under which the hinge soon goes slack.

    References
    ----------
    .. [1] Chalapathy, Menon, Chawla. "Anomaly Detection Using One-Class Neural Networks." 2018.
    """

    rule_parameters = ("nu",)

    nu: ProperShare = 0.1
    _: KW_ONLY
    hidden_size: Count = 32
    epoch_num: Count = 50
    batch_size: Count = 256
    lr: Positive = 1e-2
    inputs: Literal["closeness", "min_max"] = "closeness"
    embedder: Nested | None = None
    random_state: Seed = None

    def check_parameters(self) -> None:
        super().check_parameters()
        if self.embedder is not None:
            build_embedder(self.embedder)

    def check_shape(self, n_rows: int, n_features: int) -> None:
        super().check_shape(n_rows, n_features)
        if self.embedder is not None:
            embedded_size(build_embedder(self.embedder), n_rows, n_features)

    def memory_needed(self, n_rows: int, n_features: int) -> int:
        size, embedding = n_features, 0
        if self.embedder is not None:
            embedder = build_embedder(self.embedder)
            size = embedded_size(embedder, n_rows, n_features) or n_features
            embedding = embedder.memory_needed(n_rows, n_features) + 16 * n_rows * size
        return embedding + memory_needed(self._objective(size), self._schedule(), n_rows)

    def _fit_scores(self, rows: Rows) -> Array:
        self.embedder_ = None
        if self.embedder is not None:
            self.embedder_ = build_embedder(self.embedder, self.random_state).fit(rows)
            rows = embedded(self.embedder_, rows)
        scaling = Scaling.standard(rows) if self.inputs == "closeness" else Scaling.min_max(rows)
        objective, examples = self._objective(rows.shape[1]), Examples(scaling.training_inputs(rows, self._x))
        with single_threaded_blas():  # such small products only wait for each other's threads
            training = train(objective, examples, self._schedule(), host_generator(self.random_state))
        self.network_ = DenseNetwork.of(scaling, objective, training.parameters)
        self.loss_curve_, outputs = training.losses, self._outputs(rows)
        self.radius_ = order_statistics(outputs, [math.floor(self.nu * rows.shape[0])])[0]
        return self.radius_ - outputs

    def _new_scores(self, rows: Rows) -> Array:
        return self.radius_ - self._outputs(
            rows if self.embedder_ is None else embedded(self.embedder_, rows)
        )

    def _own_threshold(self, scores: Array) -> float:
        return 0.0

    def _x(self, scaled: Array) -> Array:
        return 4 / (4 + scaled * scaled) if self.inputs == "closeness" else scaled

    def _outputs(self, rows: Rows) -> Array:
        return self.network_.apply(rows, lambda scaled, outputs_of: outputs_of(self._x(scaled))[:, 0])

    def _objective(self, n_features: int) -> Objective:
        return Objective((n_features, int(self.hidden_size), 1), "one_class", 1.0, nu=float(self.nu))

    def _schedule(self) -> Schedule:
        return Schedule(
            epochs=int(self.epoch_num),
            batch_size=int(self.batch_size),
            lr=self.lr,
            drawn_steps=_STEPS,
            names=("epoch_num", "lr"),
        )
