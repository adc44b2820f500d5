"""A plot in two steps: the numbers, which a run can save, and the figure of those numbers."""

import inspect
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import update_wrapper
from typing import Any, Concatenate, Generic, ParamSpec, Self, get_type_hints

import numpy as np

from gpudm.backend import Array
from gpudm.core import Findings
from gpudm.core.parameters import Parameter, check_value
from gpudm.data.describing.columns import ColumnNames, NoSuchColumnsError, Variable, Variables
from gpudm.data.describing.statistics import Table
from gpudm.errors import InputError
from gpudm.plots import canvas

Options = ParamSpec("Options")
MOST_PANELS = 24


@dataclass(frozen=True)
class Chart:
    """What a plot shows, in tables whose size does not grow with the data's."""

    values: Table
    note: str = ""  # what was left out
    heading: str = ""  # of the legend, or of the whole
    dates: list[str] = field(default_factory=list)  # columns whose numbers are days since 1970
    extra: Table = field(default_factory=dict)

    def findings(self) -> Findings:
        words = {"text": np.array([self.note, self.heading, *self.dates])}
        return {"values": self.values, "words": words} | ({"extra": self.extra} if self.extra else {})

    @classmethod
    def from_findings(cls, findings: Findings) -> Self:
        note, heading, *dates = findings["words"]["text"].tolist()
        return cls(findings["values"], note, heading, dates, findings.get("extra", {}))

    def by_column(self) -> Iterator[tuple[str, Table]]:
        for name in dict.fromkeys(self.values["column"].tolist()):
            yield name, where(self.values, self.values["column"] == name)


def where(table: Table, rows: Array) -> Table:
    return {name: cells[rows] for name, cells in table.items()}


def stacked(tables: list[Table]) -> Table:
    """One table of several. A single value in one of them stands for all of its rows."""
    full = [dict(zip(table, np.broadcast_arrays(*table.values()), strict=True)) for table in tables]
    return {name: np.concatenate([table[name] for table in full]) for name in tables[0]}


def options_of(function: Callable[..., Any]) -> dict[str, Parameter]:
    """Its parameters after the data."""
    hints = get_type_hints(function, include_extras=True)
    _, *options = inspect.signature(function).parameters.values()
    return {option.name: Parameter(hints[option.name], option.default) for option in options}


class Plot(Generic[Options]):
    """Call it with a table for a matplotlib figure, or call its `chart` for the numbers."""

    __name__: str

    def __init__(
        self, work_out: Callable[Concatenate[Variables, Options], Chart], draw: Callable[[Chart], Any]
    ) -> None:
        self._work_out, self._draw = work_out, draw
        self.options = options_of(work_out)
        update_wrapper(self, work_out)

    def chart(self, data: Any, *args: Options.args, **kwargs: Options.kwargs) -> Chart:
        given = inspect.signature(self._work_out).bind(data, *args, **kwargs).arguments
        # An array or a data frame's index serves as a list.
        plain = {name: _listed(given[name]) for name in self.options if name in given}
        for name, value in plain.items():
            check_value(name, value, self.options[name].annotation)
        return self._work_out(Variables.of(data), **plain)  # type: ignore[call-arg]

    def draw(self, chart: Chart) -> Any:
        figure = self._draw(chart)
        if chart.note:
            width = int(15 * figure.get_figwidth())
            text = "\n".join(canvas.label(line, 2 * width) for line in textwrap.wrap(chart.note, width))
            figure.supxlabel(text, fontsize=canvas.FONT_SIZE - 1, color=canvas.INK, style="italic")
        return figure

    def __call__(self, data: Any, *args: Options.args, **kwargs: Options.kwargs) -> Any:
        return self.draw(self.chart(data, *args, **kwargs))


def _listed(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def drawn_by(
    draw: Callable[[Chart], Any],
) -> Callable[[Callable[Concatenate[Variables, Options], Chart]], Plot[Options]]:
    return lambda work_out: Plot(work_out, draw)


def notes(*sentences: str) -> str:
    return " ".join(filter(None, sentences))


def numeric(
    data: Variables,
    columns: ColumnNames,
    usual: int,
    most: int = MOST_PANELS,
    least: int = 1,
    without: str | int | None = None,
    dates: bool = False,
) -> tuple[list[Variable], str]:
    """The named columns, or else the first `usual` that hold numbers, and a note on those left out."""
    variables = data.named(columns, without)
    if columns is None:
        found = [one for one in variables if (one.is_number or (dates and one.is_date)) and one.has_values]
        # A constant column shows no relation to any other.
        found = [one for one in found if least == 1 or not one.is_constant]
        if len(found) < least:
            needed = "a column of numbers" if least == 1 else f"{least} columns of numbers that vary"
            raise NoSuchColumnsError(f"This plot needs {needed}, and the table has {len(found)}.")
        note = f"The first {usual} of {len(found):,} columns." if len(found) > usual else ""
        return found[:usual], note
    if not least <= len(variables) <= most:
        raise InputError(f"{len(variables)} column(s) are named, and this plot takes {least} to {most}.")
    for variable in variables:
        if variable.levels is not None:
            raise InputError(f"Column '{variable.name}' holds categories, and this plot needs numbers.")
        if not variable.has_values:
            raise InputError(f"Column '{variable.name}' has no values to plot.")
    return variables, ""


def dates_among(variables: list[Variable]) -> list[str]:
    return [variable.name for variable in variables if variable.is_date]


def fit_ticks(axis: Any, name: str, chart: Chart) -> None:
    """A few ticks, as dates where the column holds them."""
    from matplotlib import dates, ticker

    if name in chart.dates:
        axis.set_major_locator(locator := dates.AutoDateLocator(minticks=2, maxticks=6))  # type: ignore[no-untyped-call]
        axis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    else:
        axis.set_major_locator(ticker.MaxNLocator(4, steps=[1, 2, 2.5, 5, 10], min_n_ticks=3))


def name_axis(axis: Any, name: str, chart: Chart, width: int = 30) -> None:
    axis.set_label_text(canvas.label(name, width))
    fit_ticks(axis, name, chart)


def panels(count: int, height: float = 1.9) -> tuple[Any, list[Any]]:
    if count == 1:
        return canvas.new_panels(1, width=5.6, height=max(3.2, height))
    return canvas.new_panels(count, across=3 if count in (3, 5, 6, 9) else 4, width=2.6, height=height)


def evenly(count: int, most: int) -> Array:
    """Up to `most` positions below `count`, both ends among them."""
    return np.unique(np.linspace(0, count - 1, min(count, most)).round().astype(int))


def colour_bar(figure: Any, scale: Any, beside: Any) -> Any:
    """The axes of a new colour bar."""
    bar = figure.colorbar(scale, ax=beside, shrink=0.7, aspect=25)
    bar.outline.set_visible(False)
    return canvas.styled(bar.ax)


def new_space(width: float = 6.4, height: float = 5.0) -> tuple[Any, Any]:
    """A figure with three axes."""
    figure = canvas.blank_figure(width, height)
    axes = figure.add_subplot(projection="3d")
    axes.set_box_aspect(None, zoom=0.88)  # or the third label falls off the figure
    axes.tick_params(labelsize=canvas.FONT_SIZE - 1, labelcolor=canvas.INK)
    for axis in (axes.xaxis, axes.yaxis, axes.zaxis):
        axis.label.set(fontsize=canvas.FONT_SIZE, color=canvas.INK)
    return figure, axes
