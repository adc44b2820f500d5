"""The sections that every task has, and the parts that several use."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from gpudm import plots
from gpudm.report.blocks import Block, Cards, Cell, Items, Picture, Section, TableBlock, Text, counted
from gpudm.report.conclusion import section_of
from gpudm.report.leaderboard import metric_cell, metric_names
from gpudm.report.run import Record, Run

_MOST_CARDS = 5
_MOST_REMARKS = 50
_MOST_LETTERS = 1000
_METHOD_NAMES = {
    "kmeans": "k-means",
    "gmm": "a Gaussian mixture",
    "hdbscan": "HDBSCAN",
    "dbscan": "DBSCAN",
    "sample_distance": "their distance from samples of ordinary rows",
    "devnet": "a network trained on the known outliers",
    "guided_distance": "their likeness to the known outliers and their distance from ordinary rows",
    "ecod": "ECOD",
    "isolation_forest": "an isolation forest",
    "xgboost": "boosted trees (XGBoost)",
    "random_forest": "a random forest",
    "hist_gradient_boosting": "gradient-boosted trees",
    "knn": "a vote of the nearest neighbours",
    "svm": "a support vector machine",
}


def method_name(trial: Record) -> str:
    """For the middle of a sentence. `Run.label` has the parameters too."""
    return _METHOD_NAMES.get(trial["model"], str(trial["model"]).replace("_", " "))


def why_shown(run: Run) -> str:
    if run.asked and run.shown is not run.best:
        return f"This is trial {run.asked}, not the run's best; `gpudm apply` takes it with --trial."
    if len(run.trials) == 1 or (run.shown and run.shown.get("degenerate")):
        return ""
    if len(run.succeeded) == 1:
        return f"It is the only one of {len(run.trials):,} trials that succeeded."
    if run.best:
        failed = len(run.trials) - len(run.succeeded)
        end = f"; {failed:,} failed." if failed else "."
        return f"It is the best of {len(run.trials):,} trials by {run.selection_metric}{end}"
    return f"No metric says which of the {len(run.trials):,} trials is best; this is the first."


def headline_figures(run: Run, leave_out: Collection[str] = ()) -> Iterator[Block]:
    names = [name for name in metric_names(run, run.best_per_model[:1]) if name not in leave_out]
    yield metric_cards(run, {name: name for name in names})
    yield from over_seeds(run)


def metric_cards(run: Run, titles: dict[str, str]) -> Cards:
    """The shown trial's values of the first of these metrics, and its main one on the test file."""
    trial, main = run.best_per_model[0], run.selection_metric
    texts = {titles[name]: metric_cell(trial, name).text for name in list(titles)[:_MOST_CARDS]}
    texts[f"test {main}"] = metric_cell({"metrics": trial.get("test_metrics", {})}, main).text
    return Cards({title: text for title, text in texts.items() if text})


def over_seeds(run: Run) -> Iterator[Block]:
    main = run.selection_metric
    for summary, trials in run.settings:
        if len(trials) > 1 and run.shown in trials and (mean := metric_cell(summary, main).text):
            yield Text(f"These are its best seed's. Over {len(trials)} seeds, {main} is {mean}.")


def curves(run: Run, caption: str) -> Section:
    drawn = {name: pair for name, pair in run.facts.get("curves", {}).items() if pair}
    return Section(
        "ROC and precision-recall", [Picture(lambda: plots.both_curves(drawn), caption)] if drawn else []
    )


def files(run: Run) -> Iterator[Block]:
    if tables := run.facts.get("tables"):
        most = run.facts.get("most_cells")
        lack = f" The table has over {most:,} cells, so its columns are not copied there." if most else ""
        yield Text(f"In full, beside this page: {', '.join(tables)}.{lack}", "note")


def _items(texts: list[str], style: str = "") -> Iterator[Block]:
    if texts:
        yield Items([text[:_MOST_LETTERS] for text in texts[:_MOST_REMARKS]], style)
    if len(texts) > _MOST_REMARKS:
        yield Text(f"{len(texts) - _MOST_REMARKS:,} more are in metrics.json.", "note")


def _by_text(run: Run, key: str) -> list[str]:
    """Each text once, with the trials that it is about. The shown trial's warnings stand by the answer."""
    given = run.shown["warnings"] if run.shown else []
    labels: dict[str, list[str]] = defaultdict(list)
    for trial in run.trials:
        texts = trial.get(key) or []
        for text in [texts] if isinstance(texts, str) else texts:
            labels[text].append(run.label(trial))
    return [
        f"{first}{f' and {len(others)} more' if others else ''}: {text}"
        for text, (first, *others) in labels.items()
        if text not in given
    ]


def remarks(run: Run) -> Iterator[Block]:
    failures = [*_by_text(run, "error"), *run.facts.get("failures", [])]
    yield from _items(failures, "failure")
    yield from _items(_by_text(run, "warnings"), "warning")


def audit(run: Run) -> Iterator[Block]:
    data, columns = run.data, run.facts.get("audit")
    prepared = (
        f", and {counted(data['features'], 'column')} after preparation"
        if run.facts.get("is_prepared")
        else ""
    )
    unit = getattr(section_of(run), "ROW_NAME", "row")
    yield Text(f"{data['name']} has {counted(data['rows'], unit)}{prepared}.")
    listed = columns["action"] if columns and len(columns["action"]) <= _MOST_REMARKS else []
    in_table = "\n".join(listed).lower()  # a note about a column need not be given twice
    notes = data.get("notes", [])
    yield from _items([note for note in notes if note.split("': ", 1)[-1][:-1].lower() not in in_table])
    if columns:
        untouched = [
            (role, action) == ("feature", "")
            for role, action in zip(columns["role"], columns["action"], strict=True)
        ]
        order = sorted(range(len(untouched)), key=untouched.__getitem__)
        table = {
            key: [values[at] for at in order]
            for key, values in columns.items()
            if key != "action" or any(values)
        }
        yield TableBlock(table, "Columns that were changed or set aside come first.")


def costs(run: Run) -> Iterator[Block]:
    places = dict.fromkeys(f"{one['backend']} on {one['device']}" for one in run.trials if "device" in one)
    cached = sum(trial.get("cached", False) for trial in run.trials)
    sentences = [
        places and f"Computed with {' and '.join(places)}.",
        run.result.get("device_note"),
        cached and f"{counted(cached, 'trial')} came from an earlier run, and took no time in this one.",
    ]
    if text := " ".join(sentence for sentence in sentences if isinstance(sentence, str)):
        yield Text(text)
    if stages := run.facts.get("stages"):
        seconds = [Cell(value, f"{value:.2f}") for value in stages.values()]
        yield TableBlock({"stage": list(stages), "seconds": seconds}, bars=["seconds"])
