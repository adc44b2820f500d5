"""Expectation maximisation for a Gaussian mixture."""

import math
from typing import NamedTuple

import numpy as np

from gpudm.backend import Array, to_host
from gpudm.backend.memory import tile_rows
from gpudm.backend.ops import as_float64, bincount, gather
from gpudm.backend.progress import tracked
from gpudm.backend.threads import spans
from gpudm.cluster.mixture._covariance import CovarianceType, squares, variances, whiten, with_variances
from gpudm.core import Rows
from gpudm.core.rows import Memos, part_of
from gpudm.errors import InputError
from gpudm.kernels.e_step import EStep, Gaussians, Moments
from gpudm.kernels.grouped_sums import COUNT, WEIGHT, grouped_sums
from gpudm.kernels.precision import TOLERANCE, Precision, current_precision, use_precision
from gpudm.kernels.rounding import FLOAT32, FLOAT64

_LEAST_COUNT = 10 * math.ulp(1.0)  # scikit-learn's; it keeps a component without rows defined
# Past this inflation, rounding decides a variance and the likelihood jitters more than EM's usual tol.
_MOST_INFLATION = 1e13
# Shares of each variance to try in turn as its ridge, when reg_covar is lost in rounding.
_RELATIVE_RIDGES = (0.0, 1e-10, 1e-8, 1e-6)


class Estimate(NamedTuple):
    gaussians: Gaussians
    covariances: Array


class EMSolution(NamedTuple):
    estimate: Estimate
    lower_bounds: list[float]  # the mean log-likelihood that each iteration started from
    converged: bool
    relative_ridge: float


