"""A file's columns by name, whatever its format, and a record of what was done with each."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from gpudm.backend import Array
from gpudm.data.io.cells import NUMERIC_NA, Cells, as_strings, matches
from gpudm.data.io.spilling import spilled_cells, taken
from gpudm.data.source import Source
from gpudm.errors import InputError, suggest

_SAMPLE_PIECES, _PIECE_ROWS, _PIECE_BYTES = 50, 400, 80_000
_NUMBER_FORMS = ("{}", "{:g}", "{:.0f}", "{:.1f}", "{:.2f}")
# Among numbers or dates, other words are missing values if they have few spellings, or fill few cells.
MOST_TOKENS, MOST_STRAYS = 10, 0.02


@dataclass(eq=False)
class Table:
    name: str
    source: Source
    columns: dict[str, Any]  # Arrow columns, or the NumPy vectors of an array file
    names: list[str]  # the columns that can be features
    row_numbers: Array  # among the file's data rows, from 1
    notes: list[str]
    matrix: Array | None = None  # the columns `names`, if they came as one array
    delimiter: str = ""
    decimal: str = "."  # in the columns of a text file that were parsed as numbers
    is_new: bool = False  # to a model, whose training file decided the types
    hints: dict[str, str] = field(default_factory=dict)  # types that the file states
    orders: dict[str, tuple[str, ...]] = field(default_factory=dict)  # of its ordinal columns
    actions: dict[str, list[str]] = field(default_factory=dict)
    _cells: dict[str, Cells] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.row_numbers)

    def __getitem__(self, column: str) -> Any:
        values = self.columns[column]
        if isinstance(values, np.ndarray):
            native = values.astype(values.dtype.newbyteorder("="), copy=False)
            return pa.chunked_array([pa.array(native, from_pandas=True)])
        return values

    @property
    def is_numbered(self) -> bool:
        """Whether the columns have positions in place of names."""
        return self.names == positions(len(self.names))

    def cells(self, column: str) -> Cells:
        if column not in self._cells:
            self._cells[column] = spilled_cells(
                Cells.of(as_strings(self.place(column), self[column], trim=False))
            )
        return self._cells[column]

    def sample(self, column: str) -> Cells:
        """Of rows from all over a long table."""
        values = self[column]
        size = min(_PIECE_ROWS, 1 + _PIECE_BYTES * len(self) // max(1, values.nbytes))  # text may be long
        if len(self) <= _SAMPLE_PIECES * size:
            return self.cells(column)
        starts = np.linspace(0, len(self) - size, _SAMPLE_PIECES, dtype=int)
        chunks = [chunk for start in starts for chunk in values.slice(start, size).chunks]
        cells = Cells.of(as_strings(self.place(column), pa.chunked_array(chunks), trim=False))
        return cells if cells.counts[~cells.among([""])].sum() >= size else self.cells(column)

    def marks(self, usual: tuple[str, ...]) -> list[str]:
        """The words for a missing value: the `usual` ones and the user's."""
        given = [str(mark).strip().lower() for mark in self.source.missing or []]
        spelt = [form.format(number) for number in self.missing_numbers for form in _NUMBER_FORMS]
        return [*usual, *given, *(word for word in spelt if float(word) in self.missing_numbers)]

    @cached_property
    def missing_numbers(self) -> list[float]:
        """The user's marks that are numbers."""
        marks = (str(mark).strip().replace(",", ".") for mark in self.source.missing or [])
        return [
            float(mark)
            for mark in marks
            if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|-?inf", mark)
        ]

    def keep_rows(self, kept: Array) -> None:
        """By their positions."""
        self.row_numbers, self._cells = taken(self.row_numbers, kept), {}
        in_matrix = set(() if self.matrix is None else self.names)
        self.columns = {
            name: None if name in in_matrix else taken(values, kept) for name, values in self.columns.items()
        }
        if self.matrix is not None:
            self.matrix = taken(self.matrix, kept)
            self.columns |= dict(zip(self.names, self.matrix.T, strict=True))

    def rename(self, names: list[str]) -> None:
        renamed = dict(zip(self.names, names, strict=True))
        self.columns = {renamed.get(name, name): values for name, values in self.columns.items()}
        self.names, self._cells = names, {}

    def require(self, asked: list[tuple[str, str]]) -> None:
        """Pairs of a config's key and the column that it names."""
        for key, column in asked:
            if column not in self.columns:
                hint = suggest(column, self.columns)
                raise InputError(f"`{key}` names '{column}', which {self.name} does not have. {hint}")

    def place(self, column: str, row: int | None = None) -> str:
        within = "" if row is None else f"data row {self.row_numbers[row]}, "
        return f"{self.name}, {within}column '{column}'"

    def refusal(self, column: str, marked: Array, problem: str) -> InputError:
        """About the first cell whose word is `marked`."""
        cells = self.cells(column)
        row = int(np.argmax(marked[cells.index]))
        return InputError(f"{self.place(column, row)}: {cells.word_at(row)!r:.60} {problem}")

    def take_for_missing(self, column: str, odd: Array, spelling: dict[str, Any], what: str) -> None:
        """Record that the `odd` words, which are no numbers or dates, are missing.

        A new file is refused if it has many that the training file lacked, or nothing else to read.
        """
        cells = self.cells(column)
        filled, new = ~cells.among(self.marks(NUMERIC_NA)), odd & ~cells.among(spelling.get("remarks", [""]))
        is_unread = not (filled & ~odd).any() and (
            not self.is_new or matches(cells.words, r"(?s).*\d.*")[new].any()
        )
        is_many = self.is_new and new.sum() > MOST_TOKENS and cells.share(new, filled) > MOST_STRAYS
        if new.any() and (is_unread or (is_many and not spelling.get("is_declared"))):
            problem = f"is not a {what}. Correct it, or list it under data.missing; and check data.types."
            raise self.refusal(column, new, problem)
        spelling.setdefault("remarks", [word.lower() for word in cells.words.filter(odd)[:20].to_pylist()])
        rows = self.row_numbers[odd[cells.index]]
        found = f"{len(rows)} cell(s) that are no {what}s, such as {cells.examples(odd)}"
        self.record(column, f"{found}, are missing: {some_rows(rows)}")

    def record(self, column: str, action: str) -> None:
        if action not in self.actions.setdefault(column, []):
            self.actions[column].append(action)

    def all_notes(self) -> list[str]:
        """Columns that were treated alike share a note."""
        treated: dict[str, list[str]] = {}
        for column in self.columns:
            for action in self.actions.get(column, []):
                treated.setdefault(action, []).append(column)
        return self.notes + [
            f"Column{'s' * (len(columns) > 1)} {listed(columns)}: {action}."
            for action, columns in treated.items()
        ]


def positions(count: int) -> list[str]:
    return list(map(str, range(count)))


def some_rows(numbers: Array) -> str:
    return f"data row(s) {', '.join(map(str, numbers[:10]))}{', ...' * (len(numbers) > 10)}"


def listed(names: list[str]) -> str:
    more = f" and {len(names) - 10} more" if len(names) > 10 else ""
    return ", ".join(f"'{name:.60}'" for name in names[:10]) + more
