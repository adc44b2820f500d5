"""The reachability plot of OPTICS."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from gpudm.backend import Array
from gpudm.errors import InputError
from gpudm.plots.canvas import GREY, PALETTE, colour, legend, new_figure, swatches

_MOST_BARS = 2000


def reachability_plot(model: Any) -> Figure:
    """Reachability in the order of a fitted OPTICS model, or of its 'reachability' finding.

    Valleys are clusters, and noise is grey. An infinite reachability reaches the top. In a long table
    each bar shows the highest of a run of rows, so that no wall between valleys is lost.
    """
    if not (isinstance(model, Mapping) or hasattr(model, "reachability_")):
        raise InputError(f"A reachability plot needs a fitted OPTICS model, not {model!r:.60}.")
    table: Mapping[str, Array] = model if isinstance(model, Mapping) else model.findings()["reachability"]
    heights, clusters = np.asarray(table["reachability"], np.float64), np.asarray(table["cluster"])
    n, finite = len(heights), heights[np.isfinite(heights)]
    top = _ceiling(finite)
    edges = np.linspace(0, n, min(n, _MOST_BARS) + 1).astype(np.int64)
    left, right = edges[:-1], edges[1:]
    bars, owners = np.minimum(np.maximum.reduceat(heights, left), top), clusters[(left + right) // 2]

    figure, axes = new_figure(7, 3.4)
    floor = np.zeros(len(bars))
    corners = np.array([[left, floor], [left, bars], [right, bars], [right, floor]]).transpose(2, 0, 1)
    colours = [colour(owner) for owner in owners.tolist()]
    axes.add_collection(PolyCollection(list(corners), facecolors=colours, edgecolors=colours, linewidths=0.3))
    cut = " (peaks cut off)" if np.any(finite > top) else ""
    axes.set(xlim=(0, n), ylim=(0, top), xlabel="Rows in OPTICS order", ylabel=f"Reachability{cut}")
    if len(found := np.unique(clusters[clusters >= 0]).tolist()) <= len(PALETTE):
        noise = bool(np.any(clusters < 0))
        legend(
            axes, swatches([*map(colour, found), *[GREY] * noise]), [*found, *["noise"] * noise], "Cluster"
        )
    return figure


def _ceiling(finite: Array) -> float:
    """One far outlier must not flatten every valley."""
    positive = finite[finite > 0]
    return float(min(1.05 * positive.max(), 4 * np.quantile(positive, 0.95))) if len(positive) else 1.0
