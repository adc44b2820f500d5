"""A config as it was written: its values, and where each one stands."""

import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

from gpudm.core.parameters import Parameter, check_value
from gpudm.data.io.frames import memory_table
from gpudm.errors import InputError, suggest
from gpudm.experiment.config.values import as_meant, check_bounds
from gpudm.experiment.config.yaml_text import MOST_BYTES, KeyPath, read_yaml

_MOST_SHOWN = 30


class PlacedError(InputError):
    """An error that already says where in the config it is."""


@dataclass
class Document:
    values: dict[str, Any]
    path: Path | None
    lines: dict[KeyPath, int]
    problems: list[tuple[int, str]] = field(default_factory=list)  # (line, message)
    set_in: dict[KeyPath, Path] = field(default_factory=dict)  # the working folder of each overridden key

    @classmethod
    def open(cls, source: str | PathLike[str] | Mapping[str, Any]) -> Self:
        if isinstance(source, Mapping):
            return cls(_copied(dict(source)), None, {})
        if not isinstance(source, str | PathLike):
            raise InputError(
                f"The config is a {type(source).__name__}. Give its path, or a dictionary such as "
                '{"task": "outliers", "data": table, "models": ["sample_distance"]}.'
            )
        path = Path(source)
        try:
            with path.open(encoding="utf-8-sig") as file:
                text = file.read(MOST_BYTES + 1)  # a pipe has no size to ask for
            if len(text) > MOST_BYTES:
                raise InputError(
                    f"{path} is over {MOST_BYTES >> 20} MB. Give the YAML config here, not the data."
                )
        except OSError as error:
            raise InputError(f"The config {path} cannot be read: {error.strerror}. Check the path.") from None
        except UnicodeError:
            raise InputError(
                f"The config {path} is not UTF-8 text. Give the YAML file, saved as UTF-8."
            ) from None
        values, lines, repeats = read_yaml(text, path.name)
        if not isinstance(values, dict):
            raise InputError(f"{path.name} is not a config. It needs the keys task, data and models.")
        check_bounds(values, path.name)
        return cls(values, path, lines, repeats)

    def locate(self, name: str | PathLike[str], *key: str | int) -> Path:
        """A path starts from the config's folder or, if its key was overridden, from the user's."""
        folders = (folder for known, folder in self.set_in.items() if key[: len(known)] == known)
        start = next(folders, self.path.parent if self.path else Path())
        try:
            path = (start / Path(name).expanduser()).resolve()
            path.exists()
        except (OSError, ValueError, RuntimeError) as error:
            raise InputError(f"{name!r:.80} cannot be reached ({error!s:.80}). Check the path.") from None
        return path

    def set_from_text(self, setting: str) -> None:
        """Apply one `--set key=value`."""
        key, equals, text = setting.partition("=")
        if not (key and equals):
            raise InputError(f"--set {setting}: write it as key=value, for example --set seed=1.")
        value, _, repeats = read_yaml(text, f"--set {key}")
        self.problems += repeats
        self.override(key, value)

    def override(self, key: str, value: Any) -> None:
        """Set a dotted key, such as data.path or models.0.lof.n_neighbors."""
        steps = key.split(".")
        check_bounds([key, value], f"--set {key:.80}", len(steps))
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
            elif path[0] == "data" and all(isinstance(one, int) for one in path[1:]) and current:
                holder[at] = {"path": current}
            else:  # a model named without parameters gains some
                holder[at] = {current: {}} if current == steps[depth] else {}
            holder = holder[at]
        self.set_in[path] = Path.cwd()
        self.lines = {known: line for known, line in self.lines.items() if known[: len(path)] != path}

    def portable(self) -> Self:
        """Its paths lead to the same files from any working folder."""
        return replace(self, path=(self.path or Path("config")).absolute(), problems=[])

    @contextmanager
    def at(self, *path: str | int) -> Iterator[None]:
        """Errors raised inside are about this key."""
        try:
            yield
        except PlacedError:
            raise
        except InputError as error:
            raise PlacedError(self._placed(path, error)) from None

    @contextmanager
    def checking(self, *path: str | int) -> Iterator[None]:
        """As `at`, but an error only ends the block. `refuse_problems` then reports all together."""
        try:
            yield
        except InputError as error:
            self.problems.append((self._line(path), self._placed(path, error)))

    def refuse_problems(self) -> None:
        messages = [message for _, message in sorted(dict.fromkeys(self.problems), key=lambda pair: pair[0])]
        if len(messages) > 1:
            shown = [*messages[:_MOST_SHOWN], *(["..."] if len(messages) > _MOST_SHOWN else [])]
            raise PlacedError("\n  ".join([f"The config has {len(messages)} problems.", *shown]))
        if messages:
            raise PlacedError(messages[0])

    def _line(self, path: KeyPath) -> int:
        """The line of the key, else of the nearest that holds it, else 0."""
        return next((self.lines[path[:n]] for n in range(len(path), 0, -1) if path[:n] in self.lines), 0)

    def _placed(self, path: KeyPath, error: InputError) -> str:
        line = self._line(path)
        place = [self.path.name if self.path else "config", line and f"line {line}", ".".join(map(str, path))]
        return f"{', '.join(part for part in place if part)}: {error}"

    def check_keys(self, path: KeyPath, given: Iterable[Any], known: Iterable[str], words: str) -> None:
        for key in given:
            with self.checking(*path, str(key)):
                if key not in known:
                    raise InputError(f"{words} '{key}'. {suggest(key, known)}")

    def checked(
        self, path: KeyPath, given: Mapping[str, Any], declared: Mapping[str, Parameter], words: str
    ) -> dict[str, Any]:
        """Every declared key's value: the given one where it is valid, else the default."""
        self.check_keys(path, given, declared, words)
        values = {name: parameter.default for name, parameter in declared.items()}
        for name in filter(given.__contains__, declared):
            with self.checking(*path, name):
                value = as_meant(given[name], declared[name].annotation)
                check_value(name, value, declared[name].annotation)
                values[name] = value
        return values


