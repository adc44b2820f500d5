"""How well the best classifier did on rows that it had not trained on, and what it relies on."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from gpudm import plots
from gpudm.report.baseline import about_result
from gpudm.report.blocks import (
    Block,
    Cards,
    Cell,
    Picture,
    Section,
    TableBlock,
    Text,
    counted,
    in_series,
    percent,
)
from gpudm.report.common import curves, method_name, metric_cards, over_seeds, why_shown
from gpudm.report.leaderboard import metric_cell, metric_names
from gpudm.report.run import Record, Run

_MOST_IN_ANSWER = 12  # classes; a larger matrix goes further down
_FEW_ROWS = 50  # of a class; with fewer, its recall may be off by over 14 points
_RARE_SHARE = 1 / 3  # below it, the share of right answers says little
_LEAST_NAMED = 0.1  # of the first column's importance
_CALIBRATION_ERROR = 0.05
_METRIC_WORDS = {
    "roc_auc": "ranking (ROC-AUC)",
    "f1": "F1",
    "precision": "right when it picks (precision)",
    "recall": "found (recall)",
}


def _subject(run: Run) -> str:
    return "This model" if run.asked and run.shown is not run.best else "The best model"


def headline(run: Run) -> str:
    target = f"'{run.facts['target']}'" if "target" in run.facts else "the class"
    if not (matrix := (run.shown or {}).get("confusion_matrix")):
        return f"{_subject(run)} for {target} was measured on rows that it had not seen."
    counts, classes = np.array(matrix), run.data["classes"]
    shares = counts.sum(axis=1) / counts.sum()
    if len(classes) > 2 or not 0 < shares.min() < _RARE_SHARE:
        return (
            f"{_subject(run)} predicts {target} rightly for {percent(counts.trace() / counts.sum())} of "
            f"unseen rows; the commonest class alone has {percent(shares.max())}."
        )
    rare = int(shares.argmin())
    found, picked = counts[rare, rare], counts[:, rare].sum()
    which = f"the rows where {target} is {classes[rare]}"
    if not found:
        return f"{_subject(run)} finds none of {which}."
    return (
        f"{_subject(run)} finds {percent(found / counts[rare].sum())} of {which}, and "
        f"{percent(found / picked)} of its picks are right, against {percent(shares[rare])} by chance."
    )


def doubts(run: Run) -> Iterator[str]:
    """The stored ones are of the best trial, and format 1 has none."""
    of_best = _against_baseline(run, run.best, "The best model")
    yield from (doubt for doubt in run.data.get("doubts", []) if doubt not in of_best)
    yield from _against_baseline(run, run.shown, _subject(run))
    if matrix := (run.shown or {}).get("confusion_matrix"):
        sizes = np.sum(matrix, axis=1)
        if sizes[second := np.argsort(sizes)[-2]] < _FEW_ROWS:
            yield (
                f"Only {counted(sizes[second], 'held-out row')} had the class "
                f"'{run.data['classes'][second]}', so the figures are rough."
            )


def _against_baseline(run: Run, trial: Record | None, who: str) -> list[str]:
    if not (trial and (best_by := run.result.get("best_by"))):
        return []
    return list(
        about_result(trial, run.data.get("baseline", {}), best_by, len(run.data["classes"]) == 2, who)
    )


def answer(run: Run) -> Iterator[Block]:
    if (trial := run.shown) is None:
        return
    how = f"The model is {method_name(trial)}, measured on rows that it had not trained on."
    yield Text(" ".join(filter(None, [how, why_shown(run), _relies_on(run), _top_rows(run)])), "lead")
    yield _figures(run, trial)
    if (threshold := trial.get("threshold")) is not None:
        yield Text(_about_threshold(run, threshold))
    name = run.selection_metric
    if (nested := run.data.get("nested")) and (fair := metric_cell(nested, name).text):
        yield Text(f"Picking the best inside each fold gives {name} {fair}. That score is unbiased.")
    elif len(run.settings) > 1 and "test_metrics" not in trial:
        remedy = "`validate: {nested: true}` or a test file gives an unbiased score."
        yield Text(
            f"The same rows chose this trial and measured it, so its figures lean high. {remedy}", "note"
        )
    yield from over_seeds(run)
    if len(run.data["classes"]) <= _MOST_IN_ANSWER:
        yield from _matrices(run)


def _figures(run: Run, trial: Record) -> Cards:
    """The metrics that the config lists, or else the best known."""
    first, usual = run.selection_metric, metric_names(run, [trial])
    if not run.facts.get("asked_metrics"):
        usual = [name for name in (first, "recall", "precision", "f1", "accuracy") if name in usual]
    return metric_cards(run, {name: _METRIC_WORDS.get(name, name.replace("_", " ")) for name in usual})


def _relies_on(run: Run) -> str:
    table = run.facts.get("importance")
    # Shuffling can only seem to help by chance, which can make as large a loss.
    by_chance = max(0, -run.facts.get("least_importance", 0))
    if not table or (first := table["roc_auc_lost"][0]) <= by_chance:
        return ""
    pairs = zip(table["column"][:3], table["roc_auc_lost"], strict=False)
    names = [f"'{name}'" for name, lost in pairs if lost >= max(_LEAST_NAMED * first, by_chance)]
    return f"It relies most on {in_series(names)}."


def _top_rows(run: Run) -> str:
    if not (lift := run.facts.get("lift")) or len(lift["rows"]) < 2:
        return ""
    return (
        f"The {percent(lift['share_of_rows'][0])} of rows that it scores highest hold "
        f"{percent(lift['share_found'][0])} of the class '{run.facts['positive']}'."
    )


def _about_threshold(run: Run, threshold: float) -> str:
    kind = "probability" if run.facts.get("are_probabilities") else "score"
    positive = f"'{run.facts['positive']}'" if "positive" in run.facts else "positive"
    text = f"A row is called {positive} from a {kind} of {threshold:.3g}."
    if isinstance(goal := run.facts.get("threshold"), str | dict):
        name = goal if isinstance(goal, str) else next(iter(goal))
        text += f" That was tuned for {name}; the figures decide each row by a threshold tuned without it."
    return text


def details(run: Run) -> Iterator[Section]:
    if table := run.facts.get("importance"):
        lost = [
            Cell(value, f"{value:.3f}", bar=max(value, 0) / (table["roc_auc_lost"][0] or 1))
            for value in table["roc_auc_lost"]
        ]
        caption = (
            "How far ROC-AUC falls on held-out rows when a column is shuffled. Columns that repeat each "
            "other share their part, and a model's reliance is not a cause."
        )
        yield Section(
            "What it relies on", [TableBlock({"column": table["column"], "ROC-AUC lost": lost}, caption)]
        )
    elif reason := run.facts.get("why_no_importance"):
        yield Section("What it relies on", [Text(f"This was not measured, since {reason}.", "note")])
    if (lift := run.facts.get("lift")) and len(lift["rows"]) > 1:
        yield Section("Lift", [_lift(lift, run.facts["positive"])])
    if groups := run.facts.get("calibration"):
        yield Section("Calibration", _calibration(groups, run.facts.get("positive")))
    if run.shown and len(run.data["classes"]) > _MOST_IN_ANSWER:
        yield Section("Confusion matrix", _matrices(run))
    if (positive := run.facts.get("positive")) is not None:
        yield curves(run, f"Each model's best trial on all held-out rows, with '{positive}' as positive.")
    else:
        yield curves(
            run, "The best trial on all held-out rows: each of the commonest classes against the rest."
        )


def _lift(groups: dict[str, list[Any]], positive: Any) -> TableBlock:
    table = {
        "top rows": [Cell(share, percent(share)) for share in groups["share_of_rows"]],
        "found": [Cell(share, percent(share), bar=share) for share in groups["share_found"]],
        "lift": [Cell(lift, f"{lift:.2f}") for lift in groups["lift"]],
        "score from": groups["score_from"],
    }
    return TableBlock(
        table,
        f"Acting on the highest-scoring rows finds this share of the class '{positive}'. Lift is how many "
        "times more that is than rows picked at random would find.",
    )


def _calibration(groups: dict[str, list[Any]], positive: Any) -> Iterator[Block]:
    predicted, observed = groups["mean_score"], groups["positive_rate"]
    error = float(np.average(np.abs(np.subtract(predicted, observed)), weights=groups["rows"]))
    deviations = np.sqrt(np.multiply(predicted, np.subtract(1, predicted)).clip(0) / groups["rows"])
    is_sound = error < _CALIBRATION_ERROR + np.average(deviations, weights=groups["rows"])  # or chance
    advice = "" if is_sound else " Use them to rank rows rather than as chances."
    yield Text(f"Its probabilities miss the observed shares by {100 * error:.1f} points on average.{advice}")
    event = "the predicted class is right" if positive is None else f"the class is '{positive}'"
    yield Picture(
        partial(plots.calibration_plot, predicted, observed),
        f"Held-out rows in tenths, by the probability that {event}. True probabilities lie on the diagonal.",
    )


def _matrices(run: Run) -> Iterator[Block]:
    for key, where in (("confusion_matrix", "held-out rows"), ("test_confusion_matrix", "the test file")):
        if counts := (run.shown or {}).get(key):
            yield TableBlock(_matrix(run.data["classes"], counts), f"The confusion matrix, on {where}.")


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
