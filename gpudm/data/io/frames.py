"""A table that is handed over in Python."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from gpudm.core.frames import as_arrow, is_pandas_frame
from gpudm.data.io.cells import ArrowTable
from gpudm.data.io.readers import as_arrow_column
from gpudm.data.source import MemoryTable
from gpudm.errors import InputError


def memory_table(table: Any, name: str = "The table") -> MemoryTable:
    """Of a data frame, an Arrow table, a mapping of columns or a 2-D array."""
    if isinstance(table, MemoryTable):
        return table
    if hasattr(type(table), "collect_schema") and hasattr(type(table), "collect"):  # a lazy frame of Polars
        table = table.collect()
    try:
        if isinstance(table, np.ndarray | list | tuple):
            cells = table if isinstance(table, np.ndarray) else np.array(table, object)
            table = dict(enumerate(cells.reshape(len(cells), -1).T))
        if not (isinstance(table, Mapping) or is_pandas_frame(table)):
            return MemoryTable(name, as_arrow(table))
        names, columns = zip(*table.items(), strict=True)
        arrow = pa.Table.from_arrays(list(map(_own_column, columns)), list(map(str, names)))
        return MemoryTable(name, arrow, getattr(table, "index", None))
    except (ValueError, TypeError, pa.ArrowException) as error:
        raise InputError(
            f"This {type(table).__name__} is no table ({error!s:.200}). "
            "Give a pandas, Polars or Arrow table, a 2-D array or a path."
        ) from None


def _own_column(values: Any) -> Any:
    """A copy, since Arrow would share numbers that their owner can still change."""
    if hasattr(values, "cat") and values.cat.categories.dtype.name.startswith(("interval", "period")):
        values = values.cat.rename_categories(str)  # such as the bins of pandas.cut
    return as_arrow_column(values.copy() if hasattr(values, "copy") else values)


def columns_of(table: MemoryTable, wanted: Collection[str]) -> ArrowTable:
    """A pandas index is a column only where it is `wanted` by name."""
    arrow = table.arrow
    for level in () if table.index is None else table.index.names:
        if level is not None and str(level) in wanted and str(level) not in arrow.column_names:
            arrow = arrow.add_column(0, str(level), as_arrow_column(table.index.get_level_values(level)))
    return arrow
