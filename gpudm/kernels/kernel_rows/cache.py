"""A bounded cache of kernel rows. Its index stays on the device, so that a GPU never waits for it."""

from gpudm.backend import Array, namespace
from gpudm.backend.ops import arange, scatter

# Room is made for a multiple of this many rows.
SHELF = 32


def marked_first(marks: Array, *arrays: Array) -> tuple[Array, ...]:
    """How many entries of each row are marked, then `arrays` with those in front, in their order."""
    xp = namespace(marks)
    order = xp.argsort(xp.astype(~marks, xp.int8), axis=1, stable=True)
    counts = xp.sum(xp.astype(marks, xp.int64), axis=1)
    return counts, *(xp.take_along_axis(array, order, axis=1) for array in arrays)


def put_along_rows(target: Array, columns: Array, values: Array) -> Array:
    """`target` after target[p, columns[p]] = values[p]. May write in place."""
    xp = namespace(target)
    flat = columns + target.shape[1] * arange(target.shape[0], target)[:, None]
    written = scatter(xp.reshape(target, (-1,)), xp.reshape(flat, (-1,)), xp.reshape(values, (-1,)))
    return xp.reshape(written, target.shape)


class RowCache:
    """`n_slots` rows of `width` values for each problem. The row unused for longest gives way.

    A call may name up to `n_slots` sources. `width` is a multiple of 32, and a body lays `values` out
    as it likes.
    """

    def __init__(self, n_problems: int, n_slots: int, width: int, source_table: Array) -> None:
        xp, device = namespace(source_table), source_table.device

        def book(length: int, fill: int) -> Array:
            return xp.full((n_problems, length), fill, dtype=xp.int64, device=device)

        shape = n_problems, -(-n_slots // SHELF) * SHELF, width
        self.values = xp.empty(shape, dtype=source_table.dtype, device=device)
        # The last column of each book takes the writes of entries that do not count.
        self._slot_of = book(source_table.shape[0] + 1, 0)
        self._owner = book(n_slots + 1, -1)
        self._last_use = book(n_slots + 1, 0)
        self._clock = 0

    def look_up(self, sources: Array, counts: Array) -> tuple[Array, ...]:
        """Give a slot to each problem's first `counts` sources.

        Returns `values`, the slots, and what the body must compute first: counts, sources and slots.
        """
        xp = namespace(sources)
        self._clock += 1
        now, no_slot = xp.full_like(sources, self._clock), self._owner.shape[1] - 1
        wanted = arange(sources.shape[1], sources)[None, :] < counts[:, None]
        slots = xp.take_along_axis(self._slot_of, sources, axis=1)
        known = wanted & (xp.take_along_axis(self._owner, slots, axis=1) == sources)
        missing = wanted & ~known
        self._last_use = put_along_rows(self._last_use, xp.where(known, slots, no_slot), now)
        oldest = xp.argsort(self._last_use[:, :no_slot], axis=1, stable=True)
        turn = xp.where(missing, xp.cumulative_sum(xp.astype(missing, xp.int64), axis=1) - 1, 0)
        slots = xp.where(missing, xp.take_along_axis(oldest, turn, axis=1), slots)
        taken = xp.where(missing, slots, no_slot)
        self._last_use = put_along_rows(self._last_use, taken, now)
        self._owner = put_along_rows(self._owner, taken, sources)
        no_source = self._slot_of.shape[1] - 1
        self._slot_of = put_along_rows(self._slot_of, xp.where(missing, sources, no_source), slots)
        return self.values, slots, *marked_first(missing, sources, slots)
