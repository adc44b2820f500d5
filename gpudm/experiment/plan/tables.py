"""A config's data set: read once, hashed, and prepared."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from gpudm.backend import Array, Placement
from gpudm.backend.failures import is_out_of_memory
from gpudm.backend.memory import memory_limit, spilling
from gpudm.backend.progress import Progress
from gpudm.backend.threads import parallel_map, spans
from gpudm.core.columns import Column
from gpudm.core.streaming import MappedRows
from gpudm.data import Dataset, Source
from gpudm.errors import CellError, InputError
from gpudm.experiment.config.choices import Choice
from gpudm.experiment.config.resolve import Config
from gpudm.experiment.config.yaml_text import KeyPath
from gpudm.preprocessing import Preparation
from gpudm.preprocessing.preparation import Prepared

_PIECE_BYTES = 1 << 20


@dataclass(eq=False)
class LoadedData(ABC):
    """What a task read from one item of `data:`."""

    name: str  # unique within a run
    path: KeyPath
    source: Source
    notes: list[str]  # every decision that the user did not ask for
    digest: str

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]:
        """The rows and columns to report."""

    @abstractmethod
    def on_device(self, place: Placement) -> Any:
        """The data as it is, for a trial there."""

    def note(self, *notes: str) -> None:
        self.notes[:] = dict.fromkeys([*self.notes, *notes])

    def audit(self) -> list[dict[str, Any]]:
        """What each of the file's columns is, and what was done with it."""
        return []


@dataclass(eq=False)
class LoadedTable(LoadedData):
    """Data with rows and columns."""

    dataset: Dataset
    pieces: list[bytes]  # the hashes of its features, by which a part of them can be checked
    truth: dict[str, Array] = field(default_factory=dict)  # the metric inputs that come from the target

    @classmethod
    def of(cls, config: Config, path: KeyPath, dataset: Dataset) -> Self:
        digest, pieces = digests_of(dataset.content())
        return cls(dataset.name, path, config.sources[path], dataset.notes, digest, dataset, pieces)

    @property
    def shape(self) -> tuple[int, int]:
        n_rows, n_columns = self.dataset.features.shape
        return n_rows, n_columns

    def on_device(self, place: Placement) -> Any:
        return raw_features(self.dataset, place)

    def audit(self) -> list[dict[str, Any]]:
        return self.dataset.audit


def raw_features(dataset: Dataset, place: Placement) -> Array:
    """An array there or, of a streamed table, rows that go there in blocks."""
    return MappedRows(dataset.features, place) if dataset.is_mapped else place.put(dataset.features)


@contextmanager
def streaming_within(n_bytes: int, is_on: bool = True) -> Iterator[None]:
    with memory_limit(n_bytes), spilling(is_on):
        yield


@contextmanager
def refusing_if_too_large(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        raise InputError(
            f"{name} does not fit in memory. Raise `memory_limit` if it is set, or use fewer rows or columns."
        ) from None


def read_data(config: Config) -> list[LoadedData]:
    loaded: list[LoadedData] = []
    for position, path in enumerate(config.sources, 1):
        with (
            config.document.checking(*path),
            refusing_if_too_large("The table"),
            streaming_within(config.host_budget, path in config.streamed),
            Progress(name="reading the data"),
        ):
            data = config.task.read(config, path)
            if any(other.name == data.name for other in loaded):
                data.name += f" ({position})"
            loaded.append(data)
    config.document.refuse_problems()
    config.measures[:] = config.task.adapt_measures(config, loaded)  # the run folder has this list too
    return loaded


def piece_rows(array: Array) -> int:
    return max(1, _PIECE_BYTES // max(1, int(array[:1].nbytes)))


def piece_digests(array: Array) -> list[bytes]:
    def of_piece(span: tuple[int, int]) -> bytes:
        return hashlib.sha256(np.ascontiguousarray(array[slice(*span)]).data).digest()

    return parallel_map(of_piece, spans(len(array), piece_rows(array)))


def digests_of(arrays: list[Array]) -> tuple[str, list[bytes]]:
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
    keeps_missing: bool = False,
    is_copy: bool = False,
) -> tuple[Preparation, Prepared]:
    preparation = Preparation([step.build() for step in steps], columns, keeps_missing=keeps_missing)
    return preparation, preparation.fit(features, labels, is_copy)


@contextmanager
def naming_cells(dataset: Dataset) -> Iterator[None]:
    try:
        yield
    except CellError as error:
        raise dataset.name_the_cell(error) from None
