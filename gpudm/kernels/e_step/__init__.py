"""The Gaussian E-step, fused with the statistics that the M-step needs.

A row's *joint* with a component is log(weight * density): the component's log scale less half the
squared Mahalanobis distance D². Each joint is within `precision.TOLERANCE` * (D² / 2 + d) of the
truth, where the conditioning of the covariance allows float64 that much. Responsibilities last for
one tile of rows, and a body may leave out those too small to move any result.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gpudm.backend import Array, namespace, placement_of, to_host
from gpudm.backend.ops import as_float64, contiguous
from gpudm.errors import InputError
from gpudm.kernels.column_bounds import ColumnBounds
from gpudm.kernels.dispatch import Memo, choose_body, run
from gpudm.kernels.precision import TOLERANCE, current_precision

# Values within this factor of 1 have squares, and sums of squares, that the type holds.
FLOAT32_RANGE = 1e15
FLOAT64_RANGE = 1e140
# Float32 loses the variance inflation times its own rounding, which must stay inside the tolerance.
_FLOAT32_INFLATION = 50.0
# Float64 rows are rounded about an origin. If no mean is more standard deviations than this from it,
# that costs a joint under a third of the tolerance.
_FLOAT32_REMOTENESS = 64.0
# All responsibilities that are left out come to this share of the tolerance, for the lightest component.
_NEGLIGIBLE = 1e-4
# With more values than this, the small body's sums leave the cache and matrix products are quicker.
_MOST_SMALL_WHITENERS = 16_384


class Gaussians(NamedTuple):
    """Float64 arrays for k components."""

    weights: Array  # (k,)
    means: Array  # (k, d)
    whiteners: Array  # inverse Cholesky factors: (k, d, d) lower, (k, d) diagonal or (k, 1) spherical
    inflation: float  # the largest ratio of a column's variance to what the other columns leave of it


class Moments(NamedTuple):
    """Sums over rows, weighted by responsibility, of 1, of row - anchor, and of its square."""

    counts: Array  # (k,)
    firsts: Array  # (k, d)
    seconds: Array  # shaped as the whiteners; spherical ones are the mean over columns


class PassSettings(NamedTuple):
    """What every body is told about a pass."""

    bounds: ColumnBounds
    in_float32: bool
    shift: Array  # (d,) on the host: taken from rows before they are rounded
    tolerance: float
    cutoff: float  # a joint this far below a row's best one does not matter
    reach: float  # no whitened coordinate of any row is larger


class EStep:
    """One pass of a mixture over blocks of rows that lie within `bounds`.

    Moments are taken about `anchors`: the means, unless others are given. `exact` asks for
    float64 and direct differences whatever the input. Float64 rows are rounded about `origin`, a host
    array that is that of `bounds` unless given.
    """

    def __init__(
        self,
        gaussians: Gaussians,
        bounds: ColumnBounds,
        dtype: Any,
        exact: bool = False,
        anchors: Array | None = None,
        origin: Array | None = None,
    ) -> None:
        weights, means, whiteners, inflation = gaussians
        place = placement_of(means)
        xp, d = place.xp, means.shape[1]
        shift = np.zeros(d) if dtype == xp.float32 else bounds.origin if origin is None else origin
        points = place.put(np.stack([bounds.low, bounds.high, shift]))
        apart, sizes = xp.abs(points[:, None, :] - means), xp.abs(whiteners)
        furthest = xp.max(apart[:2, ...], axis=0)
        with np.errstate(over="ignore"):
            if whiteners.ndim == 3:
                remote = xp.sum(sizes * apart[2, :, None, :], axis=2)
                diagonals, sizes = xp.linalg.diagonal(whiteners), xp.sum(sizes, axis=1)
            else:
                diagonals, remote = whiteners, sizes * apart[2, ...]
            log_scales = xp.log(weights) + d * xp.mean(xp.log(diagonals), axis=1)
            figures = [xp.max(furthest * sizes), xp.max(furthest), xp.max(sizes), xp.max(log_scales)]
        summary = to_host(xp.stack([*figures, xp.min(weights), xp.max(remote)])).tolist()
        reach, distance, sharpness, top, lightest, remoteness = summary
        if not reach < FLOAT64_RANGE:
            raise InputError(
                f"A value lies over {FLOAT64_RANGE:g} standard deviations from a component, too far for "
                "its density to be represented. Remove it, or rescale the columns."
            )
        tolerance = TOLERANCE["float64" if exact else current_precision()]
        in_float32 = (
            tolerance == TOLERANCE["auto"]
            and (dtype == xp.float32 or remoteness <= _FLOAT32_REMOTENESS)
            and inflation <= _FLOAT32_INFLATION
            and max(reach, distance, sharpness) < FLOAT32_RANGE
        )
        cutoff = math.log(_NEGLIGIBLE * tolerance * max(lightest, 1e-9))
        shift = shift if in_float32 else np.zeros(d)
        self.settings = PassSettings(bounds, in_float32, shift, 0.0 if exact else tolerance, cutoff, reach)
        self.anchors = means if anchors is None else anchors
        if in_float32:
            self.anchors = points[2, :] + as_float64(xp.astype(self.anchors - points[2, :], xp.float32))
        # Log scales are small numbers for the bodies, so that a change of units costs no digits.
        self._level = top - d / 2 * math.log(2 * math.pi)
        self._mixture = log_scales - top, means, whiteners

    def scores(self, block: Array, memo: Memo) -> tuple[Array, Array]:
        """Each row's float64 log density, and its likeliest component as int32."""
        densities, labels = self._expect(block, None, memo)
        return densities + self._level, labels

    def statistics(self, block: Array, memo: Memo) -> tuple[Array, Moments]:
        """The sum of the log densities, and the moments.

        Pass one `memo` with every call on the same block. Under "labels" it may hold a guess at
        each row's component, which lets a body skip more.
        """
        xp = namespace(block)
        densities, _, counts, firsts, seconds = self._expect(block, self.anchors, memo)
        if self._mixture[2].shape[1:] == (1,):
            seconds = xp.mean(seconds, axis=1, keepdims=True)
        return xp.sum(densities) + block.shape[0] * self._level, Moments(counts, firsts, seconds)

    def posteriors(self, block: Array) -> Array:
        """All (n, k) float64 responsibilities."""
        body = "cpu" if choose_body(block) == "cpu" else "portable"
        return run(__name__, body, "posteriors", block, self._mixture, self.settings)

    def _expect(self, block: Array, anchors: Array | None, memo: Memo) -> tuple[Array, ...]:
        arguments = (block, self._mixture, anchors, memo.get("labels"), self.settings, memo)
        body = choose_body(block, has_small=math.prod(self._mixture[2].shape) <= _MOST_SMALL_WHITENERS)
        results: tuple[Array, ...] = run(__name__, body, "expect", *arguments)
        memo["labels"] = results[1]
        return results


def rounded(mixture: tuple[Array, ...], shift: Array, dtype: Any) -> tuple[Array, ...]:
    """Log scales, centres, whiteners and biases in `dtype`, for whitener @ (row - shift - centre) + bias.

    The bias restores what rounding took from the mean. Spherical whiteners come back as diagonal ones.
    """
    log_scales, means, whiteners = mixture
    xp, means = namespace(means), means - shift
    centres = xp.astype(means, dtype)
    lost = as_float64(centres) - means
    if whiteners.ndim == 3:
        biases = xp.sum(whiteners * lost[:, None, :], axis=2)
    else:
        biases, whiteners = whiteners * lost, xp.broadcast_to(whiteners, means.shape)
    return tuple(contiguous(xp.astype(part, dtype)) for part in (log_scales, centres, whiteners, biases))
