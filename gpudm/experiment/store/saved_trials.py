"""Which of a folder's saved models answers for new rows."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from gpudm.backend import HOST, Placement
from gpudm.errors import InputError, suggest
from gpudm.experiment.store.models import UNFINISHED, SavedModel, load_model, model_path
from gpudm.experiment.task import TASKS
from gpudm.report.run import METRICS


def load_applicable(run: Path, trial: str, place: Placement = HOST) -> SavedModel:
    saved = load_model(run, trial, place)
    if reason := TASKS[saved.task].why_not_applicable(saved.model):
        raise InputError(
            f"Trial {trial} cannot be applied: {reason}. Choose another with --trial, or run the config "
            "on the old and new rows together."
        )
    return saved


def memory_limit_of(run: Path) -> str | None:
    limit = _results(run).get("memory_limit")
    return limit if isinstance(limit, str) else None


def choose_trial(run: Path, asked: str | None) -> str:
    saved = sorted(path.parent.name for path in run.glob(str(model_path(Path(), "*"))))
    results = _results(run)
    if (wanted := asked or results.get("best")) not in saved:
        _explain_unsaved(wanted, results, saved)
    if not saved:
        task = TASKS.get(str(results.get("task")))
        no_run = f"{run} holds no saved model. Name a folder that `gpudm run` wrote."
        raise InputError(task.why_no_model(run) if task else no_run)
    chosen = asked or _best(run, saved)
    if chosen is None:
        raise InputError(f"No trial in {run} is marked best. Name one with --trial. {suggest('', saved)}")
    if chosen not in saved:
        raise InputError(f"{run} has no model for trial '{chosen}'. {suggest(chosen, saved)}")
    return chosen


def _explain_unsaved(trial_id: Any, results: dict[str, Any], saved: list[str]) -> None:
    with suppress(LookupError, TypeError, AttributeError):  # of a damaged file
        for trial in (one for one in results["trials"] if one["id"] == trial_id and "unsaved" in one):
            others = f" Name another with --trial. {suggest('', saved)}" if saved else ""
            raise InputError(f"Trial {trial_id}: {trial['unsaved']}{others}")


def _results(run: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((run / METRICS).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def _best(run: Path, saved: list[str]) -> str | None:
    """Of the latest run. The folder may also hold models of earlier data."""
    try:
        result = _results(run)
        is_complete, best = result["complete"], result["best"]
        trials = [trial["id"] for trial in result["trials"] if trial["status"] == "ok"]
    except (LookupError, TypeError):
        is_complete, best, trials = True, None, saved
    if not is_complete or (run / UNFINISHED).exists():
        raise InputError(
            f"The latest run in {run} has not finished, so no trial is known to be the best. Repeat the run, "
            f"or name a trial with --trial; some may be of earlier data. {suggest('', saved)}"
        )
    chosen = best or (trials[0] if len(trials) == 1 else None)
    return chosen if isinstance(chosen, str) else None
