"""Deciding what a table's columns hold."""

from collections import Counter
from contextlib import suppress
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute

from gpudm.backend import Array
from gpudm.data.readers import ArrowTable
from gpudm.errors import InputError

_MISSING = pa.array(["", "?", "na", "n/a", "nan", "null", "none", "#n/a"])
_NUMBER = r"^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"


def _is_text(column: Any) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def _is_blank(column: Any) -> Any:
    if _is_text(column):
        return compute.equal(compute.utf8_trim_whitespace(column), "").fill_null(True)
    return compute.is_null(column, nan_is_null=True)


def tidy(name: str, table: ArrowTable) -> tuple[ArrowTable, list[str]]:
    """Trim the names, and drop rows and nameless columns that hold nothing."""
    names = [column.strip() for column in table.column_names]
    kept = [at for at, column in enumerate(names) if column or not compute.all(_is_blank(table[at])).as_py()]
    table = table.rename_columns(names).select(kept)
    for column, count in Counter(table.column_names).items():
        if count > 1:
            raise InputError(f"{name} has {count} columns named '{column}'. Give each its own name.")
    if not table.num_columns:
        return table, []
    blank = reduce(compute.and_, map(_is_blank, table.columns))
    if count := compute.sum(blank).as_py():
        return table.filter(compute.invert(blank)), [f"{count} empty row(s) were left out."]
    return table, []


def numbers(name: str, table: ArrowTable, names: list[str]) -> Array:
    """The named columns as a matrix: float32 if they all are, else float64."""
    single = all(pa.types.is_float32(table[column].type) for column in names)
    matrix = np.empty((table.num_rows, len(names)), np.float32 if single else np.float64, order="F")
    for position, column in enumerate(names):
        matrix[:, position] = _as_floats(name, column, table[column]).to_numpy()
    return matrix


def _as_floats(name: str, column: str, values: Any) -> Any:
    remedy = "name the column under data.id, data.target or data.drop"
    if pa.types.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    kind = values.type
    if _is_text(values):
        trimmed = compute.utf8_lower(compute.utf8_trim_whitespace(values))
        cleaned = compute.if_else(compute.is_in(trimmed, _MISSING), None, trimmed)
        if (row := compute.index(compute.match_substring_regex(cleaned, _NUMBER), False).as_py()) >= 0:
            raise InputError(
                f"{name}, data row {row + 1}, column '{column}': {values[row].as_py()!r:.60} is not "
                f"a number. Write numbers like 1234.5, or {remedy}."
            )
        return cleaned.cast(pa.float64())
    numeric = (
        pa.types.is_integer,
        pa.types.is_floating,
        pa.types.is_boolean,
        pa.types.is_decimal,
        pa.types.is_null,
    )
    if not any(test(kind) for test in numeric):
        raise InputError(
            f"{name}, column '{column}' holds {kind}, and features must be numbers. Convert it, or {remedy}."
        )
    return values.cast(pa.float64(), safe=False)


def _filled(name: str, what: str, values: Any) -> Any:
    if pa.types.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    if (row := compute.index(_is_blank(values), True).as_py()) >= 0:
        raise InputError(f"{name}, data row {row + 1}: {what} is empty. Fill it in, or remove the row.")
    return compute.utf8_trim_whitespace(values) if _is_text(values) else values


def labels(name: str, what: str, values: Any) -> Array:
    vector = _filled(name, what, values).to_numpy()
    return vector.astype(str) if vector.dtype == object else vector


def identifiers(name: str, what: str, values: Any) -> Array:
    """As text, so that no digit is lost."""
    return values.cast(pa.string()).fill_null("").to_numpy()


def times(name: str, what: str, values: Any) -> Array:
    values = _filled(name, what, values)
    if not _is_text(values):
        return values.to_numpy()
    for kind in (pa.int64(), pa.float64(), pa.timestamp("ns"), pa.timestamp("ns", "UTC")):
        with suppress(pa.ArrowInvalid):
            return values.cast(kind).to_numpy()
    raise InputError(
        f"{name}: {what} holds text such as {values[0].as_py()!r:.60}, which cannot be put in order. "
        "Write every time as a number, or like 2024-01-31 or 2024-01-31 08:30:00."
    )
