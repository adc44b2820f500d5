"""A config's data set: read once, hashed, and prepared."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np

from gpudm.backend import Array
from gpudm.core.columns import Column
from gpudm.core.sharing import is_out_of_memory
from gpudm.data import Dataset, Source, load
from gpudm.errors import CellError, InputError
from gpudm.experiment.choices import Choice
from gpudm.experiment.config import Config
from gpudm.experiment.joining import joined_table
from gpudm.experiment.yaml_text import KeyPath
from gpudm.preprocessing import Preparation
from gpudm.preprocessing.preparation import Prepared


@dataclass(eq=False)
class Table:
    name: str  # unique within a run
    path: KeyPath
    source: Source
    dataset: Dataset
    truth: dict[str, Array]  # the metric inputs that come from the target
    digest: str

    def note(self, *notes: str) -> None:
        self.dataset.notes[:] = dict.fromkeys([*self.dataset.notes, *notes])


@contextmanager
def refusing_if_too_large(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        raise InputError(f"{name} does not fit in memory. Use fewer rows or columns, or float32.") from None


def read_tables(config: Config) -> list[Table]:
    tables: list[Table] = []
    for position, (path, source) in enumerate(config.sources.items(), 1):
        with config.document.checking(*path), refusing_if_too_large("The table"):
            validation = config.validation_for(source)
            group, time = (validation.group, validation.time) if validation else (None, None)
            joined, notes = joined_table(source, config.joining) if config.joining else (None, [])
            usual = partial(
                load, group=group, time=time, most_categories=config.most_categories, table=joined
            )
            dataset = config.task.read(source, usual)
            dataset.notes[:0] = notes
            truth = {} if dataset.target is None else config.task.read_target(dataset, source)
            taken = any(table.name == dataset.name for table in tables)
            name = f"{dataset.name} ({position})" if taken else dataset.name
            tables.append(Table(name, path, source, dataset, truth, _digest(dataset.content())))
    config.document.refuse_problems()
    return tables


def _digest(arrays: list[Array]) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(f"{array.dtype}{array.shape}".encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def fit_preparation(
    steps: list[Choice],
    columns: list[Column],
    features: Array,
    labels: Array | None = None,
    gaps_may_stay: bool = False,
) -> tuple[Preparation, Prepared]:
    preparation = Preparation([step.build() for step in steps], columns, gaps_may_stay=gaps_may_stay)
    return preparation, preparation.fit(features, labels)


@contextmanager
def naming_cells(dataset: Dataset) -> Iterator[None]:
    try:
        yield
    except CellError as error:
        raise dataset.name_the_cell(error) from None
