"""Dates and times in their usual spellings. Arrow parses ISO 8601, and pandas the rest."""

import threading
import warnings
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute

from gpudm.backend import Array
from gpudm.data.io.cells import NUMBER_GAPS, Cells, matches
from gpudm.data.io.tables import Table

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DAY, _YEAR, _GAP = r"\d\d?(st|nd|rd|th)?", r"(\d{4}|\d\d)", "[-., /]+"
_CLOCK = r"\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[ap]m)?"
_THEN_CLOCK = rf"((t|,? +|,? at ){_CLOCK} ?(z|utc|gmt|[-+]\d\d:?(\d\d)?)?)?"
_DAY_AND_MONTH = rf"\d\d?[-/]\d\d?[-/]{_YEAR}|\d\d?\. ?\d\d?\. ?\d{{4}}|\d\d\.\d\d\.\d\d"
_DATE = "|".join(
    [
        r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d{4}年\d\d?月\d\d?日|(19|20)\d\d-(0[1-9]|1[0-2])",
        _DAY_AND_MONTH,
        rf"([a-z]{{3,9}},? )?({_DAY}[-. /]*{_MONTH}[-., /]*|{_MONTH}{_GAP}{_DAY}{_GAP}){_YEAR}",
        rf"{_MONTH}{_GAP}\d{{4}}",
    ]
)
_UNIT = "datetime64[us]"
_MICROSECONDS_A_DAY = 86_400e6
_SHEET_EPOCH = np.datetime64("1899-12-30", "us")
_NO_DATE = np.array(["0001-01-02", "9999-01-01"], _UNIT)  # a database writes "never" as a date beyond these
_MOST_FORMATS = 8
_FILTERS = threading.Lock()  # two threads that restore the warning filters would leave one's behind
_ORDERS = {"dmy": "day first", "mdy": "month first"}


def looks_like_dates(cells: Cells) -> Array:
    return matches(compute.utf8_normalize(cells.words, "NFKC"), f"(?i)({_DATE}){_THEN_CLOCK}|{_CLOCK}")


def as_days(moments: Array) -> Array:
    """Since the start of 1970. NaN where there is none."""
    days = moments.view(np.int64) / _MICROSECONDS_A_DAY
    days[np.isnat(moments)] = np.nan
    return days


def read_days(table: Table, column: str, spelling: dict[str, Any]) -> Array:
    days, (first, last) = as_days(read_dates(table, column, spelling)), as_days(_NO_DATE)
    if (never := (days < first) | (days >= last)).any():
        days[never] = np.nan
        table.record(column, f"{never.sum()} placeholder(s) in the year 1 or 9999 are missing")
    table.record(column, "dates became days since 1970")
    return days


def read_dates(table: Table, column: str, spelling: dict[str, Any]) -> Array:
    """Moments in UTC. `spelling` is how the training file wrote them, and is filled in if this is it."""
    values = table[column]
    if pa.types.is_timestamp(values.type) or pa.types.is_date(values.type):
        return values.to_numpy().astype(_UNIT)
    if pa.types.is_duration(values.type):
        return np.datetime64(0, "us") + values.to_numpy().astype("timedelta64[us]")
    if not table.source.missing and pa.types.is_string(values.type) and (iso := _iso(values)) is not None:
        return iso
    cells = table.cells(column)
    filled = ~cells.among(table.marks(NUMBER_GAPS))
    words = compute.if_else(filled, compute.utf8_normalize(cells.words, "NFKC"), None)
    words = compute.replace_substring_regex(words, f"(?i)^({_CLOCK})$", r"1970-01-01 \1")
    words = compute.replace_substring_regex(words, r"^(\d{4})年(\d+)月(\d+)日", r"\1-\2-\3")
    words = compute.replace_substring_regex(words, r"^(\d{8})\.0$", r"\1")
    if (moments := _iso(words)) is None:
        is_date = filled & (looks_like_dates(cells) | matches(words, r"\d{4}|\d{8}(T\d{6}Z?)?"))
        day_first = _order(table, column, words, spelling) == "dmy"
        moments = np.full(len(words), "NaT", _UNIT)
        year_last = is_date & matches(words, f"({_DAY_AND_MONTH}).*")
        for marked, swap in ((year_last, day_first), (is_date & ~year_last, False)):
            moments[marked] = _parse(words.filter(marked).to_numpy(zero_copy_only=False), swap)
        if (is_serial := matches(words, r"\d{5}(\.\d+)?")).any():
            days = words.filter(is_serial).cast(pa.float64()).to_numpy()
            moments[is_serial] = _SHEET_EPOCH + (days * 86_400).round().astype("timedelta64[s]")
            table.record(column, "numbers were read as a spreadsheet's count of days")
    odd = filled & np.isnat(moments)
    if odd.any() and (odd.sum() == filled.sum() or not table.take_for_gaps(column, odd, spelling, "dates")):
        raise table.refusal(
            column,
            odd,
            "is not a date. Write it like 2024-01-31 or list it under data.missing; or, under "
            "data.types, make the column `date` (all such cells are then missing), `nominal` or `text`.",
        )
    return moments[cells.index]


