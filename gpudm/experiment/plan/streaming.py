"""Which tables are streamed, and what a trial on one holds in memory."""

from pathlib import Path
from typing import Any

from gpudm.backend import HOST, Placement
from gpudm.backend.memory import budget, size_in_words, spilling
from gpudm.core.registry import METHODS, name_of
from gpudm.core.streaming import StreamedRows, WholeTableError
from gpudm.data import Source
from gpudm.data.io.files import streamable_bytes
from gpudm.errors import InputError
from gpudm.experiment.measures import MetricSpec

# In memory, a run holds the file's table, its features, and those before and after a step.
_COPIES_IN_MEMORY = 4
# Shares of the budget: for the blocks at work, and at most for Python and its libraries.
_BLOCKS_SHARE, _PROGRAM_SHARE = 0.15, 0.3
_PROGRAM_BYTES = 300_000_000


def must_stream(source: Source, n_bytes: int) -> bool:
    """Whether a run on a file that can stream would outgrow this budget."""
    sizes = [streamable_bytes(Path(path)) for path in (source.path, source.test) if path is not None]
    return _COPIES_IN_MEMORY * sum(sizes) > n_bytes


def streaming_note(table_bytes: int, n_bytes: int) -> str:
    is_tight = _PROGRAM_SHARE * n_bytes < _PROGRAM_BYTES
    return (
        f"The table is streamed in blocks: it takes {size_in_words(table_bytes)}, a run in memory holds it "
        f"{_COPIES_IN_MEMORY} times over, and the budget (memory_limit) is {size_in_words(n_bytes)}."
    ) + (
        f" Python and its libraries may take {size_in_words(_PROGRAM_BYTES)} beyond that." if is_tight else ""
    )


def check_measure(measure: MetricSpec, rows: StreamedRows) -> None:
    try:
        if not measure.can_stream:
            rows.require_whole()
    except WholeTableError as error:
        other = " Or give it a `sample_size`." if "sample_size" in measure.metric.parameters else ""
        raise InputError(f"The metric {measure.name} cannot stream. {error}{other}") from None


def memory_of(model: Any, rows: StreamedRows, bytes_per_row: int) -> tuple[int, str]:
    """What a trial holds, and what to do if that is too much."""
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
        fixed = _BLOCKS_SHARE * budget(place) + min(_PROGRAM_SHARE * budget(place), _PROGRAM_BYTES)
        return int(n_bytes + fixed), remedy
    remedy = (
        f"{name_of(model)} needs the whole table at once. Raise `memory_limit`, use fewer rows, or choose a "
        f"method that streams: {', '.join(_methods_that_stream(model.task, place))}."
    )
    return own + rows.nbytes + n_rows * bytes_per_row, remedy


def _methods_that_stream(task: str, place: Placement) -> list[str]:
    def can_stream(estimator: Any) -> bool:
        try:
            return bool(estimator().can_stream(place))
        except TypeError:  # it has no defaults
            return False

    return sorted(name for name, one in METHODS.items() if one.task == task and can_stream(one.estimator))
