"""Progress and time left, logged to the `gpudm` logger once a call has taken ten seconds.

`parallel_map` and loops over `spans` count their steps by themselves. Other long loops use `tracked`.
"""

import logging
from collections.abc import Collection, Iterator
from time import monotonic
from typing import Self, TypeVar

Item = TypeVar("Item")

_QUIET_SECONDS = 10.0
_QUIET_SHARE = 0.1  # of the time so far, so that a job of hours does not fill its log

# Of all threads, outermost first. A dictionary, since generators may end in any order.
_active: dict["Progress", None] = {}


class Progress:
    """A piece of work, from `with` to its end: `total` steps of about equal cost, or 0 if unknown.

    `name` is that of one step, such as "fold", or without a total that of the work.
    """

    def __init__(self, total: int = 0, name: str = "", may_end_early: bool = False) -> None:
        self.total, self.name, self.may_end_early, self.done = total, name, may_end_early, 0
        self._started = self._advanced = monotonic()
        self._due = self._started + _QUIET_SECONDS

    def __enter__(self) -> Self:
        _active[self] = None
        return self

    def __exit__(self, *_: object) -> None:
        del _active[self]

    def advance(self, steps: int = 1) -> None:
        self.done += steps
        self._advanced = monotonic()
        report_if_due()

    def _seconds_left(self, now: float) -> float:
        """Not above 0 if it is unknown."""
        if not self.done:
            return 0.0
        return (self._advanced - self._started) * (self.total - self.done) / self.done + self._advanced - now

    def _describe(self, now: float) -> str:
        if not self.total:
            return self.name
        step = f"{self.name} {min(self.done + 1, self.total):,} of {self.total:,}"
        text, left = step if self.name else f"{min(self.done / self.total, 1):.0%}", self._seconds_left(now)
        bound = "at most " if self.may_end_early else ""
        return f"{text} ({bound}about {_in_words(left)} left)" if left > 0 else text


def tracked(items: Collection[Item], name: str = "", may_end_early: bool = False) -> Iterator[Item]:
    """The items, each of which counts as done when the next is asked for."""
    with Progress(len(items), name, may_end_early) as progress:
        for item in items:
            yield item
            progress.advance()


def current_work() -> str:
    """The named pieces of work, and the outermost unnamed one that has lasted long enough to tell."""
    now, active = monotonic(), list(_active)
    unnamed = next((one for one in active if not one.name and one.done and now - one._started > 1), None)
    return " > ".join(dict.fromkeys(one._describe(now) for one in active if one.name or one is unnamed))


def report_if_due() -> None:
    now = monotonic()
    for outermost in list(_active)[:1]:
        if now >= outermost._due:
            elapsed = now - outermost._started
            outermost._due = now + max(_QUIET_SECONDS, _QUIET_SHARE * elapsed)
            logging.getLogger("gpudm").warning(
                "After %s: %s", _in_words(elapsed), current_work() or "working"
            )


def _in_words(seconds: float) -> str:
    if seconds < 100:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
