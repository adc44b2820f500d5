"""The statistics and the plots as entries under `models`. Each one's parameters are its function's."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass, fields, make_dataclass
from itertools import accumulate
from typing import Any, ClassVar, Self

import numpy as np

from gpudm import plots
from gpudm.core import Estimator, Findings, register
from gpudm.data.describing.columns import NoSuchColumnsError, Variables
from gpudm.data.describing.statistics import Table, describe, statistics
from gpudm.plots.describing import PLOTS
from gpudm.plots.describing.chart import Plot, options_of, stacked

_MOST_LETTERS = 120
_MOST_ROWS_IN_JSON = 1000


@dataclass(eq=False, repr=False, kw_only=True)
class Description(Estimator):
    task: ClassVar[str] = "describe"

    def fit(self, data: Variables) -> Self:
        self.check_parameters()
        own = (field.name for field in fields(self) if field.name not in ("device", "optional"))
        self.tables_: Findings = {}
        self.details_: dict[str, Any] = {}
        self._work_out(data, {name: getattr(self, name) for name in own})
        return self

    def _work_out(self, data: Variables, options: dict[str, Any]) -> None:
        raise NotImplementedError

    def findings(self) -> Findings:
        """The underscore keeps a run from copying them to tables/ under these bare names."""
        return {f"_{name}": table for name, table in self.tables_.items()}


@dataclass(eq=False, repr=False, kw_only=True)
class Statistics(Description):
    def _work_out(self, data: Variables, options: dict[str, Any]) -> None:
        kinds: dict[str, list[Table]] = {"numbers": [], "dates": [], "categories": []}
        for table in statistics(data, **options):
            variable = data[table["column"][0]]
            kind = "numbers" if variable.is_number else "dates" if variable.is_date else "categories"
            kinds[kind].append({name: _as_cells(name, cells) for name, cells in table.items()})
        if any("median_level" in table for table in kinds["categories"]):
            kinds["categories"] = [
                t | {"median_level": t.get("median_level", "")} for t in kinds["categories"]
            ]
        self.tables_ = {kind: stacked(tables) for kind, tables in kinds.items() if tables}
        self.details_ = {"tables": _small_ones(self.tables_)}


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
    """As strict JSON takes them."""
    return {
        name: {
            column: [
                None if isinstance(cell, float) and not math.isfinite(cell) else cell
                for cell in cells.tolist()
            ]
            for column, cells in table.items()
        }
        for name, table in tables.items()
        if len(next(iter(table.values()))) <= _MOST_ROWS_IN_JSON
    }


@dataclass(eq=False, repr=False, kw_only=True)
class Plotted(Description):
    plot: ClassVar[Plot[Any]]

    optional: bool = False  # a table that lacks suitable columns is then no failure

    def _work_out(self, data: Variables, options: dict[str, Any]) -> None:
        try:
            chart = self.plot.chart(data, **options)
        except NoSuchColumnsError as error:
            if not self.optional:
                raise
            self.details_ = {"skipped": str(error)}
            return
        self.tables_ = chart.findings()
        has_rows = "id" in chart.values
        self.details_ = {
            "note": chart.note,
            "tables": {} if has_rows else _small_ones({"values": chart.values}),
        }


def _offer(name: str, function: Callable[..., Any], base: type, module: str, **attributes: Any) -> None:
    # As for any method, a seed that is not given is the run's.
    declared = [
        (option, annotation, None if option == "random_state" else default)
        for option, (annotation, default) in options_of(inspect.unwrap(function)).items()
    ]
    namespace = {"__doc__": inspect.getdoc(function), **attributes}
    entry = make_dataclass(
        name, declared, bases=(base,), namespace=namespace, eq=False, repr=False, kw_only=True
    )
    entry.__module__ = module  # where `gpudm list` says that Python finds it
    register(name)(entry)


_offer("describe", describe, Statistics, "gpudm.data")
for _name in PLOTS:
    _offer(_name, getattr(plots, _name), Plotted, "gpudm.plots", plot=getattr(plots, _name))
