"""Dates, times and durations. Arrow parses ISO 8601, and pandas the rest."""

import threading
import warnings
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute

from gpudm.backend import Array
from gpudm.data.io.cells import NUMERIC_NA, Cells, matches
from gpudm.data.io.tables import Table

_DAY_AND_MONTH = r"\d\d?[-/]\d\d?[-/](\d{4}|\d\d)|\d\d?[. ] ?\d\d?[. ] ?\d{4}|\d\d\.\d\d\.\d\d"
_YEAR_LAST = rf"([^.]*[ ,])??(?P<date>{_DAY_AND_MONTH})([^\d.].*)?"
_CLOCK = r"\d\d?:\d\d(:\d\d([.,]\d+)?)? ?([ap]m|z|utc|[-+]\d\d:?\d\d)"
# The parsers make something of nearly any word, so they get only those with a year, or with units of time.
_DATE = (
    rf"(?i)(.*\D)?\d{{4}}(\D.*)?|\d{{8}}(\d{{6}}|[T ].*)?|{_YEAR_LAST}|{_CLOCK}"
    r"|.*(\d\W*[a-z]{3,9}|[a-z]{3}\W+\d+\w*\W)\W*\d\d( .*)?"
)
_DURATION = (
    r"-?(\d+ ?days?,? \+?)?\d+:[0-5]\d(:[0-5]\d)?([.,]\d+)?|P(\d+[WD])*(T(\d+(\.\d+)?[HMS])+)?"
    r"|(\d+(\.\d+)? ?([dhms]|ms|(day|hr|hour|min|minute|sec|second)s?),? ?)+"
)
_RESPELLINGS = (
    (f"(?i)^({_CLOCK})$", r"1970-01-01 \1"),
    (r"^(\d{4})年(\d+)月(\d+)日", r"\1-\2-\3"),
    (r"^(\d{8})\.0$", r"\1"),
    (r"([A-Za-z]/?\d{4}):", r"\1 "),  # as web servers and SAS write the time
    (r"(GMT|UTC) ?([-+])(\d)(:|$)", r"GMT\20\3\4"),
    (r"(GMT|UTC) ?([-+]\d\d):?(\d\d)?( \(.*)?$", r"\2\3"),  # the parser would take GMT+8 for 8 hours west
    (r"(\d:\d\d( ?[AP]M)?) [A-Z]{1,2}[SDE]T\b", r"\1"),  # names such as CST stand for several zones
)
_UNIT = "datetime64[us]"
_MICROSECONDS_A_DAY = 86_400e6
_SHEET_EPOCH = np.datetime64("1899-12-30", "us")
_NO_DATE = np.array(["0001-01-02", "9999-01-01"], _UNIT)  # a database writes "never" as a date beyond these
_MOST_FORMATS = 8
_FILTERS = threading.Lock()  # two threads that restore the warning filters would leave one's behind
_ORDERS = {"dmy": "day first", "mdy": "month first"}


def looks_like_dates(cells: Cells) -> Array:
    """Or like durations."""
    starts = compute.utf8_normalize(compute.utf8_slice_codeunits(cells.words, 0, 80), "NFKC")
    return matches(starts, f"(?:{_DURATION})|(?:{_DATE})") & np.less(compute.utf8_length(starts), 80)


