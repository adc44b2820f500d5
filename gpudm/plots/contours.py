"""Contours of equal Tukey depth."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from gpudm.backend import Array
from gpudm.errors import InputError
from gpudm.plots.canvas import GREY, PALETTE, SEQUENTIAL, label, legend, new_figure

_MOST_NAMED = 12
_FLAGGED = PALETTE[5]


def depth_contours(model: Any) -> Figure:
    """The rows and contours of a fitted IsoDepth or FDC model, or of its 'depth_contours' finding."""
    if not (isinstance(model, Mapping) or (hasattr(model, "contours") and hasattr(model, "labels_"))):
        raise InputError(f"Depth contours need a fitted IsoDepth or FDC model, not {model!r:.60}.")
    table: Mapping[str, Array] = model if isinstance(model, Mapping) else model.findings()["depth_contours"]
    x_name, y_name = (next(name for name in table if name.startswith(axis)) for axis in ("x: ", "y: "))
    parts, depths, xs, ys = (np.asarray(table[name]) for name in ("part", "depth", x_name, y_name))

    figure, axes = new_figure(6.4, 4.4)
    axes.scatter(xs[parts == "row"], ys[parts == "row"], s=6, color=GREY, linewidths=0)
    levels, lines = np.unique(depths[parts == "contour"]), []
    for depth, shade in zip(levels, colormaps[SEQUENTIAL](np.linspace(0, 0.85, len(levels))), strict=True):
        corners = np.flatnonzero((parts == "contour") & (depths == depth))
        ring = np.r_[corners, corners[0]]
        lines += axes.plot(xs[ring], ys[ring], color=shade, linewidth=1.1)
    flagged = axes.scatter(xs[parts == "flagged"], ys[parts == "flagged"], s=16, color=_FLAGGED, zorder=3)
    axes.set(xlabel=label(x_name[3:]), ylabel=label(y_name[3:]))
    every = 1 + (len(levels) - 1) // _MOST_NAMED
    legend(axes, [*lines[::every], flagged], [*levels[::every], "flagged"], "Depth")
    return figure
