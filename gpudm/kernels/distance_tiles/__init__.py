"""Every distance between two sets of rows, in float64, by direct differences."""

import math
from typing import NamedTuple

import numpy as np

from gpudm.backend import Array
from gpudm.kernels.dispatch import Memo, choose_body, may_compile, run

_LEAST_SMALL_COLUMNS = 64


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
    queries: Array, references: Array, form: Form, body: str | None = None, memo: Memo | None = None
) -> Array:
    """(m, n) distances. With one `body`, a pair's distance does not depend on its tile or its order.

    `memo` belongs to `references`, and by default their size picks the body.
    """
    memo = {} if memo is None else memo
    body = _body_for(form, body or choose_body(references), references)
    return run(__name__, body, "distance_tile", queries, references, form, memo)


def _body_for(form: Form, wanted: str, points: Array) -> str:
    """The small body stands in for the portable one by width alone, so that all tiles of a table agree."""
    is_wide = isinstance(points, np.ndarray) and points.shape[1] >= _LEAST_SMALL_COLUMNS
    if wanted == "portable" and is_wide and form.p == 2 and form.flags is None and may_compile():
        return "small"
    return form.body(wanted)


def condensed_distances(points: Array, form: Form, body: str) -> Array:
    """The distances of all pairs i < j, ordered by i and then by j."""
    return run(__name__, _body_for(form, body, points), "condensed_distances", points, form)


class DistanceTiles:
    """Distances within one table and its subsets. One body serves all, so a pair always has the same bits."""

    def __init__(self, table: Array, compiled_on_host: bool = False) -> None:
        self.body = "cpu" if compiled_on_host else choose_body(table)
        self.is_compiled = self.body != "portable"

    def tile(self, queries: Array, references: Array, form: Form, memo: Memo | None) -> Array:
        return distance_tile(queries, references, form, self.body, memo)

    def condensed(self, points: Array, form: Form) -> Array:
        return condensed_distances(points, form, self.body)


def pairs_before(row: Array, n: int) -> Array:
    """Where a row's pairs start among the condensed distances."""
    return row * (2 * n - row - 1) // 2
