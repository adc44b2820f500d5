"""The page of `task: describe`: the statistics first, then each plot."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from gpudm import plots
from gpudm.plots.describing.chart import Chart
from gpudm.report.blocks import Block, Grid, Picture, Section, Text, counted
from gpudm.report.run import Record, Run

_CAPTIONS = {
    "_numbers": "Numbers. Outliers lie over 1.5 interquartile ranges beyond the quartiles.",
    "_dates": "Dates. Spreads are in days.",
    "_categories": "Categories and text.",
}


def answer(run: Run) -> Iterator[Block]:
    data = run.data
    yield Text(
        f"{counted(data['rows'], 'row')} of {counted(data['features'], 'column')}, as they are.", "lead"
    )
    for trial in run.succeeded:
        if trial["model"] == "describe":
            by = trial["params"]["by"]
            for name, table in run.findings(trial).items():
                yield Grid(table, _CAPTIONS[name] + ("" if by is None else f" By {by}."))


def details(run: Run) -> Iterator[Section]:
    pictures: dict[str, list[Block]] = {}
    for trial in run.succeeded:
        if trial["model"] != "describe" and "skipped" not in trial:
            summary = getattr(plots, trial["model"]).__doc__.partition("\n")[0]
            picture = Picture(partial(_draw, run, trial), summary)
            pictures.setdefault(trial["model"].replace("_", " ").capitalize(), []).append(picture)
    return (Section(title, own) for title, own in pictures.items())


def _draw(run: Run, trial: Record) -> Any:
    findings = {name.removeprefix("_"): table for name, table in run.findings(trial).items()}
    return getattr(plots, trial["model"]).draw(Chart.from_findings(findings))
