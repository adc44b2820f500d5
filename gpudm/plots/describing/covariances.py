"""How columns vary together: the covariance heatmap, and the density over two principal components."""

import warnings
from typing import Any, Literal

import numpy as np

from gpudm.backend import HOST, Array
from gpudm.backend.memory import map_on, tile_rows
from gpudm.backend.threads import spans
from gpudm.core.parameters import Positive
from gpudm.data.describing.columns import ColumnNames, Variable, Variables
from gpudm.errors import GpudmWarning, InputError
from gpudm.plots import canvas
from gpudm.plots.describing.chart import Chart, colour_bar, drawn_by, new_space, notes, numeric

_GRID = 60
_MOST_WRITTEN = 14


def _add_up(function: Any, n_rows: int, width: int) -> Array:
    """The sum of `function` over slices of the rows."""
    tiles = spans(n_rows, tile_rows(HOST, 8 * width, at_least=4 * width))
    waves = (tiles[start:stop] for start, stop in spans(len(tiles), 32))
    return sum(sum(map_on(HOST, lambda tile: function(slice(*tile)), wave)) for wave in waves)


def covariances(variables: list[Variable]) -> tuple[Array, Array, Array]:
    """Each pair's count, sample covariance and correlation, over the rows that have both."""
    # About a middle value and in units of the range, no offset costs digits and no square overflows.
    origins = np.array([np.median((some := one.present())[:: 1 + len(some) // 999]) for one in variables])
    units = np.array([one.extent[1] - one.extent[0] or 1.0 for one in variables])

    def sums(rows: slice) -> Array:
        values = (np.array([one.values[rows] for one in variables]) - origins[:, None]) / units[:, None]
        missing = np.isnan(values)
        values[missing] = 0
        present = 1.0 - missing if missing.any() else np.ones((1, values.shape[1]))
        parts = present @ present.T, values @ present.T, (values * values) @ present.T, values @ values.T
        return np.array(np.broadcast_arrays(*parts))

    counts, totals, squares, products = _add_up(sums, len(variables[0].values), len(variables))
    enough = np.where(counts > 1, counts, np.nan)
    scatter, own = products - totals * totals.T / enough, squares - totals * totals / enough
    # What is left of a column that is constant in the pair's rows is rounding.
    spread = np.sqrt(np.where(own > 1e-13 * squares, own, np.nan))
    with np.errstate(over="ignore"):
        covariance = scatter / (enough - 1) * units * units[:, None]
    return counts.astype(int), covariance, np.clip(scatter / spread / spread.T, -1, 1)


def _draw_heatmap(chart: Chart) -> Any:
    from matplotlib import colormaps

    names = [canvas.label(name, 22) for name in dict.fromkeys(chart.values["column"].tolist())]
    count, cells = len(names), chart.values[chart.heading].reshape(len(names), -1)
    side = 2.2 + count * (0.45 if count <= _MOST_WRITTEN else min(0.22, 12 / count))
    figure, axes = canvas.new_figure(side + 1, side)
    largest = np.max(abs(cells), where=np.isfinite(cells), initial=0)
    limit = 1 if chart.heading == "correlation" else largest or 1
    shades = colormaps[canvas.DIVERGING].with_extremes(bad=canvas.GREY)
    image = axes.imshow(cells, cmap=shades, vmin=-limit, vmax=limit, interpolation="nearest")
    at = range(0, count, -(-count // 80))
    axes.set_xticks(at, names[:: at.step], rotation=45, ha="right", rotation_mode="anchor")
    axes.set_yticks(at, names[:: at.step])
    axes.spines[:].set_visible(False)
    for (row, column), value in np.ndenumerate(cells if count <= _MOST_WRITTEN else []):
        form = "z.2f" if chart.heading == "correlation" else ".0f" if 10 <= abs(value) < 1e5 else ".2g"
        text = "" if np.isnan(value) else format(value, form)
        ink = "white" if abs(value) > 0.6 * limit else canvas.INK
        axes.text(column, row, text, ha="center", va="center", size=7, color=ink, in_layout=False)
    colour_bar(figure, image, axes).set_ylabel(chart.heading)
    return figure


@drawn_by(_draw_heatmap)
def covariance_heatmap(data: Variables, columns: ColumnNames = None, *, correlation: bool = False) -> Chart:
    """Each pair of columns' sample covariance, or Pearson's correlation, in the rows that have both."""
    variables, note = numeric(data, columns, 40, most=500, least=2)
    counts, covariance, correlations = covariances(variables)
    names, heading = np.array([one.name for one in variables]), "correlation" if correlation else "covariance"
    cells = (correlations if correlation else covariance).ravel()
    pairs = {"column": names.repeat(len(names)), "other": np.tile(names, len(names)), "count": counts.ravel()}
    undefined = "Grey: a column is constant, or under two rows have both." if np.isnan(cells).any() else ""
    return Chart(pairs | {heading: cells}, notes(note, undefined), heading)


def _draw_landscape(chart: Chart) -> Any:
    figure, axes = new_space()
    x, y, density = (chart.values[name].reshape(_GRID, _GRID) for name in ("first", "second", "density"))
    style = {"rstride": 1, "cstride": 1, "antialiased": False, "linewidth": 0, "rasterized": True}
    axes.plot_surface(x, y, density, cmap=canvas.SEQUENTIAL, **style)
    first, second = (f"component {n} ({share:.0%})" for n, share in enumerate(chart.extra["share"], 1))
    axes.set(xlabel=first, ylabel=second, zlabel="density")
    axes.locator_params(nbins=5)
    return figure


@drawn_by(_draw_landscape)
def landscape_plot(
    data: Variables,
    columns: ColumnNames = None,
    *,
    bandwidth: Positive | Literal["scott"] = 1.0,
    standardize: bool = False,
) -> Chart:
    """The Gaussian kernel density of the complete rows, as a surface over their two principal components.

    `bandwidth` is in the columns' units; "scott" derives it from the spread and the number of rows,
    though no finer than the grid. Columns in different units need `standardize`.
    """
    variables, note = numeric(data, columns, 100, most=500, least=2)
    complete = ~np.logical_or.reduce([np.isnan(one.values) for one in variables])
    if (n := int(complete.sum())) < 2:
        raise InputError(f"{n} row(s) have a value in every column. Name columns with fewer missing values.")
    if n < data.n_rows:
        note = notes(note, f"{data.n_rows - n:,} row(s) with missing values are left out.")
        variables = [Variable(one.name, one.values[complete]) for one in variables]
    points, shares = _principal_plane(variables, standardize)
    by_rule = max(np.sqrt(points.var(axis=1).mean()) * n ** (-1 / 6), np.ptp(points, axis=1).max() / _GRID)
    width = float(by_rule if bandwidth == "scott" else bandwidth)
    x, y = np.linspace(points.min(axis=1) - 2 * width, points.max(axis=1) + 2 * width, _GRID).T
    if (step := max(x[1] - x[0], y[1] - y[0])) > 2 * width:
        message = (
            f"The bandwidth {width:.3g} is too narrow for a grid step of {step:.3g}, so the surface misses "
            f"peaks. Use a bandwidth near that step{'' if standardize else ', or standardize'}."
        )
        warnings.warn(message, GpudmWarning, stacklevel=4)
        note = notes(note, message)

    def kernel_sums(rows: slice) -> Array:
        """A Gaussian is a product of one for each axis, so all rows are counted in one matrix product."""
        # Past 26 bandwidths a weight is nothing, and a smaller one would underflow, which is slow.
        across, along = (
            np.exp(-0.5 * np.clip((grid[:, None] - values[rows]) / width, -26, 26) ** 2)
            for grid, values in zip((x, y), points, strict=True)
        )
        return across @ along.T

    density = _add_up(kernel_sums, n, 4 * _GRID).ravel() / (2 * np.pi * n) / width / width
    values = {"first": x.repeat(_GRID), "second": np.tile(y, _GRID), "density": density}
    return Chart(values, note, extra={"share": shares})


def _principal_plane(variables: list[Variable], standardize: bool) -> tuple[Array, Array]:
    """(2, rows) coordinates, and each component's share of the variance."""
    _, covariance, correlation = covariances(variables)
    if not (np.isfinite(covariance).all() and covariance.any()):
        raise InputError("The complete rows are all equal, or too large to square. Name other columns.")
    units = [one.values.std() if standardize and not one.is_constant else 1 for one in variables]
    variances, axes = np.linalg.eigh(np.nan_to_num(correlation) if standardize else covariance)
    axes = axes[:, :-3:-1]
    axes *= np.sign(axes[abs(axes).argmax(axis=0), [0, 1]])
    points = np.zeros((2, len(variables[0].values)))
    for variable, weights, unit in zip(variables, axes, units, strict=True):
        points += np.outer(weights / unit, variable.values - variable.values.mean())
    return points, np.maximum(variances[:-3:-1], 0) / variances.sum()
