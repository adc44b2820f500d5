"""Principal components and the truncated singular value decomposition."""

import math
from abc import ABC
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import reduce
from operator import add
from typing import Any, ClassVar

import numpy as np

from gpudm.backend import HOST, Array, namespace, placement_of, to_host
from gpudm.backend.blas import single_threaded_blas
from gpudm.backend.memory import map_on, require, tile_rows
from gpudm.backend.ops import as_float64, contiguous, shifted
from gpudm.backend.threads import spans
from gpudm.core import Rows, register
from gpudm.core.columns import Column
from gpudm.core.estimator import UnusedSeed
from gpudm.core.moments import known_means
from gpudm.core.parameters import Count, ProperShare
from gpudm.core.rows import SparseRows
from gpudm.errors import InputError
from gpudm.kernels.column_moments import column_moments
from gpudm.preprocessing.base import InvertibleStep, to_device_of

# Beyond this ratio of the columns' scales, squaring would drown the smaller ones.
_GRADED = 100.0
_ROUNDING = 1e-7  # of a deviation that comes from squares
_TILES_IN_TASK, _LEAST_TASKS = 16, 8
_MOST_ON_ONE_THREAD = 512  # columns


@dataclass(eq=False, repr=False, kw_only=True)
class Projection(InvertibleStep, ABC):
    """Exact, never randomised. Each component's largest entry is positive.

    Parameters
    ----------
    n_components : int or float
        The number of components, or the share of the variance to keep.

    Attributes
    ----------
    components_ : (n_components_, d) float64 array
        The directions kept, from the greatest variance down.
    mean_ : (d,) float64 array
        The columns' means, or zeros if not centred.
    singular_values_, explained_variance_, explained_variance_ratio_ : (n_components_,) float64 arrays
        Each component's singular value, its variance, and its share of the total variance.
    n_components_ : int
        The number of components kept.
    """

    is_centred: ClassVar[bool]

    n_components: Count | ProperShare | None = field(default=None, kw_only=False)
    random_state: UnusedSeed = None

    def _fit(self, rows: Rows, y: Any) -> None:
        (n, d), xp, place = rows.shape, rows.place.xp, rows.place
        if isinstance(self.n_components, int | np.integer) and self.n_components > min(n, d):
            raise InputError(
                f"n_components is {self.n_components}, but there are {n} rows (n_samples={n}) of {d} "
                f"feature(s). Set it to at most {min(n, d)}."
            )
        if isinstance(rows, SparseRows):
            self._fit_sparse(rows.whole())
            return
        require(place, 32 * min(n, d) * d, "The decomposition", "Select fewer columns first.")
        bounds = rows.bounds
        unit = max(bounds.spread, 0.0 if self.is_centred else float(np.abs(bounds.origin).max())) or 1.0
        unit = 1.0 if 1e-100 < unit < 1e100 else unit
        mean = known_means(rows)
        self.mean_ = mean if self.is_centred else xp.zeros_like(mean)
        if n >= d:
            products = rows.add_up(lambda _, block: scatter(block, mean, unit))
            shift = (mean - self.mean_) / unit
            # BLAS threads left spinning would starve the pool in the transform that follows.
            with single_threaded_blas() if d <= _MOST_ON_ONE_THREAD else nullcontext():
                values, vectors = _axes(products + n * shift[:, None] * shift)
                vectors = vectors[: self._count(to_host(values)), :]
                squares, total = xp.sum((vectors @ products) * vectors, axis=1), xp.linalg.trace(products)
        else:
            table = (as_float64(rows.whole()) - self.mean_) / unit
            values, vectors = self._axes_of_wide(table)
            table = table - (mean - self.mean_) / unit
            squares, total = xp.sum((table @ vectors.mT) ** 2, axis=0), xp.sum(table * table)
        squares, total = (
            values * values if self.is_centred else xp.clip(squares, min=0.0),
            float(total) or 1.0,
        )
        self._keep(values, vectors, squares, total, unit, n)

    def _keep(self, values: Array, vectors: Array, squares: Array, total: float, unit: float, n: int) -> None:
        xp = namespace(vectors)
        self.n_components_ = k = self._count(to_host(values))
        largest = xp.take_along_axis(vectors[:k, :], xp.argmax(abs(vectors[:k, :]), axis=1)[:, None], axis=1)
        self.components_ = contiguous(vectors[:k, :] * xp.sign(largest))
        self.singular_values_, self.explained_variance_ratio_ = values[:k] * unit, squares[:k] / total
        with np.errstate(over="ignore", under="ignore"):
            self.explained_variance_ = squares[:k] * unit * unit / max(1, n - self.is_centred)

    def _fit_sparse(self, table: Array) -> None:
        """Uncentred, on the shorter side: whole where that is short, else for the leading axes alone."""
        from gpudm.kernels.sparse_rows import product  # Numba is slow to import
        from gpudm.preprocessing._lanczos import basis_size, leading_axes

        (n, d), unit = table.shape, float(abs(table.data).max(initial=0)) or 1.0
        table = table / unit
        side, other = (table, table.T.tocsr())[:: 1 if n >= d else -1]
        count = int(self.n_components or 0) or min(n, d)
        is_whole = min(n, d) <= max(_MOST_ON_ONE_THREAD, 2 * basis_size(count))
        n_bytes = 8 * min(n, d) * (4 * min(n, d) if is_whole else 2 * basis_size(count)) + 16 * count * (
            n + d
        )
        require(HOST, n_bytes, "The decomposition", "Set n_components to a smaller whole number.")
        with single_threaded_blas():
            if is_whole:
                vectors = _axes((other @ side).toarray())[1][:count]
            else:
                vectors = leading_axes(side, other, count)
        if n < d:  # those were the left ones
            vectors = product(side, vectors.T)
            lengths = np.linalg.norm(vectors, axis=0)
            has_rank = (
                lengths[-1] > lengths[0] / _GRADED
            )  # else rounding would tilt the last towards the first
            vectors = (vectors / lengths if has_rank else np.linalg.qr(vectors)[0]).T
        scores = product(table, vectors.T)
        values, squares = np.linalg.norm(scores, axis=0), n * scores.var(axis=0)
        _, offsets, spreads = column_moments(table, table.mean(axis=0), np.ones(d))
        self.mean_ = np.zeros(d)
        self._keep(values, vectors, squares, float(np.sum(spreads - offsets**2 / n)) or 1.0, unit, n)

    def _transform_sparse(self, table: Array) -> Array:
        from gpudm.kernels.sparse_rows import product

        return product(table, to_host(self.components_).T)

    def _axes_of_wide(self, table: Array) -> tuple[Array, Array]:
        """Through the rows' own products, which are fewer than the columns'."""
        xp = namespace(table)
        if isinstance(self.n_components, int | np.integer) and 2 * self.n_components < table.shape[0]:
            table = _axes(table @ table.mT)[1][: 2 * self.n_components, :] @ table
        _, values, vectors = xp.linalg.svd(table, full_matrices=False)
        return values, vectors

    def _count(self, values: Array) -> int:
        if self.n_components is None or self.n_components >= 1:
            return int(self.n_components or len(values))
        kept = np.cumsum(values**2)
        return min(len(values), 1 + int(np.searchsorted(kept, self.n_components * kept[-1], side="right")))

    def _transform(self, tile: Array) -> Array:
        axes = contiguous(to_device_of(self.components_, tile).mT)
        return shifted(tile, to_device_of(self.mean_, tile)) @ axes

    def _inverse_transform(self, tile: Array) -> Array:
        return tile @ to_device_of(self.components_, tile) + to_device_of(self.mean_, tile)

    def _made(self) -> list[Column]:
        return [Column(f"{'pca' if self.is_centred else 'svd'}{at}") for at in range(self.n_components_)]

    def _origins(self) -> list[int]:
        return self.chosen_[:1] * self.n_components_

    def notes(self) -> list[str]:
        share = to_host(self.explained_variance_ratio_).sum()
        return [
            f"{self.n_components_} component(s) keep {share:.1%} of {len(self.chosen_)} columns' variance."
        ]


