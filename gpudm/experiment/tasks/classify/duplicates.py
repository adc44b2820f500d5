"""Equal rows that repeat one observation, and would reveal each other's class.

Rows are also equal by chance, as in a table of few categories. New rows will then repeat old ones too, so
dividing those between training and test is honest.
"""

import math
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from pyarrow import compute
from scipy import sparse
from scipy.special import gammainc

from gpudm.backend import Array
from gpudm.backend.memory import map_tiles, spill_if_large
from gpudm.core.rows import sample_of
from gpudm.experiment.plan.tables import LoadedTable
from gpudm.kernels.distinct_rows import distinct_rows
from gpudm.kernels.distinct_rows.portable import hash_rows

_SCREENED_COLUMNS = 4  # most tables show in so few that no two rows are equal
_MOST_CHANCE_TWINS = 0.5  # a row that chance would give more equals is an ordinary one
_DEPENDENCE = 3  # how many times more twins than estimated the columns' dependence may explain
_SIGNIFICANCE = 1e-3
_JOINT_VALUES = 64
_MOSTLY = 0.5
_JUDGED_ROWS, _JUDGED_CELLS = 20_000, 500_000


def note_duplicates(table: LoadedTable) -> tuple[Array | None, list[str]]:
    """`find_duplicates` of the training rows, and doubts about those that validation cannot keep together."""
    doubts = []
    dataset, test, n_rows = table.dataset, table.dataset.test, len(table.dataset.table)
    both = None if test is None else find_duplicates(dataset.features, test.features)
    if both is not None and (seen := int(np.isin(both[n_rows:], both[:n_rows]).sum())):
        doubts.append(
            f"{seen:,} of the {len(both) - n_rows:,} rows of the test file are duplicates of "
            "training rows, so its metrics lean high. Remove them from one of the files."
        )
    if (duplicate_ids := find_duplicates(dataset.features)) is None:
        return None, doubts
    role, values = ("time", dataset.times) if dataset.groups is None else ("group", dataset.groups)
    if values is None:
        table.note(
            f"{n_rows - 1 - duplicate_ids.max():,} row(s) are duplicates of an earlier row, more than chance "
            "explains. Validation keeps each with its original, in one fold."
        )
    elif apart := int(
        (values != values[np.unique(duplicate_ids, return_index=True)[1][duplicate_ids]]).sum()
    ):
        doubts.append(
            f"{apart:,} row(s) are duplicates of a row of another {role}, so the metrics may lean "
            "high. Remove them."
        )
    return duplicate_ids, doubts


def find_duplicates(*tables: Array) -> Array | None:
    """For the rows of all tables in turn, a number that only duplicates share. None if there are none."""
    if sparse.issparse(tables[0]):  # among so many columns, only empty rows agree by chance
        rows = sparse.vstack(tables, format="csr")
        own = np.where(np.diff(rows.indptr), distinct_rows(rows).of_row, ~np.arange(rows.shape[0]))
        return _codes(own) if len(np.unique(own)) < len(own) else None
    if not _has_equal_rows(tables, _SCREENED_COLUMNS) or not _has_equal_rows(tables, None):
        return None
    equal = spill_if_large(_codes(_hashes(tables, slice(None))))
    by_chance = _twins_by_chance(tables, _informative_columns(tables[0], equal), len(equal))
    is_rare = by_chance < _MOST_CHANCE_TWINS
    expected = _DEPENDENCE * by_chance.sum(where=is_rare, dtype=np.float64) / 2
    del by_chance
    sizes = np.bincount(equal[is_rare])
    if not (pairs := (sizes @ sizes - sizes.sum()) / 2) or gammainc(pairs, expected) > _SIGNIFICANCE:
        return None  # by a Poisson count's tail
    del sizes
    return spill_if_large(_codes(np.where(is_rare, equal, ~np.arange(len(equal), dtype=equal.dtype))))


def _has_equal_rows(tables: tuple[Array, ...], width: int | None) -> bool:
    (hashes := _hashes(tables, slice(width))).sort()
    return bool((hashes[1:] == hashes[:-1]).any())


def _hashes(tables: tuple[Array, ...], columns: slice) -> Array:
    def of_tile(tile: Array) -> Array:
        return hash_rows(np.where(np.isnan(tile), np.inf, tile), 0)

    return np.concatenate([map_tiles(of_tile, table[:, columns]) for table in tables])


def _codes(values: Array) -> Array:
    """In order of first appearance. Arrow's hash table would take some 60 bytes for each of many values."""
    ordered = np.sort(values)
    if (is_repeat := ordered[1:] == ordered[:-1]).mean() > _MOSTLY:
        del ordered
        return pa.array(values).dictionary_encode().indices.to_numpy()
    repeated = pa.array(ordered[1:][is_repeat])
    del ordered
    rows = np.flatnonzero(compute.is_in(values, repeated))
    _, firsts, of_row = np.unique(values[rows], return_index=True, return_inverse=True)
    is_first = np.ones(len(values), bool)
    is_first[np.delete(rows, firsts)] = False
    codes = np.cumsum(is_first, dtype=np.int32)
    codes[rows] = codes[rows[firsts]][of_row]
    return np.subtract(codes, 1, out=codes)


def _informative_columns(table: Array, equal: Array) -> list[int]:
    """All but those that a category determines, as a town does its region. Equal rows are no evidence."""
    rows = sample_of(len(table), min(_JUDGED_ROWS, _JUDGED_CELLS // table.shape[1]))
    sample = table[rows][np.unique(equal[: len(table)][rows], return_index=True)[1]]
    codes = np.array([np.unique(column, return_inverse=True)[1] for column in sample.T])
    n_levels, is_needed = codes.max(axis=1) + 1, np.ones(len(codes), bool)
    for at in np.argsort(-n_levels, stable=True):
        if is_needed[at] and 2 < n_levels[at] <= len(sample) / 2:
            alike = np.unique(codes[at], return_index=True)[1][codes[at]]
            is_needed &= (codes != codes[:, alike]).any(axis=1)
            is_needed[at] = True
    return np.flatnonzero(is_needed).tolist()


def _twins_by_chance(tables: tuple[Array, ...], columns: list[int], n_rows: int) -> Array:
    """How many other rows would equal each row, were the blocks of columns independent."""
    expected = np.full(n_rows, n_rows - 1, np.float32)
    for block in _blocks(tables, columns, min(n_rows / 10, max(_JOINT_VALUES, math.sqrt(n_rows)))):
        expected *= ((np.bincount(block).astype(np.float32) - 1) / (n_rows - 1))[block]
        if expected.sum() < _SIGNIFICANCE / _DEPENDENCE:  # further columns cannot change the verdict
            break
    return expected


def _blocks(tables: tuple[Array, ...], chosen: list[int], most_values: float) -> Iterator[Array]:
    """Columns as codes. Neighbours with few values between them form one, since they are often dependent."""
    columns = (_codes(_hashes(tables, slice(at, at + 1))) for at in chosen)
    block = next(columns)
    for column in columns:
        size = int(column.max()) + 1
        are_few = max(size, block.max() + 1) <= most_values
        if are_few and (joint := _codes(block * size + column)).max() < most_values:
            block = joint
        else:
            yield block
            block = column
    yield block
