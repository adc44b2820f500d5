"""What the terminal shows. Users' text is always passed as plain text, never as markup."""

import json
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rich import box, filesize, progress
from rich.console import Console
from rich.segment import Segment
from rich.table import Column, Table
from rich.text import Text

from gpudm.cli.escaping import escaping_output, unescaped
from gpudm.errors import printable
from gpudm.experiment.execution import METRIC_BATCH
from gpudm.experiment.plan.stages import Plan, PreparedStage, Stage
from gpudm.experiment.plugins.saving import saving_obstacles
from gpudm.experiment.plugins.versions import plugins_in
from gpudm.experiment.store.recorder import OnProgress
from gpudm.experiment.store.results import label_of
from gpudm.experiment.trial import Record, Trial
from gpudm.report.conclusion import conclusion_of
from gpudm.report.page import PAGE
from gpudm.report.run import METRICS, read_runs


class _Console(Console):
    """Only its own styles and cursor moves reach the terminal as escape sequences."""

    def render(self, *arguments: Any, **options: Any) -> Iterator[Segment]:
        for segment in super().render(*arguments, **options):
            yield segment if segment.control else segment._replace(text=printable(segment.text))


def _console(stderr: bool = False) -> Console:
    console = _Console(
        file=unescaped(sys.stderr if stderr else sys.stdout), markup=False, emoji=False, highlight=False
    )
    if not console.is_terminal:  # a log file has no edge to wrap at
        console.width = 400
    return console


def _table(*headers: str, numeric_from: int = 99) -> Table:
    columns = (
        Column(name, justify="right" if at >= numeric_from else "left", overflow="fold")
        for at, name in enumerate(headers)
    )
    return Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)


@contextmanager
def showing_progress() -> Iterator[OnProgress]:
    """A bar on a terminal, and a line for each trial in a log."""
    console = _console(stderr=True)
    columns = (
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
    )
    logged: set[Trial] = set()
    bar = progress.Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    with bar, escaping_output():  # the bar takes over the streams, and would obey styles in their text
        job = bar.add_task("reading the data", total=None)

        def update(done: int, total: int, trial: Trial, where: str) -> None:
            bar.update(job, description=label_of(trial) + where, completed=done, total=total)
            if not console.is_terminal and trial not in logged:
                logged.add(trial)
                console.print(f"[{max(done + 1, len(logged))}/{total}] {label_of(trial)}")

        yield update


def _label(trial: Trial, plan: Plan) -> str:
    return label_of(trial) + (f" seed={trial.seed}" if len(plan.config.seeds) > 1 else "")


def _heading(name: str, shape: tuple[int, int], trials: list[Trial]) -> str:
    places = dict.fromkeys(f"; {trial.record['backend']} on {trial.record['device']}" for trial in trials)
    return f"{name}: {shape[0]:,} rows, {shape[1]:,} features{''.join(places)}\n"


def show_result(result: dict[str, Any], plan: Plan, out: Path, notes: Sequence[str] = ()) -> None:
    console = _console()
    for run in read_runs(out):
        data, (headline, doubts) = run.data, conclusion_of(run)
        trials = [
            trial for trial in plan.trials if trial.is_finished and trial.record["data"] == data["name"]
        ]
        console.print(_heading(data["name"], (data["rows"], data["features"]), trials))
        reported = dict.fromkeys(name for trial in trials for name in trial.record["metrics"])
        names = [one.name for one in plan.config.measures if one.name in reported] or list(reported)
        for shown in range(len(names), -1, -1):  # a number folded over two lines cannot be read
            table = _leaderboard(data, trials, names[:shown], result.get("across_seeds", []), plan)
            if shown <= 1 or _fits(table, console):
                break
        if names or any(trial.has_failed for trial in trials):
            console.print(table)
        console.print(f"Also measured: {', '.join(names[shown:])}.\n" if names[shown:] else "")
        remarks = [f"* best: {data['best']}"] if data["best"] else []
        for line in (*remarks, *data["notes"], *_remarks(trials, plan, leave_out=doubts)):
            console.print(line, soft_wrap=True)
        console.print(f"\n{headline}", style="bold", soft_wrap=True)
        for doubt in doubts:
            console.print(f"Caution: {doubt}", style="yellow", soft_wrap=True)
        console.print()
    cached = sum(trial["cached"] for trial in result["trials"])
    closing = [
        result["device_note"],
        cached and f"{cached} trial(s) came from an earlier run; --force computes them again.",
        not result["complete"] and f"{len(plan.trials) - len(result['trials'])} trial(s) were not run.",
        *notes,
        f"Results: {out / METRICS}",
        (out / PAGE).exists() and f"Report:  {out / PAGE}",
    ]
    for line in filter(None, closing):
        console.print(line, soft_wrap=True)


def _fits(table: Table, console: Console) -> bool:
    roomy = console.options.update_width(2 * console.width)
    return not console.is_terminal or console.measure(table, options=roomy).maximum <= console.width


