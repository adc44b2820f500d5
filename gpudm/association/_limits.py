"""Stop a result that outgrows the memory budget, and find settings whose result does not."""

import threading
import traceback
from bisect import bisect_left
from collections.abc import Callable
from contextlib import AbstractContextManager
from fractions import Fraction
from functools import cache

from gpudm.backend import HOST
from gpudm.backend.memory import budget, memory_limit
from gpudm.backend.threads import Result
from gpudm.errors import InputError

# Bytes of the search's notes, the tree and the table together. Each item named takes ITEM_BYTES more.
ITEMSET_BYTES = 80
RULE_BYTES = 176
ITEM_BYTES = 4
# Trial runs get no more than this, so that a refusal comes quickly and suggests a result of handy size.
_TRIAL_BYTES = 1 << 28
_ROUND_SUPPORTS = sorted(
    {Fraction(digits, 10**power) for power in range(2, 11) for digits in (10, 15, 20, 30, 40, 50, 70)}
    | {Fraction(percent, 100) for percent in (*range(10, 95, 5), *range(95, 101))}
)


class TooLargeError(InputError):
    """The itemsets or rules would not fit in the memory budget."""


class Allowance:
    """The budget, as several threads spend it on one kind of result."""

    def __init__(self, what: str, bytes_each: int, spent: int = 0) -> None:
        self._what, self._bytes_each, self._lock = what, bytes_each, threading.Lock()
        self._left = budget(HOST) - spent
        self.most = max(0, min(self._left // bytes_each, 2**31 - 2))  # they are numbered in int32
        self._results_left = self.most

    def spend(self, results: int, items: int) -> None:
        with self._lock:
            self._left -= results * self._bytes_each + items * ITEM_BYTES
            self._results_left -= results
        if self._left < 0 or self._results_left < 0:
            raise self.refusal()

    def refusal(self) -> TooLargeError:
        size = f"{float(f'{budget(HOST) / 1e6:.3g}'):,g} MB"
        return TooLargeError(f"The {self._what} would not fit in the memory budget of {size}.")


def attempt(work: Callable[[], Result]) -> Result | TooLargeError:
    """A refusal's traceback would keep the abandoned result in memory while the next is tried."""
    try:
        return work()
    except TooLargeError as error:
        cause: BaseException | None = error
        while cause is not None:
            traceback.clear_frames(cause.__traceback__)
            cause = cause.__context__
        return TooLargeError(str(error))


def as_fraction(share: float) -> Fraction:
    """The fraction that was meant: 7/100 for 0.07, and 5/6 for 5 / 6. Products with counts fit int64."""
    return Fraction(str(share)).limit_denominator(10**9)


def least_count(share: Fraction, total: int) -> int:
    return max(1, -(-share.numerator * total // share.denominator))


def trial_budget(shares: int = 1) -> AbstractContextManager[None]:
    return memory_limit(max(1, min(budget(HOST), _TRIAL_BYTES) // shares))


def settings_that_fit(
    size: Callable[[int, int | None], str],
    n_baskets: int,
    min_count: int,
    max_len: int | None,
    by_count: bool,
) -> list[str]:
    """Each was tried. `size(min_count, max_len)` puts a result's size into words, or raises."""

    @cache
    def tried(count: int, length: int | None) -> str:
        with trial_budget():
            words = attempt(lambda: size(count, length))
        return words if isinstance(words, str) else ""

    found = []
    higher = [share for share in _ROUND_SUPPORTS if least_count(share, n_baskets) > min_count]
    at = bisect_left(higher, True, key=lambda share: bool(tried(least_count(share, n_baskets), max_len)))
    if at < len(higher):
        count = least_count(higher[at], n_baskets)
        setting = f"min_count: {count}" if by_count else f"min_support: {float(higher[at]):.10f}".rstrip("0")
        found.append(f"{setting.rstrip('.')} ({tried(count, max_len)})")
    longest = 0
    while longest + 1 < (max_len or 32) and tried(min_count, longest + 1):
        longest += 1
    return found + ([f"max_len: {longest} ({tried(min_count, longest)})"] if longest else [])
