"""The trials from best to worst: as a file, as a table on the page, and against what was swept."""

import json
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

from gpudm import plots
from gpudm.report.blocks import Block, Cell, Picture, TableBlock, Text, shown
from gpudm.report.run import Record, Run, Setting

_MOST_SWEEPS = 6
_MOST_LINES = 10

Lines = dict[str, list[tuple[Any, float, float]]]


def metric_names(run: Run, records: list[Record]) -> list[str]:
    names = dict.fromkeys(name for record in records for name in record["metrics"])
    return sorted(names, key=lambda name: name != run.selection_metric)


def _params(trial: Record) -> Record:
    return {**trial["params"], **trial.get("prepare", {})}


def _swept(trials: list[Record]) -> dict[str, list[str]]:
    """For each model, the parameters that differ between its trials."""
    seen: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for trial in trials:
        for name, value in _params(trial).items():
            if name != "random_state" or value != trial.get("seed"):
                seen[trial["model"]][name].add(repr(value))
    return {model: [name for name in values if len(values[name]) > 1] for model, values in seen.items()}


def columns_of(runs: list[Run]) -> dict[str, list[Any]]:
    """leaderboard.csv: a row for each trial."""
    rows = []
    for run in runs:
        swept, best = _swept(run.trials), run.best
        for rank, trial in enumerate((trial for _, trials in run.ranked for trial in trials), 1):
            given = {name: _params(trial).get(name) for name in swept.get(trial["model"], [])}
            spreads = trial.get("metrics_std", {}).items()
            about = {
                "data": run.data["name"],
                "rank": rank if run.standing(trial).is_ranked else None,
                "best": trial is best,
                "trial": trial["id"],
                "model": trial["model"],
                "label": run.label(trial),
                "seed": trial.get("seed"),
            }
            how = {key: trial.get(key) for key in ("seconds", "device", "backend", "cached", "status")}
            remarks = (trial.get("error"), *trial["warnings"])
            rows.append(
                [
                    about,
                    {f"param_{name}": _as_text(value) for name, value in given.items()},
                    {name: trial["metrics"][name] for name in metric_names(run, [trial])},
                    {f"{name}_std": value for name, value in spreads if value is not None},
                    {f"test_{name}": value for name, value in trial.get("test_metrics", {}).items()},
                    how | {"remarks": " ".join(filter(None, remarks)) or None},
                ]
            )
    return {
        name: [part.get(name) for part in parts]
        for parts in zip(*rows, strict=True)
        for name in dict.fromkeys(name for part in parts for name in part)
    }


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def metric_cell(record: Record, name: str | None) -> Cell:
    value, spread = record["metrics"].get(name), record.get("metrics_std", {}).get(name)
    text = (
        f"{value:.4f}"
        if isinstance(value, float) and (value == 0 or 1e-3 <= abs(value) < 10)
        else shown(value)
    )
    return Cell(value, text + (f" ±{spread:.3f}" if spread else ""))


def leaderboard(run: Run) -> Iterator[Block]:
    if len(ranked := run.ranked) + ("baseline" in run.data) < 2 or not metric_names(run, run.trials):
        return
    rows = [(run.label(trials[0]), summary, trials) for summary, trials in ranked]
    if "nested" in run.data:
        rows.append(("(picking the best, unbiased)", run.data["nested"], []))
    if "baseline" in run.data:
        rows.append(("(always the commonest class)", {"metrics": {}} | run.data["baseline"], []))
    labels, records, groups = zip(*rows, strict=True)
    names = metric_names(run, list(records))
    table: dict[str, Any] = {"model": labels}
    table |= {name: [metric_cell(record, name) for record in records] for name in names}
    if any("test_metrics" in record for record in records):
        tests = ({"metrics": record.get("test_metrics", {})} for record in records)
        table[f"test {run.selection_metric}"] = [metric_cell(test, run.selection_metric) for test in tests]
    seconds = [sum(trial.get("seconds", 0.0) for trial in trials) for trials in groups]
    table["seconds"] = [Cell(total, f"{total:.3f}") if total else None for total in seconds]
    if any(remarks := [_remark(record) for record in records]):
        table["remark"] = remarks
    table["trial"] = [trials[0]["id"] if trials else None for trials in groups]
    over = "seeds" if "across_seeds" in run.result else "folds"
    has_spread = any(any(record.get("metrics_std", {}).values()) for record in records)
    caption = f"± is the standard deviation over {over}. " * has_spread + "Also in leaderboard.csv."
    yield TableBlock(table, caption, marked=[at for at, trials in enumerate(groups) if run.best in trials])


def _remark(record: Record) -> str | None:
    return "failed" if record.get("status") == "failed" else record.get("degenerate") and "degenerate"


def sweeps(run: Run) -> Iterator[Block]:
    """The metrics that the config lists, or else the main one, against each swept parameter."""
    settings = [one for one in run.ranked if one.summary["metrics"] and not one.summary.get("degenerate")]
    metrics = run.facts.get("asked_metrics") or metric_names(run, [one.summary for one in settings])[:1]
    panels = [(lines, name, metric) for metric in metrics for name, lines in _lines(settings, metric).items()]
    for lines, name, metric in panels[:_MOST_SWEEPS]:
        caption = f"The best {_MOST_LINES} of {len(lines)} lines." if len(lines) > _MOST_LINES else ""
        yield Picture(partial(_draw_sweep, dict(list(lines.items())[:_MOST_LINES]), name, metric), caption)
    if len(panels) > _MOST_SWEEPS:
        yield Text(f"{len(panels) - _MOST_SWEEPS} more sweeps can be drawn from leaderboard.csv.", "note")


def _lines(settings: list[Setting], metric: str) -> dict[str, Lines]:
    """For each swept parameter, a line for each model and each value of its other swept parameters."""
    settings = [one for one in settings if one.summary["metrics"].get(metric) is not None]
    panels: dict[str, Lines] = defaultdict(lambda: defaultdict(list))
    if len({one.summary["metrics"][metric] for one in settings}) < 2:
        return {}
    swept = _swept([trials[0] for _, trials in settings])
    for summary, (trial, *_) in settings:
        params, varied = _params(trial), swept.get(trial["model"], [])
        point = summary["metrics"][metric], summary.get("metrics_std", {}).get(metric) or 0
        for name in varied:
            line = " ".join([trial["model"], *(f"{one}={params.get(one)}" for one in varied if one != name)])
            panels[name][line].append((params.get(name), *point))
    return panels


def _draw_sweep(lines: Lines, parameter: str, metric: str) -> Any:
    return plots.sweep_plot(lines, parameter, metric)
