"""Arrow's CSV reader, for files too large for memory as well."""

from collections.abc import Iterable, Iterator
from copy import copy
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import compute, csv

from gpudm.backend import HOST
from gpudm.backend.memory import block_rows, is_spilling
from gpudm.backend.progress import Progress
from gpudm.data.io.extent import unpacked_bytes
from gpudm.data.io.spilling import spilled_table

# Arrow reads 32 pieces ahead, and a piece must hold a whole row.
_LEAST_PIECE_BYTES, _PIECE_BYTES_PER_COLUMN = 1 << 21, 64
_NARROWEST_FIRST = (pa.null(), pa.int64(), pa.float64(), pa.string())


def read_csv(content: Path, read: Any, parse: Any, convert: Any) -> Any:
    """As `pyarrow.csv.read_csv`. Under `spilling`, the same table in a temporary file."""
    if not is_spilling():
        return csv.read_csv(content, read, parse, convert)
    read, convert = copy(read), copy(convert)
    read.block_size = max(_LEAST_PIECE_BYTES, _PIECE_BYTES_PER_COLUMN * len(read.column_names))
    n_pieces = 1 + unpacked_bytes(content) // read.block_size
    with csv.open_csv(content, read, parse, convert) as reader:
        guessed = [name for name in reader.schema.names if name not in convert.column_types]
        try:
            return spilled_table(reader.schema, _in_blocks(reader, n_pieces))
        except pa.ArrowInvalid:  # the first piece decided the types, and may not speak for all
            if not guessed:
                raise
    convert.column_types |= dict.fromkeys(guessed, pa.string())
    convert.column_types |= _types_of_all_rows(content, read, parse, convert, guessed)
    with csv.open_csv(content, read, parse, convert) as reader:
        return spilled_table(reader.schema, _in_blocks(reader, n_pieces))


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


def _types_of_all_rows(content: Any, read: Any, parse: Any, as_text: Any, names: list[str]) -> dict[str, Any]:
    ranks, missing = dict.fromkeys(names, 0), pa.array(as_text.null_values, pa.string())
    with csv.open_csv(content, read, parse, as_text) as reader:
        for batch in reader:
            for name, rank in ranks.items():
                cells = batch[name].filter(compute.invert(compute.is_in(batch[name], missing))).drop_null()
                ranks[name] = max(rank, _rank_of(cells, rank, as_text.decimal_point))
    return {name: _NARROWEST_FIRST[rank] for name, rank in ranks.items()}


def _rank_of(cells: Any, least: int, decimal: str) -> int:
    """The place of the first type, from `least` on, as which the CSV reader would take all these cells."""
    if not len(cells):
        return 0
    cells = compute.utf8_trim(cells, " \t")
    if decimal != ".":
        cells = compute.replace_substring(compute.replace_substring(cells, ".", "?"), decimal, ".")
    for rank in range(max(least, 1), len(_NARROWEST_FIRST)):
        try:
            cells.cast(_NARROWEST_FIRST[rank])
            break
        except pa.ArrowInvalid:
            continue
    return rank
