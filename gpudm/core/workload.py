"""A rough estimate of a job's time on the CPU, by which `device: auto` spares a small job a GPU's start."""

from gpudm.backend.threads import thread_count

# An allowance for importing PyTorch and starting CUDA.
GPU_START_SECONDS = 3.0
# On one core: a fit's passes over a cell, and one column of one pair of rows. Both are from the slow end
# of the CPU benchmarks, since a large job loses more on the CPU than a small one does on a GPU.
_CELL_SECONDS = 2e-7
_PAIR_SECONDS = 1.5e-11
_PAIR_OVERHEAD = 8  # in columns
_MOST_USEFUL_THREADS = 8


def cpu_seconds(n_rows: int, n_columns: int, compared_with: int = 0) -> float:
    """For some passes over a table, each of whose rows is also compared with that many others."""
    per_row = _CELL_SECONDS * n_columns + _PAIR_SECONDS * compared_with * (n_columns + _PAIR_OVERHEAD)
    return n_rows * per_row / min(thread_count(), _MOST_USEFUL_THREADS)
