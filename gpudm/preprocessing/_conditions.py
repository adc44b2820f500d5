"""A condition on rows, such as `age >= 18 and region in ['EU', 'NA']`. It is parsed, never run as code."""

import ast
import operator
import re
import warnings
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from gpudm.backend import Array
from gpudm.errors import GpudmWarning, InputError, suggest

_LONGEST = 2000
_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_HOW = "Compare columns with values, as in \"age >= 18 and `home town` in ['Ayr', 'Ely']\"."


class Condition:
    """Comparisons, `in` and `not in`, joined by `and`, `or` and `not`. Backticks quote a column's name."""

    def __init__(self, text: str) -> None:
        self._text, self._quoted = text, dict[str, str]()
        if len(text) > _LONGEST:
            raise InputError(f"`where` has {len(text):,} characters, and may have {_LONGEST:,}.")
        try:
            plain = re.sub(r"""'[^']*'|"[^"]*"|`([^`]*)`""", self._stand_in, text.strip())
            self._tree = ast.parse(plain, mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise InputError(f"`where` is {text!r:.80}, which cannot be read. {_HOW}") from None

    def _stand_in(self, match: re.Match[str]) -> str:
        if match[1] is None:
            return match[0]
        name = f"quoted_column_{len(self._quoted)}"
        self._quoted[name] = match[1]
        return name

    def mask(self, column: Callable[[str], Any]) -> Array:
        """`column` gives a pandas Series by name. A missing value equals nothing, and has no order."""
        try:
            return self._truth(self._tree, column)
        except InputError:
            raise
        except (TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
            raise InputError(f"`where` is {self._text!r:.80}, which fails: {error!s:.200}. {_HOW}") from None

    def _truth(self, node: ast.expr, column: Callable[[str], Any]) -> Array:
        match node:
            case ast.BoolOp(op, parts):
                join = operator.and_ if isinstance(op, ast.And) else operator.or_
                return reduce(join, (self._truth(part, column) for part in parts))
            case ast.UnaryOp(ast.Not(), part):
                return ~self._truth(part, column)
            case ast.Compare(first, signs, others):
                sides = [self._side(side, column) for side in (first, *others)]
                return reduce(operator.and_, map(_compare, sides, signs, sides[1:]))
        raise ValueError("it is no comparison")

    def _side(self, node: ast.expr, column: Callable[[str], Any]) -> Any:
        if isinstance(node, ast.Name):
            return column(self._quoted.get(node.id, node.id))
        if any(isinstance(part, ast.Name) for part in ast.walk(node)):
            raise ValueError("a side must be one column, or values with text in quotes")
        return ast.literal_eval(node)


def _compare(left: Any, sign: ast.cmpop, right: Any) -> Array:
    if not hasattr(left, "dtype") and not hasattr(right, "dtype"):
        raise ValueError("a comparison names no column")
    if isinstance(sign, ast.In | ast.NotIn):
        if not isinstance(right, list | tuple | set):
            raise ValueError("`in` needs a list")
        return left.isin([_like(left, value) for value in right]).to_numpy(bool) == isinstance(sign, ast.In)
    if type(sign) not in _COMPARISONS:
        raise ValueError("`is` is no comparison")
    result = _COMPARISONS[type(sign)](_like(right, left), _like(left, right))
    return result.to_numpy(bool, na_value=isinstance(sign, ast.NotEq))


def _like(cells: Any, value: Any) -> Any:
    """Beside numbers, text is a date, which a run counts in days. Beside text, a number is text."""
    if not hasattr(cells, "dtype") or hasattr(value, "dtype"):
        return value
    if cells.dtype.kind == "f" and isinstance(value, int | float):
        return cells.dtype.type(value)
    if cells.dtype.kind in "fiu" and isinstance(value, str):
        if not re.match(r"\d{4}-\d\d-\d\d", value):
            raise ValueError(f"'{cells.name}' holds numbers, and {value!r} is text")
        return (np.datetime64(value) - np.datetime64("1970-01-01")) / np.timedelta64(1, "D")
    is_text = cells.dtype.kind == "O" and all(isinstance(one, str) for one in cells.dropna()[:1])
    # A run's text has its levels, so a fold that merely lacks a rare value raises no doubt.
    if is_text and hasattr(cells, "cat") and str(value) not in (levels := cells.cat.categories):
        message = f"`where` names {value!r:.60}, which '{cells.name}' never holds. {suggest(value, levels)}"
        warnings.warn(message, GpudmWarning, stacklevel=2)
    return str(value) if is_text else value
