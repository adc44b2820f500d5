"""Figures of a run's results."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, StrMethodFormatter

from gpudm.plots import canvas

_ROUND_STEPS = (1, 2, 5, 10)
_MOST_IN_LEGEND = 10
_LOG_RATIO = 50  # of the largest value to the smallest, from which a sweep gets a logarithmic axis


def sweep_plot(
    lines: Mapping[str, Sequence[tuple[Any, float, float]]], parameter: str, metric: str
) -> Figure:
    """Each line is a list of (parameter value, metric, its standard deviation)."""
    figure, axes = canvas.new_figure(4.8 if len(lines) == 1 else 6.4, 2.9)
    values = dict(sorted({repr(point[0]): point[0] for points in lines.values() for point in points}.items()))
    is_numeric = all(type(value) in (int, float) for value in values.values())
    places = values if is_numeric else {key: at for at, key in enumerate(values)}
    handles = []
    for at, points in enumerate(lines.values()):
        x, y, spread = np.array(sorted((places[repr(value)], *rest) for value, *rest in points)).T
        style = "o-" if is_numeric else "o"
        handles += axes.plot(x, y, style, color=canvas.colour(at), markersize=4, linewidth=1.4)
        if spread.any():
            axes.vlines(x, y - spread, y + spread, color=canvas.colour(at), alpha=0.4)
    ticks = sorted(places.values())
    if not is_numeric:
        axes.set_xticks(ticks, [canvas.label(value, max(6, 60 // len(ticks))) for value in values.values()])
        axes.set_xlim(-0.5, len(ticks) - 0.5)
    elif ticks[0] > 0 and ticks[-1] >= _LOG_RATIO * ticks[0] and np.median(ticks) < ticks[-1] / 4:
        axes.set_xscale("log")
        _plain_log_ticks(axes.xaxis)
    else:
        axes.xaxis.set_major_locator(
            MaxNLocator(8, steps=_ROUND_STEPS, integer=all(type(tick) is int for tick in ticks))
        )
    axes.set(xlabel=canvas.label(parameter), ylabel=canvas.label(metric))
    if len(lines) > 1:
        canvas.legend(axes, handles, lines)
    else:
        canvas.title(axes, next(iter(lines)))
    return figure


def _plain_log_ticks(axis: Any) -> None:
    """matplotlib's own go through its formula parser, which takes a fifth of a second to start."""
    axis.set_major_locator(LogLocator(numticks=6))
    axis.set_major_formatter(StrMethodFormatter("{x:,g}"))
    axis.set_minor_locator(NullLocator())


def cluster_view(x: Any, y: Any, labels: Any, axis_names: Sequence[str]) -> Figure:
    """Points coloured by cluster, with noise (-1) in grey."""
    figure, axes = canvas.new_figure(6.4, 4.0)
    x, y, labels = np.asarray(x, float), np.asarray(y, float), np.asarray(labels)
    shades, size = np.where(labels < 0, -1, labels % len(canvas.PALETTE)), 4.5 if len(x) < 500 else 2.8
    for shade in np.unique(shades):
        own = shades == shade
        axes.plot(x[own], y[own], "o", color=canvas.colour(shade), markersize=size, mew=0, alpha=0.7)
    axes.set(xlabel=canvas.label(axis_names[0], 45), ylabel=canvas.label(axis_names[1], 45))
    if len(names := np.unique(labels).tolist()) <= _MOST_IN_LEGEND:
        words = ["noise" if name < 0 else name for name in names]
        canvas.legend(axes, canvas.swatches(map(canvas.colour, names)), words, "cluster")
    return figure


def score_histograms(histograms: Mapping[str, Mapping[str, Any]]) -> Figure:
    """Each has `edges`, and the counts of `ordinary` and `flagged` rows between them."""
    figure, panels = canvas.new_panels(len(histograms), 4, min(4.8, 11.2 / len(histograms)), 2.5)
    for axes, (name, bars) in zip(panels, histograms.items(), strict=True):
        ordinary = np.asarray(bars["ordinary"])
        total = ordinary + bars["flagged"]
        for counts, shade in ((total, canvas.colour(5)), (ordinary, canvas.colour(0))):
            axes.fill_between(bars["edges"], 0.5, np.r_[counts, 0].clip(0.5), step="post", color=shade, lw=0)
        axes.set(yscale="log", ylim=(0.5, 1.5 * total.max()), xlabel="score")
        _plain_log_ticks(axes.yaxis)
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=_ROUND_STEPS))
        canvas.title(axes, name, 34)
    panels[0].set_ylabel("rows")
    return figure