def temporal_type(cells: Cells) -> str | None:
    """`date` or `duration`, if the parsers understand nearly all the words that look like one."""
    is_other = cells.among(NUMERIC_NA) | matches(cells.words, r"\W?\d{1,4}([.,]\d+)?")
    if not len(words := cells.words.filter(looks_like_dates(cells) & ~is_other)):
        return None
    words = compute.utf8_normalize(words.take(np.arange(0, len(words), 1 + len(words) // 50)), "NFKC")
    if np.isnat(_moments(words, False, {})).mean() > 0.1:
        return None
    is_duration = matches(words, _DURATION).all() and not matches(words, r"([01]?\d|2[0-3]):[\d:.]*").all()
    return "duration" if is_duration else "date"


def read_days(table: Table, column: str, spelling: dict[str, Any]) -> Array:
    """Since the start of 1970. NaN where there is none."""
    moments = read_dates(table, column, spelling)
    if (never := (moments < _NO_DATE[0]) | (moments >= _NO_DATE[1])).any():
        table.record(column, f"{never.sum()} placeholder(s) in the year 1 or 9999 are missing")
    days = np.where(never | np.isnat(moments), np.nan, moments.view(np.int64) / _MICROSECONDS_A_DAY)
    table.record(column, "dates became days since 1970" if (days > 1000).any() else "read in days")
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
    filled = ~cells.among(table.marks(NUMERIC_NA))
    words = compute.if_else(filled, compute.utf8_normalize(cells.words, "NFKC"), None)
    moments = _moments(words, _order(table, column, words, spelling) == "dmy", spelling)
    if (is_serial := matches(words, r"\d{5}(\.\d+)?")).any():
        days = words.filter(is_serial).cast(pa.float64()).to_numpy()
        moments[is_serial] = _SHEET_EPOCH + (days * 86_400).round().astype("timedelta64[s]")
        table.record(column, "numbers were read as a spreadsheet's count of days")
    if (odd := filled & np.isnat(moments)).any():
        table.take_for_missing(column, odd, spelling, "date")
    return moments[cells.index]


def _moments(words: Any, day_first: bool, spelling: dict[str, Any]) -> Array:
    """A duration counts from the start of 1970."""
    if (iso := _iso(words)) is not None:
        return iso.copy()
    moments = np.full(len(words), "NaT", _UNIT)
    if (is_duration := matches(words, _DURATION)).any():
        moments[is_duration] = np.datetime64(0, "us") + _durations(words.filter(is_duration), spelling)
    for pattern, replacement in _RESPELLINGS:
        words = compute.replace_substring_regex(words, pattern, replacement)
    is_date, is_year_last = matches(words, _DATE) & ~is_duration, matches(words, _YEAR_LAST)
    for marked, swap in ((is_date & is_year_last, day_first), (is_date & ~is_year_last, False)):
        moments[marked] = _parse(words.filter(marked).to_numpy(zero_copy_only=False), swap)
    lacks_year = (moments < np.datetime64("1000")) & ~matches(words, "0001.*")
    moments[lacks_year] = np.datetime64("NaT", "us")
    return moments


def _durations(words: Any, spelling: dict[str, Any]) -> Array:
    """Two fields are hours and minutes, unless some can only be minutes and seconds, as 45:10 and 1:02.5."""
    import pandas as pd

    are_minutes = matches(words, r"(2[4-9]|[3-5]\d):\d\d|\d+:\d\d[.,]\d+").any()
    form = spelling.setdefault("clock", "m:s" if are_minutes else "h:m")
    words = compute.replace_substring_regex(words, r"(\d),(\d+)$", r"\1.\2")
    words = compute.replace_substring_regex(
        words, r"^(-?)(\d+:[\d.]+)$", r"\10:\2" if form == "m:s" else r"\1\2:00"
    )
    words = compute.replace_substring_regex(words, r"(hr|min|sec)s\b", r"\1")
    with _FILTERS, warnings.catch_warnings(action="ignore"):
        return pd.to_timedelta(words.to_pylist(), errors="coerce").to_numpy().astype("timedelta64[us]")


def _iso(words: Any) -> Array | None:
    for kind in (pa.timestamp("us"), pa.timestamp("us", "UTC")):
        with suppress(pa.ArrowInvalid):
            words[:100].cast(kind)  # a failing cast is slow
            return np.asarray(words.cast(kind))
    return None


def _leading_numbers(words: Any) -> tuple[Array, Array]:
    """The first two numbers of each date that ends in its year; zero for any other word."""
    words = compute.replace_substring_regex(
        compute.if_else(matches(words, _YEAR_LAST), words, "0/0"), f"^{_YEAR_LAST}$", r"\2"
    )
    first, second = compute.extract_regex(words, r"^(?P<first>\d+)\D+(?P<second>\d+)").flatten()
    return first.cast(pa.int64()).to_numpy(), second.cast(pa.int64()).to_numpy()


def _shown_orders(words: Any) -> set[str]:
    first, second = (numbers.max(initial=0) for numbers in _leading_numbers(words))
    if sorted([first, second]) == [1, 12] and len(words) > 18 and not matches(words, ".*:.*").any():
        return {"dmy" if first == 1 else "mdy"}  # the first of each month, year after year
    has_points = second <= 12 and matches(words, r"\d\d?\. ?\d\d?\. ?\d{2,4}\b.*").any()
    return {
        order for order, is_shown in (("dmy", has_points or first > 12), ("mdy", second > 12)) if is_shown
    }


def _order(table: Table, column: str, words: Any, spelling: dict[str, Any]) -> str | None:
    """As the config says, else the column, the training file or the other columns."""
    first, second = _leading_numbers(words)
    if not first.any():
        return None
    order = table.source.date_order or min(_shown_orders(words), default=spelling.get("order"))
    if order is None:
        others = (name for name in table.names if pa.types.is_string(table[name].type))
        shown = set().union(*(_shown_orders(table.sample(name).words) for name in others))
        if len(shown) != 1 and (first != second).any():
            problem = "could have its day or its month first. Set data.date_order to dmy or mdy."
            raise table.refusal(column, first != second, problem)
        if (order := min(shown, default=None)) is None:
            return None
    if (wrong := (second if order == "dmy" else first) > 12).any():
        problem = f"is no date with the {_ORDERS[order]}. Write all alike, and check data.date_order."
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
