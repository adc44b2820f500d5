"""CSV whose text stays text when a spreadsheet opens it."""

import codecs
from collections.abc import Collection, Iterable
from functools import partial
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
from pyarrow import compute, csv

from gpudm.backend import HOST
from gpudm.backend.memory import tile_rows
from gpudm.backend.threads import parallel_map, spans, thread_count

_FORMULA = r"^(\s*[-=+@＝＋－＠]|[\t\r\n])"
_SIGNED_NUMBER = r"^\s*[-+][.,]?\d[\d.,]*([eE][-+]?\d+)?\s*$"
_CELLS_AT_ONCE, _BYTES_AT_ONCE = 1 << 18, 1 << 21


def write_csv(table: Any, file: BinaryIO, delimiter: str = ",") -> bool:
    """Write an Arrow table, or a dictionary of columns as `part_of` takes them.

    Returns whether any text would have been taken for a formula, and so got a leading apostrophe.
    """
    keys, columns = (
        (table, table.values()) if isinstance(table, dict) else (table.column_names, table.columns)
    )
    names, is_guarded = _inert(pa.array(list(keys), pa.string()))
    if not all(map(_is_ascii, [names, *columns])):
        file.write(codecs.BOM_UTF8)  # without it, Excel takes the text for its local code page
    n_rows = max(map(len, columns))
    row_bytes = 1 + sum(cells.nbytes for cells in columns) // max(1, n_rows)  # text may be long
    preferred = min(_BYTES_AT_ONCE // row_bytes, max(1024, _CELLS_AT_ONCE // len(names)))
    parts = spans(n_rows, max(64, tile_rows(HOST, 16 * row_bytes, preferred))) or [(0, 0)]
    lines_of = partial(_lines, names.to_pylist(), columns, delimiter)
    for start, stop in spans(len(parts), 4 * thread_count()):
        for lines, was_guarded in parallel_map(lines_of, parts[start:stop]):
            file.write(lines)
            is_guarded |= was_guarded
    return is_guarded


def part_of(cells: Any, start: int, stop: int) -> Any:
    """As Arrow cells. A column may be Arrow's, or give its slices as NumPy floats, with NaN where empty."""
    part = cells[start:stop]
    return pa.array(part, from_pandas=True) if isinstance(part, np.ndarray) else part


def without_guard(cells: Any) -> Any:
    """Text from such a file, less the apostrophes that `write_csv` put before formulas."""
    if not pa.types.is_string(cells.type):
        return cells
    return compute.replace_substring_regex(cells, f"^'{_FORMULA[1:]}", r"\1", max_replacements=1)


def _is_ascii(cells: Any) -> bool:
    if not hasattr(cells, "type") or pa.types.is_primitive(cells.type):
        return True
    pieces = (_flat(cells[slice(*span)]) for span in spans(len(cells), _CELLS_AT_ONCE))
    texts = (piece for piece in pieces if pa.types.is_string(piece.type))
    return all(compute.all(compute.string_is_ascii(text), min_count=0).as_py() for text in texts)


def _lines(
    names: list[str], columns: Iterable[Any], delimiter: str, span: tuple[int, int]
) -> tuple[Any, bool]:
    parts, guarded = zip(*(_inert(_flat(part_of(cells, *span))) for cells in columns), strict=True)
    # Arrow's own allocator is slow to reuse what another thread frees.
    lines, options = pa.BufferOutputStream(pa.system_memory_pool()), csv.WriteOptions(delimiter=delimiter)
    options.include_header, options.batch_size = span[0] == 0, max(1, span[1] - span[0])
    csv.write_csv(pa.table(list(parts), names), lines, options)
    return lines.getvalue(), any(guarded)


def _flat(cells: Any) -> Any:
    """In a type that the CSV writer takes, with all text as plain strings."""
    kind, types = cells.type, pa.types
    if types.is_dictionary(kind):
        return _flat(cells.cast(kind.value_type))
    if types.is_large_string(kind) or types.is_string_view(kind):
        return cells.cast(pa.string())
    if (types.is_list(kind) or types.is_large_list(kind)) and not types.is_nested(kind.value_type):
        return compute.binary_join(cells.cast(pa.list_(pa.string())), ", ")
    is_plain = types.is_primitive(kind) or types.is_string(kind) or types.is_decimal(kind)
    if is_plain and not types.is_duration(kind):  # which would be a bare count of some unit
        return cells
    return pa.array([None if cell is None else str(cell) for cell in cells.to_pylist()], pa.string())


def _inert(cells: Any) -> tuple[Any, bool]:
    if not pa.types.is_string(cells.type):
        return cells, False
    risky = compute.match_substring_regex(cells, _FORMULA)
    if compute.any(risky).as_py():
        risky = compute.and_not(risky, compute.match_substring_regex(cells, _SIGNED_NUMBER))
    if not compute.any(risky).as_py():
        return cells, False
    return compute.if_else(risky, compute.binary_join_element_wise("'", cells, ""), cells), True


def free_name(name: str, users_names: Collection[str]) -> str:
    """For a column of ours beside the user's, which keep theirs."""
    is_taken = any(name.casefold() == other.casefold() for other in users_names)
    return free_name(f"gpudm_{name}", users_names) if is_taken else name
