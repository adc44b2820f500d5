"""Decide what a training file's column is."""

import re
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import compute

from gpudm.backend import Array
from gpudm.core.columns import UNSEEN
from gpudm.data.infer import categories, identifiers
from gpudm.data.infer.dates import looks_like_dates
from gpudm.data.infer.numbers import Written
from gpudm.data.io.cells import NUMBER_GAPS, WORD_GAPS, Cells, is_numeric, is_text, matches
from gpudm.data.io.tables import Table
from gpudm.data.source import BINARY_TYPES, CODED_TYPES, Declared
from gpudm.errors import InputError

LEFT_OUT_TYPES = ("id", "text", "constant", "empty")
_FEW_VALUES = 20
_MOST_BANDS = 30
_LEAST_COVERED = 0.1  # of the rows, by the categories that would be kept
_PHONE = r"\+?[ (]*(\d[-()./ ]{0,3}){9,15}"
_PRESENT = ("1", "yes", "t", "present", "positive")


class Verdict(NamedTuple):
    type: str  # one of `TYPES` or `LEFT_OUT_TYPES`
    levels: tuple[str, ...] = ()


def decide(table: Table, column: str, declared: Declared | None, is_kept: bool, most: int) -> Verdict:
    """A column that `is_kept` is never left out. One of categories keeps the `most` commonest."""
    if declared:
        return _as_declared(table, column, declared, most)
    if table.matrix is not None:
        return Verdict("interval")
    values, hint = table[column], table.hints.get(column)
    if hint == "ordinal":
        return Verdict(hint, table.orders[column])
    if not is_kept and (hint == "id" or identifiers.numbers_the_rows(column, values)):
        return _leave_out(table, column, "id", "a row index")
    if not is_kept and re.fullmatch(r"(Unnamed: \d+(\.\d+)*)?", column):
        return _leave_out(table, column, "id", "a row index" if column == table.names[0] else "unnamed")
    if values.null_count == len(values):
        return _leave_out(table, column, "empty", "empty")
    if pa.types.is_temporal(values.type):
        return Verdict("date")
    if not (is_numeric(values) or is_text(values)):
        table.record(column, f"left out as {values.type!s:.40}, which is neither numbers nor text")
        return Verdict("text")
    if hint == "nominal":
        return _words(table, column, is_kept, most, "read as categories")
    if is_numeric(values) and not identifiers.has_telling_name(column):
        return Verdict("interval")
    return _of_text(table, column, is_kept, most)


def _leave_out(table: Table, column: str, kind: str, reason: str) -> Verdict:
    table.record(column, f"left out as {reason}" + ("" if kind == "empty" else " (see data.keep)"))
    return Verdict(kind)


def _of_text(table: Table, column: str, is_kept: bool, most: int) -> Verdict:
    cells = table.sample(column)
    filled = ~cells.among(table.marks(NUMBER_GAPS))
    if not filled.any() and cells.among(table.marks(WORD_GAPS)).all():
        return _leave_out(table, column, "empty", "empty")
    if cells.share(looks_like_dates(cells), filled) >= 0.5 or identifiers.is_named_date(
        column, cells, filled
    ):
        return Verdict("date")
    is_named_code = not is_kept and identifiers.is_named_code(column, cells, filled)
    is_whole = matches(cells.words, identifiers.WHOLE)
    if filled.any() and is_whole[filled].all() and not is_kept:
        is_padded = matches(cells.words, r"0\d+").any()
        if is_padded or is_named_code:
            sign = "leading zeros" if is_padded else "name"
            if _is_unique(cells, filled) and filled.sum() > 2:
                return _leave_out(table, column, "id", "an id")
            action = f"read as categories, not amounts, going by the {sign} (data.types changes that)"
            return _words(table, column, is_kept, most, action)
        if is_text(table[column]) and identifiers.numbers_the_rows(column, _as_numbers(table[column])):
            return _leave_out(table, column, "id", "a row index")
        return Verdict("interval")
    written = Written(cells, table.marks(NUMBER_GAPS))
    odd = written.odd()
    odd_share = cells.share(odd, filled)
    if filled.any() and odd_share <= 0.5:
        is_banded = _are_bands(cells, filled, odd) and bool(written.unit)
        if is_banded or _are_codes(cells, filled, odd, is_whole) or (is_named_code and odd.any()):
            action = f"read as categories, since beside numbers it holds {cells.examples(odd)}"
            return _words(table, column, is_kept, most, action)
        return Verdict("interval")  # any odd cell is then refused by its place
    is_measured = cells.share(written.is_like_number, filled) > 0.9 and written.unit_count <= 3
    if is_measured and filled.sum() > _FEW_VALUES and not _are_bands(cells, filled, odd):
        return Verdict("interval")  # in mixed units, which is refused likewise
    return _words(table, column, is_kept, most, "read as categories")


def _is_unique(cells: Cells, filled: Array) -> bool:
    return bool(filled.sum() >= 0.95 * cells.counts[filled].sum())


def _as_numbers(values: Any) -> Any:
    """Numbers stay text if a label such as `Total` stood among them."""
    with suppress(pa.ArrowInvalid):
        values[:100].cast(pa.float64())  # a failing cast is slow
        return values.cast(pa.float64())
    return values


