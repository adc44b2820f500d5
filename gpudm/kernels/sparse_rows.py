"""The kernels' bodies for a float64 CSR table on the host, and its products and distances.

A squared distance comes from a dot product, and is taken again by differences wherever that would cancel.
"""

import numpy as np

from gpudm.backend import Array
from gpudm.backend.threads import parallel_map, spans, thread_count
from gpudm.kernels._numba.jit import inline, inline_sum, kernel
from gpudm.kernels.column_bounds import ColumnBounds
from gpudm.kernels.dispatch import Memo
from gpudm.kernels.seed_distances import CHUNK

# A square under this share of the two squared lengths has lost three digits.
_CANCELLED = 1e-3
_TASK_VALUES = 1 << 16
_QUERIES_IN_TASK = 64


def _parts(table: Array) -> tuple[Array, Array, Array]:
    """Unsigned, so that Numba checks no index for a wrap."""
    starts, columns = (one.view(f"u{one.itemsize}") for one in (table.indptr, table.indices))
    return starts, columns, table.data


def _row_spans(table: Array, width: int) -> list[tuple[int, int]]:
    work = (table.nnz + 8 * table.shape[0]) * (1 + width // 32)
    return spans(table.shape[0], -(-table.shape[0] // min(1 + work // _TASK_VALUES, 8 * thread_count())))


@inline
def _row_products(rows: Array, row: int, by_column: Array, out: Array) -> None:
    starts, columns, values = rows
    at, stop = np.int64(starts[row]), np.int64(starts[row + 1])
    for j in range(len(out)):
        out[j] = 0.0
    while at + 4 <= stop:
        a, b, c, d = columns[at], columns[at + 1], columns[at + 2], columns[at + 3]
        u, v, w, x = values[at], values[at + 1], values[at + 2], values[at + 3]
        for j in range(len(out)):
            out[j] += (u * by_column[a, j] + v * by_column[b, j]) + (
                w * by_column[c, j] + x * by_column[d, j]
            )
        at += 4
    for last in range(at, stop):
        a, u = columns[last], values[last]
        for j in range(len(out)):
            out[j] += u * by_column[a, j]


@kernel
def _products(rows: Array, start: int, stop: int, by_column: Array, out: Array) -> None:
    for row in range(start, stop):
        _row_products(rows, row, by_column, out[row])


def product(table: Array, dense: Array) -> Array:
    """table @ dense, on all threads."""
    rows, dense = _parts(table), np.ascontiguousarray(dense)
    out = np.empty((table.shape[0], dense.shape[1]))
    parallel_map(lambda span: _products(rows, *span, dense, out), _row_spans(table, dense.shape[1]))
    return out


@inline
def _add_exactly(high: float, low: float, term: float) -> tuple[float, float]:
    """Knuth's two-sum: `low` gathers what `high` rounds away."""
    total = high + term
    part = total - high
    return total, low + ((high - (total - part)) + (term - part))


@kernel
def _squared_lengths(by_column: Array) -> tuple[Array, Array]:
    high, low = np.zeros(by_column.shape[1]), np.zeros(by_column.shape[1])
    for column in range(by_column.shape[0]):
        for j in range(len(high)):
            high[j], low[j] = _add_exactly(high[j], low[j], by_column[column, j] * by_column[column, j])
    return high, low


def _prepared(centres: Array) -> tuple[Array, Array, Array]:
    """By column, which costs no copy if they come in Fortran order, and their squared lengths."""
    by_column = np.ascontiguousarray(centres.T)
    high, low = _squared_lengths(by_column)
    return by_column, high, low


@inline
def _direct_square(rows: Array, row: int, centres: Array, j: int) -> float:
    """Differences in the row's own columns, plus what is left of the centre's squared length."""
    (starts, columns, values), (by_column, highs, lows) = rows, centres
    total, high, low = 0.0, highs[j], lows[j]
    for at in range(starts[row], starts[row + 1]):
        value = by_column[columns[at], j]
        total += (values[at] - value) ** 2
        high, low = _add_exactly(high, low, -(value * value))
    return total + max(high + low, 0.0)


@inline_sum
def _squared_length(rows: Array, row: int) -> float:
    total = 0.0
    for at in range(rows[0][row], rows[0][row + 1]):
        total += rows[2][at] * rows[2][at]
    return total


@inline
def _first_least(squares: Array) -> int:
    """Without a branch, so that it takes vectors. Floats from 0 up are ordered as their bits."""
    least, first = np.float64(np.inf).view(np.int64), len(squares)
    for j in range(len(squares)):
        least = min(least, np.float64(squares[j]).view(np.int64))
    for j in range(len(squares)):
        first = min(first, j if np.float64(squares[j]).view(np.int64) == least else len(squares))
    return first % len(squares)


@kernel
def _to_centres(rows: Array, start: int, stop: int, centres: Array, out: Array, labels: Array) -> None:
    """Fills `labels` if it has room, and else the (k, n) squares."""
    by_column, lengths, _ = centres
    squares = np.empty(len(lengths))
    for row in range(start, stop):
        _row_products(rows, row, by_column, squares)
        own, n_cancelled = _squared_length(rows, row), 0
        for j in range(len(squares)):
            squares[j] = own + (lengths[j] - 2 * squares[j])
            n_cancelled += squares[j] < _CANCELLED * (own + lengths[j])
        for j in range(len(squares) if n_cancelled else 0):
            if squares[j] < _CANCELLED * (own + lengths[j]):
                squares[j] = _direct_square(rows, row, centres, j)
        if len(labels):
            labels[row] = _first_least(squares)
        else:
            for j in range(len(squares)):
                out[j, row] = squares[j]


def _measure(table: Array, centres: Array, out: Array, labels: Array) -> None:
    rows, prepared = _parts(table), _prepared(centres)
    parallel_map(
        lambda span: _to_centres(rows, *span, prepared, out, labels), _row_spans(table, len(centres))
    )


def squares_to_centres(table: Array, centres: Array, padding: int = 0) -> Array:
    """(k, n + padding)."""
    out = np.zeros((len(centres), table.shape[0] + padding))
    _measure(table, centres, out, np.empty(0, np.int32))
    return out


def nearest_centre(table: Array, centres: Array, bounds: ColumnBounds, memo: Memo) -> Array:
    labels = np.empty(table.shape[0], np.int32)
    _measure(table, centres, np.empty((0, 0)), labels)
    return labels


def seed_distances(
    table: Array, candidates: Array, closest: Array, weights: Array | None, bounds: ColumnBounds, memo: Memo
) -> tuple[Array, Array]:
    lowered = squares_to_centres(table, candidates, len(closest) - table.shape[0])
    np.minimum(lowered, closest, out=lowered)
    weighted = lowered if weights is None else lowered * weights
    return lowered, weighted.reshape(len(lowered), -1, CHUNK).sum(axis=2)


@kernel
def _to_own(rows: Array, start: int, stop: int, centres: Array, labels: Array, out: Array) -> None:
    for row in range(start, stop):
        out[row] = _direct_square(rows, row, centres, labels[row])


def squares_to_own_centre(table: Array, centres: Array, labels: Array) -> Array:
    rows, prepared, out = _parts(table), _prepared(centres), np.empty(table.shape[0])
    parallel_map(lambda span: _to_own(rows, *span, prepared, labels, out), _row_spans(table, 1))
    return out


@kernel
def _add_rows(rows: Array, chosen: Array, labels: Array, weights: Array, origin: Array, sums: Array) -> None:
    starts, columns, values = rows
    for row, label, weight in zip(chosen, labels, weights):  # noqa: B905
        for at in range(starts[row], starts[row + 1]):
            sums[columns[at], label] += weight * (values[at] - origin[columns[at]])
        sums[-2, label] += weight
        sums[-1, label] += np.sign(weight)


def grouped_sums(
    table: Array,
    labels: Array,
    previous: Array | None,
    weights: Array | None,
    n_groups: int,
    bounds: ColumnBounds,
    memo: Memo,
) -> Array:
    """In Fortran order. The origin is 0 in every column that some row leaves out."""
    sums = np.zeros((table.shape[1] + 2, n_groups))
    chosen = np.arange(len(labels)) if previous is None else np.flatnonzero(labels != previous)
    own = np.ones(len(chosen)) if weights is None else weights[chosen]
    _add_rows(_parts(table), chosen, labels[chosen], own, bounds.origin, sums)
    if previous is not None:
        _add_rows(_parts(table), chosen, previous[chosen], -own, bounds.origin, sums)
    return sums.T


def power_sums(table: Array, origins: Array, unit: Array, weights: None, codes: None) -> Array:
    (n, d), columns, (origin,) = table.shape, table.indices, origins
    absent = n - np.bincount(columns, minlength=d)
    stored, zero = (table.data - origin[columns]) / unit[columns], np.where(absent, -origin, 0.0) / unit
    sums = [np.bincount(columns, stored**power, d) + absent * zero**power for power in (1, 2)]
    return np.stack([np.full(d, float(n)), *sums])[:, None, :]


def first_equal_rows(table: Array) -> Array:
    table = table.copy()
    table.eliminate_zeros()
    rows, seen = (
        np.split(np.column_stack([table.indices, table.data]), table.indptr[1:-1]),
        dict[bytes, int](),
    )
    return np.array([seen.setdefault(row.tobytes(), at) for at, row in enumerate(rows)])


@inline
def _merged_square(rows: Array, row: int, others: Array, other: int) -> float:
    at, stop = np.int64(rows[0][row]), np.int64(rows[0][row + 1])
    total = 0.0
    for theirs in range(others[0][other], others[0][other + 1]):
        while at < stop and rows[1][at] < others[1][theirs]:
            total, at = total + rows[2][at] ** 2, at + 1
        value = others[2][theirs]
        if at < stop and rows[1][at] == others[1][theirs]:
            value, at = value - rows[2][at], at + 1
        total += value * value
    for last in range(at, stop):
        total += rows[2][last] ** 2
    return total


@kernel
def _to_rows(queries: Array, start: int, rows: Array, postings: Array, lengths: Array, out: Array) -> None:
    for query in range(start, start + len(out)):
        squares, own = out[query - start], _squared_length(queries, query)
        for at in range(queries[0][query], queries[0][query + 1]):
            column, value = np.int64(queries[1][at]), queries[2][at]
            for posting in range(postings[0][column], postings[0][column + 1]):
                squares[postings[1][posting]] += value * postings[2][posting]
        for row in range(len(squares)):
            squares[row] = own + (lengths[row] - 2 * squares[row])
            if squares[row] < _CANCELLED * (own + lengths[row]):
                squares[row] = _merged_square(queries, query, rows, row)


@kernel
def _keep_least(squares: Array, least: Array, indices: Array) -> None:
    """By insertion, so that ties go to the lower index."""
    for query in range(len(squares)):
        for row, square in enumerate(squares[query]):
            if square < least[query, -1]:
                at = least.shape[1] - 1
                while at and least[query, at - 1] > square:
                    least[query, at], indices[query, at] = least[query, at - 1], indices[query, at - 1]
                    at -= 1
                least[query, at], indices[query, at] = square, row


class InvertedIndex:
    """Euclidean distances to sparse rows, through each column's list of the rows that use it."""

    def __init__(self, references: Array) -> None:
        self.references, self._postings = references, _parts(references.tocsc())
        self._lengths = references.power(2).sum(axis=1)

    def tiles(self, n_queries: int) -> list[tuple[int, int]]:
        return spans(n_queries, max(1, min(_QUERIES_IN_TASK, 8 * _TASK_VALUES // len(self._lengths))))

    def squares(self, queries: Array, start: int, stop: int) -> Array:
        """From these of the queries to every reference."""
        out = np.zeros((stop - start, len(self._lengths)))
        _to_rows(_parts(queries), start, _parts(self.references), self._postings, self._lengths, out)
        return out

    def search(self, queries: Array, k: int, own: Array | None) -> tuple[Array, Array]:
        """As `NearestIndex.search`."""
        least, indices = np.full((queries.shape[0], k), np.inf), np.zeros((queries.shape[0], k), np.int64)

        def of_tile(span: tuple[int, int]) -> None:
            squares, rows = self.squares(queries, *span), slice(*span)
            if own is not None:
                squares[np.arange(len(squares)), own[rows]] = np.inf
            _keep_least(squares, least[rows], indices[rows])

        parallel_map(of_tile, self.tiles(queries.shape[0]))
        return np.sqrt(least), indices
