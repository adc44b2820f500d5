"""Build the content of metrics.json."""

from collections import defaultdict
from typing import Any

import gpudm
from gpudm.experiment.measures import mean_and_spread
from gpudm.experiment.plan.stages import Plan
from gpudm.experiment.trial import Record, Trial
from gpudm.report.run import FORMAT


def label_of(trial: Trial) -> str:
    """The model, with what the config set for it and swept in its preparation."""
    swept = trial.record.get("prepare", {})
    return " ".join([trial.choice.label, *(f"{name}={value!s:.30}" for name, value in swept.items())])


def results_of(plan: Plan) -> dict[str, Any]:
    """Of the trials finished so far."""
    config, finished = plan.config, [trial for trial in plan.trials if trial.is_finished]
    settings: dict[tuple[str, int], list[Trial]] = defaultdict(list)
    for trial in finished:
        if not trial.has_failed:
            settings[trial.setting].append(trial)
    summaries = [_across_seeds(trials) for trials in settings.values()]
    records = {trial.id: trial.record for trial in finished}
    task, datasets = config.task, []
    for table in plan.tables:
        stages = [stage for stage in plan.stages if stage.table is table]
        own = [record for record in records.values() if record["data"] == table.name]
        setting = task.choose_best(stages, [one for one in summaries if one["data"] == table.name])
        best = setting and task.choose_best(stages, [records[one] for one in setting["trials"]])
        rows, features = stages[0].shape
        about = {"name": table.name, "rows": rows, "features": features, "sha256": table.digest}
        datasets.append(
            about | task.summarise(stages, own) | {"notes": table.notes, "best": best and best["id"]}
        )
    result = {
        "format": FORMAT,
        "gpudm": gpudm.__version__,
        "task": config.task.name,
        "complete": len(finished) == len(plan.trials),
        "data": datasets[0],
        "device_note": f"Ran on the CPU: {config.why_no_gpu}." if config.why_no_gpu else None,
        "best": datasets[0]["best"] if len(datasets) == 1 else None,
        "best_by": config.best_by,
    }
    if limit := config.document.values.get("memory_limit"):
        result["memory_limit"] = limit
    if config.precision != "auto":
        result["precision"] = config.precision
    if len(datasets) > 1:
        result["datasets"] = datasets
    if len(config.seeds) > 1:
        result["across_seeds"] = summaries
    return result | {"trials": list(records.values())}


def _across_seeds(trials: list[Trial]) -> Record:
    """A setting is degenerate if it is so under any seed."""
    first, records = trials[0].record, [trial.record for trial in trials]
    marks = {key: record[key] for record in records for key in ("prepare", "degenerate") if key in record}
    return (
        marks
        | {
            "model": first["model"],
            "params": {name: value for name, value in first["params"].items() if name != "random_state"},
            "data": first["data"],
            "trials": [trial.id for trial in trials],
        }
        | mean_and_spread([record["metrics"] for record in records])
    )
