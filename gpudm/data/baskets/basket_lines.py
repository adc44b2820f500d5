"""Text with one basket a line."""

import csv
import re
from contextlib import suppress
from typing import Any

import pyarrow as pa
from pyarrow import compute

from gpudm.data.io.dialect import DELIMITERS, SPACE, Dialect, filled
from gpudm.data.io.streams import as_utf8, existing, open_text, reading
from gpudm.data.source import Source
from gpudm.errors import InputError

_SAMPLE = 1000
_QUOTED = re.compile(r'"[^"]*"')
_BRACKETED = r"^[\[{(](.*)[\]})]$"


def read_lines(source: Source) -> Any:
    """The file's lines, after data.skip_rows."""
    path = existing(source)
    with as_utf8(path, source) as plain, reading(path), open_text(plain) as file:
        text = file.read().replace("\r\n", "\n").replace("\r", "\n").rstrip("\0\x1a\n")
    return compute.split_pattern(pa.array([text], pa.large_string()), "\n").values[source.skip_rows or 0 :]


def _sample(lines: Any) -> list[str]:
    spread = lines.take(pa.array(range(0, len(lines), 1 + len(lines) // _SAMPLE), pa.int64()))
    return [line for line in spread.to_pylist() if line.strip()]


def delimiter_of(lines: Any, may_be_spaces: bool) -> str:
    """The one that most lines have, outside quotes. Numbers between spaces are always items."""
    sample = [_QUOTED.sub("q", line) for line in _sample(lines)]
    lines_with = {mark: sum(mark in line for line in sample) for mark in DELIMITERS}
    best = max(lines_with, key=lines_with.__getitem__)
    spaced = sum(bool(re.fullmatch(r"\s*\d+( +\d+)+\s*", line)) for line in sample)
    if spaced > lines_with[best] or (may_be_spaces and not lines_with[best]):
        return SPACE
    return best if lines_with[best] else ","


def unwrapped(lines: Any) -> Any:
    """Without the quotes of a spreadsheet's single column, or the brackets of a printed list."""
    sample = [line.strip() for line in _sample(lines)]
    joined = [line for line in sample if any(mark in line for mark in DELIMITERS)]
    if 2 * len(joined) > len(sample) and all(_QUOTED.fullmatch(line) for line in joined):
        lines = compute.replace_substring_regex(lines, r'^\s*"(.*)"\s*$', r"\1")
        sample = [line.strip() for line in _sample(lines)]
    if sample and all(re.fullmatch(_BRACKETED, line) for line in sample):
        lines = compute.replace_substring_regex(compute.utf8_trim_whitespace(lines), _BRACKETED, r"\1")
        lines = compute.replace_substring_regex(lines, r"(^|, *)'([^']*)'", r'\1"\2"')
    return lines


def first_records(lines: Any, delimiter: str) -> list[list[str]]:
    """The trimmed fields of the first lines that have any."""
    records = Dialect(delimiter).records(lines[:_SAMPLE].to_pylist())
    return [[cell.strip() for cell in record] for _, record in records if filled(record)]


def split(lines: Any, delimiter: str, place: str) -> Any:
    """Each line's fields, untrimmed."""
    if not compute.any(compute.match_substring(lines, '"')).as_py():
        if delimiter == SPACE:
            return compute.utf8_split_whitespace(compute.utf8_trim_whitespace(lines))
        return compute.split_pattern(lines, delimiter)
    texts = lines.to_pylist()
    reader = csv.reader([*texts, ""], delimiter=delimiter, skipinitialspace=True)
    records: list[list[str]] = []
    with suppress(csv.Error):  # an open quote has run past the longest field
        for record in reader:
            if reader.line_num > len(records) + 1:
                break
            records.append(record)
    if len(records) < len(texts):
        raise InputError(
            f"{place}: a quote is not closed on the line {texts[len(records)]!r:.80}. Close or remove it."
        )
    return pa.array(records[:-1], pa.list_(pa.large_string()))
