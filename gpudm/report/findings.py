"""The figures of what fitted models found, such as a merge tree."""

from collections.abc import Iterator
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

from gpudm.report.blocks import Block, Grid, Picture, Section
from gpudm.report.run import Run

_MOST_SHOWN = 6
_MOST_ROWS = 50


class View(NamedTuple):
    title: str
    caption: str
    figure: str | None = None  # "module:function" in gpudm.plots, of the table; else the table is shown


# By the name of the finding. Any other finding goes to tables/ alone.
VIEWS: dict[str, View] = {
    "reachability": View(
        "Reachability",
        "Rows in OPTICS order: valleys are clusters, deeper ones are denser, and grey is noise.",
        "reachability:reachability_plot",
    ),
    "subspace_clusters": View("Subspace clusters", "They may overlap. Those in the most columns come first."),
    "stability": View(
        "Stability of the clusters",
        "Mean Jaccard match over bootstrap samples. Doubt a cluster under 0.6; over 0.85 it is very stable.",
        "validation:stability_plot",
    ),
}


def sections(run: Run) -> Iterator[Section]:
    """Of each model's best trial."""
    blocks: dict[str, list[Block]] = {}
    for trial in run.leaders:
        for name, table in run.findings(trial, VIEWS).items():
            if sum(map(len, blocks.values())) < _MOST_SHOWN:
                title, caption, figure = VIEWS[name]
                caption = f"{run.label(trial)}. {caption}"
                block = (
                    Picture(partial(_draw, figure, table), caption)
                    if figure
                    else Grid(table, caption, most_rows=_MOST_ROWS)
                )
                blocks.setdefault(title, []).append(block)
    return (Section(title, own) for title, own in blocks.items())


def _draw(figure: str, table: dict[str, Any]) -> Any:
    module, _, function = figure.partition(":")
    return getattr(import_module(f"gpudm.plots.{module}"), function)(table)
