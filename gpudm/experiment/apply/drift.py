"""Whether new rows still look like the training rows, column by column."""

import math
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from gpudm.backend import Array
from gpudm.data import Dataset

_SAMPLE_ROWS = 2000
_LEVELS = np.linspace(0, 1, 21)
# Drift is large when, beyond chance, this share of a column's values has crossed one of its marks.
_LARGE_SHIFT = 0.25
_MOST_NOTES = 10


class Profile(NamedTuple):
    """A sample of the training columns, in brief. A column with no values is all NaN."""

    n_rows: int
    marks: Array  # (d, levels) quantiles, from the least value to the greatest
    shares: Array  # (d, 2, levels) of the values below each mark, and of those up to it

    @classmethod
    def of(cls, features: Array) -> Self:
        columns = _sorted_sample(features)
        marks = np.full((len(columns), len(_LEVELS)), np.nan)
        shares = np.full((len(columns), 2, len(_LEVELS)), np.nan)
        for at, values in enumerate(columns):
            if len(values):
                marks[at] = values[np.round(_LEVELS * (len(values) - 1)).astype(int)]
                shares[at] = _shares(values, marks[at])
        return cls(len(features), marks, shares)

    def is_of(self, features: Array) -> bool:
        return len(features) == self.n_rows and all(
            np.array_equal(ours, theirs, equal_nan=True)
            for ours, theirs in zip(self, Profile.of(features), strict=True)
        )


def _sorted_sample(features: Array) -> list[Array]:
    if len(features) > _SAMPLE_ROWS:
        features = features[np.random.default_rng(0).choice(len(features), _SAMPLE_ROWS, replace=False)]
    return [values[~np.isnan(values)] for values in np.sort(features.T.astype(np.float64), axis=1)]


def _shares(ascending: Array, marks: Array) -> Array:
    """A value within float32 rounding of a mark is on it, since files store numbers in either precision."""
    slack = np.minimum(2.0**-23 * abs(marks), 1e-3 * (marks[-1] - marks[0]) or math.inf)
    below, up_to = (
        np.searchsorted(ascending, marks - slack),
        np.searchsorted(ascending, marks + slack, "right"),
    )
    return np.stack([below, up_to]) / len(ascending)


def drift_notes(profile: Profile, dataset: Dataset) -> list[str]:
    notes = list(_drifts(profile, dataset))
    more = len(notes) - _MOST_NOTES
    return notes[:_MOST_NOTES] + ([f"{more} more column(s) have drifted."] if more > 0 else [])


def _drifts(profile: Profile, dataset: Dataset) -> Iterator[str]:
    columns = zip(dataset.feature_names, _sorted_sample(dataset.features), *profile[1:], strict=True)
    for name, values, marks, shares in columns:
        if not len(values) or np.isnan(marks[0]):
            continue
        chance = 1.5 * math.sqrt(1 / len(values) + 1 / min(profile.n_rows, _SAMPLE_ROWS))
        has_shifted = np.max(abs(_shares(values, marks) - shares)) > _LARGE_SHIFT + chance
        if name in dataset.categories:
            if has_shifted:
                yield f"Column '{name}' has drifted: its mix of categories is far from the training data's."
            continue
        # Too few rows prove no shift, but can still lie where no training row came near.
        middle, reach = values[len(values) // 2], marks[-1] - marks[0]
        if has_shifted or (reach > 0 and not marks[0] - reach <= middle <= marks[-1] + reach):
            yield (
                f"Column '{name}' has drifted: its median and range are {_in_brief(values)}, and were "
                f"about {_in_brief(marks)} in training. Check its units, or fit again."
            )


def _in_brief(ascending: Array) -> str:
    return f"{ascending[len(ascending) // 2]:.6g} ({ascending[0]:.6g} to {ascending[-1]:.6g})"