def scatter(block: Array, mean: Array, unit: float) -> Array:
    place = placement_of(block)
    size = tile_rows(place, 8 * block.shape[1], at_least=2 * block.shape[1])

    def of_task(task: tuple[int, int]) -> Array:
        total = 0.0
        for start in range(*task, size):
            centred = shifted(block[start : min(start + size, task[1]), :], mean)
            if unit != 1:
                centred /= unit
            total += centred.mT @ centred
            del centred  # so that the next tile takes its place
        return total

    tiles = min(_TILES_IN_TASK, -(-block.shape[0] // (size * _LEAST_TASKS)))
    return reduce(add, map_on(place, of_task, spans(block.shape[0], tiles * size)))


def _axes(products: Array) -> tuple[Array, Array]:
    """The singular values, descending, and right vectors of any table with these column products."""
    xp = namespace(products)
    scales = xp.sqrt(xp.linalg.diagonal(products))
    largest = float(xp.max(scales)) or 1.0
    if not bool(xp.any((scales > 0) & (scales < largest / _GRADED))):
        squares, vectors = xp.linalg.eigh(products)
        return xp.flip(xp.sqrt(xp.clip(squares, min=0.0))), xp.flip(vectors.mT, axis=0)
    divisors = xp.where(scales > 0, scales, 1.0)
    squares, vectors = xp.linalg.eigh(products / divisors / divisors[:, None])
    _, values, vectors = xp.linalg.svd(xp.sqrt(xp.clip(squares, min=0.0))[:, None] * vectors.mT * scales)
    return values, vectors


@register("pca")
@dataclass(eq=False, repr=False, kw_only=True)
class PCA(Projection):
    """Project the centred rows on their directions of greatest variance. By default all are kept.

    Parameters
    ----------
    whiten : bool, default=False
        Give every component a variance of 1. One that holds only rounding noise is left as it is.

    Attributes
    ----------
    scale_ : (n_components_,) float64 array
        With `whiten`, what each component is divided by.
    """

    is_centred = True

    whiten: bool = False

    def _fit(self, rows: Rows, y: Any) -> None:
        super()._fit(rows, y)
        if self.whiten:
            xp, deviations = rows.place.xp, self.singular_values_ / math.sqrt(max(1, rows.shape[0] - 1))
            # Rounding is relative to the columns that a component is made of, not to the widest of all.
            spreads = xp.max(deviations[:, None] * abs(self.components_), axis=0)
            noise = _ROUNDING * (abs(self.components_) @ spreads) + _ROUNDING**2 * xp.max(deviations)
            self.scale_ = xp.where(deviations > noise, deviations, 1.0)

    def _transform(self, tile: Array) -> Array:
        projected = super()._transform(tile)
        return projected / to_device_of(self.scale_, tile) if self.whiten else projected

    def _inverse_transform(self, tile: Array) -> Array:
        return super()._inverse_transform(tile * to_device_of(self.scale_, tile) if self.whiten else tile)


@register("svd")
@dataclass(eq=False, repr=False, kw_only=True)
class TruncatedSVD(Projection):
    """Project the rows, not centred, on their leading singular vectors. A share is of the squared values.

    Sparse rows are never made dense.
    """

    is_centred = False
    keeps_sparse = True

    n_components: Count | ProperShare | None = field(default=2, kw_only=False)
