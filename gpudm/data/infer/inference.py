"""Decide what a training file's column is."""

import re
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import compute
from scipy import sparse

from gpudm.backend import Array
from gpudm.core.columns import UNSEEN
from gpudm.data.infer import categories, identifiers
from gpudm.data.infer.dates import looks_like_dates, temporal_type
from gpudm.data.infer.numbers import ParsedNumbers
from gpudm.data.io.cells import LETTER, NUMERIC_NA, TEXT_NA, Cells, is_numeric, is_text, matches
from gpudm.data.io.tables import MOST_STRAYS, MOST_TOKENS, Table
from gpudm.data.source import BINARY_TYPES, CODED_TYPES, Declared
from gpudm.data.vectors import holds_number_lists, vector_width
from gpudm.errors import InputError

LEFT_OUT_TYPES = ("id", "text", "constant", "empty")
_FEW_VALUES = 20
_MOST_BANDS = 30
_SAMPLE_ROWS = 100_000
_LEAST_COVERED = 0.1  # of the rows, by the categories that would be kept
_AS_CODES = ", not amounts, going by the {} (data.types changes that)"
_PRESENT = ("1", "yes", "t", "present", "positive")


class InferredType(NamedTuple):
    type: str  # one of `TYPES` or `LEFT_OUT_TYPES`
    levels: tuple[str, ...] = ()
    width: int = 0  # of a vector


def infer_type(
    table: Table, column: str, declared: Declared | None, is_kept: bool, most: int
) -> InferredType:
    """A column that `is_kept` is never left out. One of categories keeps the `most` commonest."""
    if sparse.issparse(table.columns[column]):
        return InferredType("vector", width=table[column].shape[1])
    if declared and declared.type == "vector" and not holds_number_lists(table[column]):
        raise InputError(f"{table.place(column)} holds no lists of numbers. Remove it from data.types.")
    if declared and declared.type != "vector":
        return _as_declared(table, column, declared, most)
    if table.matrix is not None:
        return InferredType("interval")
    values, hint = table[column], table.hints.get(column)
    if hint == "ordinal":
        return InferredType(hint, table.orders[column])
    if not is_kept and (hint == "id" or re.fullmatch(r"(Unnamed: \d+(\.\d+)*)?", column)):
        is_index = hint or column == table.names[0]
        return _leave_out(table, column, "id", "a row index" if is_index else "unnamed")
    if values.null_count == len(values):
        return _leave_out(table, column, "empty", "empty")
    if pa.types.is_temporal(values.type):
        return InferredType("duration" if pa.types.is_duration(values.type) else "date")
    if holds_number_lists(values):
        width = vector_width(table, column)
        return InferredType("vector" if width else "text", width=width)
    if not (is_numeric(values) or is_text(values)):
        table.record(column, f"left out as {values.type!s:.40}, which is neither numbers nor text")
        return InferredType("text")
    if hint == "nominal":
        return _words(table, column, is_kept, most)
    if is_text(values):
        return _of_text(table, column, is_kept, most)
    numbers = _first_numbers(values, 64)
    if (numbers % 1).any() and not identifiers.are_dates(column, numbers):  # most columns end here
        return InferredType("interval")
    return _of_numbers(table, column, _first_numbers(values, _SAMPLE_ROWS), is_kept, most)


def _first_numbers(values: Any, count: int) -> Array:
    numbers = values[:count].cast(pa.float64(), safe=False).to_numpy()
    return numbers[np.isfinite(numbers)]


def _leave_out(table: Table, column: str, kind: str, reason: str) -> InferredType:
    table.record(column, f"left out as {reason}" + ("" if kind == "empty" else " (see data.keep)"))
    return InferredType(kind)


def _of_text(table: Table, column: str, is_kept: bool, most: int) -> InferredType:
    cells = table.sample(column)
    parsed = ParsedNumbers(cells, table.marks(NUMERIC_NA))
    filled, odd = parsed.filled, parsed.odd(parsed.decimal)
    in_other_units = parsed.odd() & parsed.is_like_number & ~matches(cells.words, r"[-\d.,]*")
    is_one_unit = cells.counts[in_other_units].sum() <= 2 + len(cells.index) // 1000  # but for slips
    if is_one_unit and _are_values(cells, filled, odd):
        is_whole = matches(cells.words, r"\d+(\.0)?")[filled & ~odd].all()
        if is_whole and not is_kept and matches(cells.words, r"0\d+").any():
            return _words(table, column, is_kept, most, _AS_CODES.format("leading zeros"), is_code=True)
        numbers = parsed.values(parsed.decimal or ".")[cells.index]
        numbers = numbers[np.isfinite(numbers)]
        if matches(cells.words, r"[\d.eE+]+")[filled & ~odd].all():  # an id has no unit, sign or grouping
            return _of_numbers(table, column, numbers, is_kept, most)
        if not identifiers.is_named_code(column, numbers) or is_kept:
            return InferredType("interval")
    is_date = looks_like_dates(cells) & filled
    if _are_values(cells, filled, filled & ~is_date) and (kind := temporal_type(cells)):
        return InferredType(kind)
    is_mixed = odd.any() and cells.share(odd, filled) < 0.5
    reason = f", since beside numbers it holds {cells.examples(odd)}" * bool(is_mixed)
    return _words(table, column, is_kept, most, reason)


def _are_values(cells: Cells, filled: Array, odd: Array) -> bool:
    """Whether the `odd` words are rare, or a few tokens beside many values."""
    count, is_rare = (filled & ~odd).sum(), cells.share(odd, filled) <= MOST_STRAYS
    if is_rare or not count:
        return bool(count)
    has_digit, has_letter = (odd & matches(cells.words, f"(?s).*[{one}].*") for one in ("0-9", LETTER))
    if (
        count <= _MOST_BANDS
        and cells.counts[filled & ~odd].mean() >= 2
        and (cells.counts[has_digit] > 1).any()
    ):
        return False  # such as 0, 1, 2 and 3+
    return bool(odd.sum() <= MOST_TOKENS and count >= 3 * (has_digit | has_letter).sum())


