"""What sets each cluster apart, in the user's columns and units."""

import warnings
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from gpudm.backend import Array
from gpudm.backend.threads import parallel_map, spans
from gpudm.core.rows import sample_of
from gpudm.data import Dataset
from gpudm.experiment.tasks._columns import in_words, level_slots
from gpudm.report.blocks import percent

_MOST_TRAITS = 3
_LEAST_GAP = 0.2  # standard deviations
_LEAST_SHARE = 0.05  # of a cluster, for a category to describe it
_BLOCK_CELLS = 1 << 18
_MEDIAN_CELLS = 1_000_000
_FEWEST_FOR_MEDIAN = 200  # rows of a cluster, where a sample of the table stands for it


class Profiles(NamedTuple):
    """Each is (clusters, features), but the last."""

    typical: Array  # the mean, or the commonest level
    gap: Array  # from all rows, in standard deviations
    level: Array  # the level that the gap is about
    own: Array  # the median, the mean, or that level's share
    overall: Array  # the same among all rows
    median: Array
    is_by_median: Array  # otherwise the column is mostly one value, and its median would hide the rest


def profiles_of(dataset: Dataset, codes: Array, sizes: Array) -> Profiles:
    features, k = dataset.features, len(sizes)
    with np.errstate(invalid="ignore", divide="ignore"):  # a cluster may lack a column altogether
        means, mean, spread = _moments(features, codes, k)
        medians, ascending = _medians(features, codes, sizes)
        gaps, overall = (means - mean) / spread, np.tile(mean, (k, 1))
        profiles = Profiles(means.copy(), gaps, 0 * means, means, overall, medians, np.zeros(len(mean), bool))
        for at, column in enumerate(dataset.columns):
            if width := len(column.levels):
                cells = codes * (width + 1) + level_slots(features[:, at], column)
                counts = np.bincount(cells, minlength=k * (width + 1)).reshape(k, -1)[:, :width]
                shares, overall = counts / sizes[:, None], counts.sum(axis=0) / len(codes)
                gaps = 2 * (np.arcsin(np.sqrt(shares)) - np.arcsin(np.sqrt(overall)))  # Cohen's h
                is_trait = (shares >= _LEAST_SHARE) & (counts >= np.minimum(3, sizes)[:, None])
                gaps[~is_trait] = 0
                level = gaps.argmax(axis=1)
                profiles.typical[:, at] = np.where(counts.any(axis=1), counts.argmax(axis=1), np.nan)
                profiles.gap[:, at], profiles.level[:, at] = gaps.max(axis=1), level
                profiles.own[:, at], profiles.overall[:, at] = shares[np.arange(k), level], overall[level]
            elif "binary" not in column.kind and len(known := ascending[at][~np.isnan(ascending[at])]):
                low, middle, high = np.percentile(known, [25, 50, 75])
                if low < high:
                    scores = _normal_scores(known, np.append(medians[:, at], middle))
                    profiles.gap[:, at], profiles.is_by_median[at] = scores[:-1] - scores[-1], True
                    profiles.own[:, at], profiles.overall[:, at] = medians[:, at], middle
    return profiles._replace(gap=np.nan_to_num(profiles.gap, posinf=0, neginf=0))


def _moments(features: Array, codes: Array, k: int) -> tuple[Array, Array, Array]:
    """Each cluster's means, and the mean and standard deviation of all rows, over present values."""
    sample = features[sample_of(len(features), 1000)].astype(np.float64)
    origin = np.nan_to_num(np.fmax.reduce(sample, axis=0))  # squares about zero would lose digits

    def sums(span: tuple[int, int]) -> tuple[Array, Array, Array]:
        block, own = features[slice(*span)] - origin, codes[slice(*span)]
        members = sparse.csc_array((np.ones(len(own)), own, np.arange(len(own) + 1)), shape=(k, len(own)))
        counts = np.bincount(own, minlength=k)[:, None]
        if (missing := np.isnan(block)).any():
            block[missing], counts = 0, counts - members @ missing
        return members @ block, counts, np.einsum("ij,ij->j", block, block)

    blocks = spans(len(features), max(4 * k, _BLOCK_CELLS // features.shape[1]))
    totals, counts, squares = map(sum, zip(*parallel_map(sums, blocks), strict=True))
    count = np.sum(counts, axis=0)
    mean = np.sum(totals, axis=0) / count
    return origin + totals / counts, origin + mean, np.sqrt(np.maximum(squares / count - mean**2, 0))


def traits_of(dataset: Dataset, profiles: Profiles, cluster: int) -> str:
    gaps, levels, own, overall = (part[cluster] for part in profiles[1:5])
    traits = []
    for at in np.argsort(-abs(gaps), stable=True)[:_MOST_TRAITS]:
        if abs(gaps[at]) >= _LEAST_GAP:
            column, pair = dataset.columns[at], (own[at], overall[at])
            if column.levels:
                ours, theirs = map(percent, pair)
                traits.append(f"{column.name} = {column.levels[int(levels[at])]} in {ours} (all: {theirs})")
            else:
                ours, theirs = in_words(dataset, column, *pair)
                mean = "" if profiles.is_by_median[at] else " on average"
                traits.append(f"{column.name} = {ours}{mean} (all: {theirs})")
    return "; ".join(traits)


def _medians(features: Array, codes: Array, sizes: Array) -> tuple[Array, Array]:
    """Each cluster's medians, and a sample of all rows with its columns sorted."""
    rows = sample_of(len(codes), max(5000, _MEDIAN_CELLS // features.shape[1]))
    by_cluster = np.split(
        rows[np.argsort(codes[rows], stable=True)],
        np.cumsum(np.bincount(codes[rows], minlength=len(sizes)))[:-1],
    )
    medians = np.empty((len(sizes), features.shape[1]))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # a cluster may lack a column altogether
        for code, own in enumerate(by_cluster):
            if len(own) < min(sizes[code], _FEWEST_FOR_MEDIAN):
                own = sample_of(np.flatnonzero(codes == code), _FEWEST_FOR_MEDIAN)
            values = features[own].astype(np.float64)
            medians[code] = (np.nanmedian if np.isnan(values).any() else np.median)(values, axis=0)
    return medians, np.sort(features[rows].T, axis=1)


def _normal_scores(ascending: Array, values: Array) -> Array:
    """By rank, so that a long tail neither hides the small values nor swells the large."""
    ranks = np.searchsorted(ascending, values) + np.searchsorted(ascending, values, "right")
    return np.where(np.isnan(values), 0, special.ndtri((ranks + 1) / (2 * len(ascending) + 2)))
