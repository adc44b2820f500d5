"""Where `apply` computes. As in a run, `auto` leaves a small job on the CPU."""

from pathlib import Path

from gpudm.backend import HOST, Placement
from gpudm.backend.devices import choose_placement
from gpudm.core.workload import GPU_START_SECONDS
from gpudm.data.io.files import streamable_bytes
from gpudm.data.source import MemoryTable
from gpudm.experiment.plan.device import is_open_choice
from gpudm.experiment.store.models import array_sizes, load_model

# A larger model is not loaded just to be weighed.
_LARGEST_WEIGHED_BYTES = 1 << 28
_CELL_BYTES = 4  # the least that a cell usually takes


def placement_for(run: Path, trial: str, data: Path | MemoryTable, device: str, backend: str) -> Placement:
    if is_open_choice(device, backend) and _is_small(run, trial, data):
        return HOST
    return choose_placement(device, backend)[0]


def _is_small(run: Path, trial: str, data: Path | MemoryTable) -> bool:
    if isinstance(data, Path) and not data.exists():  # reading it words the refusal
        return True
    if sum(array_sizes(run)) > _LARGEST_WEIGHED_BYTES:
        return False
    saved = load_model(run, trial, HOST)
    n_columns = max(1, len(saved.profile.marks))
    if isinstance(data, Path):
        n_rows = (streamable_bytes(data) or data.stat().st_size) // (_CELL_BYTES * n_columns)
    else:
        n_rows = data.arrow.num_rows
    return bool(saved.model.seconds_off_gpu(n_rows, n_columns, saved.profile.n_rows) < GPU_START_SECONDS)
