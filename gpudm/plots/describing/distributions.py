"""How each column's values are spread: box plots, histograms and quantile plots."""

from typing import Annotated, Any

import numpy as np
from annotated_types import Ge, Le

from gpudm.backend.threads import parallel_map
from gpudm.core.parameters import NonNegative
from gpudm.data.describing.columns import ColumnNames, Variable, Variables
from gpudm.data.describing.statistics import Grouping, Table
from gpudm.data.source import ColumnName
from gpudm.plots import canvas
from gpudm.plots.describing.chart import (
    MOST_PANELS,
    Chart,
    dates_among,
    drawn_by,
    evenly,
    fit_ticks,
    name_axis,
    notes,
    numeric,
    panels,
    stacked,
    where,
)

_MOST_BOXES = 12
_MOST_OUTLIERS = 200
_MOST_QUANTILES = 1000


def _draw_boxes(chart: Chart) -> Any:
    columns = list(chart.by_column())
    groups = chart.values["group"][: len(columns[0][1]["group"])]
    figure, all_axes = panels(len(columns), height=0.75 + 0.26 * len(groups))
    for axes, (name, boxes) in zip(all_axes, columns, strict=True):
        at, blue = np.arange(len(groups)), canvas.colour(0)
        axes.hlines(at, boxes["low_whisker"], boxes["high_whisker"], color=canvas.INK, linewidth=0.8)
        width = boxes["q3"] - boxes["q1"]
        axes.barh(at, width, 0.6, boxes["q1"], color=canvas.colour(4), edgecolor=blue, zorder=2)
        axes.vlines(boxes["median"], at - 0.3, at + 0.3, color=canvas.INK, linewidth=1.5, zorder=3)
        outliers = where(chart.extra, chart.extra["column"] == name)
        axes.plot(outliers["value"], outliers["box"], ".", markersize=3, color=blue, alpha=0.5)
        axes.use_sticky_edges = False
        axes.set_ylim(len(groups) - 0.4, -0.6)
        is_named = chart.heading and axes.get_subplotspec().is_first_col()
        axes.set_yticks(at if is_named else [], [canvas.label(g, 20) for g in groups] if is_named else [])
        fit_ticks(axes.xaxis, name, chart)
        canvas.title(axes, name, 28)
    if chart.heading:
        figure.supylabel(canvas.label(chart.heading), fontsize=canvas.FONT_SIZE, color=canvas.INK)
    return figure


@drawn_by(_draw_boxes)
def box_plot(
    data: Variables, columns: ColumnNames = None, *, by: ColumnName | None = None, whis: NonNegative = 1.5
) -> Chart:
    """Quartiles as a box, with whiskers to the last values that are no outliers.

    Outliers lie over `whis` interquartile ranges from the box. With `by`, each of its values has a box.
    """
    variables, note = numeric(data, columns, MOST_PANELS, without=by)
    grouping = Grouping(data.n_rows, None if by is None else data[by].groups(_MOST_BOXES))

    def of_column(variable: Variable) -> tuple[Table, Table]:
        ordered = grouping.sort(variable.values)
        below, above = ordered.beyond_fences(whis)
        first, third = ordered.quantile(0.25), ordered.quantile(0.75)
        boxes = {
            "column": variable.name,
            "group": "" if grouping.names is None else grouping.names,
            "count": ordered.counts,
            "low_whisker": np.minimum(ordered.at(below), first),
            "q1": first,
            "median": ordered.quantile(0.5),
            "q3": third,
            "high_whisker": np.maximum(ordered.at(ordered.counts - 1 - above), third),
            "outliers": below + above,
        }
        outliers = []
        for box, values in enumerate(np.split(ordered.values, ordered.starts[1:])):
            for side in values[: below[box]], values[len(values) - above[box] :]:
                outliers.append({"column": variable.name, "box": box, "value": _thinned(side)})
        return boxes, stacked(outliers)

    boxes, outliers = zip(*parallel_map(of_column, variables), strict=True)
    heading = "" if by is None else str(by)
    return Chart(stacked(list(boxes)), note, heading, dates_among(variables), stacked(list(outliers)))