def _of_numbers(table: Table, column: str, numbers: Array, is_kept: bool, most: int) -> InferredType:
    if len(numbers) and identifiers.are_dates(column, numbers):
        return InferredType("date")
    if is_kept or not len(numbers) or (numbers % 1).any():
        return InferredType("interval")
    if not table[column].null_count and identifiers.count_the_rows(column, numbers):
        return _leave_out(table, column, "id", "a row index")
    if identifiers.is_named_code(column, numbers):
        return _words(table, column, is_kept, most, _AS_CODES.format("name"), is_code=True)
    is_id = identifiers.identify_the_rows(column, numbers, is_first=column == table.names[0])
    if is_id and not _has_twin(table, column, numbers):
        return _leave_out(table, column, "id", "an id, since its long numbers seldom repeat")
    return InferredType("interval")


def _has_twin(table: Table, column: str, numbers: Array) -> bool:
    """Whether a column beside it spans the same range with as many values, as coordinates do."""
    at, (low, high) = table.names.index(column), np.quantile(numbers, [0.1, 0.9])
    beside = (table[name] for name in table.names[max(0, at - 1) : at + 2] if name != column)
    return table.is_numbered and any(
        len(set(other)) > 0.9 * len(numbers) and low < np.median(other) < high
        for other in (_first_numbers(values, len(numbers)) for values in beside if is_numeric(values))
    )


def _words(
    table: Table, column: str, is_kept: bool, most: int, reason: str = "", is_code: bool = False
) -> InferredType:
    sample = table.sample(column)
    filled = ~sample.among(table.marks(TEXT_NA))
    counts = np.sort(sample.counts[filled])
    if not is_kept:
        if len(counts) >= max(3, 0.95 * counts.sum()) and (is_code or identifiers.is_named_code(column)):
            return _leave_out(table, column, "id", "an id")
        if len(counts) > max(_FEW_VALUES, counts.sum() / 2):
            kind = "text" if sample.share(matches(sample.words, r"(?s).*\s.*"), filled) > 0.5 else "id"
            return _leave_out(table, column, kind, "text that seldom repeats" + reason * (not is_code))
        if counts[-max(most, categories.MOST_CATEGORIES) :].sum() < _LEAST_COVERED * counts.sum():
            return _leave_out(table, column, "id", "categories that are nearly all rare")
    levels = categories.categories_of(table, column, categories.inferred_key(table, column))
    if not levels:
        return _leave_out(table, column, "empty", "empty")
    is_tick_box = len(levels) == 1 and table.cells(column).among(table.marks(TEXT_NA)).any()
    if len(levels) == 1 < len(table) and not (is_kept or is_tick_box):
        return leave_out_constant(table, column)._replace(levels=tuple(levels))
    table.record(column, "read as categories" + reason)
    return InferredType("symmetric_binary" if len(levels) == 2 else "nominal", tuple(sorted(levels[:most])))


def leave_out_constant(table: Table, column: str) -> InferredType:
    return _leave_out(table, column, "constant", "constant")


def count_few(numbers: Any) -> int:
    """The distinct values of an Arrow column of numbers, up to 3."""
    for part in (numbers[:256], numbers):
        distinct = compute.unique(part).drop_null().to_numpy(zero_copy_only=False)
        if (count := int((distinct == distinct).sum())) > 2:
            return 3
    return count


def _as_declared(table: Table, column: str, declared: Declared, most: int) -> InferredType:
    kind, levels = declared
    if kind in ("id", "text"):
        table.record(column, f"left out, as data.types makes it `{kind}`")
    if kind not in CODED_TYPES:
        return InferredType(kind)
    if levels:
        if (unlisted := categories.category_codes(table, column, levels) == UNSEEN).any():
            problem = "is not among the column's levels in data.types. Add it there, or to data.missing."
            raise table.refusal(column, unlisted, problem)
        return InferredType(kind, levels)
    key = categories.caseless_key if kind in BINARY_TYPES else categories.without_point
    found = categories.categories_of(table, column, key)
    if not found:
        return _leave_out(table, column, "empty", "empty")
    if kind == "ordinal":
        return InferredType(kind, _in_numeric_order(table, column, found))
    if kind == "nominal":
        return InferredType(kind, tuple(sorted(found[:most])))
    if len(found) > 2:
        raise InputError(
            f"{table.place(column)} has {len(found)} values, such as {str(found[:3])[1:-1]:.120}, and a "
            "binary column has two. Make it `nominal` under data.types, or list some under data.missing."
        )
    if set(map(categories.word_key, found)) <= {"0", "1", "true", "false"}:
        return InferredType(kind)
    if kind == "symmetric_binary":
        return InferredType(kind, tuple(sorted(found)))
    found.sort(key=lambda word: categories.class_key(word).lower() in _PRESENT)  # else the rarer is last
    table.record(column, f"{found[-1]!r:.40} counts as present")
    return InferredType(kind, tuple(found if len(found) == 2 else ["", *found]))


def _in_numeric_order(table: Table, column: str, levels: list[str]) -> tuple[str, ...]:
    try:
        return tuple(sorted(levels, key=lambda word: float(word.replace(",", "."))))
    except ValueError:
        raise InputError(
            f"{table.place(column)} holds words, whose order is unknown. List them under data.types, "
            "as in {ordinal: [low, middle, high]}."
        ) from None
