"""Whole numbers that are no amounts: ids, codes and dates. Values decide, and a name breaks a tie."""

import re

import numpy as np

from gpudm.backend import Array

_FEW_ROWS = 36  # among so few, a measurement can count up by chance
_SOME_ROWS, _QUICK_ROWS = 100, 2000
_UNLIKELY_NEIGHBOURS = 40  # pairs that differ by 1; among measurements, half as many pairs would be equal
_YEARS, _EPOCH_SECONDS = (1700, 2100), (1.2e9, 1.9e9)
_CODE = re.compile(
    r"(.* )?((user|customer|store|product)?id|code|sku|plz|zip|(zip|post)code)( \d)?|id .*|.*编[号码]"
)
_NUMBER = re.compile(r"(.* )?(no|nr|num|number|key|ref)|account|customer|order|.*(phone|nummer|#)")
_RUN_TOGETHER = re.compile(r".*[a-z]{3}((?<!a)id|num|no)")
_AMOUNT = re.compile(
    r".*(price|amount|cost|value|salary|income|revenue|sales|total"
    r"|\bcounts?\b|\bpop| of |rank|time|east|north).*|.* at|[txy]"
)
_DATE = re.compile(r"(.* )?(?<!to )(date|dob)( .*)?|.*(birthdate|datum)")


def _is_named(name: str, pattern: re.Pattern[str]) -> bool:
    """CustomerID and customer_id are matched as `customer id`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[^\W\d])(?=\d)", " ", name)
    return bool(pattern.fullmatch(" ".join(re.findall(r"[^\W_]+|#", spaced)).lower()))


def _usual_digits(numbers: Array) -> int:
    """The length that nine in ten have, or 0."""
    low, high = np.log10(np.quantile(abs(numbers), [0.05, 0.95], method="nearest") + 0.5).astype(int)
    return int(low + 1) * int(low == high)


def _are_distinct(numbers: Array, share: float = 1) -> bool:
    """Most columns repeat early, which spares a long sort."""
    return all(len(np.unique(part)) >= share * len(part) for part in (numbers[:_QUICK_ROWS], numbers))


def is_named_code(name: str, numbers: Array | None = None) -> bool:
    """`Order number` may count or name orders, so its numbers must also be long and of one length."""
    is_long = numbers is not None and _is_named(name, _NUMBER) and _usual_digits(numbers) >= 4
    return (is_long or _is_named(name, _CODE)) and " of " not in name


def are_dates(name: str, numbers: Array) -> bool:
    """As 20240131, with or without a time; if the name says so, a spreadsheet's days from 1927 to 2064."""
    numbers = numbers[:: 1 + len(numbers) // _QUICK_ROWS]
    days = numbers // 1e6 if numbers.min() > 1e13 else numbers
    parts = np.array([days // 10_000, days // 100 % 100, days % 100]).T
    if ((parts >= [1900, 1, 1]) & (parts <= [2099, 12, 31])).all() and not (numbers % 1).any():
        return _is_named(name, _DATE) or (len(set(numbers)) > 5 and not is_named_code(name))
    return bool(((numbers >= 10_000) & (numbers < 60_000)).all()) and _is_named(name, _DATE)


def count_the_rows(name: str, numbers: Array) -> bool:
    """Whether they count up by one, or lie so close that measurements would repeat, and never do."""
    are_years = _YEARS[0] <= numbers.min() and numbers.max() <= _YEARS[1]
    if len(numbers) <= _FEW_ROWS or are_years or not _are_distinct(numbers):
        return False
    steps = np.diff(np.sort(numbers))
    is_dense = len(steps) >= _SOME_ROWS and (steps == 1).sum() >= _UNLIKELY_NEIGHBOURS
    is_reset = name in ("index", "level_0")  # by pandas
    return bool(is_reset or (np.diff(numbers) == 1).all() or (is_dense and not _is_named(name, _AMOUNT)))


def identify_the_rows(name: str, numbers: Array, is_first: bool) -> bool:
    """Whether they are long, seldom repeat, and lie evenly or in batches, where amounts form a heap."""
    if len(numbers) < 20 or not _are_distinct(numbers, 0.9) or numbers.min() < 0 or _is_named(name, _AMOUNT):
        return False
    ordered = np.unique(numbers)
    least, low, middle, high, most = np.quantile(ordered, [0.02, 0.25, 0.5, 0.75, 0.98])
    is_moment = any(_EPOCH_SECONDS[0] < middle / 1000**power < _EPOCH_SECONDS[1] for power in range(4))
    if middle < 10_000 or is_moment or (numbers % 10 == 0).mean() > 0.5:  # amounts are often rounded
        return False
    is_long, steps = _usual_digits(numbers) >= 8, np.diff(ordered[(ordered >= low) & (ordered <= high)])
    if 0 < (len(numbers) - len(ordered)) * np.median(steps) < 3 * len(ordered):
        return False  # they repeat as often as chance has it
    bend = abs(np.interp(ordered, [least, most], [0, 1]) - np.linspace(0, 1, len(ordered))).max()
    is_even = most - least < 2.4 * (high - low) and (is_long or bend < 0.1 + len(ordered) ** -0.5)
    is_trend = 10 * np.median(abs(np.diff(numbers))) < high - low  # as a quantity over time
    is_likely = (
        is_first
        or _is_named(name, _RUN_TOGETHER)
        or (is_long and not is_trend and len(numbers) >= _SOME_ROWS)
    )
    return bool(
        is_likely and (10 * np.median(steps) < steps.mean() or (is_even and len(numbers) > _FEW_ROWS))
    )
