"""Which of a table's rows go into the baskets: `data.where`."""

import re
from typing import Any

import pyarrow as pa

from gpudm.backend import Array
from gpudm.data.infer.dates import read_days, temporal_type
from gpudm.data.infer.numbers import ParsedNumbers, read_numbers
from gpudm.data.io.cells import NUMERIC_NA, Cells, as_strings, name_key
from gpudm.data.io.files import open_table
from gpudm.data.io.tables import Table
from gpudm.data.io.text import Requested
from gpudm.data.source import Source
from gpudm.errors import InputError
from gpudm.preprocessing._conditions import Condition

_QUANTITY = re.compile(r"(order|item|sales?)?(quantity|qty|units)(ordered|sold)?\.?")


def rows_that_meet(source: Source, where: str) -> Array:
    """A mask of the file's rows."""
    condition, table = Condition(where), open_table(source, Requested(set(), set(), is_all_text=True))
    mask = condition.mask(lambda name: _typed(table, name))
    if not mask.any():
        raise InputError(f"No row of {table.name} meets data.where, {where!r:.80}. Correct it.")
    return mask


def _typed(table: Table, name: str) -> Any:
    """A pandas series of numbers, days or categories."""
    import pandas as pd

    table.require([("data.where", name)])
    cells = table.cells(name)
    if not ParsedNumbers(cells, table.marks(NUMERIC_NA)).odd().any():
        return pd.Series(read_numbers(table, name, {}), name=name)
    if temporal_type(cells) == "date":
        return pd.Series(read_days(table, name, {}), name=name)
    words = pd.Categorical([word or None for word in cells.words.to_pylist()])
    return pd.Series(words[cells.index], name=name)


def returns_among(lines: Any) -> tuple[int, str] | None:
    """How many order lines have a negative quantity, and the condition that leaves those out."""
    for name in lines.column_names:
        if _QUANTITY.fullmatch(name_key(name)) and not pa.types.is_nested(lines[name].type):
            cells = Cells.of(as_strings(name, lines[name]))
            parsed = ParsedNumbers(cells, list(NUMERIC_NA))
            count = int(cells.counts[parsed.values(parsed.decimal or ".") < 0].sum())
            if 0 < count < len(lines) / 2 and not parsed.odd().any():  # a stock ledger counts sales down
                column = name if name.isidentifier() else f"`{name}`"
                return count, f"{column} > 0" if parsed.filled.all() else f"not {column} <= 0"
    return None
