"""Each column's count, centre, spread and outliers, overall or by group."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Any, TypeAlias

import numpy as np
from annotated_types import Ge

from gpudm.backend import Array
from gpudm.backend.threads import parallel_map
from gpudm.core.parameters import Proportion, check_value
from gpudm.data.describing.columns import ColumnNames, Groups, Variable, Variables, as_dates
from gpudm.data.source import ColumnName
from gpudm.errors import InputError

Table: TypeAlias = dict[str, Array]
Fractions: TypeAlias = Sequence[Proportion]
Ddof: TypeAlias = Annotated[int, Ge(0)]


class Grouping:
    """Where each group's rows are. Without groups, all rows are one."""

    def __init__(self, n_rows: int, groups: Groups | None = None) -> None:
        self.names = None if groups is None else groups.names
        self.sizes = np.array([n_rows]) if groups is None else np.bincount(groups.codes)
        small = np.min_scalar_type(len(self.sizes))  # NumPy sorts narrow integers by counting
        self._order = None if groups is None else np.argsort(groups.codes.astype(small), stable=True)

    def sort(self, values: Array) -> "Sorted":
        ordered = values.copy() if self._order is None else values[self._order]
        edges = np.append(0, np.cumsum(self.sizes))
        for start, stop in pairwise(edges.tolist()):
            ordered[start:stop].sort()
        present = ~np.isnan(ordered)
        return Sorted(ordered[present], np.add.reduceat(present, edges[:-1], dtype=np.int64))


