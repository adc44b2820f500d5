"""Arrays in temporary files. The system pages them in and out, so they take none of the memory budget.

A file has no name from the start, so that it is gone when the process ends, however it ends.
"""

import errno
import math
import mmap
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np

from gpudm.backend.arrays import Array
from gpudm.errors import InputError


@contextmanager
def spill_file() -> Iterator[IO[bytes]]:
    # /tmp is itself held in memory on many systems.
    folder = os.environ.get("TMPDIR") or ("/var/tmp" if os.name == "posix" else None)
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            yield file
    except OSError as error:
        if error.errno is None:  # a reader's own error
            raise
        if error.errno == errno.ENOMEM:
            raise MemoryError("A temporary file cannot be mapped. `ulimit -v` counts those too.") from None
        raise InputError(
            f"Streaming cannot write its temporary file in {folder or tempfile.gettempdir()}: "
            f"{error.strerror}. Free space there, or set TMPDIR to a folder on a larger disk."
        ) from None


def mapped(file: IO[bytes]) -> mmap.mmap:
    """The mapping keeps the file alive."""
    file.flush()
    return mmap.mmap(file.fileno(), 0)


def spilled(parts: Iterable[Array]) -> Array:
    """Host arrays of one type, joined along their first axis, without holding more than one."""
    with spill_file() as file:
        for part in parts:
            file.write(np.ascontiguousarray(part).reshape(-1).view(np.uint8).data)
        return np.frombuffer(mapped(file), part.dtype).reshape(-1, *part.shape[1:])


def spilled_zeros(shape: tuple[int, ...], dtype: Any) -> Array:
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    with spill_file() as file:
        file.truncate(n_bytes)
        if hasattr(os, "posix_fallocate"):  # or a full disk would kill the process at a later write
            os.posix_fallocate(file.fileno(), 0, n_bytes)
        return np.frombuffer(mapped(file), dtype).reshape(shape)
