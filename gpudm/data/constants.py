"""Columns that never varied in training, and the new rows in which they do."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from gpudm.backend import HOST, Array
from gpudm.backend.memory import tile_rows
from gpudm.backend.threads import spans
from gpudm.core.columns import UNSEEN
from gpudm.data.features import without_marks
from gpudm.data.infer.categories import category_codes
from gpudm.data.infer.numbers import ParsedNumbers
from gpudm.data.io.cells import NUMERIC_NA, is_numeric
from gpudm.data.io.spilling import cast
from gpudm.data.io.tables import Table, some_rows
from gpudm.data.layout import Layout

# An ordinary row departs from each constant about once in as many rows as were seen.
_LEAST_ROWS_PER_CONSTANT = 20
_LEAST_LABELLED_ROWS = 10  # fewer may well all be outliers
_ABSENCES = ("0.0", "-0.0", "false", "no")  # of an event, which is no file's label


def constant_features(features: Array, layout: Layout) -> Iterator[tuple[str, str | float]]:
    """Those of an array, or that were kept or declared. Too many, as at an image's border, are chance."""
    names = {
        span.start: name
        for name, span in layout.spans.items()
        if name not in layout.vectors and not layout.is_temporal(name)
    }
    if not len(columns := np.array(list(names), np.intp)):
        return
    low = high = np.full(len(columns), np.nan)
    for start, stop in spans(len(features), tile_rows(HOST, 8 * features.shape[1])):
        tile = features[start:stop][:, columns]
        low, high = np.fmin(low, np.fmin.reduce(tile)), np.fmax(high, np.fmax.reduce(tile))
        if (varies := low < high).all():
            return
        columns, low, high = columns[~varies], low[~varies], high[~varies]
    if (is_filled := np.isfinite(low)).sum() * _LEAST_ROWS_PER_CONSTANT <= len(features):
        for at, usual in zip(columns[is_filled].tolist(), low[is_filled].tolist(), strict=True):
            levels = layout.categories.get(names[at])
            yield names[at], levels[int(usual)] if levels else usual


def departures(table: Table, constants: dict[str, str | float]) -> dict[str, Array]:
    """By column, the positions of the rows that hold another value.

    Outliers are few. A column that has changed in most rows labels the file, as its month does.
    """
    found = {}
    for column, usual in constants.items():
        if column not in table.columns or not len(rows := np.flatnonzero(_differs(table, column, usual))):
            continue
        change = f"always {usual!r:.40} in training, but not in {len(rows)} row(s)"
        is_most = len(rows) >= _LEAST_LABELLED_ROWS and 2 * len(rows) > len(table)
        if is_most and str(usual).lower() not in _ABSENCES:
            table.record(column, f"{change}, which is most, so it is taken for a label of the file")
        else:
            table.record(column, f"{change}: {some_rows(table.row_numbers[rows])}")
            found[column] = rows
    return found


def _differs(table: Table, column: str, usual: str | float) -> Array:
    if isinstance(usual, str):
        return (category_codes(table, column, [usual]) == UNSEEN)[table.cells(column).index]
    if is_numeric(numbers := table[column]):
        numbers = without_marks(table, column, numbers) if table.missing_numbers else numbers
        values = cast(numbers, pa.float64(), safe=False).to_numpy()
    else:
        parsed = ParsedNumbers(table.cells(column), table.marks(NUMERIC_NA))
        values = parsed.values(parsed.decimal or ".")[parsed.cells.index]
    return abs(values - usual) > 1e-6 * abs(usual)  # more than float32 would round
