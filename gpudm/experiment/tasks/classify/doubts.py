"""Reasons to distrust a classifier's figures: in the target, or in a column."""

from collections.abc import Iterator

import numpy as np

from gpudm.backend import Array
from gpudm.core.rows import sample_of
from gpudm.data import Dataset

_MOST_NUMBERED_CLASSES = 20
_UNEVEN = 4  # how many times the rarest value's rows the commonest has, at least, if the values are amounts
_LEAK_CELLS, _LEAK_ROWS, _LEAST_LEAK_ROWS = 2_000_000, (500, 20_000), 30
_LEAK_ACCURACY = 0.95
_MOST_NAMED = 5


def is_amount(names: Array, sizes: Array) -> bool:
    is_uneven = sizes.max() >= _UNEVEN * sizes.min() or sizes.max() < _UNEVEN
    return bool(names.dtype.kind in "iuf" and len(sizes) > _MOST_NUMBERED_CLASSES and is_uneven)


def about_data(dataset: Dataset, target: str, names: Array, codes: Array) -> Iterator[str]:
    """`codes` are each row's position in the classes' `names`."""
    counts = np.bincount(codes)
    if is_amount(names, sizes := counts[counts > 0]):
        yield (
            f"The target '{target}' looks like an amount, not classes: it has {len(sizes):,} values from "
            f"{names[0]:g} to {names[-1]:g}, and a near miss counts as wrong. Cut it into a few ranges, or "
            "use a tool for regression."
        )
    elif leaks := _leaking_columns(dataset, codes, counts):
        named = ", ".join(f"'{name}' ({accuracy:.0%})" for name, accuracy in leaks[:_MOST_NAMED])
        more = f" and {len(leaks) - _MOST_NAMED:,} more" if len(leaks) > _MOST_NAMED else ""
        yield (
            f"One column alone gives the target away, in this share of each class's rows on average: {named}"
            f"{more}. If it is known only after the outcome, that is a leak: put it in data.drop."
        )


def stratified_sample(codes: Array, most: int) -> Array:
    """Positions, with an equal allowance for each class, so that a rare one keeps its rows."""
    present = np.flatnonzero(np.bincount(codes))
    allowance = max(2, most // len(present))
    return np.sort(np.concatenate([sample_of(np.flatnonzero(codes == code), allowance) for code in present]))


def _leaking_columns(dataset: Dataset, codes: Array, counts: Array) -> list[tuple[str, float]]:
    """By balanced accuracy, where each row takes the class of the next one in the column's order.

    That needs no model, never uses a row's own class, and suits numbers, categories and missing values alike.
    """
    dataset = dataset.without_vectors
    if not dataset.columns or len(codes) < _LEAST_LEAK_ROWS or len(counts) > _LEAK_ROWS[0]:
        return []
    rows = stratified_sample(codes, int(np.clip(_LEAK_CELLS // len(dataset.columns), *_LEAK_ROWS)))
    shuffled = np.random.default_rng(0).permutation(
        len(rows)
    )  # or equal values would stand in the file's order
    table, codes = dataset.features[rows][shuffled], codes[rows][shuffled]
    sizes = np.bincount(codes)
    weights = 1 / (sizes[codes] * np.count_nonzero(sizes))
    found = []
    for column, values in zip(dataset.columns, table.T, strict=True):
        order = np.argsort(values, stable=True)
        ordered, values = codes[order], np.nan_to_num(values[order], nan=np.inf)
        with np.errstate(invalid="ignore", over="ignore"):
            gaps = np.nan_to_num(np.diff(values), nan=0)
        looks_back = np.r_[np.inf, gaps] < np.r_[gaps, np.inf]
        neighbors = np.where(looks_back, np.roll(ordered, 1), np.roll(ordered, -1))
        if (accuracy := float(weights[order] @ (neighbors == ordered))) >= _LEAK_ACCURACY:
            found.append((column.name, accuracy))
    return sorted(found, key=lambda pair: -pair[1])
