"""From a path to its bytes or its text, and one clear message for each way in which that fails."""

import csv
import io
import json
import lzma
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TextIO, cast

import pyarrow as pa

from gpudm.data.source import Source
from gpudm.errors import InputError, suggest

_DAMAGE = (
    *(OSError, ValueError, EOFError, LookupError, csv.Error),
    *(zipfile.BadZipFile, zlib.error, lzma.LZMAError, pa.ArrowException),
)
_WHOLE = "Check that the file is whole."


@contextmanager
def reading(
    path: Path, remedy: str = _WHOLE, *other_errors: type[Exception], is_text: bool = True
) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except (*_DAMAGE, *other_errors) as error:
        if is_text and (isinstance(error, UnicodeError) or re.search("(unknown|text) encoding", str(error))):
            raise InputError(
                f"{path.name} cannot be decoded ({error}). Set data.encoding, for example to cp1252 or gbk."
            ) from None
        raise InputError(f"{path.name} cannot be read ({str(error).strip()[:300]}). {remedy}") from None


def unknown_format(path: Path) -> InputError:
    return InputError(f"{path.name} is in a format that gpudm does not read. Save it as CSV or Parquet.")


def existing(source: Source) -> Path:
    path = Path(str(source.path))
    if not path.exists():
        hint = suggest(path.name, [entry.name for entry in path.parent.glob("*")])
        hint = hint if hint.startswith("Did") else "Paths in a config are relative to its file."
        raise InputError(f"There is no file {path}. {hint}")
    return path


@contextmanager
def temporary(name: str) -> Iterator[Path]:
    """A path for Arrow to read. Its threads can abort the process at exit if they hold a Python object."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder, without_compression(name))


def without_compression(name: str) -> str:
    return re.sub(r"(?i)\.(gz|gzip|bz2|zst|xz)$", "", name)


@contextmanager
def unpacked(source: Source) -> Iterator[Path]:
    """The source's file, out of its zip or xz archive. Arrow decompresses the other kinds as it reads."""
    path = existing(source)
    if path.suffix.lower() not in (".zip", ".xz"):
        yield path
        return
    with reading(path, "Unpack it yourself.", RuntimeError, is_text=False):
        if path.suffix.lower() == ".xz":
            name, packed = path.name, cast(IO[bytes], lzma.open(path))  # noqa: SIM115
        else:
            with zipfile.ZipFile(path) as archive:
                name = _member(path, archive.namelist(), source.sheet)
                packed = archive.open(name)
    with packed, temporary(Path(name).name) as copy:
        with reading(path, is_text=False), copy.open("wb") as file:
            shutil.copyfileobj(packed, file)
        yield copy


def _member(path: Path, names: list[str], asked: str | int | None) -> str:
    names = [name for name in names if not re.search(r"(^|/)\.|/$", name)]  # no folders or hidden files
    if len(names) != 1 and asked not in names:
        raise InputError(f"{path.name} holds {len(names)} files. Set data.sheet to one of {names!s:.300}.")
    return names[0] if len(names) == 1 else str(asked)


@contextmanager
def as_utf8(path: Path, source: Source) -> Iterator[Path]:
    """A text file in UTF-8. Without data.encoding, a byte-order mark states the encoding."""
    with reading(path), pa.input_stream(path) as stream:
        start = stream.read(1024)
    marked = json.detect_encoding(start[:4] if b"\xff" in start[:4] else b"")  # only a mark holds that byte
    if (encoding := marked if source.encoding == "utf-8" else source.encoding) == "utf-8":
        if b"\0" in start and re.search(rb"[\x01-\x08\x0e-\x19]", start):
            raise unknown_format(path)
        if 4 * start.count(0) > len(start):
            raise InputError(f"{path.name} is not UTF-8 text. Set data.encoding, for example to utf-16-le.")
        yield path
        return
    with temporary(path.name) as copy:
        with (
            reading(path),
            open_text(path, encoding) as text,
            copy.open("w", encoding="utf-8", newline="") as file,
        ):
            shutil.copyfileobj(text, file)
        yield copy


def open_text(path: Path, encoding: str = "utf-8-sig") -> TextIO:
    return io.TextIOWrapper(pa.input_stream(path), encoding, newline="")
