"""Which tables are streamed, and what a trial on one holds in memory."""

from pathlib import Path
from typing import Any

from gpudm.backend import HOST, Placement
from gpudm.backend.memory import budget, size_in_words, spilling
from gpudm.core.registry import METHODS, name_of
from gpudm.core.streaming import StreamedRows, WholeTableError
from gpudm.data import Source
from gpudm.data.spilling import decoded_bytes
from gpudm.errors import InputError
from gpudm.experiment.measures import Measure

# In memory, a run holds the file's table, its features, and those before and after a step.
_COPIES_IN_MEMORY = 4
# Shares of the budget: for the blocks at work, and at most for Python and its libraries.
_BLOCKS_SHARE, _PROGRAM_SHARE = 0.15, 0.3
_PROGRAM_BYTES = 300_000_000
# Measured peaks of what is not in files: labels, bounds, scores, splits, metrics and tables of answers.
_BYTES_PER_ROW = {"cluster": 24, "outliers": 40, "classify": 44}
_HOLDOUT_BYTES_PER_ROW = 72
_SILHOUETTE_ROWS = 20_000


def must_stream(source: Source, n_bytes: int) -> bool:
    """Whether a run on an npy or Parquet file would outgrow this budget."""
    sizes = [decoded_bytes(Path(path)) for path in (source.path, source.test) if path is not None]
    return _COPIES_IN_MEMORY * sum(size or 0 for size in sizes) > n_bytes


def streaming_note(table_bytes: int, n_bytes: int) -> str:
    is_tight = _PROGRAM_SHARE * n_bytes < _PROGRAM_BYTES
    return (
        f"The table is streamed in blocks: it takes {size_in_words(table_bytes)}, a run in memory holds it "
        f"{_COPIES_IN_MEMORY} times over, and the budget (memory_limit) is {size_in_words(n_bytes)}."
    ) + (
        f" Python and its libraries may take {size_in_words(_PROGRAM_BYTES)} beyond that." if is_tight else ""
    )


def with_sampled_silhouette(measures: list[Measure]) -> list[Measure]:
    """Unless the config asks for it, since the exact one measures every pair of rows."""
    sampled = {"sample_size": _SILHOUETTE_ROWS, "random_state": 0}
    return [
        Measure(one.metric, sampled, asked=False) if one.name == "silhouette" and not one.asked else one
        for one in measures
    ]


def measure_notes(measures: list[Measure], n_rows: int) -> list[str]:
    return [
        f"The {one.name} is that of {size:,} random rows, since the exact one measures every pair of rows."
        for one in measures
        if not one.asked and (size := one.params.get("sample_size", n_rows)) < n_rows
    ]


def check_measure(measure: Measure, rows: StreamedRows) -> None:
    try:
        if not measure.can_stream:
            rows.require_whole()
    except WholeTableError as error:
        has_sample = "sample_size" in measure.metric.parameters
        other = f" Or write `{measure.name}: {{sample_size: {_SILHOUETTE_ROWS}}}`." if has_sample else ""
        raise InputError(f"The metric {measure.name} cannot stream. {error}{other}") from None


def state_per_row(task: str, n_classes: int, validation: str | None) -> int:
    """Bytes that a run holds for each row."""
    return max(_BYTES_PER_ROW[task], 16 + 8 * n_classes, _HOLDOUT_BYTES_PER_ROW * (validation == "holdout"))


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
