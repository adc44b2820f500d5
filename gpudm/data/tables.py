"""A file's columns by name, whatever its format."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

from gpudm.backend import Array
from gpudm.data import columns
from gpudm.data.readers import ArrowTable
from gpudm.errors import InputError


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

    @abstractmethod
    def features(self, names: list[str]) -> Array: ...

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

    def features(self, names: list[str]) -> Array:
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

    def features(self, names: list[str]) -> Array:
        return columns.numbers(self.name, self.arrow, names)

    def vector(self, column: str, role: str) -> Array:
        read = {"id": columns.identifiers, "time": columns.times}.get(role, columns.labels)
        return read(self.name, f"the {role} '{column}'", self.arrow[column])
