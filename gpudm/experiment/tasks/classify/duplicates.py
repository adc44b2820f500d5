"""Equal rows that are copies of one observation, and would reveal each other's class.

Rows are also equal by chance, as in a table of few categories. New rows will then repeat old ones too, so
dividing those between training and test is honest.
"""

import math
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from scipy.special import gammainc

from gpudm.backend import Array
from gpudm.backend.memory import map_tiles
from gpudm.experiment.plan.tables import LoadedTable
from gpudm.kernels.distinct_rows.portable import hash_rows

_SCREENED_COLUMNS = 4  # most tables show in so few that no two rows are equal
_MOST_CHANCE_TWINS = 0.5  # a row that chance would give more equals is an ordinary one
_DEPENDENCE = 3  # how many times more twins than estimated the columns' dependence may explain
_SIGNIFICANCE = 1e-3
_JOINT_VALUES = 64


def note_copies(table: LoadedTable) -> Array | None:
    """`find_copies` of the training rows. Copies that validation cannot keep together get a warning."""
    dataset, test, n_rows = table.dataset, table.dataset.test, len(table.dataset.features)
    both = None if test is None else find_copies(dataset.features, test.features)
    if both is not None and (seen := int(np.isin(both[n_rows:], both[:n_rows]).sum())):
        table.note(
            f"Warning: {seen:,} of the {len(both) - n_rows:,} rows of the test file are duplicates of "
            "training rows, so its metrics lean high. Remove them from one of the files."
        )
    if (copies := find_copies(dataset.features)) is None:
        return None
    role, values = ("time", dataset.times) if dataset.groups is None else ("group", dataset.groups)
    first_rows = np.unique(copies, return_index=True)[1]
    if values is None:
        table.note(
            f"{n_rows - len(first_rows):,} row(s) are duplicates of an earlier row, more than chance "
            "explains. Validation keeps each with its original, in one fold."
        )
    elif apart := int((values != values[first_rows[copies]]).sum()):
        table.note(
            f"Warning: {apart:,} row(s) are duplicates of a row of another {role}, so the metrics may lean "
            "high. Remove them."
        )
    return copies


def find_copies(*tables: Array) -> Array | None:
    """For the rows of all tables in turn, a number that only copies share. None if there are no copies."""
    for width in dict.fromkeys((min(_SCREENED_COLUMNS, tables[0].shape[1]), tables[0].shape[1])):
        hashes = np.concatenate([_hashes(table[:, :width]) for table in tables])
        if np.diff(np.sort(hashes)).all():
            return None
    equal = _codes(hashes)
    twins, by_chance = np.bincount(equal)[equal] - 1, _twins_by_chance(tables, len(equal))
    is_rare = by_chance < _MOST_CHANCE_TWINS
    pairs, expected = twins[is_rare].sum() / 2, _DEPENDENCE * by_chance[is_rare].sum() / 2
    if not pairs or gammainc(pairs, expected) > _SIGNIFICANCE:  # a Poisson count's tail
        return None
    return _codes(np.where(is_rare, equal, len(equal) + np.arange(len(equal))))


def _hashes(table: Array) -> Array:
    return map_tiles(lambda tile: hash_rows(np.where(np.isnan(tile), np.inf, tile), 0), table)


def _codes(values: Array) -> Array:
    return pa.array(values).dictionary_encode().indices.to_numpy().astype(np.int64)


def _twins_by_chance(tables: tuple[Array, ...], n_rows: int) -> Array:
    """How many other rows would equal each row, were the blocks of columns independent."""
    expected = np.full(n_rows, n_rows - 1.0)
    for block in _blocks(tables, min(n_rows / 10, max(_JOINT_VALUES, math.sqrt(n_rows)))):
        expected *= (np.bincount(block)[block] - 1) / (n_rows - 1)
        if expected.sum() < _SIGNIFICANCE / _DEPENDENCE:  # further columns cannot change the verdict
            break
    return expected


def _blocks(tables: tuple[Array, ...], most_values: float) -> Iterator[Array]:
    """Columns as codes. Neighbours with few values between them form one, since they are often dependent."""
    columns = (
        _codes(np.concatenate([_hashes(table[:, at : at + 1]) for table in tables]))
        for at in range(tables[0].shape[1])
    )
    block = next(columns)
    for column in columns:
        if (joint := _codes(block * len(block) + column)).max() < most_values:
            block = joint
        else:
            yield block
            block = column
    yield block