def _iso(words: Any) -> Array | None:
    for kind in (pa.timestamp("us"), pa.timestamp("us", "UTC")):
        with suppress(pa.ArrowInvalid):
            words[:100].cast(kind)  # a failing cast is slow
            return np.asarray(words.cast(kind))
    return None


def _leading_numbers(words: Any) -> tuple[Array, Array]:
    """The first two numbers of each date that ends in its year; zero for any other word."""
    words = compute.if_else(matches(words, f"({_DAY_AND_MONTH}).*"), words, "0/0")
    first, second = compute.extract_regex(words, r"^(?P<first>\d+)\D+(?P<second>\d+)").flatten()
    return first.cast(pa.int64()).to_numpy(), second.cast(pa.int64()).to_numpy()


def _shown_orders(words: Any) -> set[str]:
    first, second = _leading_numbers(words)
    has_points = matches(words, r"\d\d?\. ?\d\d?\. ?\d{2,4}\b.*").any() and (second <= 12).all()
    return {
        order
        for order, shown in (("dmy", has_points or (first > 12).any()), ("mdy", (second > 12).any()))
        if shown
    }


def _order(table: Table, column: str, words: Any, spelling: dict[str, Any]) -> str | None:
    first, second = _leading_numbers(words)
    if not first.any():
        return None
    order: str | None = table.source.date_order
    if order is None:
        shown = _shown_orders(words)
        if not shown and "order" in spelling:
            shown = {spelling["order"]}
        if not shown:
            others = (name for name in table.names if pa.types.is_string(table[name].type))
            shown = set().union(*(_shown_orders(table.sample(name).words) for name in others))
            if len(shown) != 1 and (first != second).any():
                problem = "could have its day or its month first. Set data.date_order to dmy or mdy."
                raise table.refusal(column, first != second, problem)
        if not shown:
            return None
        order = min(shown)
    if (wrong := (second if order == "dmy" else first) > 12).any():
        problem = (
            f"is no date with the {_ORDERS[order]}. Write the column one way, and check data.date_order."
        )
        raise table.refusal(column, wrong, problem)
    spelling.setdefault("order", order)
    table.record(column, f"read with the {_ORDERS[order]}")
    return order


def _parse(words: Array, day_first: bool) -> Array:
    """One format after another, since parsing word by word is a hundred times slower."""
    import pandas as pd
    from pandas.tseries.api import guess_datetime_format

    moments = np.full(len(words), "NaT", _UNIT)
    for attempt in range(_MOST_FORMATS):
        if not len(left := np.flatnonzero(np.isnat(moments))):
            break
        with _FILTERS, warnings.catch_warnings(action="ignore", category=UserWarning):
            guess = guess_datetime_format(words[left[0]], dayfirst=day_first)
            form = guess if guess and attempt < _MOST_FORMATS - 1 else "mixed"
            parsed = pd.to_datetime(words[left], format=form, dayfirst=day_first, errors="coerce", utc=True)
        moments[left] = parsed.tz_localize(None).to_numpy()
        if form == "mixed":
            break
    return moments
