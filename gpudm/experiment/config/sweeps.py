"""Expand `sweep` values into a grid. Nothing else expands, so a list can be a parameter's value."""

import itertools
import math
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

from gpudm.errors import InputError, suggest

MOST_TRIALS = 10_000
_COUNTLESS = 10**18
HOW_TO = "To try several values, write {sweep: [2, 5]} or {sweep: {from: 2, to: 5}}."


def choices(value: Any) -> Sequence[Any]:
    """The values that one parameter takes."""
    if not isinstance(value, dict) or "sweep" not in value:
        return [value]
    if len(value) > 1:
        raise InputError(HOW_TO)
    sweep = value["sweep"].tolist() if hasattr(value["sweep"], "tolist") else value["sweep"]  # of NumPy
    if isinstance(sweep, dict):
        return _stepped(sweep)
    if not isinstance(sweep, list | tuple | range) or not sweep:
        raise InputError(f"sweep is {sweep!r}. Give a list of values, or {{from: 2, to: 5}}.")
    check_count(len(sweep[:_COUNTLESS]))  # `len` fails on a longer range
    return sweep


def _stepped(bounds: dict[str, Any]) -> list[Any]:
    """Both ends count. Decimal steps land on 0.3, not 0.30000000000000004."""
    for key in bounds.keys() - (keys := {"from", "to", "step"}):
        raise InputError(f"A sweep has no key '{key}'. {suggest(key, keys)}")
    given: list[Any] = [bounds.get("from"), bounds.get("to"), bounds.get("step", 1)]
    if not all(type(number) in (int, float) and math.isfinite(number) for number in given):
        raise InputError("A sweep's `from`, `to` and optional `step` must be numbers.")
    first, last, step = (Decimal(str(number)) for number in given)
    if step == 0 or (last - first) / step < 0:
        raise InputError(f"A step of {step} never leads from {first} to {last}. Swap them, or change `step`.")
    whole = all(isinstance(number, int) for number in given)
    if not whole and "step" not in bounds:
        raise InputError("A sweep between fractions needs a `step`.")
    check_count(count := int((last - first) / step) + 1)
    return [(int if whole else float)(first + number * step) for number in range(count)]


def check_count(count: int) -> None:
    if count > MOST_TRIALS:
        many = f"{count:,}" if count < _COUNTLESS else "countless"
        raise InputError(f"This makes {many} trials, and a run may have {MOST_TRIALS:,}. Sweep fewer values.")


def grid(options: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    check_count(math.prod(map(len, options.values())))
    return [dict(zip(options, values, strict=True)) for values in itertools.product(*options.values())]
