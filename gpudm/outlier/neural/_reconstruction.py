"""What every autoencoder shares: its training, and reconstruction error as a score."""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

from annotated_types import Ge, Lt

from gpudm.backend import HOST, Array, Placement, namespace
from gpudm.backend.memory import map_tiles
from gpudm.backend.ops import as_float64
from gpudm.core import ArrayRows, Rows, Seed, host_generator
from gpudm.core.moments import column_sums
from gpudm.core.parameters import Count, Positive
from gpudm.kernels.dense_steps import Examples, Objective
from gpudm.kernels.dense_steps.gradient import errors_and_deltas
from gpudm.network import DenseNetwork, Scaling, Schedule, train
from gpudm.network.training import memory_needed, training_seconds
from gpudm.outlier.base import Detector

_LEAST_WEIGHT = 1e-12  # keeps float32 products from being subnormal


@dataclass(eq=False, repr=False, kw_only=True)
class Reconstructor(Detector):
    """`Autoencoder` describes the parameters.

    Attributes
    ----------
    network_ : DenseNetwork
        The trained weights, and the scaling of their input.
    epoch_num_, batch_size_ : int
        The passes over the rows and the rows in a step that were used.
    loss_curve_ : list of float
        Each epoch's mean training loss.
    """

    # Rows whose squared distance from the mean is over this many times the average train with less weight.
    _far: ClassVar[float] = 3

    epoch_num: Count | Literal["auto"] = "auto"
    batch_size: Count | Literal["auto"] = "auto"
    lr: Positive = 1e-3
    loss: Literal["mse", "bce"] = "mse"
    dropout_rate: Annotated[float, Ge(0), Lt(1)] = 0.2
    random_state: Seed = None

    @abstractmethod
    def _objective(self, n_features: int) -> Objective: ...

    def memory_needed(self, n_rows: int, n_features: int) -> int:
        return memory_needed(self._objective(n_features), self._schedule(n_rows), n_rows)

    def seconds_off_gpu(self, n_rows: int, n_features: int, n_training_rows: int) -> float:
        training = training_seconds(self._objective(n_features), self._schedule(n_training_rows), n_rows)
        return training + super().seconds_off_gpu(n_rows, n_features, n_training_rows)

    def can_stream(self, place: Placement) -> bool:
        """Batches are drawn from all rows, which on the host can lie in a mapped file."""
        return place == HOST

    def code_size(self, n_features: int) -> int:
        """The columns that `embed` gives."""
        objective = self._objective(n_features)
        return objective.sizes[objective.code_level] // (1 if objective.beta is None else 2)

    def embed(self, X: Any) -> Array:
        """Each row's float64 code: the middle layer's activations, or a VAE's latent means."""
        with self._applying(X) as job:
            return job.answer(self.network_.apply(job.rows, lambda inputs, code_of: code_of(inputs), True))

    def column_errors(self, X: Any) -> Array:
        """(n, d): what each column adds to each row's score, for training rows and new ones alike."""
        with self._applying(X) as job:
            return job.answer(self._errors(job.rows, lambda errors: errors))

    def _fit_scores(self, rows: Rows) -> Array:
        (n, d), rng = rows.shape, host_generator(self.random_state)
        scaling = Scaling.standard(rows) if self.loss == "mse" else Scaling.min_max(rows)
        objective, schedule = self._objective(d), self._schedule(n)
        inputs = scaling.training_inputs(rows)
        training = train(
            objective, Examples(inputs, weights=_training_weights(inputs, self._far)), schedule, rng
        )
        self.network_ = DenseNetwork.of(scaling, objective, training.parameters)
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
            cross_entropy = errors_and_deltas(loss, outputs_of(inside), inside)[0]
            return reduce(cross_entropy - _entropy(inside) + xp.abs(inputs - inside))

        return self.network_.apply(rows, of_tile)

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


def _training_weights(inputs: Array, far: float) -> Array:
    xp = namespace(inputs)
    centre = xp.astype(column_sums(ArrayRows(inputs), lambda tile: tile) / inputs.shape[0], inputs.dtype)

    def squares_of(tile: Array) -> Array:
        offsets = tile - centre
        return as_float64(xp.vecdot(offsets, offsets))

    squares = map_tiles(squares_of, inputs)
    limit = far * float(xp.mean(squares)) or 1.0
    weights = (limit / xp.where(squares > limit, squares, limit)) ** 4 + _LEAST_WEIGHT
    return xp.astype(weights / xp.mean(weights), xp.float32)


def _entropy(shares: Array) -> Array:
    xp = namespace(shares)
    return -sum(share * xp.log(xp.where(share > 0, share, 1.0)) for share in (shares, 1 - shares))
