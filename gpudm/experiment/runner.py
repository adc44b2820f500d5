"""Run a config: plan it, skip what its folder already holds, and keep each trial as it finishes."""

import tempfile
import time
import warnings
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from gpudm.backend.memory_guard import guarding
from gpudm.backend.progress import Progress
from gpudm.data.source import MemoryTable
from gpudm.errors import DeviceLostError, GpudmWarning, InputError
from gpudm.experiment.config.document import Document
from gpudm.experiment.config.resolve import Config
from gpudm.experiment.execution import StageRun
from gpudm.experiment.plan.device import resolve_for_reading
from gpudm.experiment.plan.stages import Plan, PreparedStage, make_plan, on_its_device
from gpudm.experiment.result import Result
from gpudm.experiment.store.folder import RunFolder
from gpudm.experiment.store.publish import publish
from gpudm.experiment.store.recorder import FailedFastError, OnProgress, TrialRecorder
from gpudm.experiment.store.results import results_of
from gpudm.report.run import read_runs

# Carries out a plan's unfinished trials.
Engine = Callable[[Plan, TrialRecorder], None]


def run(
    config: str | PathLike[str] | Mapping[str, Any],
    out: str | PathLike[str] | None = None,
    *,
    force: bool = False,
    fail_fast: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Result:
    """Run a config file, or the same keys as a dictionary.

    Parameters
    ----------
    config : path or dict
        In a dictionary, `data` may be a pandas, Polars or Arrow table, or `{"frame": table, ...}`.
    out : path, optional
        The run folder. By default a file's is results/<its name>/, and a dictionary's is temporary.
    force : bool, default=False
        Compute again the trials that the folder already holds.
    fail_fast : bool, default=False
        Stop at the first failed trial.
    workers : int, optional
        Start so many Dask workers on this machine.
    scheduler : str, optional
        The address of a Dask cluster to join.

    Returns
    -------
    Result
        The dictionary that metrics.json holds, with `.tables` and `.apply(table)`.

    Raises
    ------
    gpudm.errors.InputError
        For a bad config or bad data.
    """
    document = Document.open(config)
    with ExitStack() as cleanup:
        is_kept = bool(document.path) or out is not None
        if document.path:
            out = output_folder(document.path, out)
        elif out is None:
            out = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="gpudm-"))
        with prepared_run(document, out, workers, scheduler) as (plan, folder, engine):
            values = execute(plan, folder, engine, force=force, fail_fast=fail_fast, publishes=is_kept)
        later = None if is_kept else partial(_publish_later, document.portable(), folder.path, folder.seconds)
        frames = {
            (position, is_test): table
            for position, source in enumerate(plan.config.sources.values(), 1)
            for is_test, table in ((False, source.frame), (True, source.test))
            if isinstance(table, MemoryTable)
        }
        result = Result(values, folder.path, frames, later)
        weakref.finalize(result, cleanup.pop_all().close)
    _warn_of(folder)
    return result


def _warn_of(folder: RunFolder) -> None:
    for note in folder.files.notes:
        warnings.warn(note, GpudmWarning, stacklevel=3)


def _publish_later(document: Document, path: Path, seconds: dict[str, float]) -> None:
    """The data is read again, so that a result holds none of it, and only who asks pays for the report."""
    values = read_runs(path)[0].result
    with prepared_run(document, path, None, None) as (plan, folder, _):
        if not {trial["id"] for trial in values["trials"]} <= {trial.id for trial in plan.trials}:
            raise InputError(
                "The data or a method's code has changed since this run, so its tables cannot be made. "
                "Repeat it; with `out` they are written at once."
            )
        folder.restore(plan.trials)
        folder.seconds.update(seconds)
        with on_its_device(plan.config):
            publish(plan, folder, values)
    _warn_of(folder)


def output_folder(config: Path, out: str | PathLike[str] | None) -> Path:
    return Path("results", config.stem) if out is None else Path(out)


def plan_for(config: Config, out: Path) -> tuple[Plan, RunFolder]:
    folder = RunFolder(out, config)
    folder.check_usable()
    start, plan = time.perf_counter(), make_plan(config)
    folder.seconds["Reading and preparing the data"] = time.perf_counter() - start
    return plan, folder


@contextmanager
def prepared_run(
    document: Document, out: str | PathLike[str], workers: int | None, scheduler: str | None
) -> Iterator[tuple[Plan, RunFolder, Engine]]:
    """Nothing is written yet. A cluster that is started here ends with the block."""
    if workers is None and scheduler is None:
        config = resolve_for_reading(document)
        with guarding(config.process_limit):
            yield *plan_for(config, Path(out)), _in_this_process
        return
    from gpudm.experiment.distributed.cluster import client_config, cluster_for
    from gpudm.experiment.distributed.dispatch import ClusterRun

    with cluster_for(document, workers, scheduler) as cluster, guarding(None):
        worker_infos = cluster.describe_workers(document)
        plan, folder = plan_for(client_config(document, worker_infos), Path(out))
        yield plan, folder, lambda plan, recorder: ClusterRun(cluster, worker_infos, plan, recorder).run()


def _in_this_process(plan: Plan, recorder: TrialRecorder) -> None:
    for stage in plan.stages:
        StageRun(stage, plan.config, recorder).run()


def execute(
    plan: Plan,
    folder: RunFolder,
    engine: Engine = _in_this_process,
    *,
    force: bool = False,
    fail_fast: bool = False,
    progress: OnProgress = lambda *_: None,
    publishes: bool = True,
) -> dict[str, Any]:
    with folder.locked():
        start = time.perf_counter()
        if not force:
            folder.restore(plan.trials)
            for stage in plan.stages:
                if isinstance(stage, PreparedStage):
                    folder.refresh_models(stage)
        recorder = TrialRecorder(plan, folder, fail_fast, progress)
        try:
            with on_its_device(plan.config), suppress(FailedFastError), recorder.trials_left:
                engine(plan, recorder)
        except (KeyboardInterrupt, DeviceLostError):
            if recorder.has_results:
                folder.write_results(results_of(plan))
            raise
        result = results_of(plan)
        folder.write_results(result)
        folder.seconds.update(_seconds_by_stage(result, time.perf_counter() - start))
        if publishes:
            with on_its_device(plan.config), Progress(name="writing the tables and the report"):
                publish(plan, folder, result)
    return result


def _seconds_by_stage(result: dict[str, Any], total: float) -> dict[str, float]:
    fresh = [trial for trial in result["trials"] if not trial["cached"]]
    fitting, in_trials = (sum(trial.get(key, 0.0) for trial in fresh) for key in ("fit_seconds", "seconds"))
    return {
        "Fitting": fitting,
        "Measuring": in_trials - fitting,
        "Preparing folds, saving models": max(total - in_trials, 0.0),
    }
