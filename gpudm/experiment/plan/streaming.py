"""Which tables are streamed, and what a trial on one holds in memory."""

from pathlib import Path
from typing import Any

from gpudm.backend import HOST, Placement
from gpudm.backend.memory import budget, size_in_words, spilling
from gpudm.core.registry import METHODS, METRICS, name_of
from gpudm.core.streaming import StreamedRows, WholeTableError
from gpudm.data import Source
from gpudm.data.io.files import streamable_bytes
from gpudm.errors import InputError
from gpudm.experiment.measures import Measure

# In memory, a run holds the file's table, its features, and those before and after a step.
_COPIES_IN_MEMORY = 4
# Shares of the budget: for the blocks at work, and at most for Python and its libraries.
_BLOCKS_SHARE, _PROGRAM_SHARE = 0.15, 0.3
_PROGRAM_BYTES = 300_000_000
# Measured peaks of what is not in files: labels, bounds, scores, splits, metrics and tables of answers.
_BYTES_PER_ROW = {"cluster": 16, "outliers": 40, "classify": 22}
# Where scikit-learn's splitters or a sort divide the rows.
_SPLITTER_BYTES_PER_ROW, _HOLDOUT_BYTES_PER_ROW = 44, 72
_MOST_BYTES_IN_PAIRS = 20_000_000  # for the exact silhouette by default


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


def measures_for(measures: list[Measure], streamed: list[Source]) -> list[Measure]:
    """The default silhouette of a long streamed table is an estimate, under a name of its own."""
    if all(streamable_bytes(Path(str(source.path))) <= _MOST_BYTES_IN_PAIRS for source in streamed):
        return measures
    sampled = Measure(METRICS["sampled_silhouette"], {}, asked=False)
    return [sampled if one.name == "silhouette" and not one.asked else one for one in measures]


def measure_notes(measures: list[Measure]) -> list[str]:
    return [
        f"{one.name} is the silhouette of {one.metric.parameters['sample_size'].default:,} random rows. "
        "The exact one measures every pair of rows; list `silhouette` under `metrics` to get it."
        for one in measures
        if one.name == "sampled_silhouette" and not one.asked
    ]


def check_measure(measure: Measure, rows: StreamedRows) -> None:
    try:
        if not measure.can_stream:
            rows.require_whole()
    except WholeTableError as error:
        other = " Or give it a `sample_size`." if "sample_size" in measure.metric.parameters else ""
        raise InputError(f"The metric {measure.name} cannot stream. {error}{other}") from None


def state_per_row(task: str, n_classes: int, validation: dict[str, Any] | None) -> int:
    """Bytes that a run holds for each row. `validation` is as the resolved config has it."""
    for_splits = 0
    if validation and validation["method"] == "holdout":
        for_splits = _HOLDOUT_BYTES_PER_ROW
    elif validation and not (
        validation.get("stratify") and validation.keys().isdisjoint({"group", "time", "nested"})
    ):
        for_splits = _SPLITTER_BYTES_PER_ROW
    return max(_BYTES_PER_ROW[task], 6 + 8 * n_classes, for_splits)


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
