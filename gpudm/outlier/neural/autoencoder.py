"""Dense autoencoders: plain, sparse and variational."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace

from gpudm.core import register
from gpudm.core.parameters import Count, NonNegative
from gpudm.errors import InputError
from gpudm.kernels.dense_steps import Objective
from gpudm.outlier.neural._reconstruction import Reconstructor


@register("autoencoder")
@dataclass(eq=False, repr=False)
class Autoencoder(Reconstructor):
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

    Examples
    --------
    >>> import numpy as np
    >>> from gpudm.outlier import Autoencoder
    >>> rows = np.linspace(-1, 1, 200)[:, None] * [1, 2, 3]
    >>> rows[50] = [3, -6, 0]  # off the line
    >>> int(Autoencoder(hidden_neuron_list=[4, 1], random_state=0).fit(rows).decision_scores_.argmax())
    50
    """

    hidden_neuron_list: Sequence[Count] = (64, 32)

    def check_parameters(self) -> None:
        super().check_parameters()
        if len(self.hidden_neuron_list) == 0:
            raise InputError(
                "hidden_neuron_list is empty. Give at least one layer's width, such as [64, 32]."
            )

    def _objective(self, n_features: int) -> Objective:
        encoder = (n_features, *map(int, self.hidden_neuron_list))
        return Objective(encoder + encoder[-2::-1], self.loss)


@register("sparse_autoencoder")
@dataclass(eq=False, repr=False)
class SparseAutoencoder(Autoencoder):
    """An autoencoder that is trained to describe each row by few active units.

    Parameters
    ----------
    sparsity_weight : float, default=1e-3
        A row's training loss gains this times the sum of its code's activations. Its score does not.
    hidden_neuron_list, epoch_num, batch_size, lr, loss, dropout_rate, random_state
        As in `Autoencoder`.

    References
    ----------
    .. [1] Glorot, Bordes, Bengio. "Deep Sparse Rectifier Neural Networks." AISTATS 2011.
    """

    _: KW_ONLY
    sparsity_weight: NonNegative = 1e-3

    def _objective(self, n_features: int) -> Objective:
        return replace(super()._objective(n_features), sparsity=float(self.sparsity_weight))


@register("vae")
@dataclass(eq=False, repr=False)
class VAE(Autoencoder):
    """A variational autoencoder: how badly each row is rebuilt from its few latent means.

    Parameters
    ----------
    latent_dim : int, default=2
        The normal variables that stand between the encoder's last layer and the decoder's first.
    beta : float, default=1
        A row's training loss is its reconstruction error from a draw of them, plus beta times their
        Kullback-Leibler divergence from the standard normal.
    hidden_neuron_list, epoch_num, batch_size, lr, loss, dropout_rate, random_state
        As in `Autoencoder`.

    Notes
    -----
    PyOD scores a random draw, so its scores change from call to call. Log variances are clipped to ±12.

    A group of outliers is just what a latent variable pays to encode. So a row whose squared distance
    from the mean is r > 1 times the average trains with the weight 1 / r⁴.
    Too high a `beta` leaves the code unused, and the fit warns.

    References
    ----------
    .. [1] Kingma, Welling. "Auto-Encoding Variational Bayes." ICLR 2014.
    """

    _far = 1

    _: KW_ONLY
    latent_dim: Count = 2
    beta: NonNegative = 1.0

    def _objective(self, n_features: int) -> Objective:
        encoder = (n_features, *map(int, self.hidden_neuron_list))
        return Objective(
            (*encoder, 2 * int(self.latent_dim), *encoder[::-1]), self.loss, beta=float(self.beta)
        )
