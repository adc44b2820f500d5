"""Check a config, reporting all of its problems at once, and fill in its defaults."""

import dataclasses
import itertools
import math
import re
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from annotated_types import Ge
from sklearn.utils import get_tags

from gpudm.backend import HOST, Placement
from gpudm.backend.devices import choose_placement
from gpudm.backend.memory import budget
from gpudm.core.parameters import Parameter, check_value, parameters_of
from gpudm.data import ColumnName, Source, load
from gpudm.data.infer.categories import MOST_CATEGORIES
from gpudm.errors import InputError, intended, suggest
from gpudm.experiment.config import sweeps
from gpudm.experiment.config.choices import Choice, ParameterGrid, read_grids
from gpudm.experiment.config.document import Document, listed
from gpudm.experiment.config.metrics import read_measures, read_threshold
from gpudm.experiment.config.yaml_text import KeyPath
from gpudm.experiment.measures import MetricSpec
from gpudm.experiment.plan.streaming import streamed_among
from gpudm.experiment.task import TASKS, Task
from gpudm.kernels.precision import Precision
from gpudm.preprocessing.integration import Integration
from gpudm.proximity import is_geographic

REQUIRED = {
    "task": "task: cluster",
    "data": "data: {path: table.csv}",
    "models": "models: [kmeans]",
}
SEED = Annotated[int, Ge(0)]
MEMORY_PATTERN = r"(\d{1,15}(?:\.\d+)?) ?([KMGTkmgt])(i?)[Bb]"
COLUMN_LISTS = ("drop", "keep", "missing")  # keys of `data` that also take a single name
SPLIT_KEYS = dict.fromkeys(("group", "time"), Parameter(ColumnName | None, None)) | {
    "nested": Parameter(bool, False)
}

_KEYS = (
    *REQUIRED,
    "prepare",
    "validate",
    "metrics",
    "threshold",
    "seed",
    "device",
    "backend",
    "precision",
    "memory_limit",
)
DEFAULT_PROTOCOL = "cross_validation"


class Validation(NamedTuple):
    """The keys of `validate:`."""

    method: str
    params: dict[str, Any]
    group: ColumnName | None
    time: ColumnName | None
    nested: bool

    def resolved(self) -> dict[str, Any]:
        others = {"group": self.group, "time": self.time, "nested": self.nested or None}
        return _set_only({"method": self.method, **self.params, **others})


class Joining(NamedTuple):
    """The step `integrate`, and the files that it names."""

    step: Choice
    sources: list[Source]

    def resolved(self) -> dict[str, Any]:
        sources = [_set_only(dataclasses.asdict(source)) for source in self.sources]
        return {self.step.method.name: _set_only(self.step.params) | {"sources": sources}}


class Budgets(NamedTuple):
    """In bytes."""

    on_device: int
    on_host: int


