"""Escape control characters in users' text before it reaches the terminal."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any

from gpudm.errors import printable


class _EscapingStream:
    def __init__(self, stream: Any) -> None:
        self.unescaped = stream

    def write(self, text: str) -> Any:
        return self.unescaped.write(printable(text))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.unescaped, name)


@contextmanager
def escaping_output() -> Iterator[None]:
    with redirect_stdout(_EscapingStream(sys.stdout)), redirect_stderr(_EscapingStream(sys.stderr)):
        yield


def unescaped(stream: Any) -> Any:
    """For a writer that styles its output, and escapes the text in it itself."""
    return unescaped(stream.unescaped) if isinstance(stream, _EscapingStream) else stream
