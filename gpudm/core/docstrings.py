"""Complete a class's docstring with the parameters and attributes that its bases explain."""

import inspect
import re
from collections import ChainMap
from functools import cache
from typing import ClassVar, get_origin

_HEADING = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)
_ENTRY = re.compile(r"^\w.*(?:\n(?: .*|(?=\n )))*", re.MULTILINE)
_INHERITED = ("Parameters", "Attributes")


def entries_of(docstring: str, heading: str) -> dict[str, str]:
    """The numpydoc entries under a heading, by name. `a, b : int` stands under both of its names."""
    return {
        name: entry
        for entry in _ENTRY.findall(_sections(docstring).get(heading, ""))
        for name in re.split(r" :|\n", entry, maxsplit=1)[0].split(", ")
    }


def merged_docstring(kind: type) -> str:
    """The class's own entries come first, and replace a base's of the same name."""
    own = _sections(_as_written(kind))
    bases = [base for base in kind.__mro__ if not base.__module__.startswith("sklearn.")]
    annotations = ChainMap(*map(inspect.get_annotations, bases))
    parameters = {name for name, annotation in annotations.items() if get_origin(annotation) is not ClassVar}
    merged = {"": own[""]}
    for heading in _INHERITED:
        entries: dict[str, str] = {}
        for base in bases:
            found = entries_of(_as_written(base), heading)
            entries |= {name: text for name, text in found.items() if name not in entries}
        if heading == "Parameters":  # a base may explain one that only some subclasses have
            entries = {name: text for name, text in entries.items() if name in parameters}
        merged[heading] = "\n".join(dict.fromkeys(entries.values()))
    return "\n\n".join(
        f"{heading}\n{'-' * len(heading)}\n{text}" if heading else text
        for heading, text in (merged | {key: own[key] for key in own if key not in merged}).items()
        if text
    )


@cache
def _as_written(kind: type) -> str:
    """Remembered from before the merged docstring takes its place."""
    return kind.__doc__ or ""


@cache
def _sections(docstring: str) -> dict[str, str]:
    """By heading; the text above the first has an empty one."""
    parts = ["", *_HEADING.split(inspect.cleandoc(docstring))]
    return {heading: text.strip() for heading, text in zip(parts[::2], parts[1::2], strict=True)}
