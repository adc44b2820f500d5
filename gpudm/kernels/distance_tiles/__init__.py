"""Every distance between two sets of rows, in float64, by direct differences."""

import math
from typing import NamedTuple

from gpudm.backend import Array
from gpudm.kernels.dispatch import Memo, run


class Form(NamedTuple):
    """The Minkowski norm `p` or, with `flags`, a mean mismatch.

    A mismatch is a column's absolute difference, cut off at 1. The mean leaves out a column where either
    row holds NaN, and each of the first `flags` columns, which hold 0 or 1, where both rows hold 0. The last
    column is not compared: rows with nothing to compare are at 0 if both hold 1 there, else at 1.
    """

    p: float = 2.0
    flags: int | None = None
    cosine: bool = False  # half the square of the Euclidean distance, for rows of length 1

    def body(self, wanted: str) -> str:
        """Other powers cost the same everywhere, and the portable body keeps them from overflowing."""
        return wanted if self.p in (1, 2, math.inf) else "portable"


def distance_tile(
    queries: Array, references: Array, form: Form, body: str, memo: Memo | None = None
) -> Array:
    """(m, n) distances. With one `body`, a pair's distance does not depend on its tile or its order.

    `memo` belongs to `references`.
    """
    memo = {} if memo is None else memo
    return run(__name__, form.body(body), "distance_tile", queries, references, form, memo)


def condensed_distances(points: Array, form: Form, body: str) -> Array:
    """The distances of all pairs i < j, ordered by i and then by j."""
    return run(__name__, form.body(body), "condensed_distances", points, form)


def pairs_before(row: Array, n: int) -> Array:
    """Where a row's pairs start among the condensed distances."""
    return row * (2 * n - row - 1) // 2
