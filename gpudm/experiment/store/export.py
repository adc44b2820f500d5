"""One trial's model as a folder of its own, to hand on without the rest of a run."""

import shutil
import tempfile
from pathlib import Path

from gpudm.errors import InputError
from gpudm.experiment.store.models import array_paths, model_path
from gpudm.experiment.store.saved_trials import choose_trial, load_applicable


def export(run: Path, out: Path, trial: str | None = None) -> str:
    """Copy the model of `trial`, or else the best, to the new folder `out`. Returns the trial's id."""
    trial = choose_trial(run, trial)
    load_applicable(run, trial)  # loading checks every file against its hash
    model = model_path(run, trial)
    try:
        if out.exists() and any(out.iterdir()):
            raise InputError(f"{out} holds files. Choose a new or empty folder with --out.")
        out = out.resolve()
        out.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=out.parent, prefix=".") as scratch:
            draft = Path(scratch, out.name)
            for path in {model, *array_paths(run, model.read_text(encoding="utf-8"))}:
                copy = draft / path.relative_to(run)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, copy)
            draft.replace(out)
    except OSError as error:
        raise InputError(f"{out} cannot be written: {error.strerror}. Choose another with --out.") from None
    return trial
