"""Run one trial and write down what happened."""

import hashlib
import json
import math
import time
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from gpudm.backend import Array, Placement
from gpudm.core.registry import Metric
from gpudm.errors import GpudmWarning, InputError, UndefinedMetricError
from gpudm.experiment.config import Choice, Config


def trial_id(model: Choice, context: Any) -> str:
    """The same model, parameters and `context` (all else that shapes a result) give the same id."""
    text = json.dumps([model.method.name, model.params, context], sort_keys=True, default=str)
    return f"{model.method.name}-{hashlib.sha256(text.encode()).hexdigest()[:10]}"


@contextmanager
def recording_warnings(into: list[str]) -> Iterator[None]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", GpudmWarning)
        try:
            yield
        finally:
            into += [
                text for text in dict.fromkeys(str(warning.message) for warning in caught) if text not in into
            ]


def run_trial(
    identifier: str, model: Choice, config: Config, inputs: dict[str, Array], place: Placement
) -> dict[str, Any]:
    """A trial's entry in metrics.json. A failure is recorded, so that the other trials can go on."""
    record: dict[str, Any] = {
        "id": identifier,
        "model": model.method.name,
        "params": model.params,
        "status": "ok",
        "cached": False,
        "device": place.device,
        "backend": place.backend,
        "seconds": 0.0,
        "metrics": {},
        "warnings": [],
    }
    start = time.perf_counter()
    try:
        with recording_warnings(record["warnings"]):
            fitted = model.build().fit(inputs["features"])
            place.synchronize()
            record["fit_seconds"] = round(time.perf_counter() - start, 6)
            outputs, figures = config.task.outputs(fitted)
            record["metrics"] = {
                metric.name: _measure(metric, inputs | outputs) for metric in config.metrics
            } | figures
    except InputError as error:
        record |= {"status": "failed", "error": str(error)}
    except Exception as error:
        record |= {
            "status": "failed",
            "error": f"{type(error).__name__}: {error}",
            "traceback": traceback.format_exc(),
        }
    record["seconds"] = round(time.perf_counter() - start, 6)
    return record


def _measure(metric: Metric, available: dict[str, Array]) -> float | None:
    try:
        value = metric.function(*(available[name] for name in metric.inputs))
        if not math.isfinite(value):
            raise UndefinedMetricError(f"It came out as {value}.")
    except UndefinedMetricError as error:
        warnings.warn(f"{metric.name} is undefined. {error}", GpudmWarning, stacklevel=2)
        return None
    return value
