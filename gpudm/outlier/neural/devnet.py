"""A deviation network, which learns its score from labelled anomalies."""

import warnings
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any

import numpy as np
from annotated_types import Ge

from gpudm.backend import Array, to_host
from gpudm.core import Rows, Seed, host_generator, register
from gpudm.core.labels import encode, positive_code
from gpudm.core.parameters import Count, Positive
from gpudm.errors import GpudmWarning, InputError
from gpudm.kernels.dense_steps import Examples, Objective
from gpudm.network import DenseNetwork, Scaling, Schedule, train
from gpudm.network.training import memory_needed
from gpudm.outlier.base import LabelledDetector

_REFERENCE_DRAWS = 5000
_STEPS = 20
_PENALTY = 0.01


@register("devnet")
@dataclass(eq=False, repr=False)
class DevNet(LabelledDetector):
    """A network that scores ordinary rows near 0, and rows like the labelled anomalies beyond a margin.

    `fit(X, y)` takes 1 for a known anomaly, and 0 for every other row, examined or not. Of two
    other labels, the rarer marks the anomalies.

    Parameters
    ----------
    hidden_neuron_list : list of int, default=(20,)
        ReLU layers before the one output. With none, the score is linear.
    margin : float, default=5
        With z the output standardised by 5,000 draws from N(0, 1), an anomaly's loss is
        max(0, margin - z) and another row's is |z|.
    epochs : int, default=50
        An epoch is 20 batches drawn at random, however large the table.
    batch_size : int, default=512
        Half of a batch's rows are anomalies.
    lr : float, default=5e-3
        Adam's learning rate.

    Attributes
    ----------
    loss_curve_ : list of float
        Each epoch's mean training loss.
    network_ : DenseNetwork
        The trained weights, and the scaling of their input.

    Notes
    -----
    `decision_scores_` come from a network that saw those rows' labels, so they cannot measure it: score
    rows that were held out. A run does so itself. Columns are standardised, weights are penalised by
    0.01 / 2 times their squares, and Adam stands in for the paper's RMSprop.
    In a run, rows that `cluster_reduction` merged are held out together, and their centre counts as an
    anomaly if it holds more than its share of them.

    References
    ----------
    .. [1] Pang, Shen, van den Hengel. "Deep Anomaly Detection with Deviation Networks." KDD 2019.
    """

    needs_labels = True

    hidden_neuron_list: Sequence[Count] = (20,)
    _: KW_ONLY
    margin: Positive = 5.0
    epochs: Count = 50
    batch_size: Annotated[int, Ge(2)] = 512
    lr: Positive = 5e-3
    random_state: Seed = None

    def memory_needed(self, n_rows: int, n_features: int) -> int:
        return memory_needed(self._objective(n_features), self._schedule(), n_rows)

    def _fit_scores(self, rows: Rows) -> Array:
        (n, d), rng, scaling = rows.shape, host_generator(self.random_state), Scaling.standard(rows)
        labels = rows.place.put(_anomalies(self._given_labels, n).astype(np.int64))
        draws = rng.standard_normal(_REFERENCE_DRAWS)
        objective = self._objective(d, (float(draws.mean()), float(draws.std())))
        training = train(objective, Examples(scaling.training_inputs(rows), labels), self._schedule(), rng)
        self.network_ = DenseNetwork.of(scaling, objective, training.parameters)
        self.loss_curve_ = training.losses
        return self._new_scores(rows)

    def _new_scores(self, rows: Rows) -> Array:
        return self.network_.apply(rows, lambda inputs, outputs_of: outputs_of(inputs)[:, 0])

    def _objective(self, n_features: int, reference: tuple[float, float] = (0.0, 1.0)) -> Objective:
        widths = (n_features, *map(int, self.hidden_neuron_list), 1)
        return Objective(widths, "deviation", _PENALTY, margin=float(self.margin), reference=reference)

    def _schedule(self) -> Schedule:
        return Schedule(
            epochs=int(self.epochs),
            batch_size=int(self.batch_size),
            lr=self.lr,
            drawn_steps=_STEPS,
            names=("epochs", "lr"),
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _anomalies(y: Any, n_rows: int) -> Array:
    remedy = (
        "Give 1 for each known anomaly and 0 for all other rows, or use autoencoder, which needs no labels."
    )
    if y is None:
        raise InputError(f"DevNet requires y to be passed, but the target y is None. {remedy}")
    classes = encode(y, "y", n_rows)
    names = classes.names.tolist()
    if len(names) == 1:
        raise InputError(f"y has one class, {names[0]!r}. {remedy}")
    if len(names) > 2 or names == [-1, 1]:  # scikit-learn's -1 and 1 mean the opposite of PyOD's 0 and 1
        raise InputError(f"y holds {str(names[:8])[1:-1]}. {remedy}")
    code = positive_code(classes)
    if 2 * classes.sizes[code] > n_rows:
        message = f"The label {names[code]!r} marks the anomalies, although most rows have it. Check y."
        warnings.warn(message, GpudmWarning, stacklevel=2)
    return to_host(classes.codes) == code
