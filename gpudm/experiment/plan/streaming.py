"""Which tables are streamed, and what a trial on one holds in memory."""

import itertools
from typing import Any

from gpudm.backend import HOST, Placement
from gpudm.backend.memory import budget, size_in_words, spill_if_large, spilling
from gpudm.backend.memory_guard import PROGRAM_BYTES
from gpudm.core.registry import METHODS, name_of
from gpudm.core.streaming import StreamedRows, WholeTableError
from gpudm.data import Dataset, Source
from gpudm.data.io.files import streamable_bytes
from gpudm.errors import InputError
from gpudm.experiment.config.yaml_text import KeyPath
from gpudm.experiment.measures import MetricSpec

# In memory, a run holds the file's table, its features, and those before and after a step.
_COPIES_IN_MEMORY = 4
# Shares of the budget: for the blocks at work, and at most for Python and its libraries.
_BLOCKS_SHARE, _PROGRAM_SHARE = 0.15, 0.3


def source_bytes(source: Source) -> int:
    return sum(map(streamable_bytes, source.files))


def must_stream(source: Source, n_bytes: int) -> bool:
    return is_too_large(source_bytes(source), n_bytes)


def is_too_large(table_bytes: int, n_bytes: int) -> bool:
    """Whether a run in memory would outgrow this budget."""
    return _COPIES_IN_MEMORY * table_bytes > n_bytes


def streamed_among(sizes: dict[KeyPath, int], n_bytes: int) -> frozenset[KeyPath]:
    """A run holds all its tables at once. The smallest stay in memory."""
    paths = sorted(sizes, key=sizes.__getitem__)
    totals = itertools.accumulate(sizes[path] for path in paths)
    return frozenset(path for path, total in zip(paths, totals, strict=True) if is_too_large(total, n_bytes))


def encoded_width(dataset: Dataset) -> int:
    """Of the features, once each category has a column of its own."""
    return sum(len(column.levels) if column.is_nominal else 1 for column in dataset.columns)


def stream_if_too_large(dataset: Dataset, width: int, n_bytes: int) -> None:
    """For a table that only turns out large once it is read, or once it is `width` columns wide."""
    parts = [part for part in (dataset, dataset.test) if part and not part.is_sparse]
    if is_too_large(sum(len(part.features) * part.features.itemsize * width for part in parts), n_bytes):
        with spilling():
            for part in (part for part in parts if not part.is_mapped):
                part.features, part.is_mapped = spill_if_large(part.features), True


def streaming_note(table_bytes: int, n_bytes: int) -> str:
    return (
        f"The table is streamed in blocks, since a run in memory would pass the budget (memory_limit) of "
        f"{size_in_words(n_bytes)}. Its features take {size_in_words(table_bytes)}."
    )


def check_measure(measure: MetricSpec, rows: StreamedRows) -> None:
    try:
        if not measure.can_stream:
            rows.require_whole()
    except WholeTableError as error:
        other = " Or give it a `sample_size`." if "sample_size" in measure.metric.parameters else ""
        raise InputError(f"The metric {measure.name} cannot stream. {error}{other}") from None


def memory_of(model: Any, rows: StreamedRows, bytes_per_row: int) -> tuple[int, str, int]:
    """What a trial holds, what to do if that is too much, and how much of it is held already."""
    (n_rows, n_features), place = rows.shape, rows.place
    can_stream = model.can_stream(place)
    with spilling(can_stream and place == HOST):
        own = model.memory_needed(n_rows, n_features)
    if can_stream:
        n_bytes = own + n_rows * bytes_per_row
        remedy = (
            f"Even streamed, it keeps about {n_bytes // n_rows:,} bytes for each row. "
            "Raise `memory_limit`, or use fewer rows or a smaller model."
        )
        program = int(min(_PROGRAM_SHARE * budget(place), PROGRAM_BYTES))
        return n_bytes + int(_BLOCKS_SHARE * budget(place)) + program, remedy, program
    remedy = (
        f"{name_of(model)} needs the whole table at once. Raise `memory_limit`, use fewer rows, or choose a "
        f"method that streams: {', '.join(_methods_that_stream(model.task, place))}."
    )
    return own + rows.nbytes + n_rows * bytes_per_row, remedy, 0


def _methods_that_stream(task: str, place: Placement) -> list[str]:
    def can_stream(estimator: Any) -> bool:
        try:
            return bool(estimator().can_stream(place))
        except TypeError:  # it has no defaults
            return False

    return sorted(name for name, one in METHODS.items() if one.task == task and can_stream(one.estimator))
