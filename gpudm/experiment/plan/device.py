"""`device: auto` reads the data on the host, and looks for a GPU only if the planned work repays one."""

import math
from dataclasses import replace

from gpudm.backend import devices
from gpudm.backend.memory_guard import pause_counting
from gpudm.core import Estimator
from gpudm.core.registry import RegisteredMetric
from gpudm.core.workload import GPU_START_SECONDS, cpu_seconds
from gpudm.experiment.config.choices import ParameterGrid
from gpudm.experiment.config.document import Document
from gpudm.experiment.config.resolve import Config, resolve
from gpudm.experiment.plan.tables import LoadedData, read_data


def is_open_choice(device: object, backend: object) -> bool:
    """Whether the user leaves the device to us, on a machine that may have a GPU."""
    return device in (None, "auto") and backend in (None, "auto") and bool(devices.driver_version())


def on_cpu(document: Document) -> Document:
    return replace(document, values=document.values | {"device": "cpu", "backend": "numpy"})


def resolve_for_reading(document: Document) -> Config:
    """As `resolve`, but a choice that is open stays so, and imports no GPU library."""
    if not is_open_choice(document.values.get("device"), document.values.get("backend")):
        return resolve(document)
    return replace(resolve(on_cpu(document)), document=document, may_move_to_gpu=True)


def read_and_place(config: Config) -> tuple[Config, list[LoadedData]]:
    tables = read_data(config)
    if not config.may_move_to_gpu:
        return config, tables
    if sum(_planned_seconds(config, table) for table in tables) < GPU_START_SECONDS:
        reason = (
            f"the CPU should finish this job within the {GPU_START_SECONDS:g} s that starting a GPU may "
            "take (device: cuda overrides this)"
        )
        return replace(config, why_no_gpu=reason, may_move_to_gpu=False), tables
    pause_counting()  # a GPU's libraries take host memory that the limit is not about
    placed = replace(resolve(config.document), measures=config.measures)
    if placed.streamed != config.streamed:  # the card is smaller than the host
        tables.clear()
        tables = read_data(placed)
    return placed, tables


def _planned_seconds(config: Config, table: LoadedData) -> float:
    n_rows, n_columns = table.shape
    measuring = sum(_metric_seconds(measure.metric, n_rows, n_columns) for measure in config.measures)
    fits = _seconds_of_each(config.models, table)
    # Most steps are far quicker than their estimate, so only the dearest counts.
    fitting = sum(fits) + max(_seconds_of_each(config.prepare, table), default=0.0)
    repeats = len(config.seeds) * math.prod(map(len, config.prepare))
    return float(repeats * (fitting * _fits_per_trial(config, table) + measuring * len(fits)))


def _seconds_of_each(grids: list[ParameterGrid], table: LoadedData) -> list[float]:
    return [
        choice.build().seconds_off_gpu(*table.shape, table.shape[0])
        for grid in grids
        if isinstance(grid.method.estimator, type) and issubclass(grid.method.estimator, Estimator)
        for choice in grid.choices()
    ]


def _metric_seconds(metric: RegisteredMetric, n_rows: int, n_columns: int) -> float:
    if {"features", "fitted_on"}.isdisjoint(metric.inputs):
        return 0.0
    compares_pairs = "metric" in metric.options or not metric.streams
    return cpu_seconds(n_rows, n_columns, n_rows if compares_pairs else 0)


def _fits_per_trial(config: Config, table: LoadedData) -> int:
    if (validation := config.validation_for(table.source)) is None:
        return 1
    counts = [validation.params[key] for key in ("n_splits", "n_repeats") if key in validation.params]
    splits = math.prod(counts) if counts else table.shape[0]  # leave-one-out has no count
    return int(1 + splits * (1 + splits if validation.nested else 1))
