"""Read and write a run's npy files, within the memory budget."""

import io
import mmap
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from gpudm.backend.arrays import Array
from gpudm.backend.memory import is_worth_spilling
from gpudm.backend.spill import mapped, spill_file


def load_npy(path: Path) -> Array:
    """A large file is mapped, so it may be replaced but never rewritten in place."""
    return np.load(
        path, mmap_mode="r" if is_worth_spilling(path.stat().st_size) else None, allow_pickle=False
    )


def npy_content(array: Array) -> bytes | mmap.mmap:
    if not is_worth_spilling(array.nbytes):
        np.save(content := io.BytesIO(), array, allow_pickle=False)
        return content.getvalue()
    with spill_file() as file:
        # As a plain stream, since NumPy's own error on a full disk does not say so.
        np.lib.format.write_array(SimpleNamespace(write=file.write), array, allow_pickle=False)
        return mapped(file)
