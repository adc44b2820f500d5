"""The page of `task: describe`: the statistics first, then each plot."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from gpudm import plots
from gpudm.plots.describing.chart import Chart
from gpudm.report.blocks import Block, Picture, Section, TableBlock, counted, percent
from gpudm.report.run import Record, Run

_MANY_MISSING, _MOST_NAMED = 0.2, 5
_IN_CSV_ALONE = ("iqr", "variance")  # they follow from other columns, and would push those out of view
_CAPTIONS = {
    "_numbers": "Numbers. Outliers lie over 1.5 interquartile ranges beyond the quartiles.",
    "_dates": "Dates. Spreads are in days.",
    "_categories": "Categories and text.",
}


def _missing_shares(run: Run) -> dict[str, float]:
    """The share of each column's cells that are missing, where some are. The largest comes first."""
    audit = run.facts.get("audit") or {"name": [], "missing": []}
    pairs = [(name, count) for name, count in zip(audit["name"], audit["missing"], strict=True) if count]
    return {name: count / run.data["rows"] for name, count in sorted(pairs, key=lambda pair: -pair[1])}


def headline(run: Run) -> str:
    size = f"{counted(run.data['rows'], 'row')} of {counted(run.data['features'], 'column')}"
    if missing := _missing_shares(run):
        return f"{size}; values are missing in {counted(len(missing), 'column')}."
    return f"{size}, with no value missing." if run.facts.get("audit") else f"{size}."


def doubts(run: Run) -> Iterator[str]:
    if many := [
        f"{name} ({percent(share)})" for name, share in _missing_shares(run).items() if share >= _MANY_MISSING
    ]:
        more = f", and {len(many) - _MOST_NAMED:,} more" * (len(many) > _MOST_NAMED)
        yield (
            f"Many values are missing in {', '.join(many[:_MOST_NAMED])}{more}. The statistics describe "
            "the other rows, which may differ."
        )


def answer(run: Run) -> Iterator[Block]:
    for trial in run.succeeded:
        if trial["model"] == "describe":
            by = trial["params"]["by"]
            for name, table in run.findings(trial).items():
                columns = {key: values for key, values in table.items() if key not in _IN_CSV_ALONE}
                yield TableBlock(columns, _CAPTIONS[name] + ("" if by is None else f" By {by}."))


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
