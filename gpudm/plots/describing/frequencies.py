"""How often each value occurs: pie charts and tag clouds."""

from typing import Annotated, Any

import numpy as np
from annotated_types import Ge, Le
from pyarrow import compute

from gpudm.backend import Array
from gpudm.data.describing.columns import ColumnNames, NoSuchColumnsError, Variable, Variables
from gpudm.data.source import ColumnName
from gpudm.errors import InputError
from gpudm.plots import canvas
from gpudm.plots.describing.chart import MOST_PANELS, Chart, drawn_by, stacked

_USUAL_PIES = 12
_LARGEST_FONT, _SMALLEST_FONT = 40.0, 8.0
_CLOUD_WIDTH = 500.0  # points


def _is_mostly_distinct(variable: Variable) -> bool:
    return len(variable.levels) > max(10, len(variable.present()) / 2)


def _categorical(data: Variables) -> list[Variable]:
    found = [one for one in data.named(None) if one.levels is not None and one.has_values]
    if not found:
        raise NoSuchColumnsError("The table has no column of categories or text. Name one under `column`.")
    return found


def _draw_pies(chart: Chart) -> Any:
    columns = list(chart.by_column())
    across = 2 if len(columns) in (2, 4) else 3
    figure, all_axes = canvas.new_panels(len(columns), across, *((3.7, 2.1) if columns[1:] else (5.6, 3.2)))
    for axes, (name, slices) in zip(all_axes, columns, strict=True):
        shades = [canvas.INK if n == -2 else canvas.colour(n) for n in slices["color_number"].tolist()]
        edge = {"edgecolor": "white", "linewidth": 0.5 if len(shades) > 1 else 0}
        axes.pie(slices["count"], colors=shades, startangle=90, counterclock=False, wedgeprops=edge)
        shares = [f"{angle / 360:.1%}" if angle >= 0.18 else "<0.1%" for angle in slices["angle"]]
        legend = canvas.legend(axes, canvas.swatches(shades), shares, labelspacing=0.25, handletextpad=0.2)
        for text, share, value in zip(legend.get_texts(), shares, slices["value"], strict=True):
            text.set_text(f"{share}  {canvas.label(value, 18)}")
        # The right half of each panel is the legend's.
        legend.set(loc="center left", bbox_to_anchor=(0.46, 0.5), in_layout=False)
        axes.set(xlim=(-1.05, 3.3), ylim=(-1.1, 1.1))
        canvas.title(axes, name, 36)
    return figure


@drawn_by(_draw_pies)
def pie_chart(
    data: Variables, column: ColumnNames = None, *, max_slices: Annotated[int, Ge(2), Le(10)] = 8
) -> Chart:
    """Each value's share of the rows as an angle. The rarest share a slice, and missing values have one."""
    variables, note = data.named(column), ""
    if column is None:
        if not (variables := [one for one in _categorical(data) if not _is_mostly_distinct(one)]):
            raise NoSuchColumnsError(
                "The table has no column of repeated categories. Name one under `column`."
            )
        note = f"The first {_USUAL_PIES} of {len(variables):,} columns." if variables[_USUAL_PIES:] else ""
        variables = variables[:_USUAL_PIES]
    if len(variables) > MOST_PANELS:
        raise InputError(f"{len(variables)} columns are named, and this plot takes 1 to {MOST_PANELS}.")
    pies = []
    for variable in variables:
        groups = variable.groups(max_slices)
        counts, order = np.bincount(groups.codes), np.arange(len(groups.names))
        numbers = np.where(order < groups.n_own, order, -1)
        numbers[-1] = -2 if np.isnan(variable.values).any() else numbers[-1]
        if variable.levels is not None and not variable.is_ordered:
            order[: groups.n_own] = np.argsort(-counts[: groups.n_own], stable=True)
        slices = {"value": groups.names[order], "count": counts[order]}
        angles = 360 * counts[order] / data.n_rows
        pies.append({"column": variable.name, **slices, "angle": angles, "color_number": numbers})
    return Chart(stacked(pies), note)


