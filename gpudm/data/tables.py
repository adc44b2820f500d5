"""A file's columns by name, whatever its format."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from gpudm.backend import Array
from gpudm.data import categories, columns
from gpudm.data.readers import ArrowTable
from gpudm.errors import InputError

Categories: TypeAlias = dict[str, list[str]]


@dataclass
class Table(ABC):
    name: str
    names: list[str]  # the columns that can be features
    notes: list[str] = field(default_factory=list, kw_only=True)

    @property
    def available(self) -> list[str]:
        return self.names

    @property
    def is_numbered(self) -> bool:
        """Whether the columns have positions in place of names."""
        return self.names == [str(position) for position in range(len(self.names))]

    def choose_features(self, names: list[str], declared: set[str]) -> tuple[list[str], Categories]:
        """Those of `names` that can be used, and the categories of each that is `declared` or holds words."""
        return names, {column: [] for column in declared}

    @abstractmethod
    def features(self, names: list[str], coded: Categories) -> Array:
        """A matrix: float32 if every column is, else float64."""

    @abstractmethod
    def vector(self, column: str, role: str) -> Array:
        """A column that serves as the id, target, group or time."""


@dataclass
class ArrayTable(Table):
    matrix: Array
    extras: dict[str, Array]

    @property
    def available(self) -> list[str]:
        return [*self.extras, *self.names]

    def features(self, names: list[str], coded: Categories) -> Array:
        if coded:
            raise InputError(
                f"{self.name} is an array, which has no categories. Use CSV or Parquet, or list columns of "
                "codes under `prepare`, as `one_hot: {columns: [0, 3]}`."
            )
        position = {column: at for at, column in enumerate(self.names)}
        return self.matrix if names == self.names else self.matrix[:, [position[column] for column in names]]

    def vector(self, column: str, role: str) -> Array:
        values = self.extras[column] if column in self.extras else self.matrix[:, self.names.index(column)]
        if values.size != len(self.matrix):
            raise InputError(
                f"'{column}' in {self.name} has shape {values.shape}, but there are {len(self.matrix)} rows."
            )
        return values.ravel()


@dataclass
class ColumnTable(Table):
    arrow: ArrowTable
    decimal: str

    def _words(self, column: str) -> Any:
        return columns.words(self.name, f"column '{column}'", self.arrow[column])

    def _respelt(self, column: str, words: Any) -> Any:
        words, notes = categories.respelt(column, words)
        self.notes += notes
        return words

    def choose_features(self, names: list[str], declared: set[str]) -> tuple[list[str], Categories]:
        coded, free_text = {}, []
        for column in names:
            values = self.arrow[column]
            if column in declared or (columns.is_text(values) and not columns.is_mostly_numbers(values)):
                words = self._words(column)
                if column not in declared and categories.is_free_text(words):
                    free_text.append(column)
                else:
                    coded[column] = categories.commonest(
                        words if column in declared else self._respelt(column, words)
                    )
        if read := [column for column in coded if column not in declared]:
            self.notes.append(f"Read as categories: {listed(read)}.")
        if free_text:
            self.notes.append(
                f"Left out, since their text seldom repeats: {listed(free_text)}. data.categorical keeps one."
            )
        return [column for column in names if column not in free_text], coded

    def features(self, names: list[str], coded: Categories) -> Array:
        single = all(pa.types.is_float32(self.arrow[column].type) or column in coded for column in names)
        dtype = np.float32 if single and len(coded) < len(names) else np.float64
        matrix = np.empty((self.arrow.num_rows, len(names)), dtype, order="F")
        for at, column in enumerate(names):
            if column in coded:
                words = self._words(column)
                matrix[:, at] = categories.codes(words, coded[column])
                self.notes += categories.describe_others(column, words, matrix[:, at], coded[column])
            else:
                matrix[:, at] = columns.numbers(self.name, column, self.arrow[column], self.decimal)
        return matrix

    def vector(self, column: str, role: str) -> Array:
        read = {
            "id": columns.identifiers,
            "target": columns.labels,
            "group": columns.groups,
            "time": columns.times,
        }
        values = self.arrow[column]
        if role == "target" and columns.is_text(values):
            values = self._respelt(column, self._words(column))
        return read[role](self.name, f"the {role} '{column}'", values)


def listed(names: list[str]) -> str:
    return ", ".join(f"'{name:.60}'" for name in names[:10]) + (", ..." if len(names) > 10 else "")
