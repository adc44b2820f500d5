"""How well the best classifier did on rows that it had not trained on."""

from collections.abc import Iterator
from typing import Any

from gpudm.report.blocks import Block, Cell, Grid, Section, Text, percent
from gpudm.report.common import curves, headline_figures, why_shown
from gpudm.report.leaderboard import metric_cell
from gpudm.report.run import Run

_MOST_IN_ANSWER = 12  # classes; a larger matrix goes further down


def answer(run: Run) -> Iterator[Block]:
    if (trial := run.shown) is None:
        return
    text = f"{run.label(trial)} was measured on rows that it had not trained on."
    if trial["metrics"].get(name := run.selection_metric) is not None:
        text = (
            f"{run.label(trial)} reaches {name} {metric_cell(trial, name).text} on rows it did not train on"
        )
        usual = metric_cell({"metrics": {}} | run.data.get("baseline", {}), name).text
        text += f"; always answering the commonest class gives {usual.split()[0]}." if usual else "."
    yield Text(f"{text} {why_shown(run)}", "lead")
    yield from headline_figures(run)
    if (nested := run.data.get("nested")) and (fair := metric_cell(nested, name).text):
        yield Text(f"Picking the best inside each fold gives {name} {fair}. That score is unbiased.")
    elif len(run.settings) > 1 and "test_metrics" not in trial:
        remedy = "`validate: {nested: true}` or a test file gives an unbiased score."
        yield Text(
            f"The same rows chose this trial and measured it, so its figures lean high. {remedy}", "note"
        )
    if len(run.data["classes"]) <= _MOST_IN_ANSWER:
        yield from _matrices(run)


def details(run: Run) -> Iterator[Section]:
    if run.shown and len(run.data["classes"]) > _MOST_IN_ANSWER:
        yield Section("Confusion matrix", _matrices(run))
    if (positive := run.facts.get("positive")) is not None:
        yield curves(run, f"Each model's best trial on all held-out rows, with '{positive}' as positive.")
    else:
        yield curves(
            run, "The best trial on all held-out rows: each of the commonest classes against the rest."
        )


def _matrices(run: Run) -> Iterator[Block]:
    for key, where in (("confusion_matrix", "held-out rows"), ("test_confusion_matrix", "the test file")):
        if counts := (run.shown or {}).get(key):
            yield Grid(_matrix(run.data["classes"], counts), f"The confusion matrix, on {where}.")


def _matrix(classes: list[Any], counts: list[list[int]]) -> dict[str, list[Any]]:
    totals = [sum(row) for row in counts]
    hits = (
        Cell(row[at] / n, percent(row[at] / n)) if (n := totals[at]) else None
        for at, row in enumerate(counts)
    )
    table: dict[str, list[Any]] = {"actual class": list(map(str, classes)), "found": list(hits)}
    for predicted, name in enumerate(classes):
        table[f"predicted {name}"] = [
            Cell(
                row[predicted],
                shade=(-1 if actual == predicted else 1) * (row[predicted] / max(total, 1)) ** 0.5,
            )
            for actual, (row, total) in enumerate(zip(counts, totals, strict=True))
        ]
    return table
