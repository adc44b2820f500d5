"""Grouped sums on the Array API: sort a tile by label, then add up each run."""

from gpudm.backend import Array, placement_of
from gpudm.backend.memory import tile_rows
from gpudm.backend.ops import arange, as_float64, bincount, gather, segment_sums
from gpudm.backend.threads import spans
from gpudm.kernels.column_bounds import ColumnBounds
from gpudm.kernels.dispatch import Memo


def grouped_sums(
    table: Array,
    labels: Array,
    previous: Array | None,
    weights: Array | None,
    n_groups: int,
    bounds: ColumnBounds,
    memo: Memo,
) -> Array:
    place = placement_of(table)
    xp = place.xp
    width = table.shape[1] + 2
    origin = place.put(bounds.origin)
    rows = arange(table.shape[0], table) if previous is None else xp.nonzero(labels != previous)[0]

    def add_up(chosen: Array, all_labels: Array) -> Array:
        groups = gather(all_labels, chosen)
        chosen = gather(chosen, xp.argsort(groups, stable=True))
        centred = as_float64(gather(table, chosen)) - origin
        weight = count = xp.ones_like(centred[:, :1])
        if weights is not None:
            weight = gather(weights, chosen)[:, None]
            centred, count = centred * weight, as_float64(weight > 0)
        return segment_sums(xp.concat([centred, weight, count], axis=1), bincount(groups, n_groups))

    sums = xp.zeros((n_groups, width), dtype=xp.float64, device=table.device)
    for start, stop in spans(rows.shape[0], tile_rows(place, 8 * width)):
        sums += add_up(rows[start:stop], labels)
        if previous is not None:
            sums -= add_up(rows[start:stop], previous)
    return sums
