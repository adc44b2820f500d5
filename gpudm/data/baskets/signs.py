"""Signs of how a file holds its baskets."""

import re
from collections import Counter
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa

from gpudm.association._shapes import ABSENT, PRESENT, basket_column
from gpudm.association.baskets import Baskets
from gpudm.data.infer.dates import looks_like_dates, temporal_type
from gpudm.data.io.cells import LETTER, Cells, matches, name_key
from gpudm.data.io.dialect import usual_width
from gpudm.errors import InputError

_ITEM_HEADING = re.compile(r"(item|product|article|basket|transaction)s?(\(s\)|name|list|description)?\d*")
BASKET_NAME = re.compile(
    r"(basket|trans(action)?|(sales)?order|invoice|receipt|bill|session|cart|txn|t)(id|no|nr|num|number|#)?\.?"
)
_ITEM_NAME = re.compile(r"(item|product|article|sku|stock)(name|description|id|code|no|number)?|description")
_MOST_TITLE_LINES = 10
LEAST_TABLE_ROWS, _SAMPLE_ROWS = 12, 20_000


def flag_words(column: Any) -> set[str]:
    return {word.lower() for word in column.drop_null().unique().to_pylist()}


def is_heading(row: list[str]) -> bool:
    """Such as Item 1, Item 2 and so on."""
    return any(row) and all(_ITEM_HEADING.fullmatch(name_key(cell)) for cell in row if cell)


def starts_with_title(baskets: Baskets, is_set_apart: bool) -> bool:
    """Whether the first basket is unlike the rest: it alone shares no item, or has words among numbers."""
    first = baskets.codes[: baskets.offsets[1]]
    is_lone = np.maximum.reduceat(baskets.counts[baskets.codes], baskets.offsets[:-1]) == 1
    if is_lone[0] and (is_set_apart or (len(baskets) >= 20 and is_lone[1:].mean() <= 0.02)):
        return True
    words = [code for code, name in enumerate(baskets.names) if not name.isdigit()]
    is_in_first = np.isin(words, first) & (baskets.counts[words] == 1)
    return 0 < len(words) < len(baskets.names) and is_in_first.all()


def counts_items(rows: list[list[str]], at: int) -> bool:
    """Whether the field `at` always counts the other cells that are filled, or that mean present."""
    stated = [row[at] for row in rows]
    for empty in ({""}, {"", *ABSENT}):
        counts = [sum(cell.lower() not in empty for cell in row) - (row[at] not in empty) for row in rows]
        if stated == list(map(str, counts)):
            return len(rows) >= 5 and len(set(stated)) > 1
    return False


def names_lines(rows: list[list[str]]) -> bool:
    """Whether the first fields count up, or are dates or distinct words that no other field has."""
    if len(rows) < LEAST_TABLE_ROWS:
        return False
    firsts, others = [row[0] for row in rows], [cell for row in rows for cell in row[1:] if cell]
    start = int(firsts[0]) if re.fullmatch(r"\d{1,18}", firsts[0]) else 0
    if firsts == list(map(str, range(start, start + len(rows)))):
        return True
    is_apart = set(firsts).isdisjoint(others) and 2 * len(set(others)) < len(others) >= len(rows)
    return is_apart and (len(set(firsts)) == len(rows) or _are_dates(pa.chunked_array([firsts])))


def _are_dates(column: Any) -> bool:
    cells = Cells.of(column.fill_null(""))
    return bool(looks_like_dates(cells).all() and temporal_type(cells))


