"""Record each trial's results as they come, in the run folder if there is one."""

from collections.abc import Callable
from typing import Any

from gpudm.backend import Array
from gpudm.backend.progress import Progress
from gpudm.experiment.plan.stages import Plan, PreparedStage, Stage
from gpudm.experiment.store.folder import RunFolder, TrialFiles
from gpudm.experiment.trial import Trial

# Told (trials finished, trials in all, the trial at work, in which fold).
OnProgress = Callable[[int, int, Trial, str], None]


class FailedFastError(Exception):
    """Ends a run at its first failed trial."""


class TrialRecorder:
    def __init__(self, plan: Plan, folder: RunFolder, fail_fast: bool, progress: OnProgress) -> None:
        self.folder, self._fail_fast, self._progress = folder, fail_fast, progress
        self._total = len(plan.trials)
        self._done = sum(trial.is_fitted for trial in plan.trials)
        self.has_results = False
        self.trials_left = Progress(self._total - self._done, "trial")

    def started(self, trial: Trial, where: str = "", fold: int | None = None) -> None:
        """`where` puts the fold into words."""
        self._progress(self._done, self._total, trial, where)

    def fitted(self, trial: Trial, stage: Stage, model: Any, outputs: dict[str, Array]) -> None:
        """With its answers for each row on disk, the fit need not be repeated for the metrics to come."""
        if model is not None:
            if isinstance(stage, PreparedStage):
                self.folder.save_model(trial, stage, model)
            self.folder.save_outputs(trial, outputs, model)
        self._count_as_fitted(trial, has_files=model is not None)

    def fitted_elsewhere(self, trial: Trial, files: TrialFiles | None) -> None:
        if files:
            self.folder.save_files(trial, files)
        self._count_as_fitted(trial, has_files=files is not None)

    def _count_as_fitted(self, trial: Trial, has_files: bool) -> None:
        folder = self.folder
        if has_files and any(measure.is_batched for measure in folder.config.measures):
            folder.save_record(trial, is_whole=False)
        trial.is_fitted = True
        self._done += 1
        self.trials_left.advance()

    def finished(self, trial: Trial) -> None:
        if not trial.has_failed:
            self.folder.save_record(trial)
        if not trial.is_fitted:
            self._count_as_fitted(trial, has_files=False)
        trial.is_finished = self.has_results = True
        if trial.has_failed and self._fail_fast:
            raise FailedFastError
