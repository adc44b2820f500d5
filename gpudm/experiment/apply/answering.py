"""Answer for new rows with a model that a run saved."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from gpudm.backend import HOST, Array, Placement
from gpudm.backend.memory import budget
from gpudm.backend.memory_guard import guarding
from gpudm.core.parameters import check_parameters
from gpudm.data import READING_KEYS, Dataset, Source, load_like
from gpudm.data.io.cells import ArrowTable
from gpudm.data.io.tables import listed
from gpudm.data.source import MemoryTable
from gpudm.errors import CellError, InputError, suggest
from gpudm.experiment.apply.dates import move_dates_back
from gpudm.experiment.apply.device import placement_for
from gpudm.experiment.apply.drift import drift_notes
from gpudm.experiment.apply.output import check_destination, write_table
from gpudm.experiment.config.resolve import bytes_in
from gpudm.experiment.plan.streaming import must_stream, stream_if_too_large, streaming_note
from gpudm.experiment.plan.tables import raw_features, streaming_within
from gpudm.experiment.store.models import SavedModel, array_sizes
from gpudm.experiment.store.saved_trials import choose_trial, load_applicable, memory_limit_of
from gpudm.experiment.task import TASKS
from gpudm.experiment.tasks._columns import in_words
from gpudm.experiment.trial import recording_warnings
from gpudm.kernels.precision import use_precision
from gpudm.preprocessing import Recency
from gpudm.report.spreadsheet import free_name


class Applied(NamedTuple):
    trial: str
    table: ArrowTable
    row_numbers: Array  # from 1
    notes: list[str]
    drift: list[str]  # those of the notes that report it

    @property
    def rows(self) -> int:
        return len(self.row_numbers)


def apply(
    run: str | PathLike[str],
    data: str | PathLike[str],
    out: str | PathLike[str],
    trial: str | None = None,
    device: str = "auto",
    backend: str = "auto",
    memory_limit: str | None = None,
    **options: Any,
) -> Applied:
    """Write what `answering` gives to the file `out`."""
    check_destination(out := Path(out), data := Path(data))
    with answering(Path(run), data, trial, device, backend, memory_limit, **options) as applied:
        applied.notes.extend(write_table(out, applied.table))
    return applied


@contextmanager
def answering(
    run: Path,
    data: Path | MemoryTable,
    trial: str | None = None,
    device: str = "auto",
    backend: str = "auto",
    memory_limit: str | None = None,
    with_columns: bool = False,
    **reading: Any,
) -> Iterator[Applied]:
    """Each row's id and answers, by the run's best model or that of `trial`.

    `data` is read as the training file was, unless `reading` sets a key of `data:`, such as `encoding`.
    The block stays within `memory_limit`, which by default is the run's, and a large file is streamed.
    """
    for key in sorted(reading.keys() - set(READING_KEYS)):
        raise InputError(f"`apply` has no option '{key}'. {suggest(key, READING_KEYS)}")
    trial = choose_trial(run, trial)
    place = placement_for(run, trial, data, device, backend)
    limit = memory_limit or memory_limit_of(run)
    n_bytes = bytes_in(limit) if limit else min(budget(place), budget(HOST))
    is_streamed = must_stream(Source().of(data), n_bytes)
    is_model_large = any(4 * size > n_bytes for size in array_sizes(run))
    with (
        place.activate(),
        guarding(n_bytes if limit and not place.is_gpu else None),
        streaming_within(n_bytes, is_streamed or is_model_large),
    ):
        saved = load_applicable(run, trial, place)
        changed = {key: value for key, value in reading.items() if value is not None}
        source = replace(saved.source, **changed).of(data)
        check_parameters(source)
        dataset = load_like(source, saved.layout)
        stages = [saved.preparation.columns, *(step.columns_ for step in saved.preparation.steps)]
        stream_if_too_large(dataset, max(map(len, stages)), n_bytes)
        recencies = (step for step in saved.preparation.steps if isinstance(step, Recency))
        dates = [step.columns_[at].name for step in recencies for at in step.chosen_]
        warned: list[str] = []
        moves = not dates and TASKS[saved.task].moves_dates_back
        if moves and (dates := move_dates_back(dataset, saved.profile)):
            warned.append(
                f"Rows later than the training rows were judged as if of that time, in {listed(dates)}."
            )
        with (
            recording_warnings(warned),
            use_precision(saved.precision),
            streaming_within(n_bytes, dataset.is_mapped),
        ):
            answers = _answer(saved, dataset, place)
        missing = dataset.missing_notes(saved.preparation.filled(in_training=False))
        drift = drift_notes(saved.profile, dataset, partial(in_words, dataset), moving=dates)
        notes = [*saved.notes, *dataset.notes, *missing, *warned, *drift]
        if dataset.is_mapped:
            notes.insert(0, streaming_note(dataset.features.nbytes, n_bytes))
        columns = (
            _with_own_columns(saved, dataset, answers, notes) if with_columns else _with_ids(dataset, answers)
        )
        yield Applied(trial, pa.table(columns), dataset.row_numbers, notes, drift)


def _with_ids(dataset: Dataset, answers: dict[str, Array]) -> dict[str, Array]:
    if dataset.ids is None:
        return {"row": dataset.row_numbers} | answers
    name = dataset.roles["id"]
    ids = dataset.table[name] if dataset.table.source.frame else dataset.ids  # in the frame's own type
    return {"id" if name in ("", *answers) else name: ids} | answers


def _with_own_columns(
    saved: SavedModel, dataset: Dataset, answers: dict[str, Array], notes: list[str]
) -> dict[str, Array]:
    """The id, the answers, then the user's columns, which keep their names."""
    own = dict(zip(dataset.rows.column_names, dataset.rows.columns, strict=True))
    key = dataset.roles.get("id")
    if saved.source.drop is None and (withheld := sorted((own.keys() - {key}) & set(saved.layout.left_out))):
        own = {name: values for name, values in own.items() if name not in withheld}
        notes.append(
            f"Left out, since a model of format 1 does not say which were dropped: {listed(withheld)}."
        )
    ids = {free_name("row", own): dataset.row_numbers} if key is None else {key: own[key]}
    return ids | {free_name(name, own): values for name, values in answers.items()} | own


def _answer(saved: SavedModel, dataset: Dataset, place: Placement) -> dict[str, Array]:
    try:
        features = saved.preparation.transform(raw_features(dataset, place))
        return TASKS[saved.task].apply(saved, dataset, features)
    except CellError as error:
        raise dataset.name_the_cell(error) from None
