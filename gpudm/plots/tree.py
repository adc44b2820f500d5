"""A decision tree's heaviest branches, and the columns that matter to a tree or a forest."""

import heapq
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from gpudm.backend import Array
from gpudm.plots.canvas import FONT_SIZE, GREY, INK, colour, label, new_figure

_BRANCHES_OF_A_NODE = 8
_LEVEL_INCHES, _LINE_INCHES = 2.3, 0.36


def _opened(nodes: Mapping[str, Array], max_leaves: int, max_depth: int) -> dict[int, list[int]]:
    """The children to draw, by position in the table. The heaviest nodes open first."""
    weights, opened, n_leaves = nodes["weight"], {}, 1
    waiting = [(0.0, 0)]
    while waiting:
        at = heapq.heappop(waiting)[1]
        children = np.flatnonzero(nodes["parent"] == nodes["node"][at])
        shown = np.sort(
            children[np.argsort(-weights[children], kind="stable")][:_BRANCHES_OF_A_NODE]
        ).tolist()
        if shown and nodes["depth"][at] < max_depth and (at == 0 or n_leaves + len(shown) - 1 <= max_leaves):
            opened[at], n_leaves = shown, n_leaves + len(shown) - 1
            for child in shown:
                heapq.heappush(waiting, (-float(weights[child]), child))
    return opened


def tree_plot(nodes: Mapping[str, Array], *, max_leaves: int = 16, max_depth: int = 4) -> Figure:
    """The "tree" finding, from left to right. A dashed box has more branches than are drawn."""
    opened, depths = _opened(nodes, max_leaves, max_depth), nodes["depth"]
    heights: dict[int, float] = {}

    def place(at: int) -> float:
        below = [place(child) for child in opened.get(at, [])]
        heights[at] = (below[0] + below[-1]) / 2 if below else sum(each not in opened for each in heights)
        return heights[at]

    place(0)
    levels, lines = max(depths[at] for at in heights) + 0.6, max(heights.values()) + 1.4
    figure, axes = new_figure(levels * _LEVEL_INCHES, lines * _LINE_INCHES + 0.2)
    axes.set(xlim=(-0.55, levels - 0.55), ylim=(lines - 0.7, -0.7))
    axes.set_axis_off()
    classes = sorted({nodes["prediction"][at] for at in heights})
    for at, height in heights.items():
        tint = np.array(to_rgb(colour(classes.index(nodes["prediction"][at]))))
        n_children = np.sum(nodes["parent"] == nodes["node"][at])
        is_cut = bool(nodes["tests"][at]) and (at not in opened or n_children > len(opened[at]))
        heading = f"{label(nodes['tests'][at], 16)}?" if at in opened else label(nodes["prediction"][at], 16)
        summary = f"n = {nodes['weight'][at]:,.0f}, {nodes['confidence'][at]:.0%}"
        box = {
            "boxstyle": "round,pad=0.25",
            "fc": 0.8 + 0.2 * tint,
            "ec": tint,
            "ls": "--" if is_cut else "-",
        }
        middle = depths[at] - 0.22
        style: dict[str, Any] = {"fontsize": FONT_SIZE - 2, "color": INK, "in_layout": False}
        axes.text(middle, height, f"{heading}\n{summary}", ha="center", va="center", bbox=box, **style)
        for child in opened.get(at, []):
            end = heights[child]
            axes.plot([middle, middle, middle + 1], [height, end, end], color=GREY, linewidth=0.8)
            words = label(nodes["branch"][child], 22)
            axes.text(middle + 0.76, end - 0.06, words, ha="right", va="bottom", **style)
    return figure


def importance_plot(importances: Mapping[str, Array], *, max_columns: int = 20) -> Figure:
    """The "importances" finding, highest first."""
    shown = np.argsort(-importances["importance"], kind="stable")[:max_columns]
    figure, axes = new_figure(6.4, 0.8 + 0.22 * len(shown))
    axes.barh(range(len(shown)), importances["importance"][shown], color=colour(0))
    axes.set_yticks(range(len(shown)), [label(name) for name in importances["column"][shown]])
    axes.set(ylim=(len(shown) - 0.5, -0.5), xlabel="share of the fall in impurity")
    return figure
