"""What a trial of a task fits, and what it hands to the metrics."""

from collections.abc import Callable
from typing import Any, ClassVar

from gpudm.backend import Array, Placement, placement_of
from gpudm.backend.ops import gather
from gpudm.core.registry import Metric
from gpudm.data import Dataset, Source
from gpudm.errors import InputError
from gpudm.preprocessing.preparation import Prepared

TASKS: dict[str, "Task"] = {}


class Task:
    """Defining a subclass offers it to configs."""

    name: ClassVar[str]
    main_metric: ClassVar[str | None] = None  # picks the best trial unless the config lists metrics
    target_inputs: ClassVar[tuple[str, ...]] = ()  # the metric inputs that come from the target
    is_supervised: ClassVar[bool] = False  # fitted on the target, so measured on rows held out
    default_models: ClassVar[tuple[Any, ...]] = ()  # items of `models`, which may then be left out
    # If false, there is no `prepare`, models are fitted on `fit_input`, and they are not saved.
    is_on_numbers: ClassVar[bool] = True

    def __init_subclass__(cls) -> None:
        TASKS[cls.name] = cls()

    def read(self, source: Source, load: Callable[[Source], Dataset]) -> Dataset:
        """`load` reads a table in the usual way."""
        return load(source)

    def fit_input(self, dataset: Dataset, place: Placement) -> Any:
        """What `fit` receives, where the task is not on numbers."""
        return dataset

    def shape(self, dataset: Dataset) -> tuple[int, int]:
        """The rows and columns to report, where the task is not on numbers."""
        n_rows, n_columns = dataset.features.shape
        return n_rows, n_columns

    def needs_target(self, metric: Metric) -> bool:
        return not set(metric.inputs).isdisjoint(self.target_inputs)

    def read_target(self, dataset: Dataset, source: Source) -> dict[str, Array]:
        """`target_inputs` by name."""
        return {}

    def check_step(self, name: str, step: Any) -> None:
        if step.needs_classes and not self.is_supervised:
            raise InputError(f"{name} learns from the classes, so it is for task 'classify'. Remove it.")

    def check_model(self, model: Any, truth: dict[str, Array]) -> None:
        """Refuse, before any trial starts, a model that this target does not suit."""

    def check_on_data(self, model: Any, dataset: Dataset) -> None:
        """The same, for a model whose parameters name something in the data."""

    def answer(
        self, fit: Callable[[Prepared], Any], rows: Prepared, truth: dict[str, Array]
    ) -> tuple[Any, dict[str, Array], dict[str, float]]:
        """The fitted model and its `outputs`. A merged row gets the answer of the row that stands for it."""
        model = fit(rows)
        outputs = self.outputs(model)
        if rows.members is not None:
            outputs = {
                name: gather(one, placement_of(one).put(rows.members)) for name, one in outputs.items()
            }
        return model, outputs, self.figures(model, outputs)

    def outputs(self, model: Any) -> dict[str, Array]:
        """A fitted model's answers for each row, which feed the metrics."""
        return {}

    def figures(self, model: Any, outputs: dict[str, Array]) -> dict[str, float]:
        """Numbers that every trial reports beside its metrics."""
        return {}

    def details(self, model: Any) -> dict[str, Any]:
        """Further keys of the trial's record, as JSON values."""
        return {}

    def why_degenerate(self, outputs: dict[str, Array]) -> str | None:
        """Why these answers say nothing, whatever the metrics make of them."""
        return None
