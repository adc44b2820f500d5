"""The run folder."""

import json
import os
from pathlib import Path
from typing import Any

import yaml

from gpudm.errors import InputError

FORMAT = 1
_METRICS = "metrics.json"
_CONFIG = "config.resolved.yaml"


def check_usable(folder: Path) -> None:
    """Refuse, before any work, a folder that cannot be written or that holds someone else's files."""
    try:
        nearest = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise InputError(f"Results cannot be written under {nearest}. Choose another folder with --out.")
        visible = [entry for entry in folder.glob("*") if not entry.name.startswith(".")]
    except OSError as error:
        raise InputError(
            f"{folder} cannot be used: {error.strerror}. Choose another folder with --out."
        ) from None
    if visible and not (folder / _CONFIG).is_file():
        raise InputError(
            f"{folder} holds files and is not a gpudm run. Choose a new or empty folder with --out."
        )


def write(folder: Path, result: dict[str, Any], resolved_config: dict[str, Any]) -> None:
    """Both files are complete on disk before either replaces an earlier run's."""
    texts = {
        _CONFIG: yaml.safe_dump(
            json.loads(json.dumps(resolved_config)),
            sort_keys=False,
            allow_unicode=True,
            default_flow_style=None,
        ),
        _METRICS: json.dumps(result, indent=2, allow_nan=False) + "\n",
    }
    drafts = {name: folder / f".{name}.{os.getpid()}" for name in texts}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in texts.items():
            drafts[name].write_text(text, encoding="utf-8")
        for name, draft in drafts.items():
            draft.replace(folder / name)
    except OSError as error:
        raise InputError(
            f"Results cannot be written to {folder}: {error.strerror}. Free space, or use --out."
        ) from None
    finally:
        for draft in filter(Path.exists, drafts.values()):
            draft.unlink()