class EM:
    """Runs from any number of starts on one table."""

    def __init__(self, rows: Rows, kind: CovarianceType, ridge: float) -> None:
        self._rows, self._kind, self._ridge = rows, kind, ridge
        self._xp, self._dtype = rows.place.xp, _dtype_of(rows)
        self.memos = rows.memos()
        self._level = 0  # in _RELATIVE_RIDGES. It only rises within a run, so that the objective settles.

    def start_from(self, labels: Array, centres: Array) -> Estimate:
        """Each label's rows make one component. One without rows stays at its centre."""
        xp, rows, k = self._xp, self._rows, centres.shape[0]
        self._level, bounds = 0, rows.bounds.for_sums()

        def sums_of(offset: int, block: Array) -> Array:
            self.memos[offset]["labels"] = own = part_of(labels, offset, block)
            return grouped_sums(block, own, k, bounds)

        sums = rows.add_up(sums_of)
        filled = sums[:, COUNT:] > 0
        means = rows.place.put(bounds.origin) + sums[:, :WEIGHT] / xp.where(filled, sums[:, COUNT:], 1.0)
        anchors = xp.where(filled, means, centres)
        moments = self._of_labels(labels, anchors)
        # The sums round a mean, and a huge value's last digit may be more than its group's spread.
        _, means, covariances = self._maximise(moments, anchors)
        if xp.any(variances(squares(self._kind, means - anchors)) > variances(covariances)):
            moments, anchors = self._of_labels(labels, means), means
        return self._maximise_surely(moments, anchors)

    def run(self, estimate: Estimate, max_iter: int, tol: float, last_bound: float = -math.inf) -> EMSolution:
        bounds, converged = [last_bound], False
        # A finer `tol` than the error bound would wait for rounding noise to die down.
        precision: Precision = "float64" if 0 < tol < TOLERANCE["auto"] else current_precision()
        for _ in tracked(range(max_iter), "iteration", may_end_early=True):
            with use_precision(precision):
                estimate, bound = self._iterate(estimate)
            converged = abs(bound - bounds[-1]) < tol
            bounds.append(bound)
            if converged:
                break
        return EMSolution(estimate, bounds[1:], converged, _RELATIVE_RIDGES[self._level])

    def _expect(self, step: EStep) -> tuple[Array, Moments]:
        total, moments = self._rows.fold(
            lambda offset, block: step.statistics(block, self.memos[offset]),
            lambda left, right: (left[0] + right[0], _add(left[1], right[1])),
        )
        return total / self._rows.shape[0], moments

    def _iterate(self, old: Estimate) -> tuple[Estimate, float]:
        """One E-step and M-step; both again, exactly and about the new means, if they lost digits."""
        xp = self._xp
        step = EStep(old.gaussians, self._rows.bounds, self._dtype)
        bound, moments = self._expect(step)
        weights, means, covariances = self._maximise(moments, step.anchors)
        whiteners, inflation = whiten(self._kind, covariances)
        # A variance is the difference of two sums, which may be far larger than it is.
        cancelled = variances(squares(self._kind, means - step.anchors))
        if step.settings.in_float32:
            cancelled, unit = (
                cancelled + variances(old.covariances),
                inflation * (FLOAT32 / TOLERANCE["auto"]),
            )
        else:
            unit = FLOAT64 / TOLERANCE["float64"]
        with np.errstate(all="ignore"):
            loss = xp.sum(weights * unit * (1 + xp.max(cancelled / variances(covariances), axis=1)))
        bound, loss, worst = to_host(xp.stack([bound, loss, xp.max(inflation)])).tolist()
        if loss <= 1 and worst <= _MOST_INFLATION:
            return Estimate(Gaussians(weights, means, whiteners, worst), covariances), bound
        bound, moments = self._expect(EStep(old.gaussians, self._rows.bounds, self._dtype, True, means))
        return self._maximise_surely(moments, means), float(bound)

    def _maximise(self, moments: Moments, anchors: Array) -> tuple[Array, Array, Array]:
        xp = self._xp
        counts = moments.counts + _LEAST_COUNT
        moves = moments.firsts / counts[:, None]
        sizes = xp.reshape(counts, (-1,) + (1,) * (moments.seconds.ndim - 1))
        scatter = moments.seconds - sizes * squares(self._kind, moves)
        if self._kind == "tied":
            spread = xp.broadcast_to(xp.sum(scatter, axis=0) / xp.sum(counts), scatter.shape)
        else:
            spread = scatter / sizes
        own = xp.abs(variances(spread))
        ridged = xp.maximum(own + self._ridge, own * (1 + _RELATIVE_RIDGES[self._level]))
        return counts / xp.sum(counts), anchors + moves, with_variances(spread, ridged)

    def _maximise_surely(self, moments: Moments, anchors: Array) -> Estimate:
        for level in range(self._level, len(_RELATIVE_RIDGES)):
            self._level = level
            weights, means, covariances = self._maximise(moments, anchors)
            whiteners, inflation = whiten(self._kind, covariances)
            if (worst := float(self._xp.max(inflation))) <= _MOST_INFLATION:
                return Estimate(Gaussians(weights, means, whiteners, worst), covariances)
        raise InputError(
            f"A component has no spread in some column, and reg_covar is {self._ridge:g}, so its density is "
            "infinite. Raise reg_covar, for example to 1e-6."
        )

    def _of_labels(self, labels: Array, anchors: Array) -> Moments:
        """The moments when every row belongs wholly to its label."""
        return self._rows.fold(
            lambda offset, block: self._of_groups(block, part_of(labels, offset, block), anchors), _add
        )

    def _of_groups(self, block: Array, labels: Array, anchors: Array) -> Moments:
        xp, place = self._xp, self._rows.place
        k, d = anchors.shape
        counts, order = bincount(labels, k), xp.argsort(labels, stable=False)
        ends = np.cumsum(to_host(counts)).tolist()
        firsts, seconds = [], []
        for group, (start, stop) in enumerate(zip([0, *ends], ends, strict=False)):
            first = second = 0.0
            for low, high in spans(stop - start, tile_rows(place, 8 * d)) or [(0, 0)]:
                members = order[start + low : start + high] if high else order[:0]
                differences = as_float64(gather(block, members)) - anchors[group, :]
                first = first + xp.sum(differences, axis=0)
                if self._kind in ("full", "tied"):
                    second = second + differences.T @ differences
                else:
                    second = second + xp.sum(differences * differences, axis=0)
            firsts.append(first)
            seconds.append(second)
        stacked = xp.stack(seconds)
        if self._kind == "spherical":
            stacked = xp.mean(stacked, axis=1, keepdims=True)
        return Moments(as_float64(counts), xp.stack(firsts), stacked)


def score_rows(gaussians: Gaussians, rows: Rows, memos: Memos | None = None) -> tuple[Array, Array]:
    """Log densities and labels. `memos` are those of an `EM` on the same rows."""
    # About the model's own centre, a row is rounded alike in any batch.
    origin = to_host(gaussians.weights @ gaussians.means)
    step = EStep(gaussians, rows.bounds, _dtype_of(rows), origin=origin)
    densities, labels = rows.collect_each(
        lambda offset, block: step.scores(block, {} if memos is None else memos[offset])
    )
    return densities, labels


def _dtype_of(rows: Rows) -> object:
    return next(iter(rows))[1].dtype


def _add(left: Moments, right: Moments) -> Moments:
    return Moments(*(ours + theirs for ours, theirs in zip(left, right, strict=True)))
