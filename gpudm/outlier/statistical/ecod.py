"""Outlier scores from each column's empirical distribution."""

from dataclasses import dataclass

from gpudm.backend import Array, namespace
from gpudm.backend.memory import map_on
from gpudm.backend.ops import arange, as_float64, contiguous, gather, repeat, scatter
from gpudm.backend.threads import spans
from gpudm.core import Rows, register, saved
from gpudm.outlier.base import Detector

_TASK_CELLS = 1 << 18
_MOST_TASKS = 16  # each holds a column of sums
_SYMMETRIC = 1e-12  # of the mean absolute cube: a smaller third moment is rounding


@register("ecod")
@saved(values="_values", below="_below", is_symmetric="_is_symmetric")
@dataclass(eq=False, repr=False, kw_only=True)
class ECOD(Detector):
    """The sum over the columns of -log(the share of rows that are at least as far out in the nearer tail).

    Notes
    -----
    As in PyOD, a column without skew counts both tails. A new row is counted with the training rows
    alone, where PyOD also counts the rest of its batch.

    References
    ----------
    .. [1] Li, Zhao, Hu, Botta, Ionescu, Chen. "ECOD: Unsupervised Outlier Detection Using Empirical
       Cumulative Distribution Functions." IEEE TKDE 2022.
    """

    def memory_needed(self, n_rows: int, n_features: int) -> int:
        return 8 * n_rows * (2 * n_features + min(n_features, _MOST_TASKS))

    def _fit_scores(self, rows: Rows) -> Array:
        table, (n, d), xp = rows.whole(), rows.shape, rows.place.xp
        untied = as_float64(arange(n + 1, table))
        untied_costs = _costs(untied[1:], n - untied[:-1], n, False)

        def of_columns(span: tuple[int, int]) -> tuple[Array, list[tuple[Array, Array, bool]]]:
            total, fitted = xp.zeros_like(untied_costs), []
            for at in range(*span):
                cells = contiguous(table[:, at])
                order = xp.argsort(cells, stable=False)
                ascending = gather(cells, order)
                (starts,) = xp.nonzero(ascending[1:] != ascending[:-1])
                if is_untied := starts.shape[0] == n - 1:
                    values, below = as_float64(ascending), untied
                else:
                    starts = xp.concat([arange(1, starts), starts + 1])
                    values = as_float64(gather(ascending, starts))
                    below = xp.concat([as_float64(starts), untied[n:]])
                counts = below[1:] - below[:-1]
                is_symmetric = _has_no_skew(values, counts, n)
                costs = untied_costs
                if is_symmetric or not is_untied:
                    costs = repeat(
                        _costs(below[1:], n - below[:-1], n, is_symmetric), xp.astype(counts, xp.int64)
                    )
                total += scatter(xp.empty_like(total), order, costs)
                fitted.append((values, below, is_symmetric))
            return total, fitted

        parts = map_on(rows.place, of_columns, spans(d, max(_TASK_CELLS // n, -(-d // _MOST_TASKS))))
        fitted = (column for _, columns in parts for column in columns)
        self._values, self._below, self._is_symmetric = map(list, zip(*fitted, strict=True))
        return sum((total for total, _ in parts[1:]), parts[0][0])

    def _new_scores(self, rows: Rows) -> Array:
        xp, put, n = rows.place.xp, rows.place.put, float(self._below[0][-1])

        def of_block(_: int, block: Array) -> Array:
            total = xp.zeros_like(block[:, 0], dtype=xp.float64)
            for at, is_symmetric in enumerate(self._is_symmetric):
                values, below, cells = put(self._values[at]), put(self._below[at]), as_float64(block[:, at])
                less, up_to = (
                    gather(below, xp.searchsorted(values, contiguous(cells), side=side))
                    for side in ("left", "right")
                )
                total += _costs(up_to + 1, n - less + 1, n + 1, is_symmetric)
            return total

        return rows.collect(of_block)


def _costs(up_to: Array, from_on: Array, n: float, is_symmetric: bool) -> Array:
    """Of values, given how many of the n rows lie at or below each, and at or above it."""
    xp = namespace(up_to)
    return -xp.log(up_to * from_on / n / n if is_symmetric else xp.minimum(up_to, from_on) / n)


def _has_no_skew(values: Array, counts: Array, n: int) -> bool:
    xp = namespace(values)
    centred = values - values[0]
    centred /= float(centred[-1]) or 1.0
    centred -= xp.vecdot(centred, counts) / n
    squares = centred * centred
    squares *= counts
    return bool(abs(xp.vecdot(squares, centred)) <= _SYMMETRIC * xp.vecdot(squares, abs(centred)))
