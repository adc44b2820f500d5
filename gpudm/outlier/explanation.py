"""What ordinary rows look like, and in which columns a strange row differs from them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from gpudm.backend import Array
from gpudm.backend.threads import spans
from gpudm.core import saved
from gpudm.core.columns import Column
from gpudm.outlier._common_scale import CommonScale, sigmas_per_unit
from gpudm.outlier._relations import Relations
from gpudm.outlier.distance.sample_distance import SampleDistance

_SIMILAR_ROWS = 9
_MOST_PROTOTYPES = 256
_MOST_REASONS = 3
_LEAST_SHARE = 0.2  # of the first reason's part
_COMMON_CATEGORY = 0.1  # its weight as a reason, beside a rare one's
_FAR_OUT = 4.0  # standard deviations
_TILE_ROWS = 512


class Explanation(NamedTuple):
    columns: list[int]  # the most telling first
    usual: Array | None  # the nearest ordinary row; None if the columns' values are odd only together


@saved("ordinary_rows")
class OrdinaryRows(NamedTuple):
    """Each prototype is the median, column by column, of nine similar ordinary rows."""

    prototypes: Array
    scale: CommonScale
    sigmas: Array
    relations: Relations
    is_scaled: bool  # or else numbers are compared in their own units, as the detector saw them

    @classmethod
    def of(cls, sample: Array, columns: Sequence[Column], is_scaled: bool = True) -> Self:
        """`sample` is a few thousand rows on the host, with codes for categories."""
        if len(sample) > _SIMILAR_ROWS:
            scores = SampleDistance(random_state=0).with_columns(columns).fit(sample).decision_scores_
            sample = sample[scores <= np.quantile(scores, 0.95)]
        scale = CommonScale.of(sample, columns)
        scaled = scale.scaled(sample)
        relations, _ = Relations.fit(scaled.normal_scores, scale.widths)
        whole = cls(sample, scale, sigmas_per_unit(scaled.values), relations, is_scaled)
        points = whole._points(sample)
        seeds = points[np.random.default_rng(0).permutation(len(points))[:_MOST_PROTOTYPES]]
        similar = np.argsort(_squared_distances(seeds, points), axis=1)[:, :_SIMILAR_ROWS]
        medians = [_usual(sample[:, at][similar], one.is_nominal) for at, one in enumerate(columns)]
        return whole._replace(prototypes=np.stack(medians, axis=1))

    def explain(self, rows: Array) -> Iterator[Explanation]:
        """Unlike a distance from each column's mean, this also explains values that are odd only together."""
        owners = [*self.scale.numbers.positions, *(one.position for one in self.scale.categories)]
        starts, prototypes = np.cumsum([0, *self.scale.widths[:-1]]), self._points(self.prototypes)
        n_numbers = len(self.scale.numbers.positions)
        involvement = np.maximum.reduceat(self.relations.standard_weights, starts)

        def largest(parts: Array) -> list[int]:
            first = np.argsort(-parts, stable=True)[:_MOST_REASONS]
            return [int(owners[at]) for at in first if parts[at] > _LEAST_SHARE * parts[first[0]]]

        for start, stop in spans(len(rows), _TILE_ROWS):
            tile = rows[start:stop]
            (values, normal_scores, is_missing), points = self.scale.scaled(tile), self._points(tile)
            nearest = _squared_distances(points, prototypes).argmin(axis=1)
            parts = np.add.reduceat(~is_missing * (points - prototypes[nearest]) ** 2, starts, axis=1)
            is_common = points[:, np.cumsum(self.scale.widths)[n_numbers:] - 1] == 0
            parts[:, n_numbers:] *= np.where(is_common, _COMMON_CATEGORY, 1)
            is_far = np.max(np.maximum(-values * self.sigmas[0], values * self.sigmas[1]), axis=1) > _FAR_OUT
            for row, residuals in enumerate(self.relations.residuals(normal_scores, is_missing)):
                is_broken = not is_far[row] and residuals.max(initial=0) > _FAR_OUT
                related = largest(involvement[:, residuals.argmax()]) if is_broken else []
                if len(related) > 1:
                    yield Explanation(sorted(related), None)
                else:
                    yield Explanation(largest(parts[row]), self.prototypes[nearest[row]])

    def _points(self, rows: Array) -> Array:
        points, numbers = self.scale.scaled(rows).values, self.scale.numbers
        if not self.is_scaled:
            points[:, : len(numbers.median)] = np.nan_to_num(rows[:, numbers.positions] - numbers.median)
        return np.clip(points, -1e100, 1e100)


def _squared_distances(rows: Array, others: Array) -> Array:
    """Less each row's own squared length."""
    return np.vecdot(others, others) - 2 * rows @ others.T


def _usual(values: Array, is_nominal: bool) -> Array:
    """Of each row's present values, the commonest or the median."""
    values = np.sort(values, axis=1)
    if is_nominal:
        chosen = (values[:, :, None] == values[:, None, :]).sum(axis=2).argmax(axis=1)
    else:
        chosen = np.count_nonzero(~np.isnan(values), axis=1) // 2
    return values[np.arange(len(values)), chosen]
