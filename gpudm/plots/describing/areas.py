"""Parts of a whole as nested rectangles."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

from gpudm.backend import Array
from gpudm.data.describing.columns import MISSING, ColumnNames, NoSuchColumnsError, Variable, Variables
from gpudm.data.source import ColumnName
from gpudm.errors import InputError
from gpudm.plots import canvas
from gpudm.plots.describing.chart import Chart, drawn_by, numeric

Rectangle: TypeAlias = tuple[float, float, float, float]  # x, y, width, height
WIDTH, HEIGHT = 8.0, 5.0  # inches
_MOST_CHILDREN = 60
_SMALLEST_SHARE = 1 / 1000
_DEEPEST = 5


def squarified(sizes: Array, room: Rectangle) -> list[Rectangle]:
    """Strips along the shorter side, each growing while that makes its worst rectangle squarer."""
    x, y, width, height = room
    areas, placed = sizes / sizes.sum() * width * height, list[Rectangle]()
    while len(areas):
        side = min(width, height)
        depths = np.cumsum(areas) / side
        worst = np.maximum(np.maximum.accumulate(areas) / depths**2, depths**2 / np.minimum.accumulate(areas))
        count = 1 + int(np.argmax(np.append(np.diff(worst) > 0, True)))
        depth = depths[count - 1]
        lengths = areas[:count] / depth
        strip = zip(np.cumsum(lengths) - lengths, lengths, strict=True)
        areas = areas[count:]
        # What remains follows from its area: a subtraction could leave a tiny rest no room.
        if width >= height:
            placed += [(x, y + offset, depth, length) for offset, length in strip]
            x, width = x + depth, areas.sum() / height
        else:
            placed += [(x + offset, y, length, depth) for offset, length in strip]
            y, height = y + depth, areas.sum() / width
    return placed


def _nodes(path: list[Variable], weights: Array) -> Iterator[tuple[Any, ...]]:
    """Each rectangle, followed by those inside it."""
    coded, smallest = [variable.coded() for variable in path], _SMALLEST_SHARE * weights.sum()

    def inside(rows: Array, above: tuple[str, ...], room: Rectangle) -> Iterator[tuple[Any, ...]]:
        depth = len(above)
        distinct, codes = coded[depth][0], coded[depth][1][rows]
        sizes = np.bincount(codes, weights[rows])
        present = np.flatnonzero(sizes)
        order = present[np.argsort(-sizes[present], stable=True)]
        shown = min(_MOST_CHILDREN, int(np.count_nonzero(sizes >= smallest)))
        own, rest = np.split(order, [shown if shown + 1 < len(order) else len(order)])
        names = [MISSING if c == len(distinct) else path[depth].spell(distinct[[c]])[0] for c in own]
        names += [f"({len(rest):,} others)"] if len(rest) else []
        totals = np.append(sizes[own], [sizes[rest].sum()] if len(rest) else [])
        for at, rectangle in enumerate(squarified(totals, room)):
            trail = (*above, names[at])
            yield " / ".join(trail), names[at], depth, totals[at], *rectangle
            if at < len(own) and depth + 1 < len(path):
                yield from inside(rows[codes == own[at]], trail, rectangle)

    return inside(np.flatnonzero(weights), (), (0, 0, WIDTH, HEIGHT))


def _draw_treemap(chart: Chart) -> Any:
    from matplotlib.collections import PolyCollection
    from matplotlib.colors import to_rgba

    figure, axes = canvas.new_figure(WIDTH + 0.2, HEIGHT + 0.5)
    names, depths, sizes, x, y, width, height = (
        chart.values[name] for name in ("name", "depth", "value", "x", "y", "width", "height")
    )
    corners: Array = np.transpose(
        [[x, y], [x + width, y], [x + width, y + height], [x, y + height]], (2, 0, 1)
    )
    is_leaf = np.append(np.diff(depths) <= 0, True)
    fills = [to_rgba(canvas.colour(top), 0.5) for top in (np.cumsum(depths == 0) - 1)[is_leaf]]
    axes.add_collection(PolyCollection(corners[is_leaf], facecolors=fills, linewidths=0))
    axes.add_collection(PolyCollection(corners, fc="none", ec="white", linewidths=3 / 3.0**depths))
    style: dict[str, Any] = {"size": canvas.FONT_SIZE - 1, "color": "black", "in_layout": False}
    for at, name in enumerate(names):
        letters, lines = int(width[at] / 0.085), height[at] / 0.15
        if letters < 4:
            continue
        if is_leaf[at] and lines > 3.4:
            amount = f"{sizes[at]:,.0f}" if 100 <= sizes[at] < 1e12 else f"{sizes[at]:.3g}"
            text = canvas.label(name, letters) + (f"\n{amount}" if len(amount) <= letters else "")
        else:
            text = canvas.label(name, letters)
        # Branches are named in their top corner, each level on its own line, and leaves in the middle.
        if is_leaf[at] and lines > 1.2 + 2 * depths[at] * _is_under_a_name(at, depths, y):
            axes.text(x[at] + width[at] / 2, y[at] + height[at] / 2, text, ha="center", va="center", **style)
        elif not is_leaf[at] and lines > 1.5 + depths[at]:
            weight = "normal" if depths[at] else "bold"
            axes.text(x[at] + 0.05, y[at] + 0.05 + 0.15 * depths[at], text, va="top", weight=weight, **style)
    axes.set(xlim=(0, WIDTH), ylim=(HEIGHT, 0))
    axes.set_axis_off()
    canvas.title(axes, chart.heading, 90)
    return figure


def _is_under_a_name(at: int, depths: Array, y: Array) -> bool:
    """Whether a rectangle lies along its parent's top edge."""
    parents = np.flatnonzero(depths[:at] < depths[at])
    return bool(len(parents) and y[at] - y[parents[-1]] < 0.15 * depths[at])


@drawn_by(_draw_treemap)
def treemap(data: Variables, path: ColumnNames = None, value: ColumnName | None = None) -> Chart:
    """Nested rectangles along a path of columns, with areas in proportion to the rows, or to a value's sum.

    References
    ----------
    .. [1] Bruls, Huizing, van Wijk. "Squarified Treemaps." Data Visualization, 2000.
    """
    levels = data.named(path)
    if path is None and not (levels := [v for v in levels if v.levels is not None and len(v.levels) > 1]):
        raise NoSuchColumnsError("The table has no column of categories. Name the levels under `path`.")
    levels = levels if path is not None else sorted(levels, key=lambda one: len(one.levels))[:2]
    if len(levels) > _DEEPEST:
        raise InputError(f"path names {len(levels)} columns, and this plot takes 1 to {_DEEPEST}.")
    weights, note = np.ones(data.n_rows), ""
    if value is not None:
        (amounts,), _ = numeric(data, value, 1)
        if amounts.extent[0] < 0 or amounts.extent[1] == 0:
            raise InputError(
                f"Column '{value}' runs from {amounts.extent[0]:g} to {amounts.extent[1]:g}. "
                "Areas need values from 0 up, and not all 0."
            )
        weights, lost = np.nan_to_num(amounts.values), int(np.isnan(amounts.values).sum())
        note = f"{lost:,} row(s) without a value are left out." if lost else ""
    fields = "path", "name", "depth", "value", "x", "y", "width", "height"
    table = dict(zip(fields, map(np.array, zip(*_nodes(levels, weights), strict=True)), strict=True))
    heading = f"{'Rows' if value is None else value} by {' / '.join(one.name for one in levels)}"
    return Chart(table, note, heading)