def _leaderboard(
    data: dict[str, Any], trials: list[Trial], names: list[str], across_seeds: list[Record], plan: Plan
) -> Table:
    """A row for each trial, or for each setting where there are several seeds."""
    on_test = names[:1] if any("test_metrics" in trial.record for trial in trials) else []
    table = _table("", "model", *names, *(f"test {name}" for name in on_test), "seconds", numeric_from=2)
    for column in table.columns[2:]:
        column.no_wrap = True

    def cells(record: Record) -> list[str]:
        spreads, test = record.get("metrics_std", {}), record.get("test_metrics", {})
        own = (_number(record["metrics"].get(name), spreads.get(name)) for name in names)
        return [*own, *(_number(test.get(name)) for name in on_test)]

    summary_of = {identifier: summary for summary in across_seeds for identifier in summary["trials"]}
    seconds = {trial.id: trial.record["seconds"] for trial in trials}
    for trial in trials:
        summary = summary_of.get(trial.id, trial.record | {"trials": [trial.id]})
        if trial.has_failed:
            table.add_row("", Text(_label(trial, plan)), "failed")
        elif trial.id == summary["trials"][0]:
            best, total = data["best"] in summary["trials"], sum(seconds[one] for one in summary["trials"])
            row = ("*" if best else "", Text(label_of(trial)), *cells(summary), f"{total:.2f}")
            table.add_row(*row, style="bold" if best else None)
    if "nested" in data:
        table.add_row("", "(picking the best, unbiased)", *cells(data["nested"]))
    if "baseline" in data:
        table.add_row("", "(majority class)", *cells(data["baseline"]), style="dim")
    return table


def _remarks(trials: list[Trial], plan: Plan, leave_out: Sequence[str] = ()) -> Iterator[str]:
    """Each warning and error once, with the trials that it is about."""
    labels: dict[str, list[str]] = defaultdict(list)
    for trial in trials:
        for text in filter(None, (*trial.record["warnings"], trial.record.get("error"))):
            labels[text].append(_label(trial, plan))
    for text, (first, *others) in labels.items():
        if text not in leave_out:
            yield f"{first}{f' and {len(others)} more' if others else ''}: {text}"


def _number(value: float | None, spread: float | None = None) -> str:
    if value is None:
        return "-"
    return (str(value) if isinstance(value, int) else f"{value:.4f}") + (f" ±{spread:.3f}" if spread else "")


def show_plan(plan: Plan, out: Path) -> None:
    console, config = _console(), plan.config
    for stage in plan.stages:
        console.print(_heading(stage.table.name, stage.shape, stage.trials))
        table = _table("trial", "model", "state", "memory", numeric_from=3)
        for trial in stage.trials:
            state = "cached" if trial.is_fitted else "refused" if trial.has_failed else "to run"
            memory = filesize.decimal(trial.memory) if trial.memory else ""
            table.add_row(trial.id, Text(_label(trial, plan)), state, memory)
        console.print(table)
        console.print()
        for line in (*_about_stage(stage, plan), *stage.table.notes, *_remarks(stage.trials, plan)):
            console.print(line, soft_wrap=True)
        console.print()
    cached = sum(trial.is_fitted for trial in plan.trials)
    largest = max(trial.memory for trial in plan.trials if not trial.has_failed)
    console.print(f"{len(plan.trials)} trial(s), {cached} cached in {out}.", soft_wrap=True)
    needed, budget = filesize.decimal(largest), filesize.decimal(config.budget)
    console.print(f"Estimated memory: {needed} for the largest trial, of a budget of {budget}.")
    if config.why_no_gpu:
        console.print(f"It will run on the CPU: {config.why_no_gpu}.")


def _about_stage(stage: Stage, plan: Plan) -> Iterator[str]:
    steps = ", ".join(step.method.name for step in stage.steps) or "no steps"
    if validation := plan.config.validation_for(stage.table.source):
        count = len(next(iter(stage.folds.values())))
        yield f"Validation: {validation.method} with {count} fold(s), each prepared apart ({steps})."
    else:
        yield f"Shared by all trials: the data, read and prepared once ({steps})."
    for need, users in stage.shared_work():
        size, each = f", at size {need.size}" if need.size > 0 else "", " in each fold" if stage.folds else ""
        yield f"Shared by {users} trials{each}: {need.name}{size}."
    for choice in {trial.choice.method.name: trial.choice for trial in stage.trials}.values():
        if isinstance(stage, PreparedStage) and (
            reason := plan.config.task.why_not_applicable(choice.build())
        ):
            yield f"`gpudm apply` will refuse {choice.method.name}: {reason}."
    if isinstance(stage, PreparedStage) and plugins_in(plan.config.document.values):
        yield from saving_obstacles(stage)
    if sum(map(len, stage.batches())) > 1:
        for measure in plan.config.measures:
            if measure.is_batched:
                yield f"Shared by up to {METRIC_BATCH} trials at a time: the pass for the {measure.name}."


def _origin(entry: dict[str, Any]) -> str:
    return f" (adopted from {entry['adopted_from']})" if entry.get("adopted_from") else ""


def show_catalogue(entries: list[dict[str, Any]]) -> None:
    table = _table("name", "kind", "task", "summary")
    for entry in entries:
        table.add_row(
            entry["name"], entry["kind"], ", ".join(entry["tasks"]), Text(entry["summary"] + _origin(entry))
        )
    _console().print(table)


def show_entry(entry: dict[str, Any]) -> None:
    console = _console()
    console.print(f"{entry['name']} ({entry['python']}){_origin(entry)}\n\n{entry['doc']}\n")
    if entry["parameters"]:
        table = _table("parameter", "default", "takes")
        for name, parameter in entry["parameters"].items():
            default = json.dumps(parameter["default"]) if "default" in parameter else "required"
            table.add_row(name, Text(default), Text(parameter["type"]))
        console.print(table)
