"""Each cluster's mean and its rows' distances from it, in two passes over blocks of rows."""

from typing import Any, NamedTuple

import numpy as np

from gpudm.backend import Array
from gpudm.backend.ops import gather
from gpudm.core.inputs import as_rows
from gpudm.core.labels import NOISE, encode
from gpudm.core.rows import Rows, part_of
from gpudm.kernels.frame import Frame
from gpudm.kernels.grouped_sums import WEIGHT, grouped_sums
from gpudm.kernels.nearest_centre import squares_to_own_centre
from gpudm.metrics.clustered import check_count
from gpudm.proximity import Distance


class Scatter(NamedTuple):
    """Noise is left out. Lengths are in multiples of `unit`."""

    centres: Array
    mean_distances: Array
    summed_squares: Array
    unit: float


def scatter_of(rows: Rows, labels: Any, at_least: int) -> Scatter:
    names, codes, sizes = encode(labels, "labels", rows.shape[0])
    place, k = rows.place, len(names)
    clusters = np.flatnonzero([name != NOISE for name in names.tolist()])
    check_count(len(clusters), at_least)
    distance = Distance.fit("euclidean", 2, rows)
    rows = rows if distance.unit == 1 else as_rows(rows.transformed(distance.embed))
    xp, frame, counts = place.xp, rows.frame.for_sums(), place.put(sizes.astype(np.float64))

    def own(offset: int, block: Array) -> Array:
        return xp.astype(place.put(part_of(codes, offset, block)), xp.int32)

    sums = rows.add_up(lambda offset, block: grouped_sums(block, own(offset, block), k, frame))
    centres = place.put(frame.origin) + sums[:, :WEIGHT] / counts[:, None]

    def lengths(offset: int, block: Array) -> Array:
        squares = squares_to_own_centre(block, centres, members := own(offset, block))
        return xp.stack([_sums(one[:, None], members, k) for one in (xp.sqrt(squares), squares)])

    distances, squares = xp.unstack(rows.add_up(lengths))
    parts = (gather(part, place.put(clusters)) for part in (centres, distances / counts, squares))
    return Scatter(next(parts), next(parts), next(parts), distance.unit)


def _sums(column: Array, members: Array, k: int) -> Array:
    frame = Frame.of(column).for_sums()
    sums = grouped_sums(column, members, k, frame)
    return sums[:, 0] + float(frame.origin[0]) * sums[:, WEIGHT]
