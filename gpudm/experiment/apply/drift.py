"""Detect drift between new rows and the training rows, column by column."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import chain
from typing import NamedTuple, Self

import numpy as np

from gpudm.backend import Array
from gpudm.core.columns import Column
from gpudm.core.rows import sample_of
from gpudm.data import Dataset

_SAMPLE_ROWS = 2000
_LEVELS = np.linspace(0, 1, 21)
# Drift is large when, beyond chance, this share of a column's values has crossed one of its marks.
_LARGE_SHIFT = 0.25
_MOST_NOTES = 10
_LENGTHS, _COSINES = "its lengths'", "by cosine to the training mean, its"


class Profile(NamedTuple):
    """A sample of the training columns, in brief. A column with no values is all NaN."""

    n_rows: int
    marks: Array  # (d, levels) quantiles, from the least value to the greatest
    shares: Array  # (d, 2, levels) of the values below each mark, and of those up to it
    # A vector counts as two columns, after the others: its length, and its cosine to the training mean.
    vectors: Array | None = None  # (vectors, 2) where each starts and stops among the features
    mean: Array | None = None

    @classmethod
    def of(cls, features: Array, vectors: Sequence[slice] = ()) -> Self:
        edges = np.array([(span.start, span.stop) for span in vectors]) if vectors else None
        mean = features[_sample(features)].mean(axis=0, dtype=np.float64) if vectors else None
        width = features.shape[1] + sum(2 - (span.stop - span.start) for span in vectors)
        marks, shares = np.full((width, len(_LEVELS)), np.nan), np.full((width, 2, len(_LEVELS)), np.nan)
        for at, values in enumerate(_sorted_columns(features, edges, mean)):
            if len(values):
                marks[at] = values[np.round(_LEVELS * (len(values) - 1)).astype(int)]
                shares[at] = _shares(values, marks[at])
        return cls(features.shape[0], marks, shares, edges, mean)

    def is_of(self, features: Array) -> bool:
        vectors = [] if self.vectors is None else [slice(*edges) for edges in self.vectors]
        return features.shape[0] == self.n_rows and all(
            np.array_equal(ours, theirs, equal_nan=True)
            for ours, theirs in zip(self[:3], Profile.of(features, vectors)[:3], strict=True)
        )


def _sample(features: Array) -> Array:
    return sample_of(features.shape[0], _SAMPLE_ROWS)


def _sorted_columns(features: Array, vectors: Array | None, mean: Array) -> Iterator[Array]:
    """One at a time, since a sample of a wide table is large."""
    rows, is_plain, summaries = _sample(features), np.ones(features.shape[1], bool), list[Array]()
    for start, stop in () if vectors is None else vectors:
        is_plain[start:stop] = False
        part, centre = features[rows, start:stop].astype(np.float64), mean[start:stop]
        with np.errstate(all="ignore"):
            lengths = np.sqrt((part * part).sum(axis=1))
            summaries += [lengths, (part * centre).sum(axis=1) / (lengths * np.linalg.norm(centre))]
    for values in chain((features[rows, at] for at in np.flatnonzero(is_plain)), summaries):
        yield np.sort(values[~np.isnan(values)].astype(np.float64))


def _shares(ascending: Array, marks: Array) -> Array:
    """A value within float32 rounding of a mark is on it, since files store numbers in either precision."""
    slack = np.minimum(2.0**-23 * abs(marks), 1e-3 * (marks[-1] - marks[0]) or math.inf)
    below, up_to = (
        np.searchsorted(ascending, marks - slack),
        np.searchsorted(ascending, marks + slack, "right"),
    )
    return np.stack([below, up_to]) / len(ascending)


def drift_notes(
    profile: Profile, dataset: Dataset, in_words: Callable[..., list[str]], moving: Collection[str] = ()
) -> list[str]:
    """`in_words(column, *values)` spells values as the user's file does. `moving` columns are meant to."""
    notes = list(_drifts(profile, dataset, in_words, moving))
    more = len(notes) - _MOST_NOTES
    return notes[:_MOST_NOTES] + ([f"{more} more column(s) have drifted."] if more > 0 else [])


def _drifts(
    profile: Profile, dataset: Dataset, in_words: Callable[..., list[str]], moving: Collection[str]
) -> Iterator[str]:
    columns = {column.name: column for column in dataset.columns}
    vectors = dataset.layout.vectors
    about = [(name, "its") for name in dataset.layout.feature_names if name not in vectors]
    about += [(name, whose) for name in vectors for whose in (_LENGTHS, _COSINES)]
    sample = _sorted_columns(dataset.features, profile.vectors, profile.mean)
    for (name, whose), values, marks, shares in zip(
        about, sample, profile.marks, profile.shares, strict=True
    ):
        if name in moving or not len(values) or np.isnan(marks[0]):
            continue
        if whose == _LENGTHS and np.allclose(np.median(values), np.median(marks), rtol=0.01, atol=0):
            continue  # unit vectors that were rounded otherwise
        chance = 1.5 * math.sqrt(1 / len(values) + 1 / min(profile.n_rows, _SAMPLE_ROWS))
        has_shifted = np.max(abs(_shares(values, marks) - shares)) > _LARGE_SHIFT + chance
        column = columns.get(name, Column(name))
        if name in dataset.categories:
            if has_shifted:
                now, then = (up_to - below for below, up_to in (_shares(values, marks), shares))
                most = np.argmax(abs(now - then))
                yield (
                    f"Column '{name}' has drifted: its mix of categories is far from the training data's. "
                    f"'{in_words(column, marks[most])[0]:.60}' is {now[most]:.0%} of its values, and was "
                    f"{then[most]:.0%}."
                )
            continue
        # Too few rows prove no shift, but can still lie where no training row came near.
        middle, reach = values[len(values) // 2], marks[-1] - marks[0]
        if has_shifted or (reach > 0 and not marks[0] - reach <= middle <= marks[-1] + reach):
            kind, unit = dataset.layout.type_of(name), dataset.layout.spellings.get(name, {}).get("unit")
            unit = None if kind == "duration" else unit  # each figure has its own
            words = in_words(column, *_median_and_range(values), *_median_and_range(marks))
            new, old = ("{} ({} to {})".format(*part) for part in (words[:3], words[3:]))
            suspect = {"vector": "the model that made it", "date": "how its dates are written"}.get(kind)
            yield (
                f"Column '{name}' has drifted: {whose} median and range{f', in {unit},' if unit else ''} are "
                f"{new}, and were about {old} in training. Check {suspect or 'its units'}, or fit again."
                + " Under `prepare`, recency lets dates move on."
                * (kind == "date")
            )


def _median_and_range(ascending: Array) -> Array:
    return ascending[[len(ascending) // 2, 0, -1]]
