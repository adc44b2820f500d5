"""For every row, the sum of its distances to the rows of each label.

Each sum is within `rounding.SUM_TOLERANCE` of the true one, relatively.
"""

import math
from collections.abc import Iterator

import numpy as np

from gpudm.backend import Array, placement_of
from gpudm.backend.memory import map_tiles, tile_rows
from gpudm.backend.threads import spans
from gpudm.kernels.dispatch import Memo, choose_body, run
from gpudm.kernels.frame import Frame

# All rows in one tile lets the CPU body measure each pair once, so tiles may grow to this many bytes.
_TILE_BYTES = 1 << 28


def distance_sums(
    table: Array, weights: Array, sizes: Array, p: float, unions: Array | None = None
) -> Iterator[tuple[int, Array]]:
    """Yield (offset, float64 sums of shape (rows, labels)) until every row is covered.

    `table` is sorted by label, and the host array `sizes` counts each label's rows, all above 0.
    A row's distance counts as often as its float64 weight.

    With `unions`, a host array of shape (labels, m), the sums are to unions of labels instead: each
    label is part of the m different unions that it lists.
    """
    body, place = _body(table, p), placement_of(table)
    edges = [0, *np.cumsum(sizes).tolist()]
    frame = Frame.of(table)
    memo: Memo = {}
    width, extra, membership = len(sizes), [], None
    if unions is not None and body == "cpu":  # it adds them up as it goes
        width, extra = int(unions.max()) + 1, [unions]
    elif unions is not None:
        membership = np.zeros((len(sizes), unions.max() + 1))
        np.put_along_axis(membership, unions, 1, axis=1)
        width, membership = max(membership.shape), place.put(membership)
    preferred = _TILE_BYTES if unions is None else _TILE_BYTES // 8
    for start, stop in spans(table.shape[0], tile_rows(place, 8 * width, preferred // (8 * width))):
        sums = run(
            __name__, body, "distance_sums", table, weights, edges, start, stop, p, frame, memo, *extra
        )
        yield start, sums if membership is None else sums @ membership


def cost_of_label(table: Array, p: float, m: int, n_unions: int) -> float:
    """About how many more rows would slow a pass with `unions` as much as one more label does."""
    return 2 + m / 8 if _body(table, p) == "cpu" else 60 + n_unions / 32


def _body(table: Array, p: float) -> str:
    body = choose_body(table)
    if body == "gpu" and p not in (1, 2, math.inf):
        return "portable"
    # High powers of small distances would underflow under one scale for the whole table.
    return "portable" if body == "cpu" and 16 < p < math.inf else body


def needs_float64(table: Array, frame: Frame, p: float) -> bool:
    """Whether float32 squares of this table's differences could underflow.

    Two float32 values differ by no less than 2**-24 of the smaller one that is not zero.
    """
    place = placement_of(table)
    if table.dtype == place.xp.float64 or p not in (1, 2, math.inf):
        return True
    xp = place.xp
    least = float(
        xp.min(map_tiles(lambda tile: xp.min(xp.where(tile == 0, math.inf, xp.abs(tile)))[None], table))
    )
    return frame.spread > 2.0**72 * least or not 1e-20 < frame.spread < 1e38