def _width(text: str, size: float) -> float:
    """In points, with room to spare, since a browser may draw it in another font."""
    from matplotlib.font_manager import FontProperties
    from matplotlib.textpath import text_to_path

    plain = "".join(letter if letter < "\u0500" else "W" for letter in text)
    return 1.05 * text_to_path.get_text_width_height_descent(plain, FontProperties(size=size), False)[0]


def _draw_cloud(chart: Chart) -> Any:
    """Tags run in centred lines, in alphabetical order, so none can overlap."""
    lines: list[list[tuple[str, float, float]]] = [[]]
    tags = zip(chart.values["tag"].tolist(), chart.values["font_size"].tolist(), strict=True)
    for tag, size in sorted(tags, key=lambda pair: pair[0].casefold()):
        text = canvas.label(tag, min(40, int(_CLOUD_WIDTH / size / 0.7)))
        width = _width(text, size) + 10
        if lines[-1] and sum(each for _, _, each in lines[-1]) + width > _CLOUD_WIDTH:
            lines.append([])
        lines[-1].append((text, size, width))
    heights = [1.3 * max(size for _, size, _ in line) for line in lines]
    figure = canvas.blank_figure(_CLOUD_WIDTH / 72, (sum(heights) + 60) / 72)
    figure.suptitle(canvas.label(chart.heading, 70), size=canvas.FONT_SIZE + 1, color=canvas.INK)
    y, shade = sum(heights) + 30, 0
    for line, height in zip(lines, heights, strict=True):
        x, y = (_CLOUD_WIDTH - sum(width for _, _, width in line)) / 2, y - height
        for text, size, width in line:
            # Alternate colours show where a tag of several words ends.
            style: dict[str, Any] = {
                "size": size,
                "color": canvas.colour((0, 5, 2)[shade % 3]),
                "ha": "center",
            }
            figure.text(
                (x + width / 2) / 72, (y + height / 4) / 72, text, transform=figure.dpi_scale_trans, **style
            )
            x, shade = x + width, shade + 1
    return figure


def _words(texts: Any, counts: Array) -> tuple[Any, Array]:
    split = compute.split_pattern_regex(compute.utf8_lower(texts), r"[^\pL\pN\pM']+")
    words = compute.utf8_trim(compute.list_flatten(split), "'").dictionary_encode()
    weights = counts[compute.list_parent_indices(split).to_numpy()]
    totals = np.bincount(words.indices.to_numpy(), weights).astype(int)
    return words.dictionary, totals * (compute.utf8_length(words.dictionary).to_numpy() > 0)


@drawn_by(_draw_cloud)
def tag_cloud(
    data: Variables,
    column: ColumnName | None = None,
    *,
    words: bool | None = None,
    max_tags: Annotated[int, Ge(1), Le(1000)] = 60,
) -> Chart:
    """A column's most frequent values, in font sizes that rise in step with their counts.

    With `words`, values are split into lower-case words. That is the default for text that seldom repeats.
    """
    variable = max(_categorical(data), key=lambda one: one.levels.nbytes) if column is None else data[column]
    distinct, codes = variable.coded()
    counts = np.bincount(codes, minlength=len(distinct) + 1)[:-1]
    is_text = variable.levels is not None
    if is_text and (_is_mostly_distinct(variable) if words is None else words):
        levels, counts = _words(variable.levels, counts)
        variable, distinct = Variable(variable.name, variable.values, levels), np.arange(len(levels))
    if not (found := np.count_nonzero(counts)):
        raise InputError(f"Column '{variable.name}' has no values to plot.")
    top = np.argsort(-counts, stable=True)[: min(found, max_tags)]
    sizes = _SMALLEST_FONT + (_LARGEST_FONT - _SMALLEST_FONT) * counts[top] / counts.max()
    note = f"The {max_tags} most frequent of {found:,}." if found > max_tags else ""
    return Chart(
        {"tag": variable.spell(distinct[top]), "count": counts[top], "font_size": sizes}, note, variable.name
    )
