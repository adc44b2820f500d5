"""A config as it was written: its values, and where each one stands."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Self

from gpudm.errors import InputError
from gpudm.experiment.yaml_reader import MOST_BYTES, KeyPath, read_yaml


class PlacedError(InputError):
    """An error that already says where in the config it is."""


@dataclass
class Document:
    values: dict[str, Any]
    path: Path | None
    lines: dict[KeyPath, int]

    @classmethod
    def open(cls, source: str | PathLike[str] | Mapping[str, Any]) -> Self:
        if isinstance(source, Mapping):
            return cls(copy.deepcopy(dict(source)), None, {})
        path = Path(source)
        try:
            if path.stat().st_size > MOST_BYTES:
                raise InputError(
                    f"{path} is over {MOST_BYTES >> 20} MB. Give the YAML config here, not the data."
                )
            text = path.read_text(encoding="utf-8-sig")
        except OSError as error:
            raise InputError(f"The config {path} cannot be read: {error.strerror}. Check the path.") from None
        except UnicodeError:
            raise InputError(f"The config {path} is not UTF-8 text. Save it as UTF-8.") from None
        values, lines = read_yaml(text, path.name)
        if not isinstance(values, dict):
            raise InputError(f"{path.name} is not a config. It needs the keys task, data and models.")
        return cls(values, path, lines)

    @property
    def folder(self) -> Path:
        """What relative paths start from."""
        return self.path.parent if self.path else Path()

    def override(self, key: str, value: Any) -> None:
        """Set a dotted key, such as data.path or models.0.lof.n_neighbors."""
        steps = key.split(".")
        holder: Any = self.values
        path: KeyPath = ()
        for depth, step in enumerate(steps, 1):
            at = _position(holder, step, key)
            path = (*path, at)
            current = holder.get(at) if isinstance(holder, dict) else holder[at]
            if depth == len(steps):
                holder[at] = value
            elif isinstance(current, dict | list):  # an alias may share it with another place
                holder[at] = copy.copy(current)
            else:  # a model named without parameters gains some
                holder[at] = {current: {}} if current == steps[depth] else {}
            holder = holder[at]
        self.lines = {known: line for known, line in self.lines.items() if known[: len(path)] != path}

    @contextmanager
    def at(self, *path: str | int) -> Iterator[None]:
        """Errors raised inside are about this key."""
        try:
            yield
        except PlacedError:
            raise
        except InputError as error:
            line = f"line {self.lines[path]}" if path in self.lines else ""
            place = [self.path.name if self.path else "config", line, ".".join(map(str, path))]
            raise PlacedError(f"{', '.join(filter(None, place))}: {error}") from None


def _position(holder: Sequence[Any] | dict[str, Any], step: str, key: str) -> str | int:
    if isinstance(holder, dict):
        return step
    if not step.isdecimal() or int(step) >= len(holder):
        raise InputError(
            f"--set {key}: '{step}' must be a position in a list of {len(holder)}, counting from 0."
        )
    return int(step)
