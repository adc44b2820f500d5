"""Tell which shape of baskets a Python object is, or refuse where it could be two."""

from collections.abc import Iterable, Mapping, Sized
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute
from scipy import sparse

from gpudm.association.baskets import Baskets, columns_of, is_numeric, tally
from gpudm.errors import InputError

PRESENT = {"1", "1.0", "1,0", "true", "t", "yes", "y", "x"}
ABSENT = {"0", "0.0", "0,0", "false", "f", "no", "n", "?"}
_BITS = {"1", "1.0", "true", "0", "0.0", "false"}
_MOST_LONG_COLUMNS = 12


def as_baskets(X: Any) -> Baskets:
    if isinstance(X, Baskets):
        return X
    if isinstance(X, str | bytes | Path):
        raise InputError(f"X is {X!r:.60}. Read a file with gpudm.data.baskets.read_baskets.")
    if hasattr(X, "columns"):
        return _from_frame(X)
    is_text_array = isinstance(X, np.ndarray) and X.dtype.kind in "OUT"
    if sparse.issparse(X) or (hasattr(X, "shape") and hasattr(X, "__dlpack__") and not is_text_array):
        return Baskets.from_one_hot(X)
    if not isinstance(X, Iterable):
        raise InputError(f"X is {X!r:.60}. Give lists of items, a one-hot matrix or a table of categories.")
    if isinstance(X, Mapping):
        raise InputError("X is a dictionary. Pass its values if they are baskets, or else a data frame.")
    baskets = Baskets.from_lists(X)
    if len(baskets.names) <= 2 and set(baskets.names) <= {"0", "1"}:
        widths = {len(row) if isinstance(row, Sized) else 0 for row in X}
        if len(widths) == 1 and min(widths) > 2:
            raise InputError("The baskets hold only 0 and 1. For rows of flags, use Baskets.from_one_hot.")
    return baskets


def _from_frame(frame: Any) -> Baskets:
    columns = columns_of(frame)
    if len(columns) == 1 and pa.types.is_nested((only := next(iter(columns.values()))).type):
        return Baskets.from_lists(only)
    if all(map(is_numeric, columns.values())) and not basket_column(columns):
        return Baskets.from_one_hot(frame)
    if list(columns) == list(map(str, range(len(columns)))) and is_padded(columns):
        return Baskets.from_lists(zip(*(column.to_pylist() for column in columns.values()), strict=True))
    if stray := stray_among_flags(columns):
        raise InputError(f"X looks one-hot, but {stray}. Correct or drop that, or use Baskets.from_table(X).")
    if name := basket_column(columns):
        raise InputError(
            f"Column '{name}' may number the baskets. If each row is one item of a basket, use "
            f"Baskets.from_long(X, basket='{name}', item=...); if it is a basket, Baskets.from_table(X)."
        )
    for name, column in columns.items():
        if (
            pa.types.is_floating(column.type)
            and compute.any(compute.not_equal(column, compute.floor(column))).as_py()
        ):
            raise InputError(f"Column '{name}' holds measurements. Cut it into ranges, or leave it out.")
    return Baskets.from_table(frame)


def stray_among_flags(columns: dict[str, Any]) -> str | None:
    """What keeps a table from being one-hot, if little does. As categories, 'milk=0' would be an item."""
    tallies = {name: tally(name, column) for name, column in columns.items()}

    def mostly(flags: set[str]) -> int:
        return sum(
            4 * sum(n for word, n in cells.items() if word.lower() in flags) >= 3 * sum(cells.values()) > 0
            for cells in tallies.values()
        )

    # Yes and no are usual answers beside a class, so only bits may have another column among them.
    filled = sum(map(bool, tallies.values()))
    if filled < 2 or (mostly(PRESENT | ABSENT) < filled and 4 * mostly(_BITS) < 3 * filled):
        return None
    strays = (
        f"column '{name}' holds {word!r:.40}"
        for name, cells in tallies.items()
        for word in cells
        if word.lower() not in PRESENT | ABSENT
    )
    return next(strays, None)


def is_padded(columns: dict[str, Any]) -> bool:
    """Whether rows are lists of uneven length: missing cells exist, and only at the ends of rows."""
    filled = np.column_stack([np.asarray(column.is_valid()) for column in columns.values()])
    return bool(not filled.all() and (filled[:, :-1] >= filled[:, 1:]).all())


def basket_column(columns: dict[str, Any]) -> str | None:
    """The column that would number the baskets if this were a long table, which it then may be."""
    if not 2 <= len(columns) <= _MOST_LONG_COLUMNS:
        return None
    words = ("basket", "transaction", "order", "invoice", "receipt", "bill", "session", "cart", "txn", "tid")
    likely: list[tuple[bool, int, str]] = []
    for name, column in columns.items():
        if pa.types.is_nested(column.type) or pa.types.is_null(column.type):
            continue
        distinct, is_named = len(column.unique()), name.lower().startswith(words)
        # An attribute has a few values; baskets grow in number with the rows.
        is_many = distinct > max(10, 2 * len(column) ** 0.5) or (len(columns) == 2 and distinct > 2)
        # Unless there is little else, a basket's rows lie together.
        runs = 1 + (compute.sum(compute.not_equal(column[1:], column[:-1])).as_py() or 0)
        is_many = is_many and (len(columns) <= 4 or 2 * runs <= len(column) + distinct)
        is_whole = not column.null_count  # every row of a long table names its basket
        if is_whole and distinct < len(column) and (is_many or (is_named and distinct > 2)):
            likely.append((not is_named, len(likely), name))
    return min(likely)[2] if likely else None
