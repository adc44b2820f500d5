"""Figures of how far a clustering can be trusted."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gpudm.plots import canvas

_MOST_BARS = 40
_DOUBTFUL = 0.6


def stability_plot(stability: Any) -> Any:
    """Each cluster's mean Jaccard match, from what `gpudm.metrics.stability` returns or from its table."""
    table = stability if isinstance(stability, Mapping) else stability.findings()["stability"]
    clusters, sizes, means = (np.asarray(table[name]) for name in ("cluster", "size", "mean"))
    shown = np.sort(np.argsort(-sizes, stable=True)[:_MOST_BARS])
    figure, axes = canvas.new_figure(6.0, 0.9 + 0.24 * len(shown))
    shades = [canvas.colour(5 if mean < _DOUBTFUL else 0) for mean in means[shown]]
    bars = axes.barh(range(len(shown)), means[shown], color=shades)
    axes.bar_label(bars, fmt="%.2f", padding=3, size=canvas.FONT_SIZE - 1, color=canvas.INK)
    names = [f"{canvas.label(clusters[at], 20)} ({sizes[at]:,} rows)" for at in shown]
    axes.set_yticks(range(len(shown)), names)
    axes.axvline(_DOUBTFUL, color=canvas.GREY, linestyle="--", linewidth=0.8, zorder=0)
    axes.set(xlim=(0, 1.08), ylim=(len(shown) - 0.4, -0.6), xlabel="mean Jaccard match", ylabel="cluster")
    if len(shown) < len(sizes):
        canvas.title(axes, f"The {len(shown)} largest of {len(sizes):,} clusters")
    return figure
