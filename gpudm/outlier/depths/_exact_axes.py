"""Rescale coordinates so that rows which are collinear up to rounding become exactly so.

Depth is unmoved by any affine map, but 0.1, 0.2 and 0.3 are not evenly spaced in binary. So a column
on an even grid becomes whole steps, and one that is a linear function of the others becomes 0.
"""

from typing import NamedTuple, Self

import numpy as np

from gpudm.backend import Array
from gpudm.core import saved

_SAMPLE_ROWS = 2048
_MOST_STEPS_IN_GAP = 100
_NOISE_ULPS = 4
# In usual spreads. Beside a value further out, such as a fill value, float64 could not shape a hull.
_REMOTE = 1e9


@saved("exact_axes")
class ExactAxes(NamedTuple):
    """Host arrays, by column."""

    origin: Array
    step: Array
    slack: Array  # a value this close to a whole step is one; 0 without a grid
    unit: Array  # the power of two, in steps, that is near the usual spread
    noise: Array  # in units
    shear: Array  # (d, d): a flat column is the others times these, plus its level
    level: Array
    flatness: Array  # what rounding may leave of a flat column; negative for the others

    @classmethod
    def of(cls, table: Array) -> Self:
        d, every = table.shape[1], 1 + len(table) // _SAMPLE_ROWS
        scales = np.array([_scale_of(table[:, at], every) for at in range(d)]).T
        axes = cls._make([*scales, np.zeros((d, d)), np.zeros(d), np.full(d, -1.0)])
        sample, noise = axes.into(table[::every]), axes.noise
        for at in range(d):
            earlier = np.flatnonzero(axes.flatness[:at] < 0)
            terms = np.c_[sample[:, earlier], np.ones(len(sample))]
            fit = np.linalg.lstsq(terms, sample[:, at])[0]
            allowed = noise[at] + noise[earlier] @ np.abs(fit[:-1]) + 1e-13 * np.abs(sample[:, at]).max()
            if np.abs(sample[:, at] - terms @ fit).max() <= allowed:
                axes.shear[earlier, at], axes.level[at], axes.flatness[at] = fit[:-1], fit[-1], allowed
                if axes.into(table)[:, at].any():  # only the sample was flat
                    axes.shear[:, at], axes.level[at], axes.flatness[at] = 0, 0, -1
        return axes

    @property
    def is_flat(self) -> Array:
        return self.flatness >= 0

    def into(self, table: Array) -> Array:
        with np.errstate(over="ignore"):
            points = (np.ascontiguousarray(table.T) - self.origin[:, None]) / self.step[:, None]
        points = np.clip(points, -1e300, 1e300)
        for values, slack in zip(points, self.slack, strict=True):
            if slack:
                np.copyto(values, whole := np.rint(values), where=np.abs(values - whole) <= slack)
        points /= self.unit[:, None]
        if max(-points.min(), points.max()) > _REMOTE:  # drawn in, keeping their direction and order
            excess = np.maximum(np.abs(points).max(axis=0) / _REMOTE, 1)
            points = np.where(np.abs(points) > _REMOTE, points * ((1 + np.log(excess)) / excess), points)
        for at in np.flatnonzero(self.is_flat):
            left = points[at] - np.sum(points * self.shear[:, at, None], axis=0) - self.level[at]
            points[at] = np.where(np.abs(left) <= self.flatness[at], 0.0, left)
        return np.ascontiguousarray(points.T)

    def back(self, points: Array) -> Array:
        return (points + points @ self.shear + self.level) * self.unit * self.step + self.origin


def _scale_of(values: Array, every: int) -> tuple[float, ...]:
    """A column's origin, step, slack, unit and noise."""
    sample = np.unique(values[::every])
    sample = (sample if len(sample) > 2 else np.unique(values)).astype(np.float64)
    origin = float(sample[np.abs(sample).argmin() if len(sample) == 2 else len(sample) // 2])
    gaps = np.sort(np.abs(sample - origin))
    usual = float(gaps[len(gaps) // 2]) or abs(origin) or 1.0
    sample = sample[np.abs(sample - origin) / _REMOTE <= usual]
    noise = _NOISE_ULPS * float(np.finfo(values.dtype).eps) * float(np.abs(sample).max())
    if step := _grid_step(sample - origin, noise):
        return origin, step, max(noise / step, 1e-9), _power_of_two(usual / step), 0.0
    step = _power_of_two(usual)
    # Many values within a few roundings of each other, as float32 times are, still differ.
    return origin, step, 0.0, 1.0, noise / step if len(sample) <= 2 else min(noise / step, 1e-3)


def _power_of_two(value: float) -> float:
    return float(np.ldexp(1.0, np.frexp(value)[1]))


def _grid_step(offsets: Array, noise: float) -> float:
    """The largest step of which all these ascending offsets are multiples; 0 if none is found."""
    gaps, span = np.diff(offsets), offsets[-1] - offsets[0]
    if not np.any(gaps > noise):
        return 0.0
    steps = span / np.rint(span / gaps[gaps > noise].min() * np.arange(1, _MOST_STEPS_IN_GAP + 1))
    steps = steps[steps > 16 * noise]
    for some in (offsets[:: 1 + len(offsets) // 16], offsets):
        places = some[:, None] / steps
        steps = steps[np.all(np.abs(places - np.rint(places)) <= np.maximum(noise / steps, 1e-9), axis=0)][:4]
    return float(steps[0]) if len(steps) else 0.0
