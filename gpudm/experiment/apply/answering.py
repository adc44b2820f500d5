"""Answer for new rows with a model that a run saved."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from gpudm.backend import HOST, Array, Placement
from gpudm.backend.memory import budget
from gpudm.backend.memory_guard import guarding
from gpudm.core.parameters import check_parameters
from gpudm.data import Dataset, Source, load_like
from gpudm.errors import CellError
from gpudm.experiment.apply.device import placement_for
from gpudm.experiment.apply.drift import drift_notes
from gpudm.experiment.apply.output import check_destination, write_table
from gpudm.experiment.config.resolve import bytes_in
from gpudm.experiment.plan.streaming import must_stream, stream_if_too_large, streaming_note
from gpudm.experiment.plan.tables import raw_features, streaming_within
from gpudm.experiment.store.models import SavedModel
from gpudm.experiment.store.saved_trials import choose_trial, load_applicable, memory_limit_of
from gpudm.experiment.task import TASKS
from gpudm.experiment.trial import recording_warnings
from gpudm.kernels.precision import use_precision


class Applied(NamedTuple):
    trial: str
    rows: int
    notes: list[str]


def apply(
    run: str | PathLike[str],
    data: str | PathLike[str],
    out: str | PathLike[str],
    trial: str | None = None,
    device: str = "auto",
    backend: str = "auto",
    memory_limit: str | None = None,
    **reading: Any,
) -> Applied:
    """Write each row's id and answer to `out`, by the run's best model or that of `trial`.

    `data` is read as the training file was, unless `reading` sets a key of `data:`, such as `encoding`.
    It stays within `memory_limit`, which by default is the run's, and streams a large file.
    """
    run, data, out = Path(run), Path(data), Path(out)
    check_destination(out, data)
    trial = choose_trial(run, trial)
    place = placement_for(run, trial, data, device, backend)
    limit = memory_limit or memory_limit_of(run)
    n_bytes = bytes_in(limit) if limit else min(budget(place), budget(HOST))
    is_streamed = must_stream(Source(path=str(data)), n_bytes)
    is_model_large = any(4 * path.stat().st_size > n_bytes for path in run.glob("arrays/*.npy"))
    with (
        place.activate(),
        guarding(n_bytes if limit and not place.is_gpu else None),
        streaming_within(n_bytes, is_streamed or is_model_large),
    ):
        saved = load_applicable(run, trial, place)
        changed = {key: value for key, value in reading.items() if value is not None}
        source = replace(saved.source, path=str(data), **changed)
        check_parameters(source)
        dataset = load_like(source, saved.layout)
        stages = [saved.preparation.columns, *(step.columns_ for step in saved.preparation.steps)]
        stream_if_too_large(dataset, max(map(len, stages)), n_bytes)
        warned: list[str] = []
        with (
            recording_warnings(warned),
            use_precision(saved.precision),
            streaming_within(n_bytes, dataset.is_mapped),
        ):
            answers = _answer(saved, dataset, place)
        gaps = dataset.gap_notes(saved.preparation.filled(in_training=False))
        notes = [*dataset.notes, *gaps, *warned, *drift_notes(saved.profile, dataset)]
        if dataset.is_mapped:
            notes.insert(0, streaming_note(dataset.features.nbytes, n_bytes))
        rows = len(dataset.features)
        if dataset.ids is None:
            ids = {"row": dataset.row_numbers}
        else:
            ids = {"id" if str(source.id) in ("", *answers) else str(source.id): dataset.ids}
        return Applied(trial, rows, notes + write_table(out, ids | answers))


def _answer(saved: SavedModel, dataset: Dataset, place: Placement) -> dict[str, Array]:
    try:
        features = saved.preparation.transform(raw_features(dataset, place))
        return TASKS[saved.task].apply(saved, dataset, features)
    except CellError as error:
        raise dataset.name_the_cell(error) from None
