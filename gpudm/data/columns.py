"""An Arrow column as numbers, labels, ids or times. Each refusal names the cell."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute

from gpudm.backend import Array
from gpudm.errors import InputError

# "NA" and "none" mark a gap among numbers, but can be a region or an answer among words.
_NEVER_WORDS = ["", "?", "n/a", "#n/a"]
_MISSING = [*_NEVER_WORDS, "na", "nan", "null", "none"]
_GAP_OR_CLASS = ["na", "nan", "null", "<na>", r"\n"]
_NUMBER = r"^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
# Also what merely starts as a number does, such as $5, (12), 1 234,5, 3 kg or 31 Jan.
_LIKE_NUMBER = r"^([\pP\pS\pZ]{0,3}\pN|true$|false$)"
_FEW_ROWS = 36  # among so few, a measurement can count up by chance
_SET_ASIDE = "name the column under data.id, data.target or data.drop"


def is_text(column: Any) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def is_blank(column: Any) -> Any:
    if is_text(column):
        return compute.equal(compute.utf8_trim_whitespace(column), "").fill_null(True)
    return compute.is_null(column, nan_is_null=True)


def _lowered(text: Any, missing: list[str]) -> Any:
    lowered = compute.utf8_lower(compute.utf8_trim_whitespace(text))
    return compute.if_else(compute.is_in(lowered, pa.array(missing, pa.string())), None, lowered)


def _first(marks: Any, wanted: bool = True) -> int | None:
    row: int = compute.index(marks, wanted).as_py()
    return None if row < 0 else row


def is_mostly_numbers(text: Any) -> bool:
    share = compute.mean(compute.match_substring_regex(_lowered(text, _MISSING), _LIKE_NUMBER)).as_py()
    return share is None or bool(share >= 0.5)


def numbers(name: str, column: str, values: Any, decimal: str) -> Array:
    kind = values.type
    if is_text(values):
        cells = _lowered(values, _MISSING)
        for word, digit in (("false", "0"), ("true", "1")):
            cells = compute.if_else(compute.equal(cells, word), digit, cells)
        pattern = _NUMBER.replace(r"\.", re.escape(decimal))
        if (row := _first(compute.match_substring_regex(cells, pattern), False)) is not None:
            cell = values[row].as_py()
            raise InputError(
                f"{name}, data row {row + 1}, column '{column}': {cell!r:.60} is not a number. "
                + _remedy(cell.strip(), row, decimal)
            )
        values = compute.replace_substring(cells, decimal, ".")
    elif not (
        pa.types.is_integer(kind)
        or pa.types.is_floating(kind)
        or pa.types.is_decimal(kind)
        or kind in (pa.bool_(), pa.null())
    ):
        raise InputError(
            f"{name}, column '{column}' holds {kind}, and features must be numbers or text. "
            f"Convert it, or {_SET_ASIDE}."
        )
    return values.cast(pa.float64(), safe=False).to_numpy()


def _remedy(cell: str, row: int, decimal: str) -> str:
    if decimal == "." and re.fullmatch(r"[-+]?[\d.\s]*,\d+", cell):
        return "If that is a decimal comma, set data.decimal to ','. Remove any thousands separators."
    if row == 0 and not re.search(r"\d", cell):
        return (
            "If this row holds units or names, remove it, or set data.skip_rows for lines above the header."
        )
    return f"Write numbers like 1234{decimal}5, or {_SET_ASIDE}; for categories, under data.categorical."


def words(name: str, what: str, values: Any) -> Any:
    """As trimmed text, with gaps empty."""
    try:
        return compute.utf8_trim_whitespace(values.cast(pa.string())).fill_null("")
    except pa.ArrowException:
        raise InputError(f"{name}: {what} holds {values.type}. Convert it to text or numbers.") from None


def identifiers(name: str, what: str, values: Any) -> Array:
    return words(name, what, values).to_numpy()


def refuse_gaps(name: str, what: str, gaps: Any) -> None:
    if (row := _first(gaps)) is not None:
        raise InputError(f"{name}, data row {row + 1}: {what} is missing. Fill it in, or remove the row.")


def groups(name: str, what: str, values: Any) -> Array:
    refuse_gaps(name, what, is_blank(values))
    return identifiers(name, what, values).astype(str)


def labels(name: str, what: str, values: Any, decimal: str, is_declared: bool) -> Array:
    """Numbers, true and false, or text. A column that `is_declared` categorical may have a class NA."""
    refuse_gaps(name, what, is_blank(values))
    if not is_text(values):
        vector = values.to_numpy()
        return vector if vector.dtype.kind in "biuf" else groups(name, what, values)
    text = words(name, what, values)
    distinct = compute.unique(text)
    plain = _lowered(distinct, [] if is_declared else _MISSING)
    pattern = _NUMBER.replace(r"\.", re.escape(decimal))
    is_numeric = compute.all(compute.match_substring_regex(plain, pattern)).as_py()

    def among(marks: list[str]) -> Any:
        return compute.is_in(text, distinct.filter(compute.is_null(_lowered(distinct, marks))))

    if not is_declared:
        refuse_gaps(name, what, among(_MISSING if is_numeric else _NEVER_WORDS))
        if (row := _first(among(_GAP_OR_CLASS))) is not None:
            raise InputError(
                f"{name}, data row {row + 1}: {what} is {text[row].as_py()!r}, which may be missing or a "
                "class. Fill it in or remove the row; for a class, list the column under data.categorical."
            )
    if is_numeric and not compute.any(compute.match_substring_regex(plain, r"^0\d+$")).as_py():
        digits = compute.replace_substring(compute.utf8_ltrim(text, "+"), decimal, ".")
        with suppress(pa.ArrowInvalid):
            return digits.cast(pa.int64()).to_numpy()
        return digits.cast(pa.float64()).to_numpy()
    if compute.all(compute.is_in(plain, pa.array(["true", "false", "1", "0"]))).as_py():
        return among(["true", "1"]).to_numpy()
    return distinct.to_numpy(zero_copy_only=False).astype(str)[compute.index_in(text, distinct).to_numpy()]


def counts_up(values: Any) -> bool:
    if not pa.types.is_integer(values.type) or values.null_count or len(values) <= _FEW_ROWS:
        return False
    return bool((np.diff(values.to_numpy()) == 1).all())


def times(name: str, what: str, values: Any) -> Array:
    refuse_gaps(name, what, is_blank(values))
    if not is_text(values) and (vector := values.to_numpy()).dtype != object:
        return vector
    text = words(name, what, values)
    for kind in (pa.int64(), pa.float64(), pa.timestamp("ns"), pa.timestamp("ns", "UTC")):
        with suppress(pa.ArrowInvalid):
            return text.cast(kind).to_numpy()
    raise InputError(
        f"{name}: {what} holds text such as {text[0].as_py()!r:.60}, which cannot be put in order. "
        "Write every time as a number, or like 2024-01-31 or 2024-01-31 08:30:00."
    )
