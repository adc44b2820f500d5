"""The statistics and the plots as entries under `models`. Each one's parameters are its function's."""

import inspect
from collections.abc import Callable
from itertools import accumulate, compress
from typing import Any, NamedTuple

import numpy as np

from gpudm import plots
from gpudm.core import Findings
from gpudm.core.parameters import Parameter
from gpudm.core.registry import METHODS, Method
from gpudm.data.describing.columns import NoSuchColumnsError, Variables
from gpudm.data.describing.statistics import Table, describe, statistics
from gpudm.experiment.measures import strict_json
from gpudm.plots.describing import PLOTS
from gpudm.plots.describing.chart import Plot, options_of, stacked

_MOST_LETTERS = 120
_MOST_ROWS_IN_JSON = 1000


class Description(NamedTuple):
    tables: Findings
    details: dict[str, Any]  # further keys of the trial's record

    def findings(self) -> Findings:
        """The underscore keeps a run from copying them to tables/ under these bare names."""
        return {f"_{name}": table for name, table in self.tables.items()}


def describe_with(function: Any, data: Variables, **options: Any) -> Description:
    return _plot(function, data, **options) if isinstance(function, Plot) else _statistics(data, **options)


def _plot(plot: Plot[Any], data: Variables, optional: bool, **options: Any) -> Description:
    """Where it is `optional`, a table that lacks suitable columns is no failure."""
    try:
        chart = plot.chart(data, **options)
    except NoSuchColumnsError as error:
        if not optional:
            raise
        return Description({}, {"skipped": str(error)})
    tables = {} if "id" in chart.values else _small_ones({"values": chart.values})
    return Description(chart.findings(), {"note": chart.note, "tables": tables})


def _statistics(data: Variables, **options: Any) -> Description:
    kinds: dict[str, list[Table]] = {"numbers": [], "dates": [], "categories": []}
    for table in statistics(data, **options):
        variable = data[table["column"][0]]
        kind = "numbers" if variable.is_number else "dates" if variable.is_date else "categories"
        kinds[kind].append({name: _as_cells(name, cells) for name, cells in table.items()})
    if any("median_level" in table for table in kinds["categories"]):
        kinds["categories"] = [t | {"median_level": t.get("median_level", "")} for t in kinds["categories"]]
    tables = {kind: stacked(own) for kind, own in kinds.items() if own}
    return Description(tables, {"tables": _small_ones(tables)})


def _as_cells(name: str, cells: Any) -> Any:
    if name == "modes":
        return np.array([_listed(modes) for modes in cells], object)
    if cells.dtype.kind == "M":
        return np.where(np.isnat(cells), "", np.datetime_as_string(cells.astype("datetime64[s]"), "auto"))
    return cells


def _listed(modes: list[Any]) -> str:
    """As many as fit in a cell, since the saved column is as wide as its longest."""
    texts = [
        mode if isinstance(mode, str) else repr(mode).removesuffix(".0") for mode in modes[:_MOST_LETTERS]
    ]
    count = max(1, sum(end <= _MOST_LETTERS for end in accumulate(len(text) + 2 for text in texts)))
    joined = "; ".join(texts[:count])
    joined = joined if len(joined) <= _MOST_LETTERS else joined[:_MOST_LETTERS] + "…"
    return joined + (f" and {len(modes) - count:,} more" if len(modes) > count else "")


def _small_ones(tables: Findings) -> dict[str, dict[str, list[Any]]]:
    is_small = (len(next(iter(table.values()))) <= _MOST_ROWS_IN_JSON for table in tables.values())
    return {name: strict_json(table) for name, table in compress(tables.items(), is_small)}


def _register(name: str, function: Callable[..., Any], **more: Parameter) -> None:
    # As for any method, a seed that is not given is the run's.
    parameters = {
        option: declared._replace(default=None) if option == "random_state" else declared
        for option, declared in options_of(inspect.unwrap(function)).items()
    }
    METHODS[name] = Method(name, "describe", function, parameters | more)


_register("describe", describe)
for _name in PLOTS:
    _register(_name, getattr(plots, _name), optional=Parameter(bool, False))
