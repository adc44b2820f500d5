"""The run folder. Every file appears whole or not at all, and one run at a time may write."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from gpudm.backend import Array
from gpudm.core.files import DRAFTS, replacing
from gpudm.core.saving import is_intact, sealed
from gpudm.errors import InputError
from gpudm.experiment.config.resolve import Config
from gpudm.experiment.config.yaml_text import write_yaml
from gpudm.experiment.measures import MetricSpec
from gpudm.experiment.plan.fingerprint import fingerprint
from gpudm.experiment.plan.stages import PreparedStage
from gpudm.experiment.plan.tables import LoadedTable
from gpudm.experiment.store.models import UNFINISHED, ModelStore, array_paths, is_saved, model_path
from gpudm.experiment.store.trial_files import Content, findings_files, output_files, read_output
from gpudm.experiment.trial import Record, Trial
from gpudm.report.generated_files import LOCK, GeneratedFiles, file_digest, locking
from gpudm.report.run import FORMAT, METRICS

CONFIG = "config.resolved.yaml"
# What a file manager leaves in a folder that its user sees as empty.
_IGNORED_FILES = (".DS_Store", "Thumbs.db", "desktop.ini", ".gitkeep", LOCK)
_PER_METRIC = ("metrics", "metrics_std", "metrics_by_fold", "inner_by_fold", "test_metrics")


def _as_json(values: Any) -> bytes:
    return json.dumps(values, indent=2, allow_nan=False, default=str).encode() + b"\n"


def _metric_key(measure: MetricSpec) -> str:
    return fingerprint([measure.metric.function, measure.params])[:16]


def _is_whole(path: Path, digest: str) -> bool:
    try:
        return file_digest(path) == digest
    except OSError:
        return False


class TrialFiles(NamedTuple):
    """A trial's files on their way from one run folder to another."""

    model: dict[str, bytes]  # by their path in the run folder, arrays first
    answers: dict[str, bytes]  # by name


