"""A file's columns by name, whatever its format."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeAlias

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
    decimal: str = field(default=".", kw_only=True)

    @property
    def available(self) -> list[str]:
        return self.names

    @property
    def is_numbered(self) -> bool:
        """Whether the columns have positions in place of names."""
        return self.names == positions(len(self.names))

    def renamed(self, names: list[str]) -> Self:
        return replace(self, names=names)

    def is_row_index(self, column: str) -> bool:
        return False

    def choose_features(
        self, names: list[str], declared: set[str], most: int
    ) -> tuple[list[str], Categories]:
        """Those of `names` that can be used, and the categories of each that is `declared` or holds words."""
        return names, {column: [] for column in declared}

    @abstractmethod
    def features(self, names: list[str], coded: Categories) -> Array:
        """A matrix: float32 if every column is, else float64."""

    @abstractmethod
    def vector(self, column: str, role: str, is_declared: bool) -> Array:
        """A column that serves as the id, target, group or time. It may be declared categorical."""

    def _respelt(self, column: str, words: Any, *meaning: categories.Meaning) -> Any:
        words, notes = categories.respelt(column, words, *meaning)
        self.notes += notes
        return words

    def _read_role(self, column: str, role: str, values: Any, is_declared: bool) -> Array:
        what = f"the {role} '{column}'"
        if role == "group":
            words = columns.words(self.name, what, values)
            columns.refuse_gaps(self.name, what, columns.is_blank(values))
            return columns.groups(self.name, what, self._respelt(column, words, categories.group_meaning))
        if role != "target":
            return (columns.identifiers if role == "id" else columns.times)(self.name, what, values)
        if pa.types.is_binary(values.type):
            values = columns.words(self.name, what, values)
        labels = columns.labels(self.name, what, values, self.decimal, is_declared)
        if labels.dtype.kind != "U" or is_declared:
            return labels
        words = self._respelt(column, columns.words(self.name, what, values), categories.class_meaning)
        if twins := categories.case_twins(words):
            raise InputError(
                f"{self.name}: {what} holds both {twins[0]!r} and {twins[1]!r}. If they are one class, spell "
                "them alike; if they are two, list the column under data.categorical."
            )
        return columns.groups(self.name, what, words)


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

    def vector(self, column: str, role: str, is_declared: bool) -> Array:
        values = self.extras[column] if column in self.extras else self.matrix[:, self.names.index(column)]
        if values.size != len(self.matrix):
            raise InputError(
                f"'{column}' in {self.name} has shape {values.shape}, but there are {len(self.matrix)} rows."
            )
        if values.dtype.kind in "SU" and role != "time":
            return self._read_role(column, role, pa.chunked_array([pa.array(values.ravel())]), is_declared)
        return values.ravel()


@dataclass
class ColumnTable(Table):
    arrow: ArrowTable
    index: list[str]  # the integer columns that pandas saved as its row index
    _chosen: Categories = field(default_factory=dict)

    def renamed(self, names: list[str]) -> Self:
        return replace(self, names=names, arrow=self.arrow.rename_columns(names))

    def is_row_index(self, column: str) -> bool:
        is_unnamed = re.fullmatch(r"(Unnamed: \d+(\.\d+)*)?", column)
        return bool(is_unnamed) or column in self.index or columns.counts_up(self.arrow[column])

    def _words(self, column: str) -> Any:
        return columns.words(self.name, f"column '{column}'", self.arrow[column])

    def choose_features(
        self, names: list[str], declared: set[str], most: int
    ) -> tuple[list[str], Categories]:
        coded, free_text = {}, []
        for column in names:
            values = self.arrow[column]
            if column in declared or (columns.is_text(values) and not columns.is_mostly_numbers(values)):
                words = self._words(column)
                if column not in declared and categories.is_free_text(words):
                    free_text.append(column)
                else:
                    meaning = [categories.without_point] if column in declared else []
                    coded[column] = categories.commonest(self._respelt(column, words, *meaning), most)
        self._chosen = coded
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
                kept = len(coded[column]) if column in self._chosen else None
                self.notes += categories.describe_others(column, words, matrix[:, at], kept)
            else:
                matrix[:, at] = columns.numbers(self.name, column, self.arrow[column], self.decimal)
        return matrix

    def vector(self, column: str, role: str, is_declared: bool) -> Array:
        return self._read_role(column, role, self.arrow[column], is_declared)


def positions(count: int) -> list[str]:
    return list(map(str, range(count)))


def listed(names: list[str]) -> str:
    return ", ".join(f"'{name:.60}'" for name in names[:10]) + (", ..." if len(names) > 10 else "")
