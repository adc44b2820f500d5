"""`task: describe`: statistics and plots of the table as it is."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from gpudm.backend import Placement
from gpudm.data import Dataset, Source
from gpudm.data.describing.dataset import EVERY_CATEGORY, Described, load_to_describe
from gpudm.experiment.task import Task
from gpudm.experiment.tasks.describe import entries

_USUAL_PLOTS: dict[str, dict[str, Any]] = {
    "histogram": {"bins": 20},
    "box_plot": {},
    "pie_chart": {},
    "covariance_heatmap": {"correlation": True},
    "scatter_plot": {},
    "parallel_coordinates": {},
}


class Describe(Task):
    name = "describe"
    is_on_numbers = False
    default_models = (
        "describe",
        *({name: given | {"optional": True}} for name, given in _USUAL_PLOTS.items()),
    )

    def read(self, source: Source, load: Callable[[Source], Dataset]) -> Dataset:
        """The target is read as any other column, so that a row without one still counts."""
        target = [] if source.target is None else [source.target]
        as_column = replace(source, target=None, positive=None, keep=[*(source.keep or []), *target])
        dataset = load_to_describe(as_column, partial(load, most_categories=EVERY_CATEGORY))  # type: ignore[call-arg]
        return Described.of(dataset, source.target)

    def fit_input(self, dataset: Dataset, place: Placement) -> Any:
        assert isinstance(dataset, Described)
        return dataset.variables

    def shape(self, dataset: Dataset) -> tuple[int, int]:
        assert isinstance(dataset, Described)
        return dataset.variables.n_rows, len(dataset.variables.usual)

    def details(self, model: entries.Description) -> dict[str, Any]:
        return model.details_
