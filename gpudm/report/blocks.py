"""The building blocks of a page. They hold plain values, and the template escapes all of them."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

MOST_ROWS = 500
_MOST_COLUMNS = 40
_MOST_LETTERS = 300
_WRAPS_AFTER, _LONG_AFTER = 20, 70  # letters


@dataclass(frozen=True)
class Text:
    text: str
    style: str = ""  # or "lead", "note"


@dataclass(frozen=True)
class Items:
    texts: Sequence[str]
    style: str = ""  # or "warning", "failure"


@dataclass(frozen=True)
class Cards:
    """Headline figures by name."""

    values: Mapping[str, Any]


@dataclass(frozen=True)
class Picture:
    draw: Callable[[], Any]  # gives a matplotlib figure
    caption: str = ""


class Cell(NamedTuple):
    """`value` sorts. `shade` runs from -1 (blue) to 1 (red); `bar` is a share of the cell's width."""

    value: Any
    text: str | None = None
    shade: float = 0.0
    bar: float = 0.0

    @property
    def is_number(self) -> bool:
        return isinstance(self.value, int | float) and not isinstance(self.value, bool)


@dataclass(frozen=True)
class TableBlock:
    """A sortable table, from an Arrow table or columns by name. A value may be a `Cell`."""

    table: Any
    caption: str = ""
    _: KW_ONLY
    bars: Collection[str] = ()  # columns whose numbers are also drawn as bars
    marked: Collection[int] = ()  # rows to stress
    most_rows: int = MOST_ROWS

    @cached_property
    def _whole(self) -> Mapping[str, Any]:
        if isinstance(self.table, Mapping):
            return self.table
        return dict(zip(self.table.column_names, self.table.columns, strict=True))

    @cached_property
    def columns(self) -> dict[str, list[Cell]]:
        shown = list(self._whole.items())[:_MOST_COLUMNS]
        return {name: _cells(values[: self.most_rows], name in self.bars) for name, values in shown}

    @cached_property
    def styles(self) -> list[str]:
        """Each column's class in page.css."""
        return list(map(_style, self.columns.values()))

    @property
    def stacks(self) -> bool:
        """Whether a phone shows each row as a card, since its text would push the numbers out of view."""
        is_matrix = any(cell.shade for cells in self.columns.values() for cell in cells)
        return len(self.columns) > 3 and not is_matrix and bool({"words", "long"} & set(self.styles))

    @property
    def rows(self) -> Iterable[tuple[Cell, ...]]:
        return zip(*self.columns.values(), strict=True)

    @property
    def omissions(self) -> str:
        height, width = max(map(len, self._whole.values()), default=0), len(self._whole)
        sides = ((self.most_rows, height, "rows"), (_MOST_COLUMNS, width, "columns"))
        cut = [f"{most:,} of {count:,} {what}" for most, count, what in sides if count > most]
        return f"The first {' and '.join(cut)} are shown." if cut else ""


Block: TypeAlias = Text | Items | Cards | Picture | TableBlock


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Iterable[Block]


def _cells(values: Any, with_bars: bool) -> list[Cell]:
    plain = values.to_pylist() if hasattr(values, "to_pylist") else map(_plain, values)
    cells = [value if isinstance(value, Cell) else Cell(value) for value in plain]
    sizes = [abs(cell.value) if cell.is_number and math.isfinite(cell.value) else 0 for cell in cells]
    largest = max(sizes, default=0) if with_bars else 0
    return [
        cell._replace(text=_cut(cell.text or shown(cell.value)), bar=size / largest if largest else cell.bar)
        for cell, size in zip(cells, sizes, strict=True)
    ]


def _style(cells: list[Cell]) -> str:
    longest = max((len(cell.text or "") for cell in cells if not cell.is_number), default=0)
    if longest > _WRAPS_AFTER:
        return "long" if longest > _LONG_AFTER else "words"
    return "n" if any(cell.is_number for cell in cells) else ""


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


def _cut(text: str) -> str:
    return text if len(text) <= _MOST_LETTERS else text[:_MOST_LETTERS] + "…"


def shown(value: Any, digits: int = 4) -> str:
    """A value for reading, with so many significant digits and every digit before the point."""
    value = _plain(value)
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return ", ".join(map(shown, value))
    if isinstance(value, int):
        return f"{value:,}" if abs(value) >= 10_000 else str(value)
    if isinstance(value, float):
        return shown(round(value)) if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value:.{digits}g}"
    return str(value)


def told_apart(values: Sequence[Any]) -> list[str]:
    """As `shown`, with more digits for numbers that are large beside their differences, such as latitudes."""
    numbers = [value for value in values if isinstance(value, float) and math.isfinite(value)] or [0.0]
    reach, size = max(numbers) - min(numbers), max(map(abs, numbers))
    digits = math.floor(math.log10(size / reach)) + 3 if 0 < reach < size else 0
    return [shown(value, min(max(digits, 4), 15)) for value in values]


def percent(share: float) -> str:
    """Never rounds a few to none, nor most to all."""
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share:.1%}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def in_series(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
