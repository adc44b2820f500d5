"""The tables and the page of a trial other than the best, from the answers that its run saved."""

from pathlib import Path

from gpudm.backend.memory_guard import guarding
from gpudm.errors import InputError, suggest
from gpudm.experiment.config.document import Document
from gpudm.experiment.plan.device import resolve_for_reading
from gpudm.experiment.plan.stages import make_plan, on_its_device
from gpudm.experiment.store.folder import CONFIG, RunFolder
from gpudm.experiment.store.publish import publish_trial
from gpudm.report.generated_files import locking
from gpudm.report.run import read_runs


def report_trial(path: Path, trial: str) -> tuple[Path, list[str]]:
    """Returns the page and the notes. The data is read again; the best trial and its files stay."""
    runs = read_runs(path)
    succeeded = {one["id"]: run for run in runs for one in run.succeeded}
    if trial not in succeeded:
        raise InputError(f"No trial '{trial}' succeeded in {path}. {suggest(trial, succeeded)}")
    config = resolve_for_reading(Document.open(path / CONFIG))
    folder = RunFolder(path, config)
    with guarding(config.process_limit), folder.explaining_os_errors(), locking(path):
        plan = make_plan(config)
        folder.restore(plan.trials)
        if not any(one.id == trial and one.is_fitted for one in plan.trials):
            raise InputError(
                f"The data, gpudm or the files of trial {trial} have changed since the run. Repeat the run."
            )
        with on_its_device(config):
            return publish_trial(plan, folder, succeeded[trial], trial), folder.files.notes