def order_line_columns(columns: dict[str, Any]) -> tuple[list[str], str] | None:
    """The basket's columns and the item's, if a name gives one of them and the values give the other."""
    first = {name: column[:_SAMPLE_ROWS] for name, column in columns.items()}
    items = [name for name in columns if _ITEM_NAME.fullmatch(name_key(name))]
    basket = [name for name in columns if BASKET_NAME.fullmatch(name_key(name))][:1]
    if not basket and items and (dates := [name for name in columns if _are_dates(first[name])]):
        rest = {name: one for name, one in columns.items() if name not in (*items, dates[0])}
        owner = basket_column(rest | {"": columns[items[0]]})
        basket = [owner, dates[0]] if owner else []  # a customer's visit
    if not basket or len(first[basket[0]].unique()) == len(first[basket[0]]):
        return None

    def rank(name: str) -> tuple[float, int]:
        """Names tell a reader more than codes."""
        words = first[name].unique()
        return round(matches(words, rf"\D*[{LETTER}]\D*").mean()), len(words)

    def seldom_repeats_in_a_basket(name: str) -> bool:
        pairs = pa.table([first[basket[0]], first[name]], ["basket", "item"])
        return bool(len(pairs.group_by(pairs.column_names).aggregate([])) >= 0.9 * len(pairs))

    others = (name for name in columns if name not in basket and rank(name)[0])
    items = items or list(filter(seldom_repeats_in_a_basket, others))
    return (basket, max(items, key=rank)) if items else None


def is_table(name: str, rows: list[list[str]], header: bool | None) -> bool:
    """Whether the first lines are those of a table, whose columns mean something, and not lists of items."""
    if len(rows) < 2:
        return False
    width = usual_width(rows)
    filled = [sum(map(bool, row)) for row in rows]
    widest = max(count for row, count in zip(rows, filled, strict=True) if len(row) == width)
    top = next(at for at, row in enumerate(rows) if len(row) == width and filled[at] >= widest - (not row[0]))
    names, body = rows[top], [row for row in rows[top + 1 :] if row != rows[top]]
    if width == 1 or len(body) < 2 or sum(len(row) != width for row in body) > len(body) // 100:
        return False
    cells, has_top = {cell for row in body for cell in row} - {""}, top <= _MOST_TITLE_LINES
    if header or ({cell.lower() for cell in cells} <= PRESENT | ABSENT - {"?"} and cells & {"0", "1"}):
        return True
    is_counting = [cell for cell in names if cell] == list(map(str, range(filled[top])))
    if is_counting and not names[0] and header is None:  # as pandas saves a frame with its index
        return True
    is_apart = cells.isdisjoint(names) and (is_counting or not any(map(str.isdigit, names)))
    is_named = any(kind.fullmatch(name_key(cell)) for cell in names for kind in (BASKET_NAME, _ITEM_HEADING))
    if header is None and has_top and is_apart:
        # Baskets of one size whose first shares nothing look the same, if items seldom repeat anyway.
        if is_named or (len(body) >= LEAST_TABLE_ROWS and _shares_items(body[:20], body)):
            return True
        if _shares_items(body[:20], body):
            raise InputError(
                f"The first line of {name}, from {names[0]!r:.40} on, could be a basket or the names of "
                "columns. Set data.header to false if it is a basket, or to true if it is names."
            )
    repeats = sum(len(set(row) - {""}) < sum(map(bool, row)) for row in body)
    if len(body) >= LEAST_TABLE_ROWS and (
        (width == 2 and _starts_with_ids(body)) or (2 * repeats > len(body) and min(filled) == width)
    ):
        raise InputError(
            f"{name} looks like a table without a header. Set data.layout to lines if each line is a "
            "basket, or to table if its cells are attributes. If each row is one item, set data.basket "
            "and data.item to the numbers of their columns, from 0."
        )
    return False


def _starts_with_ids(rows: list[list[str]]) -> bool:
    """Whether the first fields are numbers that come in runs, or that never stand last."""
    firsts = [row[0] for row in rows]
    runs = [first for first, _ in groupby(firsts)]
    is_grouped = 2 < len(runs) == len(set(runs)) < len(rows)
    is_numbered = all(re.fullmatch(r"\D{0,3}\d+", first) for first in runs)
    return is_numbered and (is_grouped or set(runs).isdisjoint(row[-1] for row in rows))


def _shares_items(some: list[list[str]], rows: list[list[str]]) -> bool:
    """Whether each of `some` has an item that another row has too."""
    counts = Counter(cell for row in rows for cell in set(row) if cell)
    return 10 * sum(any(counts[cell] > 1 for cell in row) for row in some) >= 7 * len(some)
