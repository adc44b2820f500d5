"""What every figure shares: a canvas without pyplot, one style, safe labels.

matplotlib loads with the first figure, so that a module which draws is still quick to import.
"""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.legend import Legend

# Okabe and Ito's colours, then three of Paul Tol's: both sets were chosen for colour-blind readers.
PALETTE = (
    "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9",
    "#d55e00", "#332288", "#999933", "#882255", "#f0e442",
)  # fmt: skip
GREY = "#a6a6a6"  # noise, missing values, "other"
INK = "#333333"
SEQUENTIAL = "viridis"
DIVERGING = "RdBu_r"
FONT_SIZE = 9


def blank_figure(width: float = 6.4, height: float = 3.6) -> Figure:
    """A figure without axes, sized in inches."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    from gpudm.plots.output import Canvas

    figure = Canvas(figsize=(width, height), layout="constrained", facecolor="white")
    FigureCanvasAgg(figure)
    return figure


def new_figure(width: float = 6.4, height: float = 3.6) -> tuple[Figure, Axes]:
    """A figure with one styled pair of axes."""
    figure = blank_figure(width, height)
    return figure, styled(figure.add_subplot())


def new_panels(
    count: int, across: int = 3, width: float = 2.9, height: float = 2.1
) -> tuple[Figure, list[Axes]]:
    """A figure with `count` styled panels in rows of `across`, each of the given size."""
    across = min(across, count)
    down = -(-count // across)
    figure = blank_figure(across * width, down * height)
    grid = figure.add_gridspec(down, across)
    return figure, [styled(figure.add_subplot(grid[index])) for index in range(count)]


def styled(axes: Axes) -> Axes:
    axes.set_prop_cycle(color=PALETTE)
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[:].set_color(GREY)
    axes.tick_params(labelsize=FONT_SIZE - 1, color=GREY, labelcolor=INK)
    for axis in (axes.xaxis, axes.yaxis):
        axis.label.set(fontsize=FONT_SIZE, color=INK)
        axis.get_offset_text().set(fontsize=FONT_SIZE - 1, color=INK)
    return axes


def colour(index: int) -> str:
    """The colour of a group. Negative numbers (noise, missing) are grey."""
    return GREY if index < 0 else PALETTE[index % len(PALETTE)]


def label(value: object, width: int = 30) -> str:
    """Users' text, fit to hand to matplotlib: one line of at most `width` letters, never a formula.

    Long text loses its middle, since names that begin alike often differ at the end.
    """
    visible = "".join(" " if unicodedata.category(c) in ("Cc", "Cs", "Cn") else c for c in str(value))
    text = " ".join(visible.split())
    widths = [2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text]
    if sum(widths) > width:
        tail = sum(used <= width // 3 for used in accumulate(reversed(widths)))
        head = sum(used < width - width // 3 for used in accumulate(widths))
        text = f"{text[:head]}…{text[len(text) - tail :]}"
    return text.replace("$", r"\$")


def title(axes: Axes, text: object, width: int = 70) -> None:
    """Set a title, which may hold users' text."""
    axes.set_title(label(text, width), fontsize=FONT_SIZE + 1, color=INK, loc="left")


def swatches(colours: Iterable[Any]) -> list[Artist]:
    """Legend handles for groups that were drawn in one call."""
    from matplotlib.lines import Line2D

    return [Line2D([], [], marker="o", linestyle="", color=each) for each in colours]


def legend(
    owner: Axes | Figure,
    handles: Sequence[Artist],
    names: Iterable[object],
    heading: object = None,
    **options: Any,
) -> Legend:
    """A legend of users' text, to the right of the plot unless `loc` is given."""
    if "loc" not in options:
        beside = {"loc": "upper left", "bbox_to_anchor": (1.0, 1.0)}
        options |= {"loc": "outside right upper"} if owner is owner.figure else beside
    # Names go in afterwards, because matplotlib drops those that begin with an underscore.
    box = owner.legend(handles, ["-"] * len(handles), frameon=False, fontsize=FONT_SIZE - 1, **options)
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set(text=label(name), color=INK)
    if heading is not None:
        box.set_title(label(heading))
        box.get_title().set(fontsize=FONT_SIZE, color=INK)
    return box
