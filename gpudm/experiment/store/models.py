"""A trial's preparation and model in the run folder. docs/saved-models.md gives the format."""

import json
import re
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import gpudm
from gpudm.backend import HOST, Placement
from gpudm.core.files import replacing
from gpudm.core.registry import PLUGINS
from gpudm.core.saving import Packer, is_intact, is_whole_array, sealed, unpack
from gpudm.data import READING_KEYS, Dataset, Layout, Source
from gpudm.errors import InputError
from gpudm.experiment.apply.drift import Profile
from gpudm.experiment.config import catalogue
from gpudm.experiment.plugins.versions import PluginVersions, changed_plugins, plugins_in
from gpudm.experiment.store import format_1
from gpudm.kernels.precision import Precision
from gpudm.preprocessing import Preparation
from gpudm.report.run import FORMAT

# In the run folder from the start of a run until all its trials are in metrics.json.
UNFINISHED = ".unfinished"
_ARRAYS = "arrays"


class SavedModel(NamedTuple):
    task: str
    source: Source  # how to read a file; it names none
    layout: Layout
    profile: Profile
    preparation: Preparation
    model: Any
    precision: Precision
    notes: tuple[str, ...] = ()


def model_path(run: Path, trial_id: str) -> Path:
    return run / "trials" / trial_id / "model.json"


def array_paths(run: Path, model_text: str) -> list[Path]:
    return [run / _ARRAYS / name for name in re.findall(r'"file":"([^"]+)"', model_text)]


def array_sizes(run: Path) -> list[int]:
    """The bytes of each array, of all the run's models."""
    return [path.stat().st_size for path in (run / _ARRAYS).glob("*.npy")]


def is_saved(run: Path, trial_id: str) -> bool:
    """Whether the model's files are there, and whole."""
    try:
        text = model_path(run, trial_id).read_text(encoding="utf-8")
        paths = [path.absolute() for path in array_paths(run, text)]
        return is_intact(json.loads(text)) and all(_is_whole(one, one.stat().st_ctime_ns) for one in paths)
    except (OSError, ValueError, RecursionError):
        return False


@lru_cache(maxsize=1024)
def _is_whole(path: Path, _changed_at: int) -> bool:
    """Trials share arrays, which are read once."""
    return is_whole_array(path)


class ModelStore:
    """Saves the models fitted on one data set."""

    def __init__(
        self, run: Path, task: str, dataset: Dataset, source: Source, precision: Precision = "auto"
    ) -> None:
        self._precision = precision
        self._run, self._task, self._dataset, self._source = run, task, dataset, source
        self._packer = Packer(run / _ARRAYS)

    @property
    def _about_file(self) -> dict[str, Any]:
        """These are no part of a trial's id, so they can change under a cached trial."""
        return {
            "reading": {key: getattr(self._source, key) for key in READING_KEYS}
            | {"drop": sorted(self._source.dropped)},
            "layout": self._dataset.layout.to_json(),
        }

    @cached_property
    def _about_data(self) -> dict[str, Any]:
        profile = Profile.of(self._dataset.features, list(self._dataset.vectors.values()))._asdict()
        return self._about_file | {
            "profile": {key: self._packer.pack(value) for key, value in profile.items()}
        }

    def refresh(self, trial_id: str) -> None:
        """Make a cached trial's model read files as this run does."""
        document = json.loads(model_path(self._run, trial_id).read_bytes())
        if any(document.get(key) != value for key, value in self._about_file.items()):
            self._write(trial_id, document | self._about_file)

    def save(self, trial_id: str, preparation: Preparation, model: Any) -> None:
        """The arrays are on disk before the file that names them."""
        fitted = {"preparation": preparation, "model": model}
        document = (
            {"format": FORMAT, "gpudm": gpudm.__version__, "task": self._task, "precision": self._precision}
            | self._about_data
            | {key: self._packer.pack(value) for key, value in fitted.items()}
        )
        if plugins := plugins_in([document[key] for key in fitted]):
            document["plugins"] = plugins
        self._write(trial_id, document)

    def _write(self, trial_id: str, document: dict[str, Any]) -> None:
        path = model_path(self._run, trial_id)
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            file.write(json.dumps(sealed(document), allow_nan=False, separators=(",", ":")).encode() + b"\n")


def _check_plugins(path: Path, plugins: PluginVersions) -> tuple[str, ...]:
    """The module's name is only shown: a file never chooses what is imported."""
    for name in sorted(plugins.keys() - PLUGINS.keys()):
        module = f"{plugins[name]['module']:.80}"
        remedy = (
            "It came from a script or a notebook. Register it again, or put it in a module for --import."
            if module == "__main__"
            else f"If you trust its module, add `--import {module}`, or in Python import that first."
        )
        raise InputError(f"{path} uses the method '{name:.80}', which is not loaded. {remedy}")
    return tuple(
        f"The code of '{name}', or a library that it uses, has changed since this model was fitted. "
        "Repeat the run if that could change its answers."
        for name in changed_plugins(plugins)
    )


def load_model(run: Path, trial_id: str, place: Placement = HOST) -> SavedModel:
    path = model_path(run, trial_id)
    try:
        document = json.loads(path.read_bytes())
        if document["format"] > FORMAT:
            raise InputError(
                f"{path} was saved by gpudm {document['gpudm']!s:.40}, in a newer format. Upgrade gpudm."
            )
        if not is_intact(document):
            raise ValueError("it has changed since it was saved")
        if document["format"] == 1:
            document = format_1.migrated(document)
        methods = [method.estimator for method in catalogue.methods_for(document["task"]).values()]
        notes = _check_plugins(path, document.get("plugins", {}))
        preparation, model = unpack([document[key] for key in ("preparation", "model")], run / _ARRAYS, place)
        if type(model) not in methods or not isinstance(preparation, Preparation):
            raise ValueError("it holds no model of its task")
        profile = {key: unpack(value, run / _ARRAYS) for key, value in document["profile"].items()}
        reading = document["reading"]
        source = Source(**{key: reading[key] for key in (*READING_KEYS, "drop") if key in reading})
        layout = Layout.from_json(document["layout"])
        fitted = Profile(**profile), preparation, model
        return SavedModel(document["task"], source, layout, *fitted, document["precision"], notes)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the run folder.") from None
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError) as error:
        raise InputError(
            f"{path} is not a whole gpudm model ({error!s:.200}). Copy the folder again, or repeat the run."
        ) from None
