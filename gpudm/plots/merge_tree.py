"""The dendrogram."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from gpudm.backend import Array
from gpudm.core.parameters import Count, check_value
from gpudm.errors import InputError
from gpudm.plots.canvas import FONT_SIZE, GREY, INK, colour, label, new_figure


def dendrogram(model: Any, max_leaves: Count = 40, labels: Sequence[object] | None = None) -> Figure:
    """The top of a merge tree, coloured by cluster, from a fitted model or its "merges" table.

    A leaf that stands for several rows shows their number in brackets. A single row shows its entry
    in `labels`, else its "row_number" if the table has one, else its position.
    The table holds up to 501 leaves.
    """
    check_value("max_leaves", max_leaves, Count)
    table = _merges(model)
    line_of = {node: line for line, node in enumerate(table["node"].tolist())}
    # The table begins with the last merge, so its first lines make a whole tree.
    parts = {
        line: (line_of[left], line_of[right])
        for line, (left, right) in enumerate(
            zip(table["left"][: max_leaves - 1], table["right"], strict=False)
        )
        if left in line_of
    }
    leaves, pending = [], [0]
    while pending:
        line = pending.pop()
        if line in parts:
            pending += parts[line][::-1]
        else:
            leaves.append(line)

    spots = {line: (float(x), 0.0) for x, line in enumerate(leaves)}
    segments, colours = [], []
    for line, (left, right) in reversed(parts.items()):
        spots[line] = x, y = (spots[left][0] + spots[right][0]) / 2, float(table["height"][line])
        for part in (left, right):
            segments.append([spots[part], (spots[part][0], y), (x, y)])
            colours.append(colour(int(table["cluster"][part])))

    figure, axes = new_figure(max(7.0, 0.13 * len(leaves)), 4.0)
    axes.add_collection(LineCollection(segments, colors=colours, linewidths=1.2))
    split = [line for line in parts if table["cluster"][line] < 0]
    if split and len(split) < len(parts):
        lowest_split, highest_kept = table["height"][split].min(), table["height"][len(split) :].max()
        if highest_kept < lowest_split:
            axes.axhline((lowest_split + highest_kept) / 2, color=GREY, linestyle="--", linewidth=0.8)
    names = [_name(table, line, labels) for line in leaves]
    axes.set_xticks(range(len(leaves)), names, rotation=90, fontsize=FONT_SIZE - 2, color=INK)
    axes.set(xlim=(-0.7, len(leaves) - 0.3), ylim=(0, 1.04 * float(table["height"].max()) or 1))
    row = "row counted from 0" if labels is None and "row_number" not in table else "row"
    axes.set(xlabel=f"{row}, or (number of rows)", ylabel="height of merge")
    return figure


def _merges(model: Any) -> dict[str, Array]:
    if not isinstance(model, Mapping) and not hasattr(model, "columns"):
        found = model.findings() if hasattr(model, "labels_") and hasattr(model, "findings") else {}
        if "merges" not in found:
            raise InputError(
                f"This {type(model).__name__} has no merge tree. Give a fitted AgglomerativeClustering, "
                "DIANA, CURE or Chameleon, or a Birch that ends with Ward's linkage."
            )
        model = found["merges"]
    return {name: np.asarray(model[name]) for name in model}


def _name(table: dict[str, Array], line: int, labels: Sequence[object] | None) -> str:
    if table["size"][line] > 1 or "row" not in table:
        return f"({table['size'][line]:,})"
    row = int(table["row"][line])
    if labels is None:
        return str(table["row_number"][line] if "row_number" in table else row)
    return label(np.asarray(labels)[row], 20)
