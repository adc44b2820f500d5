"""Coordinates in which rows that are meant to be collinear are so exactly.

Depth is unmoved by any affine map, but 0.1, 0.2 and 0.3 are not evenly spaced in binary. So a column
on an even grid becomes whole numbers, and one that is a linear function of the others becomes 0.
"""

from typing import NamedTuple, Self

import numpy as np

from gpudm.backend import Array

_SAMPLE_ROWS = 2048
_MOST_STEPS_IN_GAP = 100
_MOST_FLATNESS = 1e-3  # of a step, or of a column's usual spread
_FURTHEST = 1e150


class ExactAxes(NamedTuple):
    """Host arrays, by column."""

    origin: Array
    step: Array
    slack: Array  # a value this close to a whole step is one
    shear: Array  # (d, d): a flat column is the others times these, plus its level
    level: Array
    flatness: Array  # what rounding may leave of a flat column; negative for the others

    @classmethod
    def of(cls, table: Array, rounding: Array) -> Self:
        d = table.shape[1]
        origin, step, slack = np.array([_grid(table[:, at], 4 * rounding[at]) for at in range(d)]).T
        axes = cls(origin, step, slack, np.zeros((d, d)), np.zeros(d), np.full(d, -1.0))
        points, noise = axes.into(table), np.where(slack > 0, 0.0, 4 * rounding / step)
        sample = points[:: 1 + len(points) // _SAMPLE_ROWS]
        for at in range(d):
            earlier = np.flatnonzero(axes.flatness[:at] < 0)
            terms = np.c_[sample[:, earlier], np.ones(len(sample))]
            fit = np.linalg.lstsq(terms, sample[:, at])[0]
            allowed = noise[at] + noise[earlier] @ np.abs(fit[:-1]) + 1e-13 * np.abs(sample[:, at]).max()
            if len(earlier) and np.ptp(sample[:, at]) > allowed:
                allowed = min(allowed, _MOST_FLATNESS)  # one vast value must not flatten the others
            if np.abs(sample[:, at] - terms @ fit).max() <= allowed and (
                np.abs(points[:, at] - points[:, earlier] @ fit[:-1] - fit[-1]).max() <= allowed
            ):
                axes.shear[earlier, at], axes.level[at], axes.flatness[at] = fit[:-1], fit[-1], allowed
        return axes

    @property
    def is_flat(self) -> Array:
        return self.flatness >= 0

    def into(self, table: Array) -> Array:
        with np.errstate(over="ignore"):
            points = (np.ascontiguousarray(table.T) - self.origin[:, None]) / self.step[:, None]
        points = np.clip(points, -_FURTHEST, _FURTHEST)
        for values, slack in zip(points, self.slack, strict=True):
            if slack:
                np.copyto(values, whole := np.rint(values), where=np.abs(values - whole) <= slack)
        for at in np.flatnonzero(self.is_flat):
            left = points[at] - np.sum(points * self.shear[:, at, None], axis=0) - self.level[at]
            points[at] = np.where(np.abs(left) <= self.flatness[at], 0.0, left)
        return np.ascontiguousarray(points.T)

    def back(self, points: Array) -> Array:
        return (points + points @ self.shear + self.level) * self.step + self.origin


def _grid(values: Array, noise: float) -> tuple[float, float, float]:
    """A column's origin, step and slack. Without a grid they are a middling value, a power of two and 0."""
    sample = np.unique(values[:: 1 + len(values) // _SAMPLE_ROWS]).astype(np.float64)
    origin, span = float(sample[len(sample) // 2]), float(sample[-1] - sample[0])
    if len(gaps := (gaps := np.diff(sample))[gaps > noise]):
        steps = span / np.rint(span / gaps.min() * np.arange(1, _MOST_STEPS_IN_GAP + 1))
        steps = steps[steps > 16 * noise]
        slacks = np.maximum(noise / steps, 1e-9)
        places = (sample[:: 1 + len(sample) // 32, None] - origin) / steps
        for at in np.flatnonzero(np.all(np.abs(places - np.rint(places)) <= slacks, axis=0))[:1]:
            places = (sample - origin) / steps[at]
            if np.all(np.abs(places - np.rint(places)) <= slacks[at]):
                return origin, steps[at], slacks[at]
    usual = float(np.median(np.abs(sample - origin))) or float(np.ptp(values)) or abs(origin) or 1.0
    return origin, float(np.ldexp(1.0, np.frexp(usual)[1])), 0.0
