"""The keys of a config's `data:`."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self, get_args

from annotated_types import Ge, Len

from gpudm.core.columns import Kind
from gpudm.errors import InputError, suggest

Builtin = Literal["breast_cancer", "digits", "iris", "wine"]
# Columns of arrays and of headerless files go by their number, from 0.
ColumnName = str | int
TEMPORAL_TYPES = ("date", "duration")  # in days
TYPES = (*get_args(Kind), *TEMPORAL_TYPES, "id", "text")
BINARY_TYPES = ("symmetric_binary", "asymmetric_binary")
CODED_TYPES = ("nominal", "ordinal", *BINARY_TYPES)
# What a saved model keeps of its source, to read new files by.
READING_KEYS = (
    "id",
    "header",
    "skip_rows",
    "delimiter",
    "decimal",
    "encoding",
    "missing",
    "date_order",
    "sheet",
)


class Declared(NamedTuple):
    """An entry of `data.types`."""

    type: str
    levels: tuple[str, ...] = ()


class MemoryTable:
    """A table that Python handed over in place of a file, with its pandas index if it had one."""

    def __init__(self, name: str, arrow: Any, index: Any = None) -> None:
        self.name, self.arrow, self.index = name, arrow, index

    def __deepcopy__(self, _: Any) -> Self:
        return self  # nothing changes it

    def __repr__(self) -> str:
        return f"<a table in memory, of {self.arrow.num_rows} rows and {self.arrow.num_columns} columns>"


@dataclass(frozen=True, kw_only=True)
class Source:
    """The keys of `data:`."""

    path: str | None = None
    builtin: Builtin | None = None
    frame: MemoryTable | None = None
    test: str | MemoryTable | None = None
    id: ColumnName | None = None
    target: ColumnName | None = None
    positive: str | bool | int | float | None = None
    basket: ColumnName | list[ColumnName] | None = None
    item: ColumnName | None = None
    layout: Literal["lines", "long", "one_hot", "table"] | None = None  # of baskets
    where: str | None = None  # which rows go into baskets
    drop: list[ColumnName] | None = None
    keep: list[ColumnName] | None = None
    types: dict[ColumnName, Any] | None = None
    missing: list[str | int | float] | None = None
    header: bool | None = None
    skip_rows: Annotated[int, Ge(0)] | None = None
    delimiter: Annotated[str, Len(1, 1)] | None = None
    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    sheet: str | int | None = None
    encoding: str = "utf-8"

    @property
    def name(self) -> str:
        return self.frame.name if self.frame else self.builtin or Path(str(self.path)).name

    @property
    def files(self) -> list[Path]:
        return [Path(one) for one in (self.path, self.test) if isinstance(one, str)]

    def of(self, data: str | Path | MemoryTable) -> Self:
        """Other rows, to be read the same way."""
        if isinstance(data, MemoryTable):
            return replace(self, path=None, builtin=None, frame=data)
        return replace(self, path=str(data), builtin=None, frame=None)

    @property
    def dropped(self) -> frozenset[str]:
        """The columns that are never read or written. A target has to be both."""
        return frozenset(map(str, self.drop or ())) - {str(self.target)}

    def declared(self) -> dict[str, Declared]:
        return {str(column): _declared(str(column), given) for column, given in (self.types or {}).items()}


def _declared(column: str, given: Any) -> Declared:
    kind, levels = next(iter(given.items())) if isinstance(given, dict) and len(given) == 1 else (given, None)
    if kind not in TYPES:
        raise InputError(f"`types` gives '{column}' the type {kind!r:.60}. {suggest(kind, TYPES)}")
    if levels is None:
        return Declared(kind)
    is_list = isinstance(levels, list | tuple) and all(isinstance(one, str | int | float) for one in levels)
    if kind not in CODED_TYPES[1:] or not is_list or len(set(levels)) < max(2, len(levels)):
        raise InputError(
            f"`types` gives '{column}' the levels {levels!r:.60}. List two or more, each once, as in "
            "{ordinal: [low, middle, high]} or {asymmetric_binary: [absent, present]}."
        )
    if kind in BINARY_TYPES and len(levels) > 2:
        raise InputError(f"`types` gives the binary column '{column}' {len(levels)} levels. List two.")
    return Declared(kind, tuple(map(str, levels)))