@dataclass(frozen=True)
class Config:
    document: Document
    task: Task[Any]
    sources: dict[KeyPath, Source]
    joining: Joining | None
    prepare: list[ParameterGrid]
    asks_for_steps: bool
    models: list[ParameterGrid]
    validation: Validation | None
    measures: list[MetricSpec]
    seeds: list[int]
    place: Placement
    why_no_gpu: str
    budgets: Budgets
    streamed: frozenset[KeyPath]  # the sources that are too large for the device or the host
    threshold: float | MetricSpec | None = None  # a probability, or the metric to tune it for
    may_move_to_gpu: bool = False  # once the data is read, and the work is known

    @property
    def budget(self) -> int:
        return self.budgets.on_device

    @property
    def host_budget(self) -> int:
        return self.budgets.on_host

    @property
    def precision(self) -> Precision:
        precision: Precision = self.document.values.get("precision") or "auto"
        return precision

    @property
    def process_limit(self) -> int | None:
        """What the user allows this process, where that is about the host's memory."""
        limit = self.document.values.get("memory_limit")
        return None if limit is None or self.place.is_gpu else bytes_in(limit)

    @property
    def best_by(self) -> dict[str, Any] | None:
        """The first metric decides."""
        first = next(iter(self.measures), None)
        return {"metric": first.name, "higher_is_better": first.metric.higher_is_better} if first else None

    def validation_for(self, source: Source) -> Validation | None:
        """A test file stands in for the default protocol, unless one was asked for or tunes the threshold."""
        asked = self.document.values.get("validate") is not None or isinstance(self.threshold, MetricSpec)
        return self.validation if asked or source.test is None else None

    @property
    def written_threshold(self) -> Any:
        return self.threshold.resolved() if isinstance(self.threshold, MetricSpec) else self.threshold

    def preparations(self, seed: int) -> list[list[Choice]]:
        """Every combination of the steps' swept values."""
        options = ([choice.seeded(seed) for choice in grid.choices()] for grid in self.prepare)
        return [list(steps) for steps in itertools.product(*options)]

    def steps_for(self, choice: Choice, steps: list[Choice]) -> list[Choice]:
        """Unless the config lists steps, a model gets only those that it cannot do without."""
        if self.asks_for_steps or not steps:
            return steps
        if get_tags(model := choice.build()).input_tags.pairwise:
            return []
        if model.wants_categories() or is_geographic(getattr(model, "metric", None)):
            return [step for step in steps if step.method.name == "impute" and not model.allows_missing]
        return steps

    def steps_to_numbers(self) -> list[Choice]:
        """What metrics need after steps that leave categories."""
        return [
            grid.choices()[0]
            for grid in read_grids(self.document, "prepare", ["impute", "one_hot"], "prepare")
        ]

    def swept_in(self, steps: list[Choice]) -> dict[str, Any]:
        """The values that tell these steps from the other preparations, as `step.parameter`."""
        return {
            f"{step.method.name}.{name}": step.params[name]
            for step, grid in zip(steps, self.prepare, strict=False)
            for name, values in grid.options.items()
            if len(values) > 1
        }

    @property
    def most_categories(self) -> int:
        limits = (
            max(step.options["max_categories"]) for step in self.prepare if step.method.name == "one_hot"
        )
        return int(next(limits, MOST_CATEGORIES))

    def resolved(self) -> dict[str, Any]:
        """A config that repeats this run from any folder."""
        written = self.document.values
        sources = [_set_only(dataclasses.asdict(source)) for source in self.sources.values()]
        listed_steps = [self.joining, *(self.prepare if self.asks_for_steps else ())]
        steps = [step.resolved() for step in listed_steps if step is not None]
        everywhere = all(self.validation_for(source) for source in self.sources.values())
        return _set_only(
            {
                "task": self.task.name,
                "data": sources[0] if len(sources) == 1 else sources,
                "prepare": steps if steps or self.asks_for_steps else None,
                "models": [model.resolved() for model in self.models],
                "validate": self.validation.resolved() if self.validation and everywhere else None,
                "metrics": [measure.resolved() for measure in self.measures if measure.asked] or None,
                "threshold": self.written_threshold,
                "seed": self.seeds[0] if len(self.seeds) == 1 else self.seeds,
                "device": written.get("device") or "auto",
                "backend": written.get("backend") or "auto",
                "precision": written.get("precision"),
                "memory_limit": written.get("memory_limit"),
            }
        )


def _set_only(values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}


def resolve(document: Document, budgets: Budgets | None = None) -> Config:
    """`budgets` are a cluster's for each worker."""
    values = _set_only(document.values)
    document.check_keys((), document.values, _KEYS, "A config has no key")
    task = _task(document, values.get("task"))
    if task and task.default_models:
        values.setdefault("models", list(task.default_models))
    for key, example in REQUIRED.items():
        with document.checking():
            if not listed(values.get(key, [])) and not _is_misspelt(key, document):
                raise InputError(f"`{key}` is missing or empty. Add a line like `{example}`.")
    sources = {
        path: _source(document, path, given, task) for path, given in listed(values.get("data", []), "data")
    }
    joining, steps = _without_joining(document, _steps(document, values.get("prepare"), task))
    asks_for_steps = bool(steps) if joining else "prepare" in values
    steps = _steps(document, None, task) if joining and not steps else steps
    models = read_grids(document, "models", values.get("models", []), task.name if task else None)
    seeds = _seeds(document, values.get("seed", 0))
    with document.checking("models"):
        sweeps.check_count(sum(map(len, models)) * math.prod(map(len, steps)) * len(seeds) * len(sources))
    with document.checking("validate"):
        validation = task.read_validation(document, values.get("validate")) if task else None
    has_target = all(source.target is not None for source in sources.values())
    measures = read_measures(document, values.get("metrics"), task, has_target) if task else []
    threshold = read_threshold(document, values.get("threshold"), task) if task else None
    place, why_no_gpu = _placement(document, values.get("device", "auto"), values.get("backend", "auto"))
    with document.checking("precision"):
        check_value("precision", values.get("precision") or "auto", Precision)
    limit = _memory_limit(document, values.get("memory_limit"))
    document.refuse_problems()
    assert task is not None
    budgets = budgets or Budgets(limit or budget(place), limit or budget(HOST))
    sizes = {path: 0 if joining else task.streamable_bytes(source) for path, source in sources.items()}
    return Config(
        document,
        task,
        sources,
        joining,
        steps,
        asks_for_steps,
        models,
        validation,
        measures,
        seeds,
        place,
        why_no_gpu,
        budgets,
        streamed_among(sizes, min(budgets)),
        threshold,
    )


