"""Remove what surrounds a table's data: padding, empty rows, repeated headers, totals and remarks."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute

from gpudm.backend import Array
from gpudm.data.io.cells import ArrowTable, as_mask, is_blank, is_text, name_key
from gpudm.data.io.spilling import taken
from gpudm.data.io.summaries import closing_remarks, summary_rows
from gpudm.data.io.tables import some_rows


def tidy(
    name: str, table: ArrowTable, wanted: set[str], is_whole: bool
) -> tuple[ArrowTable, Array, list[str]]:
    """The table, its rows' numbers, and a note of each row left out. Only whole rows can be judged."""
    row_numbers, notes = np.arange(1, table.num_rows + 1), list[str]()
    table = _with_clean_names(table, wanted, notes)
    if not table.num_columns or not is_whole:
        return table, row_numbers, notes
    for what, find in (
        ("empty row(s)", partial(_in_every_column, lambda _, column: as_mask(is_blank(column)))),
        ("repeat(s) of the header", partial(_in_every_column, _is_own_name)),
        ("closing remark(s)", closing_remarks),
        ("total(s) or average(s)", partial(summary_rows, name)),
    ):
        if len(rows := find(table)):
            notes.append(f"{len(rows)} {what} were left out: {some_rows(row_numbers[rows])}.")
            kept = np.delete(np.arange(table.num_rows), rows)
            table, row_numbers = taken(table, kept), row_numbers[kept]
    return table, row_numbers, notes


def _with_clean_names(table: ArrowTable, wanted: set[str], notes: list[str]) -> ArrowTable:
    """A `wanted` name is found in any letter case and spacing. Unlike columns of one name are numbered."""
    absent = {name_key(column): column for column in sorted(wanted - set(table.column_names))}
    places: dict[str, list[int]] = {}
    for at, name in enumerate(map(str.strip, table.column_names)):
        # In a file without a header, too, a delimiter can end every line.
        may_be_padding = not name or (name == str(at) == str(table.num_columns - 1) and name not in wanted)
        if not (may_be_padding and as_mask(is_blank(table[at])).all()):
            places.setdefault(name if name in wanted else absent.get(name_key(name), name), []).append(at)
    names = {}
    for name, same in places.items():
        if f"{name} (1)" not in wanted and all(table[same[0]].equals(table[at]) for at in same[1:]):
            names[same[0]] = name  # a join writes its key twice
        else:
            names |= {at: f"{name} ({n})" if name else f"Unnamed: {at}" for n, at in enumerate(same, 1)}
            notes += [f"The {len(same)} columns named '{name}' are numbered, as '{name} (1)'."] * bool(name)
    return table.select(sorted(names)).rename_columns([names[at] for at in sorted(names)])


def _is_own_name(name: str, column: Any) -> Array:
    if not is_text(column) or name.isdecimal():
        return np.zeros(len(column), bool)
    own = {name.lower(), name.lower().rpartition(" (")[0] or name.lower()}  # as it was before its number
    return as_mask(compute.is_in(compute.utf8_lower(compute.utf8_trim_whitespace(column)), pa.array(own)))


def _in_every_column(test: Callable[[str, Any], Array], table: ArrowTable) -> Array:
    """The rows that pass the `test` throughout. Columns of numbers rule them out soonest."""
    marked = np.ones(table.num_rows, bool)
    for name in sorted(table.column_names, key=lambda name: is_text(table[name])):
        if marked.any():
            marked &= test(name, table[name])
    return np.flatnonzero(marked)
