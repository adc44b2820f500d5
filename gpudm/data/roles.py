"""The columns that are not features: target, id, group and time."""

from typing import Any

import numpy as np
import pyarrow as pa

from gpudm.backend import Array
from gpudm.data.infer import categories
from gpudm.data.infer.dates import read_dates, temporal_type
from gpudm.data.infer.numbers import ParsedNumbers, read_numbers
from gpudm.data.io.cells import (
    ALWAYS_NA,
    NUMERIC_NA,
    TEXT_NA,
    as_mask,
    as_strings,
    is_blank,
    is_numeric,
    matches,
)
from gpudm.data.io.tables import Table, some_rows
from gpudm.errors import InputError

_NA_OR_CLASS = [mark for mark in (*TEXT_NA, "na") if mark not in ALWAYS_NA]
_WHOLE = r"[-+]?\d{1,15}"


def read_role(table: Table, role: str, column: str, is_declared: bool = False) -> Array:
    """A target that `is_declared` nominal has a class for every spelling."""
    if role == "target":
        return _labels(table, column, is_declared)
    values = table[column]
    if role == "id":
        is_array = table.matrix is not None and is_numeric(values)
        return values.to_numpy() if is_array else as_strings(table.place(column), values).to_numpy()
    _refuse_missing(table, role, column, as_mask(is_blank(values)))
    if role == "group":
        return table.cells(column).spread(categories.canonical_spellings(table, column, categories.group_key))
    if is_numeric(values):
        return values.to_numpy()
    is_date = pa.types.is_temporal(values.type) or temporal_type(table.sample(column))
    times = (read_dates if is_date else read_numbers)(table, column, {})
    _refuse_missing(table, role, column, np.isnan(times))
    return times


def _refuse_missing(table: Table, role: str, column: str, is_missing: Array) -> None:
    if is_missing.any():
        place = table.place(column, int(is_missing.argmax()))
        raise InputError(f"{place}: the {role} is missing. Fill it in, or remove the row.")


def _holds_numbers(table: Table, column: str) -> bool:
    """Classes such as 01 or 3rd are words."""
    parsed = ParsedNumbers(table.cells(column), table.marks(NUMERIC_NA))
    is_plain = parsed.filled.any() and not (parsed.odd().any() or parsed.unit or parsed.currency)
    return is_plain and not matches(table.cells(column).words, r"0\d+|\d{16,}|\d+[-.]").any()


def labelled_rows(table: Table, column: str, is_declared: bool, keeps_others: bool) -> Array | None:
    """Which rows have a target. None if all do, or if the others were dropped from the table."""
    if is_numeric(table[column]) and not table.source.missing:
        is_missing = as_mask(is_blank(table[column]))
    else:
        cells = table.cells(column)
        is_number = not is_declared and _holds_numbers(table, column)
        marked = cells.among(table.marks(NUMERIC_NA if is_number else ("",) if is_declared else ALWAYS_NA))
        if not is_declared and (unclear := cells.among(_NA_OR_CLASS) & ~marked).any():
            raise table.refusal(
                column,
                unclear,
                "may be a missing target or a class. List it under data.missing to leave such rows out; "
                "for a class, make the column `nominal` under data.types.",
            )
        is_missing = marked[cells.index]
    if is_missing.all():
        raise InputError(f"{table.place(column)}: the target has no values. Check data.target.")
    if not is_missing.any():
        return None
    numbers = table.row_numbers[is_missing]
    if keeps_others:
        table.notes.append(
            f"{len(numbers):,} row(s) have no '{column}'. They get answers too; metrics that need a target "
            f"are taken on the other {len(is_missing) - len(numbers):,}."
        )
        return ~is_missing
    table.notes.append(
        f"{len(numbers)} row(s) were left out, as the target '{column}' is missing: {some_rows(numbers)}."
    )
    table.keep_rows(np.flatnonzero(~is_missing))
    return None


def _labels(table: Table, column: str, is_declared: bool) -> Array:
    """Numbers, true and false, or text."""
    values: Any = table[column]
    if is_numeric(values) and (vector := values.to_numpy()).dtype.kind in "biuf":
        return vector
    cells = table.cells(column)
    if _holds_numbers(table, column):
        numbers = read_numbers(table, column, {})
        if not np.isnan(numbers).any():
            if cells.among(["true", "false"]).any():
                return numbers.astype(bool)
            is_whole = matches(cells.words, rf"{_WHOLE}([.,]00?)?").all()
            return numbers.astype(np.int64) if is_whole else numbers
    if is_declared:
        return cells.spread(cells.words.to_pylist())
    words = categories.canonical_spellings(table, column, categories.class_key)
    if twins := categories.case_twins(words):
        raise InputError(
            f"{table.place(column)} holds both {twins[0]!r} and {twins[1]!r}. If they are one class, spell "
            "them alike; if they are two, make the column `nominal` under data.types."
        )
    return cells.spread(words)
