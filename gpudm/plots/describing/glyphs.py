"""Each row as a small picture: a face or a stick figure."""

from typing import Annotated, Any

import numpy as np
from annotated_types import Ge, Le

from gpudm.backend import Array
from gpudm.core import Seed
from gpudm.data.describing.columns import ColumnNames, Variables
from gpudm.data.source import ColumnName
from gpudm.plots import canvas
from gpudm.plots.describing.chart import Chart, drawn_by, name_axis, numeric
from gpudm.plots.describing.rows import RowLimit, chart_of_rows, colouring, marks_of

# What each column sets in turn, with its size at the column's least and greatest value.
FACE = {
    "face width": (0.28, 0.45),
    "mouth curve": (-0.07, 0.07),
    "eye size": (0.025, 0.07),
    "brow slant": (-0.04, 0.04),
    "nose length": (0.04, 0.16),
    "face height": (0.32, 0.45),
    "mouth width": (0.05, 0.16),
    "eye spacing": (0.08, 0.16),
    "pupil position": (-0.6, 0.6),
    "eye roundness": (0.4, 1.0),
}
# In degrees: the body leans from the upright, and limbs turn from the body's direction.
LIMBS = {
    "body": (45, -45),
    "right arm": (-150, -30),
    "left arm": (150, 30),
    "right leg": (-170, -90),
    "left leg": (170, 90),
}
_BODY_LENGTH = 0.035  # of the axes


def _settings(scaled: Array, ranges: dict[str, tuple[Any, Any]]) -> Array:
    """(rows, features). A feature without a column takes its middle value."""
    low, high = np.transpose(list(ranges.values()))
    shares = np.pad(scaled, ((0, 0), (0, len(ranges) - scaled.shape[1])), constant_values=0.5)
    return low + shares * (high - low)


def _face_strokes(features: Array) -> list[Array]:
    """The outline, then the other lines, about the origin."""
    width, smile, eye, slant, nose, height, mouth, spacing, glance, roundness = features
    turn, along = np.linspace(0, 2 * np.pi, 25), np.linspace(-1, 1, 9)
    circle = np.column_stack([np.cos(turn), np.sin(turn)])
    strokes = [circle * [width, height], np.array([[0, 0.05], [0, 0.05 - nose]])]
    strokes.append(np.column_stack([mouth * along, smile * (along**2 - 0.5) - 0.19]))
    for side in (-1, 1):
        x = side * spacing
        strokes.append(circle[::2] * [eye, eye * roundness] + [x, 0.09])
        strokes.append(circle[::6] * 0.006 + [x + glance * eye, 0.09])
        strokes.append(np.array([[x - side * 0.05, 0.205 - slant], [x + side * 0.05, 0.205 + slant]]))
    return strokes


def _key(axes: Any, features: Any, names: list[str]) -> None:
    lines = [f"{feature}: {canvas.label(name, 22)}" for feature, name in zip(features, names, strict=False)]
    rows = ["    ".join(lines[first : first + 3]) for first in range(0, len(lines), 3)]
    axes.set_title("\n".join(rows), size=canvas.FONT_SIZE - 1, color=canvas.INK, loc="left")


def _draw_faces(chart: Chart) -> Any:
    from matplotlib.collections import PolyCollection

    count = len(chart.values["id"]) // len(chart.extra["low"])
    across = max(6, int(np.sqrt(1.5 * count)))
    down = -(-count // across)
    figure, axes = canvas.new_figure(1.1 * across + 1.2, 1.25 * down + 0.9)
    marks, outlines, lines = marks_of(chart, figure, axes), [], []
    for at, features in enumerate(_settings(marks.scaled, FACE)):
        x, y = at % across, -1.15 * (at // across)
        outline, *others = (stroke + np.array([x, y]) for stroke in _face_strokes(features))
        outlines.append(outline)
        lines += [np.vstack([stroke, [np.nan, np.nan]]) for stroke in others]
        name = canvas.label(marks.ids[at], 14)
        axes.text(x, y - 0.48, name, ha="center", va="top", size=canvas.FONT_SIZE - 1, color=canvas.INK)
    axes.add_collection(PolyCollection(outlines, facecolors=marks.colours * [1, 1, 1, 0.45], ec=canvas.INK))
    axes.plot(*np.vstack(lines).T, color=canvas.INK, linewidth=1)
    axes.set(xlim=(-0.5, across - 0.5), ylim=(0.5 - 1.15 * down, 0.5), aspect="equal")
    axes.set_axis_off()
    _key(axes, FACE, marks.names)
    return figure


@drawn_by(_draw_faces)
def chernoff_faces(
    data: Variables,
    columns: ColumnNames = None,
    *,
    color: ColumnName | None = None,
    max_rows: Annotated[int, Ge(1), Le(400)] = 24,
    random_state: Seed = 0,
) -> Chart:
    """Each row as a face, with one feature for each of up to ten min-max scaled columns.

    References
    ----------
    .. [1] Chernoff. "The Use of Faces to Represent Points in k-Dimensional Space Graphically." Journal of
       the American Statistical Association, 1973.
    """
    color = colouring(data, color)
    chosen = numeric(data, columns, len(FACE), most=len(FACE), without=color)
    return chart_of_rows(data, chosen, color, max_rows, random_state, len(chosen[0]))


def _draw_sticks(chart: Chart) -> Any:
    from matplotlib.collections import LineCollection

    figure, axes = canvas.new_figure(7.2, 6.2)
    marks = marks_of(chart, figure, axes)
    body, *limbs = np.radians(_settings(marks.scaled[:, 2:], LIMBS)).T
    low, high = chart.extra["low"][:2], chart.extra["high"][:2]
    spans = np.where(high > low, high - low, np.maximum(1, abs(low)))

    def step(angles: Array, length: float) -> Array:
        return length * spans * np.column_stack([-np.sin(angles), np.cos(angles)])

    neck, hip = (marks.values[:, :2] + step(body, side * _BODY_LENGTH / 2) for side in (1, -1))
    joints = neck, neck, hip, hip
    ends = [joint + step(body + limb, 0.6 * _BODY_LENGTH) for joint, limb in zip(joints, limbs, strict=True)]
    strokes = np.stack([ends[0], neck, ends[1], neck, hip, ends[2], hip, ends[3]], axis=1)
    axes.add_collection(LineCollection(list(strokes), colors=marks.colours, linewidths=0.9))
    # Equal lengths for both ranges keep the angles true.
    limits = np.transpose([(low + high) / 2 - 0.56 * spans, (low + high) / 2 + 0.56 * spans])
    axes.set(xlim=limits[0], ylim=limits[1], box_aspect=1)
    for axis, name in zip((axes.xaxis, axes.yaxis), marks.names, strict=False):
        name_axis(axis, name, chart, 50)
    _key(axes, LIMBS, marks.names[2:])
    return figure


@drawn_by(_draw_sticks)
def stick_figures(
    data: Variables,
    columns: ColumnNames = None,
    *,
    color: ColumnName | None = None,
    max_rows: RowLimit = 300,
    random_state: Seed = 0,
) -> Chart:
    """Two columns place each row's figure, and up to five more, min-max scaled, turn its body and limbs.

    References
    ----------
    .. [1] Pickett, Grinstein. "Iconographic Displays for Visualizing Multidimensional Data." IEEE
       International Conference on Systems, Man, and Cybernetics, 1988.
    """
    color, most = colouring(data, color), 2 + len(LIMBS)
    chosen = numeric(data, columns, most, most=most, least=3, without=color)
    return chart_of_rows(data, chosen, color, max_rows, random_state, len(chosen[0]))