def _are_bands(cells: Cells, filled: Array, odd: Array) -> bool:
    """A few labels that recur, such as `2 years` and `10+ years`, or `32GB` and `1TB`."""
    is_few = filled.sum() <= min(_MOST_BANDS, cells.counts[filled].sum() / 5)
    return bool(is_few and cells.share(odd, filled) >= 0.05 and matches(cells.words, r".*\d.*")[odd].all())


def _are_codes(cells: Cells, filled: Array, odd: Array, is_whole: Array) -> bool:
    """Whether words among whole numbers are of their kind: tickets such as A/5 21171, or counts up to 3+."""
    if not odd.any() or not is_whole[filled & ~odd].all():
        return False
    share = cells.share(odd, filled)
    if filled.sum() <= _FEW_VALUES:
        is_level = share >= 0.25 or (share >= 0.02 and matches(cells.words, r".*\d.*")[odd].all())
        return bool(is_level and (cells.counts[odd] > 1).all())
    is_code = matches(cells.words, rf"[\d ./-]*\p{{Lu}}[\p{{Lu}}\d ./-]*|{_PHONE}")
    return bool(odd.sum() >= 5 and share >= 0.01 and cells.share(is_code, odd) > 0.5)


def _words(table: Table, column: str, is_kept: bool, most: int, action: str) -> Verdict:
    sample = table.sample(column)
    filled = ~sample.among(table.marks(WORD_GAPS))
    counts = np.sort(sample.counts[filled])
    if not is_kept:
        is_id = (
            _is_unique(sample, filled)
            and len(counts) > 2
            and identifiers.is_named_code(column, sample, filled)
        )
        if is_id or len(counts) > max(_FEW_VALUES, counts.sum() / 2):
            is_prose = sample.share(matches(sample.words, r"(?s).*\s.*"), filled) > 0.5
            return _leave_out(table, column, "text" if is_prose else "id", "text that seldom repeats")
        if counts[-max(most, categories.MOST_CATEGORIES) :].sum() < _LEAST_COVERED * counts.sum():
            return _leave_out(table, column, "id", "categories that are nearly all rare")
    levels = categories.categories_of(table, column, categories.inferred_meaning(table, column))
    if not levels:
        return _leave_out(table, column, "empty", "empty")
    # One word beside gaps is a ticked box.
    if len(levels) == 1 < len(table) and not (
        is_kept or table.cells(column).among(table.marks(WORD_GAPS)).any()
    ):
        return leave_out_constant(table, column)._replace(levels=tuple(levels))
    table.record(column, action)
    return Verdict("symmetric_binary" if len(levels) == 2 else "nominal", tuple(sorted(levels[:most])))


def leave_out_constant(table: Table, column: str) -> Verdict:
    return _leave_out(table, column, "constant", "constant")


def count_few(numbers: Any) -> int:
    """The distinct values of an Arrow column of numbers, up to 3."""
    for part in (numbers[:256], numbers):
        distinct = compute.unique(part).drop_null().to_numpy(zero_copy_only=False)
        if (count := int((distinct == distinct).sum())) > 2:
            return 3
    return count


def _as_declared(table: Table, column: str, declared: Declared, most: int) -> Verdict:
    kind, levels = declared
    if kind in ("id", "text"):
        table.record(column, f"left out, as data.types makes it `{kind}`")
    if kind not in CODED_TYPES:
        return Verdict(kind)
    if levels:
        if (unlisted := categories.word_codes(table, column, levels) == UNSEEN).any():
            problem = "is not among the column's levels in data.types. Add it there, or to data.missing."
            raise table.refusal(column, unlisted, problem)
        return Verdict(kind, levels)
    meaning = categories.caseless_meaning if kind in BINARY_TYPES else categories.without_point
    found = categories.categories_of(table, column, meaning)
    if not found:
        return _leave_out(table, column, "empty", "empty")
    if kind == "ordinal":
        return Verdict(kind, _in_numeric_order(table, column, found))
    if kind == "nominal":
        return Verdict(kind, tuple(sorted(found[:most])))
    if len(found) > 2:
        raise InputError(
            f"{table.place(column)} has {len(found)} values, such as {str(found[:3])[1:-1]:.120}, and a "
            "binary column has two. Make it `nominal` under data.types, or list some under data.missing."
        )
    if set(map(categories.word_meaning, found)) <= {"0", "1", "true", "false"}:
        return Verdict(kind)
    if kind == "symmetric_binary":
        return Verdict(kind, tuple(sorted(found)))
    found.sort(key=lambda word: categories.class_meaning(word).lower() in _PRESENT)  # else the rarer is last
    table.record(column, f"{found[-1]!r:.40} counts as present")
    return Verdict(kind, tuple(found if len(found) == 2 else ["", *found]))


def _in_numeric_order(table: Table, column: str, levels: list[str]) -> tuple[str, ...]:
    try:
        return tuple(sorted(levels, key=lambda word: float(word.replace(",", "."))))
    except ValueError:
        raise InputError(
            f"{table.place(column)} holds words, whose order is unknown. List them under data.types, "
            "as in {ordinal: [low, middle, high]}."
        ) from None
