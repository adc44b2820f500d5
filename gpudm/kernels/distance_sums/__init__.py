"""For every row, the sum of its distances to the rows of each label.

Each sum is within `rounding.SUM_TOLERANCE` of the true one, relatively.
"""

import math
from collections.abc import Iterator

import numpy as np

from gpudm.backend import Array, placement_of
from gpudm.backend.memory import tile_rows
from gpudm.backend.threads import spans
from gpudm.kernels.dispatch import Memo, choose_body, run
from gpudm.kernels.frame import Frame

# All rows in one tile lets the CPU body measure each pair once, so tiles may grow to this many bytes.
_TILE_BYTES = 1 << 28


def distance_sums(table: Array, weights: Array, sizes: Array, p: float) -> Iterator[tuple[int, Array]]:
    """Yield (offset, float64 sums of shape (rows, labels)) until every row is covered.

    `table` is sorted by label, and the host array `sizes` counts each label's rows, all above 0.
    A row's distance counts as often as its float64 weight.
    """
    body = choose_body(table)
    if body == "gpu" and p not in (1, 2, math.inf):
        body = "portable"
    # High powers of small distances would underflow under one scale for the whole table.
    if body == "cpu" and 16 < p < math.inf:
        body = "portable"
    edges = [0, *np.cumsum(sizes).tolist()]
    frame = Frame.of(table)
    memo: Memo = {}
    row_bytes = 8 * len(sizes)
    for start, stop in spans(
        table.shape[0], tile_rows(placement_of(table), row_bytes, _TILE_BYTES // row_bytes)
    ):
        yield start, run(__name__, body, "distance_sums", table, weights, edges, start, stop, p, frame, memo)


def needs_float64(table: Array, frame: Frame, p: float) -> bool:
    """Whether float32 powers of this table's differences could lose more than the tolerance.

    They underflow when one value is astronomically larger than the typical spread.
    """
    place = placement_of(table)
    if table.dtype == place.xp.float64 or p not in (1, 2, math.inf):
        return True
    return frame.spread > 1e15 * frame.typical_spread or not 1e-20 < frame.spread < 1e38
