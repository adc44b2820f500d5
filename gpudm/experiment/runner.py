"""Run a config: read and prepare the data once, run every trial, write the results."""

import hashlib
from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

import gpudm
from gpudm.backend import Array, Placement
from gpudm.backend.devices import choose_placement
from gpudm.core.inputs import as_rows
from gpudm.data import Dataset, load
from gpudm.errors import CellError, InputError
from gpudm.experiment import folder
from gpudm.experiment.config import Choice, Config, resolve
from gpudm.experiment.document import Document
from gpudm.experiment.trial import recording_warnings, run_trial, trial_id

# Told (trials done, trials in all, the model about to start).
Progress = Callable[[int, int, Choice], None]


def run(
    config: str | PathLike[str] | Mapping[str, Any], out: str | PathLike[str] | None = None
) -> dict[str, Any]:
    """Run a config file, or the same keys as a dictionary, and return what metrics.json holds.

    Results go to `out`; by default a file's go to results/<its name>/, and a dictionary's nowhere.
    Raises `gpudm.errors.InputError` for a bad config or bad data.
    """
    document = Document.open(config)
    return execute(resolve(document), output_folder(document, out))


def output_folder(document: Document, out: str | PathLike[str] | None) -> Path | None:
    if out is not None:
        return Path(out)
    return Path("results", document.path.stem) if document.path else None


def execute(config: Config, out: Path | None, progress: Progress = lambda *_: None) -> dict[str, Any]:
    if out is not None:
        folder.check_usable(out)
    with config.document.at("device"):
        place, why_no_gpu = choose_placement(config.device, config.backend)
    with config.document.at("data"):
        dataset = load(config.data)
        inputs = {} if dataset.target is None else config.task.read_target(dataset, config.data)
    digest = _digest(dataset.features, *inputs.values())
    context = [digest, config.resolved()["prepare"], config.seed, gpudm.__version__]
    models = {trial_id(model, context): model for model in config.models}

    trials: list[dict[str, Any]] = []
    with place.activate():
        with recording_warnings(dataset.notes):
            inputs["features"] = _prepare(config, dataset, place)
        for model in models.values():
            with config.document.at(*model.path):
                model.build().check_shape(*inputs["features"].shape)
        for identifier, model in models.items():
            progress(len(trials), len(models), model)
            trials.append(run_trial(identifier, model, config, inputs, place))
    if all("error" in trial and "traceback" not in trial for trial in trials):  # the input suits no model
        with config.document.at(*config.models[0].path):
            raise InputError(trials[0]["error"])

    rows, features = inputs["features"].shape
    result = {
        "format": folder.FORMAT,
        "gpudm": gpudm.__version__,
        "task": config.task.name,
        "data": {
            "name": dataset.name,
            "rows": rows,
            "features": features,
            "sha256": digest,
            "notes": dataset.notes,
        },
        "device_note": f"Ran on the CPU: {why_no_gpu}." if why_no_gpu else None,
        "best": _best(config, trials),
        "trials": trials,
    }
    if out is not None:
        folder.write(out, result, config.resolved())
    return result


def _digest(*arrays: Array) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(f"{array.dtype}{array.shape}".encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def _prepare(config: Config, dataset: Dataset, place: Placement) -> Array:
    features = place.put(dataset.features)
    try:
        for step in config.prepare:
            features = step.build().fit_transform(features)
        as_rows(features)
    except CellError as error:
        missing = np.isnan(error.value)
        found, remedy = (
            ("is missing (NaN)", "Fill it in, or put `impute` first under `prepare`.")
            if missing
            else (f"is {error.value}", "Replace it.")
        )
        column = dataset.feature_names[error.column]
        raise InputError(
            f"{dataset.name}, data row {error.row + 1}, column '{column}': the value {found}. {remedy}"
        ) from None
    for name, count in zip(dataset.feature_names, np.isnan(dataset.features).sum(axis=0), strict=True):
        if count:
            dataset.notes.append(f"Column '{name}': {count} missing value(s) were filled in.")
    return features


def _best(config: Config, trials: list[dict[str, Any]]) -> str | None:
    """The first metric decides, and among equals the earlier trial."""
    if not config.metrics:
        return None
    metric = config.metrics[0]
    scored = [trial for trial in trials if trial["metrics"].get(metric.name) is not None]
    choose = max if metric.higher_is_better else min
    return str(choose(scored, key=lambda trial: trial["metrics"][metric.name])["id"]) if scored else None
