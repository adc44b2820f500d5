"""The strangest rows, and how the detectors' scores are spread."""

from collections.abc import Iterator
from typing import Any

from gpudm import plots
from gpudm.report.blocks import Block, Cell, Grid, Picture, Section, Text, counted, percent
from gpudm.report.common import curves, headline_figures, why_shown
from gpudm.report.run import Run


def answer(run: Run) -> Iterator[Block]:
    if (trial := run.shown) is None:
        return
    facts, n_rows = run.facts, run.data["rows"]
    count = facts.get("n_flagged", trial["metrics"]["n_flagged"])
    flagged = f"{count:,} of {counted(n_rows, 'row')} ({percent(count / n_rows)})"
    if facts.get("is_combined"):
        text = (
            f"A majority of the detectors flags {flagged}. No labels say which of the "
            f"{len(run.succeeded)} trials is best, so rows are ordered by their mean rank."
        )
        yield Text(text, "lead")
    else:
        known = facts.get("known")
        hits = f", among them {known['flagged']:,} of the {known['all']:,} known outliers" if known else ""
        yield Text(f"{run.label(trial)} flags {flagged}{hits}. {why_shown(run)}", "lead")
        yield from headline_figures(run, leave_out=("n_flagged",))
    if top := facts.get("top"):
        caption = (
            "The strangest rows. 'Similar rows' are the ordinary rows nearest to each. The share flagged "
            "follows from a detector's threshold, and is no estimate of how many rows are truly outliers."
        )
        yield Grid({name: _in_full(name, values) for name, values in top.items()}, caption)


def _in_full(name: str, values: list[Any]) -> list[Any]:
    """The user's own numbers, which may be ids or amounts, keep their digits and get no separators."""
    if name == "score":
        return values
    return [
        Cell(one, f"{one:.10g}" if isinstance(one, float) else None if one is None else str(one))
        for one in values
    ]


def details(run: Run) -> Iterator[Section]:
    if histograms := run.facts.get("histograms"):
        caption = (
            "Higher is stranger, and flagged rows are orange. The last bar also holds any rows beyond it."
        )
        yield Section("Scores", [Picture(lambda: plots.score_histograms(histograms), caption)])
    yield curves(run, "Each model's best trial, against the known outliers.")
