"""What gpudm raises and warns with."""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher, get_close_matches

# Control characters other than tab and newline, and those that reorder a line.
_STEERING = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """`text` with every character that could steer a terminal spelt out, as Python and YAML spell it."""
    return _STEERING.sub(lambda found: ascii(found[0])[1:-1], text)


class _PrintableMessage(Exception):
    """Messages quote users' names and cells."""

    def __str__(self) -> str:
        return printable(super().__str__())


class InputError(_PrintableMessage, ValueError):
    """Bad data, parameters or config. The message names the place and the remedy."""


class InputTypeError(InputError, TypeError):
    """Values that are not numbers at all. scikit-learn's conventions call for a TypeError."""


class UndefinedMetricError(InputError):
    """The metric has no value on this input. A run records null and the reason."""


class DeviceLostError(RuntimeError):
    """A GPU answers every call of this process with an error."""


class GpudmWarning(_PrintableMessage, UserWarning):
    """Something to know about a result. A run records it beside the result."""


class DriftWarning(GpudmWarning):
    """A column of new rows no longer looks as it did in training."""


def _is_misspelt(given: str, name: str) -> bool:
    """Words that both have do not count: `class_weight` is no spelling of `min_child_weight`."""
    words = re.split(r"[_ .]", given), re.split(r"[_ .]", name)
    one, other = ("".join(word for word in own if word not in rest) for own, rest in (words, words[::-1]))
    is_one_slip = len(one) == len(other) and sum(map(str.__ne__, one, other)) == 1
    is_near = is_one_slip or sorted(one) == sorted(other) or SequenceMatcher(None, one, other).ratio() >= 0.75
    return is_near or one in other or other in one


def intended(word: object, choices: Iterable[str]) -> str | None:
    """The choice of which `word` is a misspelling."""
    given, by_lower = str(word).lower(), {name.lower(): name for name in sorted(choices)}
    return next(
        (by_lower[one] for one in get_close_matches(given, by_lower) if _is_misspelt(given, one)), None
    )


def suggest(word: object, choices: Iterable[str]) -> str:
    """The closing sentence of a message about an unknown name."""
    if (name := intended(word, names := sorted(choices))) is not None:
        return f"Did you mean '{name}'?"
    return f"Choose from: {', '.join(names[:30])}{', ...' if len(names) > 30 else ''}."


class CellError(InputError):
    """One cell cannot be used. A caller that knows the file and its header can say where, in their terms."""

    def __init__(self, value: float, row: int, column: int, name: str | None = None) -> None:
        super().__init__(value, row, column, name)
        self.value, self.row, self.column = value, row, column
        self.name = name  # the column's, where steps may have moved it

    def __str__(self) -> str:
        place = f"row {self.row}, column {self.column} (counting from 0)"
        if self.value != self.value:
            return (
                f"X holds NaN at {place}. Fill or drop missing values first, for example with SimpleImputer."
            )
        return f"X holds {self.value} at {place}. Replace it: it is too large to measure distances beside."
