"""Answer for new rows with a model that a run saved."""

import json
from contextlib import nullcontext
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from gpudm.backend import HOST, Array, Placement
from gpudm.backend.devices import choose_placement
from gpudm.backend.memory import budget
from gpudm.core.parameters import check_parameters
from gpudm.data import Dataset, Source, load_like
from gpudm.errors import CellError, InputError, suggest
from gpudm.experiment.apply.drift import drift_notes
from gpudm.experiment.apply.output import check_destination, write_table
from gpudm.experiment.config.resolve import bytes_in
from gpudm.experiment.plan.streaming import must_stream, streaming_note
from gpudm.experiment.plan.tables import raw_features, streaming_within
from gpudm.experiment.store.models import UNFINISHED, SavedModel, load_model, model_path
from gpudm.experiment.task import TASKS
from gpudm.experiment.trial import recording_warnings


class Applied(NamedTuple):
    trial: str
    rows: int
    notes: list[str]


def apply(
    run: str | PathLike[str],
    data: str | PathLike[str],
    out: str | PathLike[str],
    trial: str | None = None,
    device: str = "auto",
    backend: str = "auto",
    memory_limit: str | None = None,
    **reading: Any,
) -> Applied:
    """Write each row's id and answer to `out`, by the run's best model or that of `trial`.

    `data` is read as the training file was, unless `reading` sets a key of `data:`, such as `encoding`.
    A large npy or Parquet file is streamed within `memory_limit`, which by default is the run's.
    """
    run, data, out = Path(run), Path(data), Path(out)
    check_destination(out, data)
    trial = _choose_trial(run, trial)
    place = choose_placement(device, backend)[0]
    limit = memory_limit or _limit_of(run)
    n_bytes = bytes_in(limit) if limit else min(budget(place), budget(HOST))
    is_streamed = must_stream(Source(path=str(data)), n_bytes)
    is_model_large = any(4 * path.stat().st_size > n_bytes for path in run.glob("arrays/*.npy"))
    with place.activate(), streaming_within(n_bytes) if is_streamed or is_model_large else nullcontext():
        saved = load_model(run, trial, place)
        if reason := TASKS[saved.task].why_not_applicable(saved.model):
            raise InputError(
                f"Trial {trial} cannot be applied: {reason}. Choose another with --trial, or run the config "
                "on the old and new rows together."
            )
        changed = {key: value for key, value in reading.items() if value is not None}
        source = replace(saved.source, path=str(data), **changed)
        check_parameters(source)
        dataset = load_like(source, saved.layout)
        warned: list[str] = []
        with recording_warnings(warned):
            answers = _answer(saved, dataset, place)
    gaps = dataset.gap_notes(saved.preparation.filled(in_training=False))
    notes = [*dataset.notes, *gaps, *warned, *drift_notes(saved.profile, dataset)]
    if is_streamed:
        notes.insert(0, streaming_note(dataset.features.nbytes, n_bytes))
    rows = len(dataset.features)
    if dataset.ids is None:
        ids = {"row": dataset.row_numbers}
    else:
        ids = {"id" if str(source.id) in ("", *answers) else str(source.id): dataset.ids}
    return Applied(trial, rows, notes + write_table(out, ids | answers))


def _limit_of(run: Path) -> str | None:
    limit = _results(run).get("memory_limit")
    return limit if isinstance(limit, str) else None


def _choose_trial(run: Path, asked: str | None) -> str:
    saved = sorted(path.parent.name for path in run.glob(str(model_path(Path(), "*"))))
    if not saved:
        task = TASKS.get(str(_results(run).get("task")))
        no_run = f"{run} holds no saved model. Name a folder that `gpudm run` wrote."
        raise InputError(task.why_no_model(run) if task else no_run)
    chosen = asked or _best(run, saved)
    if chosen is None:
        raise InputError(f"No trial in {run} is marked best. Name one with --trial. {suggest('', saved)}")
    if chosen not in saved:
        raise InputError(f"{run} has no model for trial '{chosen}'. {suggest(chosen, saved)}")
    return chosen


def _results(run: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((run / "metrics.json").read_bytes()))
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


def _answer(saved: SavedModel, dataset: Dataset, place: Placement) -> dict[str, Array]:
    try:
        features = saved.preparation.transform(raw_features(dataset, place))
        return TASKS[saved.task].apply(saved, dataset, features)
    except CellError as error:
        raise dataset.name_the_cell(error) from None
