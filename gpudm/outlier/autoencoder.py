"""Reconstruction error of a dense autoencoder."""

import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, Literal

from annotated_types import Ge, Lt

from gpudm.backend import Array, namespace
from gpudm.backend.memory import map_tiles
from gpudm.backend.ops import as_float64
from gpudm.core import ArrayRows, Rows, Seed, host_generator, register
from gpudm.core.moments import column_sums
from gpudm.core.parameters import Count, Positive
from gpudm.errors import InputError
from gpudm.kernels.dense_steps import Examples, Objective
from gpudm.kernels.dense_steps.gradient import errors_and_slopes
from gpudm.network import DenseNetwork, Scaling, Schedule, train
from gpudm.network.training import memory_needed
from gpudm.outlier.base import Detector

_FAR = 3
_LEAST_WEIGHT = 1e-12  # keeps float32 products from being subnormal


@register("autoencoder")
@dataclass(eq=False, repr=False)
class Autoencoder(Detector):
    """How badly a network that learnt to copy the table copies each row.

    Parameters
    ----------
    hidden_neuron_list : list of int, default=(64, 32)
        The encoder's ReLU layers. The decoder mirrors them.
    epoch_num : int or 'auto', default='auto'
        Passes over n rows. 'auto' takes enough for n / 2 steps, but from 200 to 5,000.
    batch_size : int or 'auto', default='auto'
        The most rows in a step. 'auto' is the power of two nearest to √n, from 32 to 4,096.
    lr : float, default=1e-3
        Adam's learning rate.
    loss : {'mse', 'bce'}, default='mse'
        'mse' standardises the columns and scores the sum of squared errors. 'bce' scales them to
        [0, 1] and scores the cross-entropy of sigmoid outputs, which suits columns of 0 and 1.
    dropout_rate : float, default=0.2
        The share of hidden units left out of a training step. Without it, a network wider than the
        table learns to copy outliers too.
    random_state : int, optional

    Attributes
    ----------
    loss_curve_ : list of float, each epoch's mean training loss
    epoch_num_, batch_size_ : int, as used
    network_ : DenseNetwork

    Notes
    -----
    PyOD scores the square root of our 'mse', and adds batch normalisation. A constant column is
    scaled by 1. Training that diverges is an error.

    A gross outlier pulls so hard that a network learns it first, and then scores it low. So a row
    whose squared distance from the mean is r > 3 times the average trains with the weight (3 / r)⁴.

    Even a perfect copy of a value between 0 and 1 has a cross-entropy, greatest at 0.5, which would
    rank middling rows as the strangest. 'bce' scores leave that part out. A new value beyond the
    training range counts as the range's end, and adds its distance from there.

    References
    ----------
    .. [1] Sakurada, Yairi. "Anomaly Detection Using Autoencoders with Nonlinear Dimensionality
       Reduction." MLSDA 2014.
    """

    hidden_neuron_list: Sequence[Count] = (64, 32)
    _: KW_ONLY
    epoch_num: Count | Literal["auto"] = "auto"
    batch_size: Count | Literal["auto"] = "auto"
    lr: Positive = 1e-3
    loss: Literal["mse", "bce"] = "mse"
    dropout_rate: Annotated[float, Ge(0), Lt(1)] = 0.2
    random_state: Seed = None

    def check_parameters(self) -> None:
        super().check_parameters()
        if len(self.hidden_neuron_list) == 0:
            raise InputError(
                "hidden_neuron_list is empty. Give at least one layer's width, such as [64, 32]."
            )

    def memory_needed(self, n_rows: int, n_features: int) -> int:
        return memory_needed(self._widths(n_features), n_rows, self._schedule(n_rows).batch_size)

    def column_errors(self, X: Any) -> Array:
        """(n, d): what each column adds to each row's score, for training rows and new ones alike."""
        with self._applying(X) as job:
            return job.answer(self._errors(job.rows, lambda errors: errors))

    def _fit_scores(self, rows: Rows) -> Array:
        (n, d), rng = rows.shape, host_generator(self.random_state)
        scaling = Scaling.standard(rows) if self.loss == "mse" else Scaling.min_max(rows)
        objective, schedule = Objective(self._widths(d), self.loss), self._schedule(n)
        inputs = scaling.training_inputs(rows)
        training = train(objective, Examples(inputs, weights=_training_weights(inputs)), schedule, rng)
        self.network_ = DenseNetwork(scaling, objective.widths, self.loss, training.parameters)
        self.loss_curve_ = training.losses
        self.epoch_num_, self.batch_size_ = schedule.epochs, schedule.batches_for(n)[1]
        return self._new_scores(rows)

    def _new_scores(self, rows: Rows) -> Array:
        return self._errors(rows, lambda errors: rows.place.xp.sum(errors, axis=1))

    def _errors(self, rows: Rows, reduce: Callable[[Array], Array]) -> Array:
        xp, loss = rows.place.xp, self.network_.loss

        def of_tile(inputs: Array, outputs_of: Callable[[Array], Array]) -> Array:
            if loss == "mse":
                return reduce((outputs_of(inputs) - inputs) ** 2)
            inside = xp.clip(inputs, 0.0, 1.0)
            cross_entropy = errors_and_slopes(loss, outputs_of(inside), inside)[0]
            return reduce(cross_entropy - _entropy(inside) + xp.abs(inputs - inside))

        return self.network_.apply(rows, of_tile)

    def _widths(self, n_features: int) -> tuple[int, ...]:
        encoder = (n_features, *map(int, self.hidden_neuron_list))
        return encoder + encoder[-2::-1]

    def _schedule(self, n_rows: int) -> Schedule:
        root = math.sqrt(n_rows)
        size = (
            min(max(2 ** round(math.log2(root)), 32), 4096) if self.batch_size == "auto" else self.batch_size
        )
        enough = math.ceil(min(max(n_rows / 2, 200), 5000) / math.ceil(n_rows / size))
        return Schedule(
            epochs=enough if self.epoch_num == "auto" else int(self.epoch_num),
            batch_size=int(size),
            lr=self.lr,
            dropout_rate=self.dropout_rate,
            names=("epoch_num", "lr"),
        )


def _training_weights(inputs: Array) -> Array:
    xp = namespace(inputs)
    centre = xp.astype(column_sums(ArrayRows(inputs), lambda tile: tile) / inputs.shape[0], inputs.dtype)

    def squares_of(tile: Array) -> Array:
        offsets = tile - centre
        return as_float64(xp.vecdot(offsets, offsets))

    squares = map_tiles(squares_of, inputs)
    limit = _FAR * float(xp.mean(squares)) or 1.0
    weights = (limit / xp.where(squares > limit, squares, limit)) ** 4 + _LEAST_WEIGHT
    return xp.astype(weights / xp.mean(weights), xp.float32)


def _entropy(shares: Array) -> Array:
    xp = namespace(shares)
    return -sum(share * xp.log(xp.where(share > 0, share, 1.0)) for share in (shares, 1 - shares))