class Sorted:
    """The values that are present, ascending within each group. Answers have an entry for each group."""

    def __init__(self, values: Array, counts: Array) -> None:
        self.values, self.counts, self.starts = values, counts, np.cumsum(counts) - counts

    def at(self, ranks: Array | int) -> Array:
        found = np.full(len(self.counts), np.nan)
        found[self.counts > 0] = self.values[(self.starts + ranks)[self.counts > 0]]
        return found

    def quantile(self, fraction: float) -> Array:
        ranks = fraction * (self.counts - 1)
        below, above = self.at(np.floor(ranks).astype(int)), self.at(np.ceil(ranks).astype(int))
        share = ranks % 1
        return np.where(share < 0.5, below + (above - below) * share, above - (above - below) * (1 - share))

    def total(self, per_value: Array) -> Array:
        totals = np.zeros(len(self.counts), np.result_type(per_value, int))
        if len(per_value):
            totals[self.counts > 0] = np.add.reduceat(
                per_value, self.starts[self.counts > 0], dtype=totals.dtype
            )
        return totals

    def per_value(self, per_group: Array) -> Array:
        return per_group if len(per_group) == 1 else np.repeat(per_group, self.counts)

    def beyond_fences(self, reach: float) -> tuple[Array, Array]:
        """How many values lie over `reach` interquartile ranges below, and above, the quartiles."""
        first, third = self.quantile(0.25), self.quantile(0.75)
        low, high = first - reach * (third - first), third + reach * (third - first)
        return self.total(self.values < self.per_value(low)), self.total(self.values > self.per_value(high))

    def mean_and_std(self, ddof: int) -> tuple[Array, Array]:
        # About the median and in units of the range, no offset costs digits and no square overflows.
        middle, spread = self.at(self.counts // 2), self.at(self.counts - 1) - self.at(0)
        unit = np.ldexp(1.0, np.frexp(np.nan_to_num(spread))[1])
        scaled = (self.values - self.per_value(middle)) / self.per_value(unit)
        offset = self.total(scaled) / np.maximum(self.counts, 1)
        scaled -= self.per_value(offset)
        degrees = np.where(self.counts > ddof, self.counts - ddof, np.nan)
        return middle + offset * unit, np.sqrt(self.total(scaled * scaled) / degrees) * unit

    def modes(self) -> tuple[Array, list[Array], Array]:
        """The number of distinct values, the most frequent ones, and how often those occur."""
        is_new = np.ones(len(self.values), bool)
        np.not_equal(self.values[1:], self.values[:-1], out=is_new[1:])
        is_new[self.starts[self.counts > 0]] = True
        firsts = np.flatnonzero(is_new)
        runs = Sorted(np.diff(firsts, append=len(self.values)), self.total(is_new))
        longest = np.zeros(len(self.counts), int)
        if len(firsts):
            longest[self.counts > 0] = np.maximum.reduceat(runs.values, runs.starts[self.counts > 0])
        is_mode = runs.values == runs.per_value(np.where((longest > 1) | (self.counts == 1), longest, 0))
        modes = np.split(self.values[firsts[is_mode]], np.cumsum(runs.total(is_mode))[:-1])
        return runs.counts, modes, longest


def _of_variable(variable: Variable, grouping: Grouping, quantiles: Fractions, ddof: int) -> Table:
    values = grouping.sort(variable.values)
    distinct, modes, mode_count = values.modes()
    table: Table = {"column": np.full(len(distinct), variable.name, object)}
    table |= {} if grouping.names is None else {"group": grouping.names}
    table |= {"count": values.counts, "missing": grouping.sizes - values.counts, "distinct": distinct}
    if variable.levels is None:
        mean, std = values.mean_and_std(ddof)
        places = {f"{100 * fraction:.12g}%": fraction for fraction in sorted(quantiles)}
        found = {name: values.quantile(at) for name, at in {"min": 0, **places, "max": 1}.items()}
        table |= {
            name: as_dates(value) if variable.is_date else value
            for name, value in {"mean": mean, **found}.items()
        }
        with np.errstate(over="ignore"):
            table |= {"iqr": values.quantile(0.75) - values.quantile(0.25), "variance": std * std, "std": std}
        table["outliers"] = np.add(*values.beyond_fences(1.5))
    elif variable.is_ordered:
        middle = values.at((values.counts - 1) // 2)
        table["median_level"] = np.where(np.isnan(middle), "", variable.spell(np.nan_to_num(middle)))
    listed: Array = np.empty(len(modes), object)
    for group, some in enumerate(modes):
        listed[group] = (some if variable.is_number else variable.spell(some)).tolist()
    return table | {"modes": listed, "mode_count": mode_count}


def statistics(
    data: Variables, columns: ColumnNames, quantiles: Fractions, ddof: int, by: ColumnName | None
) -> list[Table]:
    """For each column, a table with a row for each group."""
    check_value("columns", columns, ColumnNames)
    check_value("quantiles", np.asarray(quantiles).tolist(), Fractions)
    check_value("ddof", ddof, Ddof)
    check_value("by", by, ColumnName | None)
    grouping = Grouping(data.n_rows, None if by is None else data[by].groups())
    if not (variables := data.named(columns, without=by)):
        raise InputError(f"The table has no column to describe besides '{by}'.")
    return parallel_map(lambda variable: _of_variable(variable, grouping, quantiles, ddof), variables)


def describe(
    data: Any,
    columns: ColumnNames = None,
    *,
    quantiles: Fractions = (0.25, 0.5, 0.75),
    ddof: Ddof = 1,
    by: ColumnName | None = None,
) -> Any:
    """Each column's count, mean, modes, range, quantiles, spread and outliers; with `by`, for each group.

    Missing values are left out. Quantiles are interpolated linearly. Outliers lie over 1.5 interquartile
    ranges beyond the quartiles. Values that are all different have no mode. From Python it gives a data
    frame, indexed by column and group.
    """
    import pandas as pd

    tables = statistics(Variables.of(data), columns, quantiles, ddof, by)
    order = dict.fromkeys(name for table in sorted(tables, key=len, reverse=True) for name in table)
    frame = pd.concat(map(pd.DataFrame, tables))[list(order)]
    return frame.set_index("column" if by is None else ["column", "group"])
