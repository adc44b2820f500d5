"""A penalised linear loss over `Rows`, as a function of host coefficients."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple, Self, TypeAlias

import numpy as np
from scipy import sparse

from gpudm.backend import HOST, Array, to_host
from gpudm.backend.memory import budget
from gpudm.backend.ops import gather
from gpudm.core.rows import ArrayRows, Rows, SparseRows, part_of
from gpudm.kernels.dispatch import runs_in_triton, runs_small
from gpudm.kernels.linear_loss import (
    LOGISTIC,
    Loss,
    Planes,
    linear_hessian,
    linear_loss,
    linear_scores,
    softmax_hessian,
)
from gpudm.kernels.linear_loss.design import Design
from gpudm.kernels.precision import current_precision

Form: TypeAlias = Literal["diagonal", "block", "softmax"]
"""How much of a Hessian is taken: see `linear_hessian` and `softmax_hessian`."""

_LARGEST_SCALE_EXPONENT = 300
_TYPICAL_ROWS = 64


class Point(NamedTuple):
    theta: Array  # (k, d + 1) coefficients of the scaled columns, then the intercept
    value: float
    gradient: Array  # without the L1 penalty's


@dataclass(frozen=True, eq=False)
class Columns:
    """The shift and scale under which every column lies within ±1. The intercept's column comes last."""

    origin: Array  # (d,)
    scale: Array  # (d + 1,) powers of two; 0 leaves the intercept out
    typical: Array  # (d + 1,) a usual scaled value's size, which is tiny beside one wild value

    @classmethod
    def of(cls, rows: Rows, centred: bool, intercept: bool) -> Self:
        (n, d), bounds = rows.shape, rows.bounds
        origin = bounds.origin if centred else np.zeros(d)
        exponents = np.frexp(np.maximum(bounds.high - origin, origin - bounds.low))[1]
        scale = np.ldexp(1.0, np.minimum(-exponents, _LARGEST_SCALE_EXPONENT))
        sample = rows.take(rows.place.put(np.arange(0, n, -(-n // _TYPICAL_ROWS))))
        if sparse.issparse(sample):
            columns, values = sample.indices, sample.data
        else:
            columns, values = np.tile(np.arange(d), sample.shape[0]), to_host(sample).ravel()
        sizes = np.abs(values - origin[columns]) * scale[columns]
        columns, logarithms = columns[sizes > 0], np.log(sizes[sizes > 0])
        counts = np.bincount(columns, minlength=d)
        typical = np.exp(np.bincount(columns, logarithms, d) / np.maximum(counts, 1))
        return cls(origin, np.append(scale, float(intercept)), np.append(typical, 1.0))

    def planes(self, theta: Array) -> Planes:
        return Planes(self.origin, theta * self.scale)


@dataclass(frozen=True, eq=False)
class Objective:
    """share · Σ weight · loss + Σ ridge · θ² / 2 + Σ lasso · |θ|."""

    rows: Rows
    codes: Array
    weights: Array | None
    k: int  # 1 for two classes
    loss: Loss
    columns: Columns
    ridge: Array  # (d + 1,)
    lasso: Array
    share: float = 1.0  # how many rows each stands for, in a sample

    @property
    def shape(self) -> tuple[int, int]:
        return self.k, self.rows.shape[1] + 1

    @cached_property
    def has_lasso(self) -> bool:
        return bool(self.lasso.any())

    @property
    def _floats(self) -> bool:
        """Whether what all classes share is left free: the ridge is then taken about their mean.

        Two classes that a wild value ties can so stay near 0, where their difference is not rounded away.
        """
        return self.k > 1 and not self.has_lasso

    @cached_property
    def null_value(self) -> float:
        """No less than the value where every coefficient is 0."""
        total = self.rows.shape[0] if self.weights is None else float(self.rows.place.xp.sum(self.weights))
        return self.share * total * (1.0 if self.loss.width else math.log(max(self.k, 2)))

    @cached_property
    def _design(self) -> Design | None:
        """For a small table in memory, where each pass would take longer to set up than to compute."""
        rows, columns = self.rows, self.columns
        if type(rows) is not ArrayRows or 16 * self.k * math.prod(rows.shape) > budget(HOST) // 4:
            return None
        if not runs_small(rows.whole()):
            return None
        return Design(rows.whole(), columns.origin, columns.scale, self.codes, self.weights, self.loss)

    def _targets(self, offset: int, block: Array) -> tuple[Array, Array | None]:
        return part_of(self.codes, offset, block), part_of(self.weights, offset, block)

    def at(self, theta: Array) -> Point:
        total, gradient = self._design.loss(theta) if self._design else self._loss_by_block(theta)
        penalised = theta - theta.sum(axis=0) / self.k if self._floats else theta
        pull = self.ridge * penalised
        value = (
            self.share * total
            + np.vdot(pull, penalised) / 2
            + (np.sum(np.abs(theta) @ self.lasso) if self.has_lasso else 0)
        )
        return Point(theta, float(value), self.share * gradient + pull)

    def _loss_by_block(self, theta: Array) -> tuple[float, Array]:
        planes = self.columns.planes(theta)
        sums = to_host(
            self.rows.add_up(
                lambda at, block: linear_loss(block, planes, *self._targets(at, block), self.loss)
            )
        )
        return sums[-1], sums[:-1].reshape(self.shape) * self.columns.scale

    def scores(self, theta: Array) -> Array:
        planes = self.columns.planes(theta)
        return self.rows.collect(lambda _, block: linear_scores(block, planes))

    def _hessian_by_block(self, theta: Array, form: Form) -> Array:
        planes, scale = self.columns.planes(theta), self.columns.scale

        def of_block(offset: int, block: Array) -> Array:
            codes, weights = self._targets(offset, block)
            if form == "softmax":
                return softmax_hessian(block, planes, weights, scale[:-1])
            return linear_hessian(block, planes, codes, weights, self.loss, scale[:-1], form == "diagonal")

        hessian, width = np.array(to_host(self.rows.add_up(of_block))), len(scale)
        if form == "diagonal":
            hessian[0] *= scale[-1]
        else:
            hessian[width - 1 :: width, :] *= scale[-1]
            hessian[:, width - 1 :: width] *= scale[-1]
        return hessian

    def hessian(self, theta: Array, form: Form) -> Array:
        if self._design is None:
            hessian = self._hessian_by_block(theta, form)
        elif form == "softmax":
            hessian = self._design.softmax_hessian(theta)
        else:
            hessian = self._design.hessian(theta, form == "diagonal")
        hessian *= self.share
        if form == "diagonal":
            hessian[1] += self.ridge
            return hessian
        width = len(self.ridge)
        np.einsum("ii->i", hessian).reshape(-1, width)[...] += self.ridge
        if form == "softmax" and self._floats:
            columns = np.arange(width)
            hessian.reshape(self.k, width, self.k, width)[:, columns, :, columns] -= (
                self.ridge[:, None, None] / self.k
            )
            # Stiffening one class in each column holds it still, and changes no difference between classes.
            held = hessian.diagonal().reshape(self.shape).argmax(axis=0) * width + columns
            hessian[held, held] *= 2
        return hessian

    def sample(self, count: int) -> Self:
        """The same objective, estimated from one random row in each of `count` stretches of the table."""
        n = self.rows.shape[0]
        if 2 * count > n:
            return self
        drawn = (np.arange(count) + np.random.default_rng(count).random(count)) * (n / count)
        indices = self.rows.place.put(np.minimum(drawn.astype(np.int64), n - 1))
        table = self.rows.take(indices)
        return replace(
            self,
            rows=SparseRows(table) if sparse.issparse(table) else ArrayRows(table),
            codes=gather(self.codes, indices),
            weights=None if self.weights is None else gather(self.weights, indices),
            share=self.share * n / count,
        )

    def rough(self) -> Self:
        """The same objective in float32 where that saves time, as on cards whose float64 is slow."""
        may_round = self.loss == LOGISTIC and current_precision() == "auto"
        if may_round and isinstance(self.rows, ArrayRows) and runs_in_triton(self.rows.whole()):
            return replace(self, loss=self.loss._replace(is_rough=True))
        return self

    def steepest(self, point: Point) -> Array:
        """The gradient; with an L1 penalty, the shortest of the subgradients."""
        if not self.has_lasso:
            return point.gradient
        at_zero = point.gradient - np.clip(point.gradient, -self.lasso, self.lasso)
        return np.where(point.theta == 0, at_zero, point.gradient + self.lasso * np.sign(point.theta))
