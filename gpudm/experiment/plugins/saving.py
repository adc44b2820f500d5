"""Whether a user's method can be saved, which only a fitted one shows."""

import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gpudm.backend import to_host
from gpudm.core import ArrayRows, Rows
from gpudm.core.rows import sample_of
from gpudm.core.saving import Packer
from gpudm.experiment.config.choices import Choice
from gpudm.experiment.plan.stages import PreparedStage
from gpudm.experiment.plugins.versions import plugins_in
from gpudm.experiment.trial import Trial

_SAMPLE_ROWS = 300


def saving_obstacles(stage: PreparedStage) -> Iterator[str]:
    """For `gpudm check`. Each such model is fitted once, on a few rows."""
    if reason := _why_not_saved(stage.preparation):
        yield f"These steps cannot be saved, so `gpudm apply` will refuse their trials. {reason}"
    for name, trial in {one.choice.method.name: one for one in stage.trials if not one.has_failed}.items():
        if plugins_in([name, trial.choice.params]):
            try:
                reason = _why_not_saved(_fitted_on_sample(stage, trial.choice))
            except Exception as error:
                yield f"Whether {name} can be saved is unknown: a fit on a few rows failed ({error!s:.200})."
                continue
            if reason:
                yield f"{name} runs, but cannot be saved, so `gpudm apply` will refuse it. {reason}"


def _fitted_on_sample(stage: PreparedStage, choice: Choice) -> object:
    training, place = stage.training, stage.config.place
    rows = training.features if isinstance(training.features, Rows) else ArrayRows(training.features)
    chosen = sample_of(rows.shape[0], _SAMPLE_ROWS)
    labels = None if training.labels is None else to_host(training.labels)
    if labels is not None:  # a rare class must not be missed
        chosen = np.union1d(chosen, np.unique(labels, return_index=True)[1])
    sample = training._replace(
        features=rows.take(rows.place.put(chosen)),
        labels=None if labels is None else labels[chosen],
        members=None,
    )
    with warnings.catch_warnings(action="ignore"), place.activate():
        return Trial(choice, 0, ("", 0), {}).fit(place, sample)


def _why_not_saved(fitted: object) -> str | None:
    with tempfile.TemporaryDirectory() as folder:
        try:
            Packer(Path(folder)).pack(fitted)
        except TypeError as error:
            return f"{error} Models are saved as plain data, never by pickle."
    return None
