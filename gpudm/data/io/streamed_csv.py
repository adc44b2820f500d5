"""Arrow's CSV reader, for files too large for memory as well."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from copy import copy
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import compute, csv

from gpudm.backend import HOST
from gpudm.backend.memory import block_rows, is_spilling
from gpudm.backend.progress import Progress
from gpudm.data.io.extent import unpacked_bytes
from gpudm.data.io.spilling import by_chunk, spilled_table

# Arrow reads 32 pieces ahead, and a piece must hold a whole row.
_LEAST_PIECE_BYTES, _PIECE_BYTES_PER_COLUMN = 1 << 21, 64


def read_csv(content: Path, read: Any, parse: Any, convert: Any) -> Any:
    """As `pyarrow.csv.read_csv`. Under `spilling`, the same table in a temporary file."""
    if not is_spilling():
        # While it may still change a column's type, Arrow keeps all the text: twice the table's size.
        with suppress(pa.ArrowInvalid), csv.open_csv(content, read, parse, convert) as reader:
            typed = copy(convert)
            typed.column_types = reader.schema
            return csv.read_csv(content, read, parse, typed)
        return csv.read_csv(content, read, parse, convert)
    read, convert = copy(read), copy(convert)
    read.block_size = max(_LEAST_PIECE_BYTES, _PIECE_BYTES_PER_COLUMN * len(read.column_names))
    n_pieces = 1 + unpacked_bytes(content) // read.block_size
    with suppress(pa.ArrowInvalid), csv.open_csv(content, read, parse, convert) as reader:
        return spilled_table(reader.schema, _in_blocks(reader, n_pieces))
    # The first piece decided the types, and may not have spoken for all.
    stated, convert.column_types = convert.column_types, dict.fromkeys(read.column_names, pa.string())
    with csv.open_csv(content, read, parse, convert) as reader:
        text = spilled_table(reader.schema, _in_blocks(reader, n_pieces))
    return pa.table(
        {one: text[one] if one in stated else _typed(text[one], convert) for one in text.schema.names}
    )


def _in_blocks(batches: Iterable[Any], n_batches: int) -> Iterator[Any]:
    """Each chunk of each column costs memory, even if its cells lie in a file."""
    waiting, n_bytes, most = [], 0, 32 * block_rows(HOST, 1)
    with Progress(n_batches) as progress:
        for batch in batches:
            waiting.append(batch)
            progress.advance()
            if (n_bytes := n_bytes + batch.nbytes) > most:
                yield pa.Table.from_batches(waiting).combine_chunks()
                waiting, n_bytes = [], 0
    if waiting:
        yield pa.Table.from_batches(waiting).combine_chunks()


def _typed(column: Any, convert: Any) -> Any:
    """As numbers, if the CSV reader would take all these cells for some."""

    def numbers(kind: Any, cells: Any) -> Any:
        cells = compute.if_else(compute.is_in(cells, pa.array(convert.null_values)), None, cells)
        if convert.decimal_point != ".":
            cells = compute.replace_substring(compute.replace_substring(cells, ".", "?"), ",", ".")
        return compute.utf8_trim(cells, " \t").cast(kind)

    for kind in (pa.int64(), pa.float64()):
        with suppress(pa.ArrowInvalid):
            return by_chunk(column, partial(numbers, kind))
    return column