@dataclass(frozen=True)
class RunFolder:
    path: Path
    config: Config
    seconds: dict[str, float] = field(default_factory=dict)  # by stage of the run, for the report
    _models: dict[LoadedTable, ModelStore] = field(default_factory=dict)
    _digests: dict[Trial, dict[str, str]] = field(default_factory=dict)  # of its answer files, by name

    @cached_property
    def files(self) -> GeneratedFiles:
        return GeneratedFiles(self.path)

    def check_usable(self) -> None:
        """Refuse, before any work, a folder that cannot be written or that holds someone else's files."""
        with self.explaining_os_errors():
            absolute = self.path.absolute()
            nearest = next(path for path in (absolute, *absolute.parents) if path.exists())
            if not nearest.is_dir() or not os.access(nearest, os.W_OK):
                raise InputError(
                    f"Results cannot be written under {nearest}. Choose another folder with --out."
                )
            foreign = [
                entry
                for entry in self.path.glob("*")
                if entry.name not in _IGNORED_FILES and not entry.match(DRAFTS)
            ]
            if foreign and not (self.path / CONFIG).is_file():
                raise InputError(
                    f"{self.path} holds files and is not a gpudm run. Choose a new or empty one with --out."
                )
            for source in self.config.sources.values():
                for path in source.files:
                    if self.files.includes(path):
                        raise InputError(
                            f"{path} is a result in {self.path}, which this run would replace. "
                            "Copy it elsewhere, or choose another folder with --out."
                        )

    @contextmanager
    def locked(self) -> Iterator[None]:
        with ExitStack() as held:
            with self.explaining_os_errors():
                self.path.mkdir(parents=True, exist_ok=True)
                held.enter_context(locking(self.path))
                for depth in ("", "*/", "trials/*/", "tables/*/"):
                    for draft in self.path.glob(depth + DRAFTS):
                        draft.unlink()
                if not (self.path / CONFIG).is_file():  # it marks the folder as a run
                    self._write(self.path / CONFIG, write_yaml(self.config.resolved()).encode())
                (self.path / UNFINISHED).touch()  # empty, so that it fits on a full disk
            yield

    def restore(self, trials: list[Trial]) -> None:
        """Take over the records of earlier runs that have the metrics now asked for, or the means to them."""
        measures = self.config.measures
        for trial in trials:
            record, measured, files, has_model = self._read(trial)
            lacking = [one for one in measures if measured.get(one.name) != _metric_key(one)]
            if (
                record
                and all(one.is_batched and f"{one.varying_input}.npy" in files for one in lacking)
                and (not has_model or is_saved(self.path, trial.id))
                and all(_is_whole(self._place_of(trial.id) / name, digest) for name, digest in files.items())
            ):
                for key in filter(record.__contains__, _PER_METRIC):
                    figures = (name for name in record[key] if name not in measured)
                    names = [*(one.name for one in measures), *figures]
                    record[key] = {name: record[key][name] for name in names if name in record[key]}
                trial.record = record | {"cached": True, "data": trial.record["data"]}
                trial.is_fitted, trial.is_finished = True, not lacking
                self._digests[trial] = files

    def refresh_models(self, stage: PreparedStage) -> None:
        with self.explaining_os_errors():
            for trial in stage.trials:
                if trial.record["cached"] and is_saved(self.path, trial.id):
                    self._store(stage.table).refresh(trial.id)

    def save_record(self, trial: Trial, is_whole: bool = True) -> None:
        """Metrics that an earlier run took of the same trial stay."""
        taken = [one for one in self.config.measures if is_whole or not one.is_batched]
        earlier, measured, *_ = self._read(trial)
        both = (key for key in _PER_METRIC if key in earlier and key in trial.record)
        stored = {
            "format": FORMAT,
            "measured": measured | {one.name: _metric_key(one) for one in taken},
            "files": self._digests.get(trial, {}),
            "has_model": model_path(self.path, trial.id).exists(),
            "trial": trial.record
            | {key: earlier[key] | trial.record[key] for key in both}
            | {"cached": False},
        }
        self._write(self._record_path(trial), _as_json(sealed(stored)))

    def save_outputs(self, trial: Trial, outputs: dict[str, Array], model: Any) -> None:
        """Each row's answers and the model's findings, from which a later run can write its tables."""
        contents = output_files(outputs)
        try:
            contents |= findings_files(model)
        except Exception as error:  # the trial's answers and metrics stand without them
            trial.record["warnings"].append(f"Its findings were not saved. {type(error).__name__}: {error}")
        self._write_answers(trial, contents)

    def _write_answers(self, trial: Trial, contents: Mapping[str, Content]) -> None:
        for name, content in contents.items():
            self._write(self._place_of(trial.id) / name, content)
        self._digests[trial] = {
            name: hashlib.sha256(content).hexdigest() for name, content in contents.items()
        }

    def take_files(self, trial: Trial, taken: set[str]) -> TrialFiles:
        """Remove a trial. Trials share arrays, so those in `taken` are left out, and the others join it."""
        place, model = self._place_of(trial.id), model_path(self.path, trial.id)
        paths = [*array_paths(self.path, model.read_text("utf-8")), model] if model.exists() else []
        names = [name for path in paths if (name := path.relative_to(self.path).as_posix()) not in taken]
        taken.update(names)
        files = TrialFiles(
            {name: (self.path / name).read_bytes() for name in names},
            {name: (place / name).read_bytes() for name in self._digests.pop(trial)},
        )
        shutil.rmtree(place, ignore_errors=True)
        return files

    def save_files(self, trial: Trial, files: TrialFiles) -> None:
        for name, content in files.model.items():
            self._write(self.path / name, content)
        self._write_answers(trial, files.answers)

    def output(self, trial: Trial, name: str) -> Array | None:
        """Only of a file that this run wrote, or found as it was written."""
        is_known = f"{name}.npy" in self._digests.get(trial, ())
        return read_output(self._place_of(trial.id), name) if is_known else None

    def cached_output(self, trial: Trial, name: str, compute: Callable[[], Array | None]) -> Array | None:
        """An output that is too costly for every trial: made when first wanted, then kept with the others."""
        if (output := self.output(trial, name)) is None and (output := compute()) is not None:
            others = self._digests.get(trial, {})
            self._write_answers(trial, output_files({name: output}))
            self._digests[trial] |= others
            self.save_record(trial)
        return output

    def whole_findings(self, trial_id: str) -> list[Path]:
        names = (name for trial, files in self._digests.items() if trial.id == trial_id for name in files)
        return [self._place_of(trial_id) / name for name in sorted(names) if name.endswith(".parquet")]

    def _store(self, table: LoadedTable) -> ModelStore:
        if table not in self._models:
            self._models[table] = ModelStore(
                self.path, self.config.task.name, table.dataset, table.source, self.config.precision
            )
        return self._models[table]

    def save_model(self, trial: Trial, stage: PreparedStage, model: Any) -> None:
        with self.explaining_os_errors():
            try:
                self._store(stage.table).save(trial.id, stage.preparation, model)
            except TypeError as error:
                trial.record["unsaved"] = f"The model was not saved, so it cannot be applied. {error}"
                trial.record["warnings"].append(trial.record["unsaved"])

    def write_results(self, result: dict[str, Any]) -> None:
        """Both files have found room before anything of an earlier run is replaced or removed."""
        with self.explaining_os_errors(), replacing(self.path / METRICS) as file:
            file.write(_as_json(result))
            file.flush()
            self._write(self.path / CONFIG, write_yaml(self.config.resolved()).encode())
            self.files.clear()
        if result["complete"]:
            (self.path / UNFINISHED).unlink(missing_ok=True)

    def _place_of(self, trial_id: str) -> Path:
        return self.path / "trials" / trial_id

    def _record_path(self, trial: Trial) -> Path:
        return self._place_of(trial.id) / "trial.json"

    def _read(self, trial: Trial) -> tuple[Record, dict[str, str], dict[str, str], bool]:
        """A record that is absent or damaged counts as none, and the trial runs again."""
        try:
            stored = json.loads(self._record_path(trial).read_bytes())
            if is_intact(stored) and stored["trial"]["id"] == trial.id:
                return stored["trial"], dict(stored["measured"]), dict(stored["files"]), stored["has_model"]
        except (OSError, ValueError, LookupError, TypeError):
            pass
        return {}, {}, {}, False

    def _write(self, path: Path, content: Content) -> None:
        with self.explaining_os_errors():
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as file:
                file.write(content)

    @contextmanager
    def explaining_os_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(
                f"Results cannot be written to {self.path}: {error.strerror}. Free space there, or use --out."
            ) from None
