"""A config's data set: read once, hashed, and prepared."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial

import numpy as np

from gpudm.backend import Array, Placement
from gpudm.backend.memory import memory_limit, set_aside, spilling
from gpudm.backend.threads import parallel_map, spans
from gpudm.core.columns import Column
from gpudm.core.sharing import is_out_of_memory
from gpudm.core.streaming import MappedRows
from gpudm.data import Dataset, Source, load
from gpudm.errors import CellError, InputError
from gpudm.experiment.config.choices import Choice
from gpudm.experiment.config.resolve import Config
from gpudm.experiment.config.yaml_text import KeyPath
from gpudm.experiment.plan.joining import joined_table
from gpudm.experiment.plan.streaming import measure_notes, streaming_note
from gpudm.preprocessing import Preparation
from gpudm.preprocessing.preparation import Prepared

_PIECE_BYTES = 1 << 20


@dataclass(eq=False)
class Table:
    name: str  # unique within a run
    path: KeyPath
    source: Source
    dataset: Dataset
    truth: dict[str, Array]  # the metric inputs that come from the target
    digest: str
    pieces: list[bytes]  # the hashes of its features, by which a part of them can be checked

    def note(self, *notes: str) -> None:
        self.dataset.notes[:] = dict.fromkeys([*self.dataset.notes, *notes])


def raw_features(dataset: Dataset, place: Placement) -> Array:
    """An array there or, of a streamed table, rows that go there in blocks."""
    return MappedRows(dataset.features, place) if dataset.is_mapped else place.put(dataset.features)


@contextmanager
def streaming_within(n_bytes: int) -> Iterator[None]:
    with memory_limit(n_bytes), spilling():
        yield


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
        reading = streaming_within(config.host_budget) if path in config.streamed else nullcontext()
        with config.document.checking(*path), refusing_if_too_large("The table"), reading:
            validation = config.validation_for(source)
            group, time = (validation.group, validation.time) if validation else (None, None)
            splits_rows = validation is not None and group is None
            joined, notes = (
                joined_table(source, config.joining, splits_rows) if config.joining else (None, [])
            )
            usual = partial(
                load, group=group, time=time, most_categories=config.most_categories, table=joined
            )
            dataset = config.task.read(source, usual)
            if dataset.is_mapped:
                notes.append(streaming_note(dataset.features.nbytes, min(config.budget, config.host_budget)))
            dataset.notes[:0] = notes + measure_notes(config.measures)
            truth = {} if dataset.target is None else config.task.read_target(dataset, source)
            truth = {name: set_aside(values) for name, values in truth.items()}
            taken = any(table.name == dataset.name for table in tables)
            name = f"{dataset.name} ({position})" if taken else dataset.name
            tables.append(Table(name, path, source, dataset, truth, *_digests(dataset.content())))
    config.document.refuse_problems()
    return tables


def piece_rows(array: Array) -> int:
    return max(1, _PIECE_BYTES // max(1, int(array[:1].nbytes)))


def piece_digests(array: Array) -> list[bytes]:
    def of_piece(span: tuple[int, int]) -> bytes:
        return hashlib.sha256(np.ascontiguousarray(array[slice(*span)]).data).digest()

    return parallel_map(of_piece, spans(len(array), piece_rows(array)))


def _digests(arrays: list[Array]) -> tuple[str, list[bytes]]:
    """Of them all, and of the first one's pieces."""
    digest, pieces = hashlib.sha256(), list(map(piece_digests, arrays))
    for array, own in zip(arrays, pieces, strict=True):
        digest.update(f"{array.dtype}{array.shape}".encode() + b"".join(own))
    return digest.hexdigest(), pieces[0]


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
