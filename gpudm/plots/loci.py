"""The LOCI plot."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from gpudm.errors import InputError
from gpudm.plots.canvas import PALETTE, legend, new_figure

_DEVIATIONS = 3


def loci_plot(model: Any, index: int | None = None) -> Figure:
    """One row's count against the radius, beside its neighbours' mean count and 3 deviations either way.

    `model` is a fitted LOCI model, or its 'loci' finding. `index` is a training row, by default the
    strangest. The row is an outlier at the radii where its count falls below the band.
    """
    if not (isinstance(model, Mapping) or hasattr(model, "mdef_")):
        raise InputError(f"A LOCI plot needs a fitted LOCI model, not {model!r:.60}.")
    table = model if isinstance(model, Mapping) else model.curve(index)
    radii, own, mean, deviation = (
        np.asarray(table[name], np.float64) for name in ("radius", "count", "mean", "deviation")
    )
    if not len(radii):
        raise InputError(f"Row {index} has fewer than n_min rows within r_max. Fit with a larger r_max.")
    figure, axes = new_figure()
    edges = np.maximum(mean - _DEVIATIONS * deviation, 0), mean + _DEVIATIONS * deviation
    band = axes.fill_between(radii, *edges, step="post", color=PALETTE[0], alpha=0.2, linewidth=0)
    (theirs,) = axes.step(radii, mean, where="post", color=PALETTE[0], linestyle="--")
    (ours,) = axes.step(radii, own, where="post", color=PALETTE[5])
    axes.set(xlabel="Radius r", ylabel="Rows within alpha · r", ylim=(0, None))
    if radii[-1] > 50 * radii[0] > 0:
        axes.set_xscale("log")
    legend(axes, [ours, theirs, band], ["This row", "Neighbours' mean", f"± {_DEVIATIONS} deviations"])
    return figure