def _thinned(ascending: Any) -> Any:
    """Of many values, those that would not hide behind a neighbour."""
    if len(ascending) <= _MOST_OUTLIERS:
        return ascending
    steps = np.linspace(ascending[0], ascending[-1], _MOST_OUTLIERS)
    return ascending[np.unique(np.searchsorted(ascending, steps))]


def _draw_histograms(chart: Chart) -> Any:
    columns = list(chart.by_column())
    figure, all_axes = panels(len(columns))
    for axes, (name, bins) in zip(all_axes, columns, strict=True):
        edges = np.append(bins["low"], bins["high"][-1])
        # The outline keeps a bin of one row in sight beside a bin of a million.
        filled = np.where(bins["count"] > 0, bins["count"], np.nan)
        axes.stairs(filled, edges, fill=True, facecolor=canvas.colour(4), edgecolor=canvas.colour(0), lw=0.8)
        axes.update_datalim([(edges[0], 0), (edges[-1], 0)])
        axes.autoscale_view()
        axes.set_ylim(-0.02 * bins["count"].max(), None)
        axes.locator_params(axis="y", nbins=4, integer=True)
        axes.set_ylabel("rows" if axes.get_subplotspec().is_first_col() else "")
        fit_ticks(axes.xaxis, name, chart)
        canvas.title(axes, name, 28)
    return figure


@drawn_by(_draw_histograms)
def histogram(
    data: Variables, columns: ColumnNames = None, *, bins: Annotated[int, Ge(1), Le(10_000)] = 10
) -> Chart:
    """How many values fall in each bin. Bins are equally wide, and the last includes its upper end."""
    variables, note = numeric(data, columns, MOST_PANELS, dates=True)

    def of_column(variable: Variable) -> Table:
        low, high = variable.extent
        low, high = (low - 0.5, high + 0.5) if low == high else (low, high)
        # Bins cannot be narrower than the gap between two floats.
        least = 4 * bins * np.spacing(max(abs(low), abs(high)))
        low, high = (low - least, high + least) if high - low < least else (low, high)
        counts, edges = np.histogram(variable.values, bins, (low, high))
        return {"column": variable.name, "low": edges[:-1], "high": edges[1:], "count": counts}

    return Chart(stacked(parallel_map(of_column, variables)), note, dates=dates_among(variables))


def _draw_quantiles(chart: Chart) -> Any:
    columns = list(chart.by_column())
    figure, all_axes = panels(len(columns), height=2.1)
    for axes, (name, points) in zip(all_axes, columns, strict=True):
        axes.plot(points["fraction"], points["value"], ".", markersize=3)
        axes.set(xticks=[0, 0.25, 0.5, 0.75, 1], xlabel="fraction of the values")
        axes.grid(axis="x", color="#e6e6e6")
        name_axis(axes.yaxis, name, chart, 22)
    return figure


@drawn_by(_draw_quantiles)
def quantile_plot(data: Variables, column: ColumnNames = None) -> Chart:
    """The i-th smallest of a column's n values against (i - 0.5) / n."""
    variables, note = numeric(data, column, 12)

    def of_column(variable: Variable) -> Table:
        values = np.sort(variable.present())
        ranks = evenly(len(values), _MOST_QUANTILES)
        if len(ranks) < len(values):  # even ranks alone would skip most of a long tail
            ranks = np.union1d(ranks, np.searchsorted(values, _thinned(values)))
        return {"column": variable.name, "fraction": (ranks + 0.5) / len(values), "value": values[ranks]}

    thinned = f"Of over {_MOST_QUANTILES:,} values, evenly spaced ones are drawn."
    note = notes(note, thinned if data.n_rows > _MOST_QUANTILES else "")
    return Chart(stacked(parallel_map(of_column, variables)), note, dates=dates_among(variables))
