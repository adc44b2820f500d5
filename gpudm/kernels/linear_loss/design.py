"""Linear losses on a small NumPy table, which is shifted, scaled and laid on its side once for all passes."""

import numpy as np

from gpudm.backend import Array
from gpudm.kernels.linear_loss import Loss
from gpudm.kernels.linear_loss.portable import class_products, curvatures, gram, losses, softmax_blocks


class Design:
    """Coefficients, gradients and Hessians are all of the scaled columns. The intercept's scale is last."""

    def __init__(
        self, table: Array, origin: Array, scale: Array, codes: Array, weights: Array | None, loss: Loss
    ) -> None:
        self._columns = np.ones((len(scale), len(table)))
        np.subtract(table.T, origin[:, None], out=self._columns[:-1])
        self._columns *= scale[:, None]
        self._codes, self._weights, self._loss = codes, weights, loss

    def loss(self, theta: Array) -> tuple[float, Array]:
        """The weighted sum, and its gradient."""
        values, slopes = losses((theta @ self._columns).T, self._codes, self._loss)
        if self._weights is not None:
            values, slopes = values * self._weights, slopes * self._weights[:, None]
        return values.sum(), (self._columns @ slopes).T

    def hessian(self, theta: Array, diagonal: bool) -> Array:
        """As `linear_hessian`."""
        bends = curvatures((theta @ self._columns).T, self._codes, self._weights, self._loss)
        return gram((self._columns * np.sqrt(bends)).T, diagonal)

    def softmax_hessian(self, theta: Array) -> Array:
        return softmax_blocks(class_products(self._columns, theta @ self._columns, self._weights), len(theta))
