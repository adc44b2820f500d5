"""A finished run, as a task reads it to build its tables."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic

import numpy as np
import pyarrow as pa

from gpudm.backend import Array
from gpudm.data import Dataset
from gpudm.data.io.spilling import taken
from gpudm.experiment.plan.tables import LoadedTable
from gpudm.experiment.store.folder import RunFolder
from gpudm.experiment.task import AnyStage
from gpudm.experiment.trial import Trial
from gpudm.report.run import Record, Run
from gpudm.report.spreadsheet import free_name

# Copying more cells into a CSV file would take longer than most runs.
MOST_CELLS = 20_000_000


class _Reordered:
    """`values[rows]`, gathered slice by slice as it is written, so that the table is not held twice."""

    def __init__(self, values: Array, rows: Array) -> None:
        self._values, self._rows, self.nbytes = values, rows, len(rows) * values.itemsize

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, part: slice) -> Array:
        return self._values[self._rows[part]]


@dataclass(frozen=True)
class FinishedRun(Generic[AnyStage]):
    """One data set's trials, of which at least one succeeded."""

    run: Run
    folder: RunFolder
    stages: list[AnyStage]

    @property
    def stage(self) -> AnyStage:
        """For what all of them have in common."""
        return self.stages[0]

    @cached_property
    def _trials(self) -> dict[str, tuple[AnyStage, Trial]]:
        return {trial.id: (stage, trial) for stage in self.stages for trial in stage.trials}

    def planned(self, record: Record) -> tuple[AnyStage, Trial]:
        return self._trials[record["id"]]

    @property
    def table(self) -> LoadedTable:
        """For a task whose data has columns."""
        assert isinstance(self.stage.table, LoadedTable)
        return self.stage.table

    @property
    def dataset(self) -> Dataset:
        return self.table.dataset

    @property
    def shown(self) -> Record:
        return self.run.best_per_model[0]

    def is_on_own_rows(self, trial: Record) -> bool:
        """Or on rows that a step merged, which are none of the user's."""
        return self.planned(trial)[0].training.members is None

    def output(self, trial: Record, name: str) -> Any:
        return self.folder.output(self.planned(trial)[1], name)

    @cached_property
    def is_too_large_to_copy(self) -> bool:
        return len(self.dataset.table) * len(self.dataset.layout.feature_names) > MOST_CELLS

    def with_ids(self, answers: dict[str, Any], rows: Array | None) -> dict[str, Any]:
        return self._joined(self.dataset, answers, rows, {})

    def with_source_columns(
        self, answers: dict[str, Any], rows: Array | None, dataset: Dataset | None = None
    ) -> dict[str, Any]:
        """Row number, id, answers, then the file's other columns. `answers` follow `rows`; None is all."""
        dataset = dataset or self.dataset
        if not self.is_too_large_to_copy:
            columns = dataset.file_columns
        else:
            columns = (
                {}
                if dataset.target is None
                else {str(self.table.source.target): dataset.table[dataset.roles["target"]]}
            )
        return self._joined(dataset, answers, rows, columns)

    def _joined(
        self, dataset: Dataset, answers: dict[str, Any], rows: Array | None, own: Any
    ) -> dict[str, Any]:
        key, ids = str(self.table.source.id), {}
        if "id" in dataset.roles:
            ids[key] = own[key] if key in own else pa.table({key: dataset.ids})[0]
        theirs = ids | own

        def at_rows(cells: Any) -> Any:
            if rows is None:
                return cells
            return _Reordered(cells, rows) if isinstance(cells, np.ndarray) else taken(cells, rows)

        columns = {free_name("row", theirs): pa.chunked_array([dataset.row_numbers])} | theirs
        items = [(name, at_rows(cells)) for name, cells in columns.items()]
        items[1 + len(ids) : 1 + len(ids)] = [
            (free_name(name, theirs), pa.array(values) if isinstance(values, list | np.ndarray) else values)
            for name, values in answers.items()
        ]
        return dict(items)
