"""Reading a CSV file. Our time ends with the row-major matrix; pyarrow's with its own columns."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from benchmarks.harness import Case, Contest
from pyarrow import csv

from gpudm.data import dataset_of

ROWS, WIDTH, REPEATS = 100_000, 20, 15  # about 250 MB


def contest(decimal: str, has_words: bool) -> Contest:
    rng, delimiter = np.random.default_rng(0), ";" if decimal == "," else ","
    columns = {f"x{at}": rng.normal(100, 30, ROWS).round(4) for at in range(WIDTH)}
    if has_words:
        columns |= {f"word{at}": rng.choice(["north", "south", "east", "west"], ROWS) for at in range(3)}
        columns["day"] = np.datetime64("2020-01-01") + rng.integers(0, 1500, ROWS)
    options = csv.WriteOptions(include_header=False, delimiter=delimiter, quoting_style="none")
    csv.write_csv(pa.table(columns), lines := pa.BufferOutputStream(), options)
    body = lines.getvalue().to_pybytes().replace(b".", decimal.encode())
    folder = tempfile.TemporaryDirectory()  # removed with the contest, whose functions refer to it

    def path() -> Path:
        return Path(folder.name, "table.csv")

    path().write_bytes(delimiter.join(columns).encode() + b"\n" + body * REPEATS)

    def theirs() -> Any:
        parsing, converting = csv.ParseOptions(delimiter=delimiter), csv.ConvertOptions(decimal_point=decimal)
        return csv.read_csv(path(), parse_options=parsing, convert_options=converting)

    def agree(ours: Any, table: Any) -> bool:
        return all(np.array_equal(ours.features[:, at], table[at]) for at in range(WIDTH))

    return Contest(lambda: dataset_of(path()), {"pyarrow": theirs}, agree)


def cases() -> Iterator[Case]:
    for name, decimal, has_words in (
        ("numbers", ".", False),
        ("mixed", ".", True),
        ("decimal commas", ",", False),
    ):
        yield Case(f"load CSV, 1.5M rows, {name}", partial(contest, decimal, has_words), 1 / 1.5)