def _copied(values: dict[str, Any]) -> dict[str, Any]:
    check_bounds(values, "The config")
    if "data" in values:
        values["data"] = _with_tables(values["data"])
    for key, value in values.items():
        if hasattr(value, "__len__") and not isinstance(value, str | dict | list | tuple | range):
            raise InputError(
                f"The config's `{key}` is of type {type(value).__name__}. Give plain values and lists."
            )
    try:
        return copy.deepcopy(values)
    except TypeError as error:
        raise InputError(f"The config cannot be copied ({error}). Give plain values and lists.") from None


def _with_tables(data: Any) -> Any:
    """`data:` with each data frame in it as a `MemoryTable`."""
    if isinstance(data, list | tuple):
        return [one if isinstance(one, list | tuple) else _with_tables(one) for one in data]
    if isinstance(data, str | PathLike | int | float | None):
        return data
    data = dict(data) if isinstance(data, Mapping) else {"frame": data}
    for key, name in (("frame", "The table"), ("test", "The test table")):
        if not isinstance(data.get(key), str | PathLike | int | float | None):
            data[key] = memory_table(data[key], name)
    return data


def listed(value: Any, *path: str | int) -> list[tuple[KeyPath, Any]]:
    """A list's items with their paths. A lone value stands for a list of one."""
    if isinstance(value, list | tuple):
        return [((*path, position), item) for position, item in enumerate(value)]
    return [(path, value)]


def named(item: Any) -> tuple[Any, dict[str, Any]]:
    """The two parts of `name` or `name: {parameter: value}`."""
    if isinstance(item, str):
        return item, {}
    if not (isinstance(item, dict) and len(item) == 1):
        raise InputError(
            "Write each item as `- name` or `- name: {parameter: value}`; check the indentation."
        )
    name, given = next(iter(item.items()))
    if not isinstance(given, dict | None):
        raise InputError(f"Write its parameters by name, as `{name}: {{parameter: value}}`.")
    return name, given or {}


def _position(holder: Sequence[Any] | dict[str, Any], step: str, key: str) -> str | int:
    if isinstance(holder, dict):
        return step
    if not step.isdecimal() or float(step) >= len(holder):
        raise InputError(
            f"--set {key}: '{step}' must be a position in a list of {len(holder)}, counting from 0."
        )
    return int(float(step))
