"""Rows across several columns: scatter plots and parallel coordinates."""

from itertools import combinations
from typing import Any, Literal

import numpy as np

from gpudm.core import Seed
from gpudm.data.describing.columns import ColumnNames, Variables, as_dates
from gpudm.data.source import ColumnName
from gpudm.errors import InputError
from gpudm.plots import canvas
from gpudm.plots.describing.chart import Chart, drawn_by, name_axis, new_space, numeric
from gpudm.plots.describing.rows import RowLimit, chart_of_rows, colouring, marks_of


def _draw_scatter(chart: Chart) -> Any:
    count = len(chart.extra["low"])
    if "depth" in chart.extra:
        figure, axes = new_space()
        cells = {(0, 1, 2): axes}
    else:
        side = 4.4 if count == 2 else max(5.0, 1.5 * (count - 1))
        figure = canvas.blank_figure(side + 1.2, side)
        grid = figure.add_gridspec(count - 1, count - 1)
        pairs = combinations(range(count), 2)
        cells = {(x, y): canvas.styled(figure.add_subplot(grid[y - 1, x])) for x, y in pairs}  # type: ignore[misc]
    marks = marks_of(chart, figure, list(cells.values()))
    order = marks.shuffled
    size, alpha = (14, 0.8) if len(order) <= 300 else (8, 0.7) if len(order) <= 1000 else (5, 0.5)
    for columns, axes in cells.items():
        points = marks.values[order][:, columns]
        flat = {"depthshade": False} if len(columns) == 3 else {}
        axes.scatter(*points.T, c=marks.colours[order], s=size, alpha=alpha, linewidths=0, **flat)
        for letter, column in zip("xyz", columns, strict=False):
            name_axis(getattr(axes, f"{letter}axis"), marks.names[column], chart, 40 if count == 2 else 20)
            # Panels in one line show only one scale, so missing values must not make theirs differ.
            low, high = chart.extra["low"][column], chart.extra["high"][column]
            margin = (high - low) / 20 or max(1, abs(low) / 20)
            axes.set(**{f"{letter}lim": (low - margin, high + margin)})
        if len(columns) == 2:
            axes.label_outer()
    return figure


@drawn_by(_draw_scatter)
def scatter_plot(
    data: Variables,
    columns: ColumnNames = None,
    *,
    color: ColumnName | None = None,
    kind: Literal["auto", "matrix", "3d"] = "auto",
    max_rows: RowLimit = 3000,
    random_state: Seed = 0,
) -> Chart:
    """Rows as points: in a plane for two named columns, in space for three, and pair by pair for more."""
    color = colouring(data, color)
    chosen = numeric(data, columns, 3 if kind == "3d" else 5, most=10, least=2, without=color)
    count = len(chosen[0])
    in_space = kind == "3d" or (kind == "auto" and columns is not None and count == 3)
    if in_space and count != 3:
        raise InputError(f"kind is '3d', which takes three columns, not {count}.")
    chart = chart_of_rows(data, chosen, color, max_rows, random_state, 3 if in_space else 2)
    if in_space:
        chart.extra["depth"] = np.arange(3) == 2
    return chart


def _draw_parallel(chart: Chart) -> Any:
    from matplotlib.collections import LineCollection

    count = len(chart.extra["low"])
    figure, axes = canvas.new_figure(max(6.4, 0.8 * count + 1.2), 4.2)
    marks, at = marks_of(chart, figure, axes), np.arange(count)
    order = marks.shuffled
    lines = np.stack(np.broadcast_arrays(at, marks.scaled[order]), axis=-1)
    alpha = float(np.clip(8 / np.sqrt(len(order)), 0.1, 0.8))
    axes.add_collection(LineCollection(list(lines), colors=marks.colours[order], alpha=alpha, linewidths=0.7))
    axes.vlines(at, 0, 1, color=canvas.INK, linewidth=0.8)
    for end, height, side in ("low", -0.015, "top"), ("high", 1.015, "bottom"):
        for x, name, value in zip(range(count), marks.names, chart.extra[end], strict=True):
            text = str(as_dates(value))[:10] if name in chart.dates else f"{value:.5g}"
            axes.text(x, height, text, ha="center", va=side, size=canvas.FONT_SIZE - 1, color=canvas.INK)
    names = [canvas.label(name, 22) for name in marks.names]
    axes.set_xticks(at, names, rotation=25, ha="right", rotation_mode="anchor")
    axes.set(xlim=(-0.3, count - 0.7), ylim=(-0.07, 1.07), yticks=[])
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    return figure


@drawn_by(_draw_parallel)
def parallel_coordinates(
    data: Variables,
    columns: ColumnNames = None,
    *,
    color: ColumnName | None = None,
    max_rows: RowLimit = 1000,
    random_state: Seed = 0,
) -> Chart:
    """Each row as a line across the columns, whose axes run from their least value to their greatest."""
    color = colouring(data, color)
    chosen = numeric(data, columns, 12, most=50, least=2, without=color)
    return chart_of_rows(data, chosen, color, max_rows, random_state, 2)
