"""A trial's answers for each row and its model's findings, as the files of its folder."""

import io
import mmap
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from gpudm.backend import Array, to_host
from gpudm.backend.memory import map_tiles
from gpudm.backend.npy import load_npy, npy_content
from gpudm.report.run import FINDINGS

Content: TypeAlias = bytes | mmap.mmap


def output_files(outputs: dict[str, Array]) -> dict[str, Content]:
    return {f"{name}.npy": npy_content(_narrowed(to_host(output))) for name, output in outputs.items()}


def read_output(place: Path, name: str) -> Array:
    array = np.asarray(load_npy(place / f"{name}.npy"))
    return map_tiles(lambda tile: tile.astype(np.int64), array) if array.dtype.kind == "i" else array


def findings_files(model: Any) -> dict[str, bytes]:
    """A model whose tables are too large for `findings`, or hold lists, offers Arrow's `whole_findings`."""
    tables = model.findings() if hasattr(model, "findings") else {}
    arrays = {f"{name}/{key}": _plain(table[key]) for name, table in tables.items() for key in table}
    files = {FINDINGS: _content(partial(np.savez, **arrays))} if arrays else {}
    if hasattr(model, "whole_findings"):
        from pyarrow import parquet

        for name, table in model.whole_findings().items():
            # Dictionaries and statistics of the numbers would double the time, to save a fifth of the size.
            items = [f"{column}.list.element" for column in table.column_names]
            write = partial(parquet.write_table, table, use_dictionary=items, write_statistics=False)
            files[f"{name}.parquet"] = _content(write)
    return files


def _content(write: Callable[[io.BytesIO], None]) -> bytes:
    write(content := io.BytesIO())  # NumPy's own error on a full disk does not say so
    return content.getvalue()


def _narrowed(array: Array) -> Array:
    """Most labels and flags fit in an eighth of their bytes."""
    if array.dtype.kind != "i" or not array.size:
        return array
    return array.astype(np.min_scalar_type(-max(-int(array.min()), int(array.max()) + 1)))


def _plain(column: Array) -> Array:
    """Without Python objects, which only pickle could store."""
    column = np.asarray(to_host(column))
    return np.array(column.tolist(), str) if column.dtype.kind in "OT" else column
