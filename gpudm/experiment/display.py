"""What the terminal shows. Users' text is always passed as plain text, never as markup."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rich import box, progress
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from gpudm.experiment.config import Choice, Config
from gpudm.experiment.runner import Progress


def _console(stderr: bool = False) -> Console:
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not console.is_terminal:  # a log file has no edge to wrap at
        console.width = 400
    return console


def _table(*headers: str, numeric_from: int = 99) -> Table:
    columns = (
        Column(name, justify="right" if at >= numeric_from else "left", overflow="fold")
        for at, name in enumerate(headers)
    )
    return Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)


def _settings(params: dict[str, Any], names: tuple[str, ...]) -> str:
    return " ".join(f"{name}={params[name]!s:.30}" for name in names)


@contextmanager
def showing_progress() -> Iterator[Progress]:
    """A bar on a terminal, and a line for each trial in a log."""
    console = _console(stderr=True)
    columns = (
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        job = bar.add_task("reading the data", total=None)

        def update(done: int, total: int, model: Choice) -> None:
            words = f"{model.method.name} {_settings(model.params, model.given)}".strip()
            bar.update(job, description=words, completed=done, total=total)
            if not console.is_terminal:
                console.print(f"[{done + 1}/{total}] {words}")

        yield update


def show_result(result: dict[str, Any], config: Config, out: Path) -> None:
    console, data, trials = _console(), result["data"], result["trials"]
    where = f"{trials[0]['backend']} on {trials[0]['device']}"
    console.print(f"{data['name']}: {data['rows']:,} rows, {data['features']:,} features; {where}\n")
    names = [metric.name for metric in config.metrics] or list(
        dict.fromkeys(name for trial in trials for name in trial["metrics"])
    )
    table = _table("", "model", *names, "seconds", numeric_from=2)
    remarks = [note for note in (*data["notes"], result["device_note"]) if note]
    for trial in trials:
        given = (
            name for model in config.models if model.method.name == trial["model"] for name in model.given
        )
        label = f"{trial['model']} {_settings(trial['params'], tuple(dict.fromkeys(given)))}".strip()
        values = [
            "failed" if trial["status"] == "failed" else _number(trial["metrics"].get(name)) for name in names
        ]
        best = trial["id"] == result["best"]
        table.add_row(
            "*" if best else "",
            Text(label),
            *values,
            f"{trial['seconds']:.2f}",
            style="bold" if best else None,
        )
        remarks += [f"{label}: {text}" for text in (*trial["warnings"], trial.get("error")) if text]
    console.print(table)
    console.print()
    if result["best"]:
        remarks.insert(0, f"* best by {config.metrics[0].name}: {result['best']}")
    for line in (*remarks, f"Results: {out / 'metrics.json'}"):
        console.print(line, soft_wrap=True)


def _number(value: float | None) -> str:
    return "-" if value is None else str(value) if isinstance(value, int) else f"{value:.4f}"


def show_catalogue(entries: list[dict[str, Any]]) -> None:
    table = _table("name", "kind", "task", "summary")
    for entry in entries:
        table.add_row(entry["name"], entry["kind"], ", ".join(entry["tasks"]), Text(entry["summary"]))
    _console().print(table)


def show_entry(entry: dict[str, Any]) -> None:
    console = _console()
    console.print(f"{entry['name']} ({entry['python']})\n\n{entry['doc']}\n")
    if "parameters" in entry:
        table = _table("parameter", "default", "takes")
        for name, parameter in entry["parameters"].items():
            default = json.dumps(parameter["default"]) if "default" in parameter else "required"
            table.add_row(name, Text(default), Text(parameter["type"]))
        console.print(table)
