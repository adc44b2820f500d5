"""What metrics.json holds."""

from collections import defaultdict
from typing import Any

import gpudm
from gpudm.experiment.measures import Measure, mean_and_spread
from gpudm.experiment.plan.stages import Plan, Stage
from gpudm.experiment.plan.tables import Table
from gpudm.experiment.tasks.classify.nested import nested_score
from gpudm.experiment.trial import Record, Trial, recording_warnings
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
    datasets = []
    for table in plan.tables:
        stages = [stage for stage in plan.stages if stage.table is table]
        setting = _best(config.measures, [summary for summary in summaries if summary["data"] == table.name])
        best = setting and _best(config.measures, [records[identifier] for identifier in setting["trials"]])
        datasets.append(_about(table, stages) | {"best": best and best["id"]})
        if nested := nested_score(
            config.measures, [one for one in records.values() if one["data"] == table.name]
        ):
            datasets[-1]["nested"] = nested
    result = {
        "format": FORMAT,
        "gpudm": gpudm.__version__,
        "task": config.task.name,
        "complete": len(finished) == len(plan.trials),
        "data": datasets[0],
        "device_note": f"Ran on the CPU: {config.why_no_gpu}." if config.why_no_gpu else None,
        "best": datasets[0]["best"] if len(datasets) == 1 else None,
        "best_by": next(
            (
                {"metric": one.name, "higher_is_better": one.metric.higher_is_better}
                for one in config.measures
            ),
            None,
        ),
    }
    if limit := config.document.values.get("memory_limit"):
        result["memory_limit"] = limit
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


def _best(measures: list[Measure], records: list[Record]) -> Record | None:
    """The first metric decides, and among equals the earlier record."""
    if not measures:
        return None
    name, choose = measures[0].name, max if measures[0].metric.higher_is_better else min
    scored = [
        record for record in records if record["metrics"].get(name) is not None and "degenerate" not in record
    ]
    return choose(scored, key=lambda record: record["metrics"][name]) if scored else None


def _about(table: Table, stages: list[Stage]) -> dict[str, Any]:
    rows, features = stages[0].shape
    about = {"name": table.name, "rows": rows, "features": features, "sha256": table.digest}
    if classes := stages[0].classes:
        about["classes"] = classes.names.tolist()
        about["baseline"] = {"model": "majority_class"} | _baseline(stages)
    return about | {"notes": table.dataset.notes}


def _baseline(stages: list[Stage]) -> dict[str, Any]:
    """Always answering the training rows' commonest class, on the first seed's folds."""
    stage, test = stages[0], stages[0].table.dataset.test
    assert stage.classes is not None
    baseline: dict[str, Any] = {}
    with recording_warnings([]):  # that it never predicts the other classes is no news
        if stage.folds:
            folds = next(iter(stage.folds.values()))
            baseline = folds.summary(folds.baseline)
        if test is not None:
            guesses = stage.classes.guess_majority(
                stage.classes.counts(), stage.classes.codes_of(test.target)
            )
            values = stage.classes.measure(guesses)
            baseline |= {"test_metrics": values} if stage.folds else mean_and_spread([values])
    return baseline