def _is_misspelt(key: str, document: Document) -> bool:
    """One slip makes one message."""
    return any(intended(other, _KEYS) == key for other in document.values if other not in _KEYS)


def _task(document: Document, name: Any) -> Task[Any] | None:
    with document.checking("task"):
        if name is not None and str(name) not in TASKS:
            raise InputError(f"There is no task '{name}'. {suggest(name, TASKS)}")
    return TASKS.get(str(name))


def _source(document: Document, path: KeyPath, given: Any, task: Task[Any] | None) -> Source:
    given = dict(given) if isinstance(given, dict) else {"path": given}
    known_problems = len(document.problems)
    for key in ("path", "test"):
        if isinstance(given.get(key), str | PathLike):
            with document.checking(*path, key):
                given[key] = str(document.locate(given.pop(key), *path, key))
    with document.checking(*path, "frame"):
        if isinstance(given.get("frame"), str):  # as in the resolved config of such a run
            del given["frame"]
            raise InputError("`frame` takes a table in Python. Save the table, and give its `path` here.")
    for key in COLUMN_LISTS:
        if given.get(key) is not None:
            given[key] = [column for _, column in listed(given[key])]
    source = Source(**document.checked(path, given, parameters_of(Source), "`data` has no key"))
    with document.checking(*path):
        if source.path is not None and not Path(source.path).exists():
            load(source)  # it words the refusal
    if task and len(document.problems) == known_problems:
        task.check_source(document, path, source)
    return source


def _steps(document: Document, given: Any, task: Task[Any] | None) -> list[ParameterGrid]:
    if task is None:
        return read_grids(document, "prepare", given or [], "prepare")
    with document.checking("prepare"):
        return task.read_steps(document, given)
    return []


def _without_joining(
    document: Document, steps: list[ParameterGrid]
) -> tuple[Joining | None, list[ParameterGrid]]:
    joining = None
    for position, grid in enumerate(steps):
        if grid.method.estimator is Integration:
            with document.checking(*grid.path):
                if position or len(grid) > 1:
                    raise InputError(
                        "integrate works on the files, so it must come first, and without a sweep."
                    )
                (step,) = grid.choices()
                items = listed(step.params["sources"], *grid.path, grid.method.name, "sources")
                joining = Joining(step, [_source(document, path, given, None) for path, given in items])
    return joining, [grid for grid in steps if grid.method.estimator is not Integration]


def _seeds(document: Document, given: Any) -> list[int]:
    with document.checking("seed"):
        seeds = sweeps.choices({"sweep": given} if isinstance(given, list | tuple | range) else given)
        for seed in seeds:
            check_value("seed", seed, SEED)
        return list(dict.fromkeys(map(int, seeds)))
    return [0]


def _placement(document: Document, device: Any, backend: Any) -> tuple[Placement, str]:
    with document.checking("backend" if device == "auto" else "device"):
        return choose_placement(f"{device!s:.80}", str(backend))
    return HOST, ""


def _memory_limit(document: Document, given: Any) -> int | None:
    with document.checking("memory_limit"):
        return None if given is None else bytes_in(given)
    return None


def bytes_in(size: Any) -> int:
    match = re.fullmatch(MEMORY_PATTERN, str(size).strip())
    if not match or float(match[1]) < 1e-3:
        raise InputError(
            f"memory_limit is {size!r}. Give a size above 0 with its unit, such as 8GB or 500MB."
        )
    unit: int = (1024 if match[3] else 1000) ** ("KMGT".index(match[2].upper()) + 1)
    return int(float(match[1]) * unit)
