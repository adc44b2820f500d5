"""The figures of what fitted models found, such as a merge tree."""

from collections.abc import Iterator
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

from gpudm.report.blocks import Block, Picture, Section, TableBlock
from gpudm.report.run import Run

_MOST_OF_A_KIND = 2
_MOST_ROWS = 50


class View(NamedTuple):
    title: str
    caption: str
    figure: str | None = None  # "module:function" in gpudm.plots, of the table; else the table is shown


# By the name of the finding. Any other finding goes to tables/ alone.
VIEWS: dict[str, View] = {
    "merges": View(
        "Dendrogram",
        "The last merges, coloured by cluster. A leaf in brackets stands for that many rows.",
        "merge_tree:dendrogram",
    ),
    "reachability": View(
        "Reachability",
        "Rows in OPTICS order: valleys are clusters, deeper ones are denser, and grey is noise.",
        "reachability:reachability_plot",
    ),
    "subspace_clusters": View("Subspace clusters", "They may overlap. Those in the most columns come first."),
    "tree": View(
        "Decision tree",
        "The heaviest branches. A box gives the column tested or the class predicted, its training rows, and "
        "the share of their commonest class. A dashed box has more branches than are drawn.",
        "tree:tree_plot",
    ),
    "tree_rules": View("The tree as rules", "The heaviest come first."),
    "importances": View(
        "Column importances",
        "Each column's share of the fall in impurity over all splits.",
        "tree:importance_plot",
    ),
    "depth_contours": View(
        "Depth contours",
        "Any line through a point inside a contour has at least that many rows on each side.",
        "contours:depth_contours",
    ),
    "loci": View(
        "LOCI plot",
        "The strangest row is an outlier at the radii where its count falls below its neighbours' band.",
        "loci:loci_plot",
    ),
    "stability": View(
        "Stability of the clusters",
        "Mean Jaccard match over bootstrap samples. Doubt a cluster under 0.6; over 0.85 it is very stable.",
        "validation:stability_plot",
    ),
}


def sections(run: Run) -> Iterator[Section]:
    """Of the best trials of the best models that have such a finding."""
    blocks: dict[str, list[Block]] = {}
    # Impurity favours columns of many values, and would contradict the importances on held-out rows.
    wanted = VIEWS.keys() - ({"importances"} if "importance" in run.facts else set())
    for trial in run.best_per_model:
        for name, table in run.findings(trial, wanted).items():
            if len(blocks.get(VIEWS[name].title, [])) < _MOST_OF_A_KIND:
                if numbers := run.facts.get("row_numbers", {}).get(trial["id"], {}).get(name):
                    table["row_number"] = numbers
                title, caption, figure = VIEWS[name]
                caption = f"{run.label(trial)}. {caption}"
                block = (
                    Picture(partial(_draw, figure, table), caption)
                    if figure
                    else TableBlock(table, caption, most_rows=_MOST_ROWS)
                )
                blocks.setdefault(title, []).append(block)
    return (Section(title, own) for title, own in blocks.items())


def _draw(figure: str, table: dict[str, Any]) -> Any:
    module, _, function = figure.partition(":")
    return getattr(import_module(f"gpudm.plots.{module}"), function)(table)
