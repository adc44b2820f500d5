"""For plots that draw a mark for each row: which rows, and in which colours."""

from typing import Annotated, Any, NamedTuple

import numpy as np
from annotated_types import Ge, Le

from gpudm.backend import Array
from gpudm.core import Seed, host_generator
from gpudm.data.describing.columns import Variable, Variables
from gpudm.data.describing.statistics import Table
from gpudm.data.source import ColumnName
from gpudm.errors import InputError
from gpudm.plots import canvas
from gpudm.plots.describing.chart import Chart, colour_bar, dates_among, name_axis, notes, stacked

RowLimit = Annotated[int, Ge(1), Le(1_000_000)]
# Up to this many distinct numbers are told apart as categories are.
_MOST_COLOURS = len(canvas.PALETTE)


def colouring(data: Variables, color: ColumnName | None) -> ColumnName | None:
    return data.target if color is None else color


def chart_of_rows(
    data: Variables,
    chosen: tuple[list[Variable], str],
    color: ColumnName | None,
    max_rows: int,
    seed: Seed,
    least_present: int,
) -> Chart:
    """A line for each drawn cell. A row needs `least_present` values. Ranges are those of all rows."""
    variables, note = chosen
    present = np.zeros(data.n_rows, np.int16)
    for variable in variables:
        present += ~np.isnan(variable.values)
    usable = np.flatnonzero(present >= least_present)
    if not len(usable):
        names = ", ".join(f"'{variable.name}'" for variable in variables)
        raise InputError(
            f"No row has {least_present} value(s) in {names}. Name columns with fewer missing values."
        )
    if len(usable) < data.n_rows:
        note = notes(note, f"{data.n_rows - len(usable):,} row(s) with missing values are left out.")
    rows = _sample(usable, variables, max_rows, seed)
    if len(rows) < len(usable):
        note = notes(note, f"A sample of {len(rows):,} of {len(usable):,} rows.")
    shared = {"id": data.row_names(rows)} | ({} if color is None else _colours(data[color], rows))
    cells = [
        shared | {"column": one.name, "value": one.values[rows], "scaled": _scaled(one, rows)}
        for one in variables
    ]
    low, high = np.transpose([variable.extent for variable in variables])
    heading = "" if color is None else str(color)
    dates = dates_among(variables + ([] if color is None else [data[color]]))
    return Chart(stacked(cells), note, heading, dates, {"low": low, "high": high})


def _sample(usable: Array, variables: list[Variable], most: int, seed: Seed) -> Array:
    """Where there is room, each column's extremes are in it, since a sample would hide a lone outlier."""
    if len(usable) <= most:
        return usable
    ends = []
    if 20 * len(variables) <= most:
        for variable in variables:
            values = variable.values[usable]
            ends += [] if np.isnan(values).all() else [np.nanargmin(values), np.nanargmax(values)]
    drawn = host_generator(seed).choice(len(usable), most, replace=False).tolist()
    return usable[sorted(list(dict.fromkeys([*ends, *drawn]))[:most])]


def _scaled(variable: Variable, rows: Array) -> Array:
    low, high = variable.extent
    shifted = variable.values[rows] - low
    return shifted / (high - low) if high > low else shifted + 0.5


def _colours(variable: Variable, rows: Array) -> Table:
    if variable.levels is None and len(np.unique(variable.present())) > _MOST_COLOURS:
        return {"color": variable.values[rows]}
    codes, names, n_own = variable.groups(_MOST_COLOURS)
    # The rare values' group is -1, and that of missing ones -2.
    spare = np.where(np.isnan(variable.values[rows]), -2, -1)
    return {"color": names[codes[rows]], "color_number": np.where(codes[rows] < n_own, codes[rows], spare)}


class Marks(NamedTuple):
    """A chart of rows, laid out for drawing."""

    names: list[str]
    ids: Array
    values: Array  # (rows, columns)
    scaled: Array
    colours: Array  # (rows, 4)

    @property
    def shuffled(self) -> Array:
        """An order of drawing in which no group lies on top of all others."""
        return np.random.default_rng(0).permutation(len(self.ids))


def marks_of(chart: Chart, figure: Any, axes: Any) -> Marks:
    """Also explains the colours, beside `axes`."""
    names = list(dict.fromkeys(chart.values["column"].tolist()))
    cells = {name: column.reshape(len(names), -1) for name, column in chart.values.items()}
    first = {name: column[0] for name, column in cells.items()}
    return Marks(names, first["id"], cells["value"].T, cells["scaled"].T, _paint(first, chart, figure, axes))


def _paint(rows: Table, chart: Chart, figure: Any, axes: Any) -> Array:
    from matplotlib import cm, colormaps, colors

    if "color" not in rows:
        return np.tile(colors.to_rgba(canvas.colour(0)), (len(rows["id"]), 1))
    if "color_number" in rows:
        # As unsigned numbers the negative ones sort last.
        _, firsts, codes = np.unique(
            rows["color_number"].astype(np.uint8), return_index=True, return_inverse=True
        )
        shades = [canvas.INK if n == -2 else canvas.colour(n) for n in rows["color_number"][firsts].tolist()]
        canvas.legend(figure, canvas.swatches(shades), rows["color"][firsts], chart.heading)
        return colors.to_rgba_array(shades)[codes]
    scale = cm.ScalarMappable(cmap=colormaps[canvas.SEQUENTIAL].with_extremes(bad=canvas.GREY))
    painted = scale.to_rgba(np.ma.masked_invalid(rows["color"]))
    name_axis(colour_bar(figure, scale, axes).yaxis, chart.heading, chart)
    return painted
