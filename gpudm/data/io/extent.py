"""Estimate the size of a file's table before it is read."""

import re
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa

from gpudm.backend.memory import size_in_words
from gpudm.backend.memory_guard import room
from gpudm.data.io.parquet import parquet_files, row_bytes
from gpudm.errors import InputError

_SAMPLE_BYTES = 1 << 22
_MOST_COMPRESSION = 20  # seldom passed; too high a guess only streams a table that would fit
_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_UNREADABLE = (OSError, ValueError, TypeError, EOFError, AttributeError, pa.ArrowException)


def decoded_bytes(path: Path, suffix: str) -> int:
    """Of an npy, Parquet or delimited file as a table. 0 if it cannot be read: reading words the fault."""
    with suppress(*_UNREADABLE):
        if suffix == ".npy":
            table = np.load(path, mmap_mode="r", allow_pickle=False)
            return int(table.size) * (4 if table.dtype == np.float32 else 8)
        if suffix in (".parquet", ".parq", ".pq"):
            files = parquet_files(path)
            return int(files.count_rows()) * row_bytes(files)
        if path.suffix.lower() in (".zip", ".xz"):
            return _MOST_COMPRESSION * path.stat().st_size
        sample, scale = _sample(path)
        start = sample[: 1 << 16]
        cells = max(
            sum(map(start.count, b",;|\t\n")), 0 if re.search(rb"[,;|\t]", start) else len(start.split())
        )
        return int(scale * len(sample) * max(1, 8 * cells / max(1, len(start))))
    return 0


def _sample(path: Path) -> tuple[bytes, float]:
    """The start of a file's unpacked content, and how many times as long all of it is."""
    with pa.OSFile(str(path)) as raw, pa.input_stream(raw, _COMPRESSIONS.get(path.suffix.lower())) as stream:
        sample = stream.read(_SAMPLE_BYTES)
        return sample, raw.size() / max(1, raw.tell())


def unpacked_bytes(path: Path) -> int:
    sample, scale = _sample(path)
    return int(len(sample) * scale)


def require_room_to_read(path: Path, copies: float) -> None:
    """For a format that cannot stream, whose reader holds its unpacked content `copies` times."""
    n_bytes = 0.0
    with suppress(zipfile.BadZipFile, *_UNREADABLE):
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                n_bytes = sum(member.file_size for member in archive.infolist())
        else:
            n_bytes = unpacked_bytes(path)
    if (needed := int(copies * n_bytes)) > (free := max(0, room())):
        raise InputError(
            f"Reading {path.name} would take about {size_in_words(needed)}, and {size_in_words(free)} "
            "is free. Raise `memory_limit`, or save the table as CSV, Parquet or npy, which can be streamed."
        )
