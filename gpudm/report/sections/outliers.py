"""The strangest rows, and how the detectors' scores are spread."""

from collections.abc import Iterator
from typing import Any

from gpudm import plots
from gpudm.report.blocks import Block, Cell, Picture, Section, TableBlock, Text, counted, in_series, percent
from gpudm.report.common import curves, headline_figures, method_name, why_shown
from gpudm.report.run import Record, Run

_FEW_KNOWN = 30
_LARGE_GROUP = 0.03
_FEW_ROWS = 100
_CHIEF = 0.1  # of the flagged rows, for a column to be named in the headline


def answer(run: Run) -> Iterator[Block]:
    yield Text(_how_ranked(run), "lead")
    yield from headline_figures(run, leave_out=("n_flagged",))
    if top := run.facts.get("top"):
        caption = "The strangest rows."
        caption += " 'Similar rows' are the ordinary rows nearest to each." * ("unusual_in" in top)
        yield TableBlock({name: _in_full(name, values) for name, values in top.items()}, caption)


def _flagged(run: Run) -> tuple[Record, int]:
    """The trial shown, and how many rows it flags."""
    assert run.shown is not None
    return run.shown, run.facts.get("n_flagged", run.shown["metrics"]["n_flagged"])


def headline(run: Run) -> str:
    trial, count = _flagged(run)
    n_rows, reasons = run.data["rows"], run.facts.get("first_reasons")
    some = f"{count:,} of {counted(n_rows, 'row')} ({percent(count / n_rows)})"
    if not trial.get("flags_by_tail"):
        text = f"{some} {'is' if count == 1 else 'are'} flagged"
    elif count:
        text = f"{some} {'stands' if count == 1 else 'stand'} out from the rest"
    else:
        text = f"None of the {counted(n_rows, 'row')} stands out from the rest"
    if reasons and 2 * sum(reasons.values()) > run.facts["n_explained"]:
        chief = (name for name, rows in reasons.items() if rows >= _CHIEF * run.facts["n_explained"])
        names = [f"column {name}" if name.isdecimal() else name for name in chief]
        text += f", chiefly in {in_series(names)}"
    if count and (known := run.facts.get("known")):
        text += f"; they include {known['flagged']:,} of the {counted(known['all'], 'known outlier')}"
    return f"{text}."


def doubts(run: Run) -> Iterator[str]:
    trial, count = _flagged(run)
    facts, n_rows, known = run.facts, run.data["rows"], run.facts.get("known")
    if not trial.get("flags_by_tail"):
        yield "The number flagged follows from the detector's settings, not from how many rows are wrong."
    elif not count:
        yield "The strangest rows are no stranger than chance would make them. top_n flags a set number."
    elif count > _LARGE_GROUP * n_rows and n_rows > _FEW_ROWS:
        yield "So many rows may be a kind of their own, such as another product or source, and not errors."
    elif not facts.get("has_gap", True):
        yield "No gap parts the flagged rows from the next ones, so the last of them may be just a long tail."
    if count and not known:
        yield "Unusual need not mean wrong, and no labels were there to check against. Start at the top."
    if known and known["all"] < _FEW_KNOWN:
        yield f"The measures rest on {counted(known['all'], 'known outlier')}, so they are rough."
    if trial.get("scores_held_out"):
        yield (
            "The ranking was learned from the known outliers, so it favours their kind. No row was scored "
            "by a fit that saw its label."
        )
    if known and (area := trial["metrics"].get("roc_auc")) is not None and area < 0.6:
        yield "The known outliers rank little or no higher than other rows. Try task 'classify'."
    name, share = next(iter(facts.get("first_reasons", {}).items()), ("", 0))
    if share >= 10 and share > 0.8 * facts["n_explained"]:
        yield f"Nearly all of them stand out in {name}. If that is no concern, add it to data.drop."
    for model, shared in facts.get("agreement", {}).items():
        if 2 * shared < facts["n_compared"]:
            yield f"{model} ranks only {shared:,} of the first {facts['n_compared']:,} rows as high."
    if facts.get("has_too_many_pairs"):
        yield "The table is too large to search for near-duplicates as well. Run a part of it for those."
    if n_rows < _FEW_ROWS:
        yield f"{counted(n_rows, 'row')} say little about what is ordinary."


def _how_ranked(run: Run) -> str:
    if run.facts.get("is_combined"):  # in a run of format 1
        return "The rows are ordered by their mean rank over the trials, and a majority of those flags."
    text, known = f"The rows are ranked by {method_name(_flagged(run)[0])}.", run.facts.get("known")
    if not known and len(run.succeeded) > 1:
        return f"{text} No labels say which trial is best; the table's file also has the others' ranks."
    if known and "in_top" in known and run.data["rows"] > _FEW_ROWS:
        text += f" The first {known['top']} hold {counted(known['in_top'], 'known outlier')}."
    return f"{text} {why_shown(run)}".strip()


def _in_full(name: str, values: list[Any]) -> list[Any]:
    """The user's own numbers, which may be ids or amounts, keep their digits and get no separators."""
    if name == "score":
        return values
    return [
        Cell(one, f"{one:.10g}" if isinstance(one, float) else None if one is None else str(one))
        for one in values
    ]


def details(run: Run) -> Iterator[Section]:
    if (pairs := run.facts.get("near_duplicates")) and pairs["count"]:
        table = {name: _in_full(name, values) for name, values in pairs["first"].items()}
        caption = f"The closest of {counted(pairs['count'], 'pair')} whose vectors nearly agree."
        yield Section("Near-duplicates", [TableBlock(table, caption)])
    if histograms := run.facts.get("histograms"):
        caption = (
            "Higher is stranger, and flagged rows are orange. The last bar also holds any rows beyond it."
        )
        yield Section("Scores", [Picture(lambda: plots.score_histograms(histograms), caption)])
    yield curves(run, "Each model's best trial, against the known outliers.")
