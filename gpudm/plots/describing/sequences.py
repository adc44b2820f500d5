"""A column's values in order."""

from typing import Any

import numpy as np

from gpudm.backend import Array
from gpudm.data.describing.columns import ColumnNames, Variables
from gpudm.data.source import ColumnName
from gpudm.plots import canvas
from gpudm.plots.describing.chart import Chart, dates_among, drawn_by, name_axis, notes, numeric, stacked

_STRETCHES = 600


def _draw_lines(chart: Chart) -> Any:
    columns = list(chart.by_column())
    figure, all_axes = canvas.new_panels(len(columns), 1, 7.5, 3.0 if len(columns) == 1 else 1.5)
    for axes, (name, points) in zip(all_axes, columns, strict=True):
        # A value between two gaps has no line to lie on.
        present = np.pad(~np.isnan(points["value"]), 1)
        alone = present[1:-1] & ~present[:-2] & ~present[2:]
        axes.plot(points["x"], points["value"], linewidth=0.8)
        axes.plot(points["x"][alone], points["value"][alone], ".", markersize=2, color=canvas.colour(0))
        axes.sharex(all_axes[0])
        name_axis(axes.yaxis, name, chart, 18)
        name_axis(axes.xaxis, chart.heading, chart, 60)
        axes.label_outer()
    return figure


def _outline(values: Array) -> Array:
    """Positions that draw the same picture as all: the least and greatest value of each short stretch."""
    if len(values) <= 2 * _STRETCHES:
        return np.arange(len(values))
    length = -(-len(values) // _STRETCHES)
    stretches = np.pad(values, (0, -len(values) % length), constant_values=np.nan).reshape(-1, length)
    missing, firsts = np.isnan(stretches), np.arange(0, len(values), length)
    lows = np.where(missing, np.inf, stretches).argmin(axis=1)
    return np.union1d(firsts + lows, firsts + np.where(missing, -np.inf, stretches).argmax(axis=1))


@drawn_by(_draw_lines)
def line_plot(data: Variables, column: ColumnNames = None, *, x: ColumnName | None = None) -> Chart:
    """A column's values in the order of the rows, or along another column. Missing values leave gaps."""
    variables, note = numeric(data, column, 4, without=x)
    order, places, dates = np.arange(data.n_rows), np.arange(1, data.n_rows + 1), dates_among(variables)
    if x is not None:
        (along,), _ = numeric(data, x, 1)
        order = np.argsort(along.values, stable=True)[: len(along.present())]
        places, dates = along.values[order], dates + dates_among([along])
        if lost := data.n_rows - len(order):
            note = notes(note, f"{lost:,} row(s) without a value in '{x}' are left out.")
    lines = []
    for variable in variables:
        kept = _outline(values := variable.values[order])
        lines.append({"column": variable.name, "x": places[kept], "value": values[kept]})
    if len(order) > 2 * _STRETCHES:
        note = notes(note, f"Drawn through the extremes of each {-(-len(order) // _STRETCHES):,} rows.")
    return Chart(stacked(lines), note, "row" if x is None else str(x), dates)
