"""The run folder. Every file appears whole or not at all, and one run at a time may write."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from gpudm.core.files import DRAFTS, replacing
from gpudm.errors import InputError
from gpudm.experiment.config import Config
from gpudm.experiment.trial import Record, Trial
from gpudm.experiment.yaml_text import write_yaml

FORMAT = 1
METRICS = "metrics.json"
_CONFIG = "config.resolved.yaml"
_LOCK = ".lock"
# What a file manager leaves in a folder that its user sees as empty.
_LITTER = (".DS_Store", "Thumbs.db", "desktop.ini", ".gitkeep", _LOCK)
_PER_METRIC = ("metrics", "metrics_std", "metrics_by_fold", "test_metrics")


def _as_json(values: Any) -> str:
    return json.dumps(values, indent=2, allow_nan=False, default=str) + "\n"


@dataclass(frozen=True)
class RunFolder:
    path: Path
    config: Config

    def check_usable(self) -> None:
        """Refuse, before any work, a folder that cannot be written or that holds someone else's files."""
        with self._wording_errors():
            absolute = self.path.absolute()
            nearest = next(path for path in (absolute, *absolute.parents) if path.exists())
            if not nearest.is_dir() or not os.access(nearest, os.W_OK):
                raise InputError(
                    f"Results cannot be written under {nearest}. Choose another folder with --out."
                )
            foreign = [
                entry
                for entry in self.path.glob("*")
                if entry.name not in _LITTER and not entry.match(DRAFTS)
            ]
            if foreign and not (self.path / _CONFIG).is_file():
                raise InputError(
                    f"{self.path} holds files and is not a gpudm run. Choose a new or empty one with --out."
                )

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The system lets go of the lock when the process dies, however it dies."""
        lock = FileLock(self.path / _LOCK, timeout=0)
        with self._wording_errors():
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire()
            except Timeout:
                raise InputError(
                    f"Another run is writing to {self.path}. Wait for it, or name another folder with --out."
                ) from None
        try:
            for depth in ("", "*/", "trials/*/"):
                for draft in self.path.glob(depth + DRAFTS):
                    draft.unlink()
            if not (self.path / _CONFIG).is_file():  # it marks the folder as a run
                self._write(self.path / _CONFIG, write_yaml(self.config.resolved()))
            yield
        finally:
            lock.release()

    def restore(self, trials: list[Trial]) -> None:
        """Finish each trial for which an earlier run left a record with every metric now asked for."""
        asked = self._asked()
        for trial in trials:
            record, measured = self._read(trial)
            if record and asked.items() <= measured.items():
                for key in filter(record.__contains__, _PER_METRIC):
                    names = [*asked, *(name for name in record[key] if name not in measured)]
                    record[key] = {name: record[key][name] for name in names if name in record[key]}
                trial.record = record | {"cached": True, "data": trial.record["data"]}
                trial.is_finished = True

    def keep(self, trial: Trial) -> None:
        """Metrics that an earlier run took of the same trial stay."""
        earlier, measured = self._read(trial)
        record = trial.record | {
            key: earlier[key] | trial.record[key]
            for key in _PER_METRIC
            if key in earlier and key in trial.record
        }
        stored = {"format": FORMAT, "measured": measured | self._asked(), "trial": record}
        self._write(self._record_path(trial), _as_json(stored))

    def write_results(self, result: dict[str, Any]) -> None:
        """Both files have found room before either replaces an earlier run's."""
        with self._wording_errors(), replacing(self.path / METRICS) as file:
            file.write(_as_json(result).encode())
            file.flush()
            self._write(self.path / _CONFIG, write_yaml(self.config.resolved()))

    def _asked(self) -> dict[str, str]:
        return {one.name: json.dumps(one.params, sort_keys=True, default=str) for one in self.config.measures}

    def _record_path(self, trial: Trial) -> Path:
        return self.path / "trials" / trial.id / "trial.json"

    def _read(self, trial: Trial) -> tuple[Record, dict[str, str]]:
        """A record that is absent or damaged counts as none, and the trial runs again."""
        try:
            stored = json.loads(self._record_path(trial).read_bytes())
            if stored["trial"]["id"] == trial.id and stored["trial"].keys() >= {"metrics", "warnings"}:
                return stored["trial"], dict(stored["measured"])
        except (OSError, ValueError, LookupError, TypeError):
            pass
        return {}, {}

    def _write(self, path: Path, text: str) -> None:
        with self._wording_errors():
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as file:
                file.write(text.encode())

    @contextmanager
    def _wording_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(
                f"Results cannot be written to {self.path}: {error.strerror}. Free space there, or use --out."
            ) from None
