"""A metric as a config asks for it, taken on one fit and averaged over folds or seeds."""

import math
import statistics
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from gpudm.backend.progress import Progress
from gpudm.core.registry import RegisteredMetric
from gpudm.core.streaming import in_memory
from gpudm.errors import GpudmWarning, UndefinedMetricError
from gpudm.metrics.separation import STREAMED_DISTANCES
from gpudm.proximity import is_geographic, wants_categories

Values: TypeAlias = dict[str, float | None]

# The input `model` is the fitted model, and `model.bic` is that attribute of it.
_OF_MODEL = "model."


class MetricWithTables(float):
    """A metric's value, with the tables behind it as JSON values."""

    tables: dict[str, dict[str, list[Any]]]


def strict_json(value: Any) -> Any:
    """With lists for arrays, and None for a number that is not finite."""
    if isinstance(value, np.ndarray | np.generic):
        is_clean = value.dtype.kind in "biuU" or (value.dtype.kind == "f" and np.isfinite(value).all())
        return value.tolist() if is_clean else strict_json(value.tolist())
    if isinstance(value, dict):
        return {key: strict_json(one) for key, one in value.items()}
    if isinstance(value, list | tuple):
        return [strict_json(one) for one in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _plain(value: Any) -> float:
    if not hasattr(value, "findings"):
        return float(value)
    detailed = MetricWithTables(value)
    detailed.tables = strict_json(value.findings())
    return detailed


@dataclass(frozen=True)
class MetricSpec:
    metric: RegisteredMetric
    params: dict[str, Any]  # those that differ from their defaults
    asked: bool  # named by the config, rather than a default

    @property
    def name(self) -> str:
        return self.metric.name

    @property
    def is_batched(self) -> bool:
        return self.metric.together is not None and not self.params

    @property
    def can_stream(self) -> bool:
        """Whether it does without the whole table."""
        if wants_categories(proximity := self.params.get("metric", "euclidean")):
            return False
        is_on_table = not {"features", "fitted_on"}.isdisjoint(self.metric.inputs)
        streams = self.metric.streams and proximity in STREAMED_DISTANCES
        return not is_on_table or streams or self.params.get("sample_size") is not None

    @property
    def varying_input(self) -> str:
        """Of a metric taken together, the one input that differs between fits."""
        return self.metric.inputs[-1]

    def compute_batch(self, common: dict[str, Any], own: list[Any]) -> list[float]:
        assert self.metric.together is not None
        with Progress(name=self.name):
            return self.metric.together(*(common[name] for name in self.metric.inputs[:-1]), own)

    def resolved(self) -> Any:
        return {self.name: self.params} if self.params else self.name

    def compute(self, inputs: dict[str, Any], model: Any = None, where: str = "") -> Values:
        """Nothing where a default metric does not apply to the model; None where it is undefined."""
        of_model = {
            name: getattr(model, name.removeprefix(_OF_MODEL), None)
            for name in self.metric.inputs
            if name.startswith(_OF_MODEL)
        }
        of_model |= {"model": model} if "model" in self.metric.inputs else {}
        try:
            if any(found is None for found in of_model.values()):
                if not self.asked:
                    return {}
                raise UndefinedMetricError("This model does not report it.")
            if (
                inputs.get("metric") == "precomputed"
                and "features" in self.metric.inputs
                and "metric" not in self.metric.options
            ):
                if not self.asked:
                    return {}
                raise UndefinedMetricError("It needs the rows themselves, not their distances.")
            proximity = self.params.get("metric", "euclidean")
            if wants_categories(proximity) or is_geographic(proximity):
                inputs = inputs | inputs["uncoded"]()
            if not self.can_stream:
                inputs = inputs | {
                    name: in_memory(inputs[name]) for name in self.metric.inputs if name in inputs
                }
            with Progress(name=self.name):
                value = self.metric.measure(inputs | of_model, **self.params)
            if hasattr(value, "_asdict"):
                return {f"{self.name}_{part}": float(count) for part, count in value._asdict().items()}
            if not math.isfinite(value):
                raise UndefinedMetricError(f"It came out as {value}.")
        except UndefinedMetricError as error:
            warnings.warn(f"{self.name} is undefined{where}. {error}", GpudmWarning, stacklevel=2)
            return {self.name: None}
        return {self.name: _plain(value)}


def compute_metrics(
    measures: Iterable[MetricSpec], inputs: dict[str, Any], model: Any = None, where: str = ""
) -> Values:
    return {name: value for one in measures for name, value in one.compute(inputs, model, where).items()}


def mean_and_spread(repeats: Sequence[Values]) -> dict[str, Values]:
    """Over the repeats in which a metric is defined. The spread is the standard deviation, with ddof=0."""
    found = {
        name: [value for values in repeats if (value := values.get(name)) is not None]
        for name in dict.fromkeys(name for values in repeats for name in values)
    }
    return {
        "metrics": {name: statistics.fmean(values) if values else None for name, values in found.items()},
        "metrics_std": {
            name: float(statistics.pstdev(values)) if len(values) > 1 else None
            for name, values in found.items()
        },
    }
