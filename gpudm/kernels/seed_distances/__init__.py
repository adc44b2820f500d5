"""The k-means++ step: what each candidate centre would do to every row's squared distance."""

from gpudm.backend import Array
from gpudm.kernels.dispatch import choose_body, run

CHUNK = 512


def seed_distances(
    table: Array, candidates: Array, closest: Array, weights: Array | None
) -> tuple[Array, Array]:
    """Lower `closest` by each of c float64 candidates, by direct differences in float64.

    `closest` and `weights` have n entries, padded with zeros to whole chunks. Returns the (c, padded n)
    squared distances and their (c, chunks) weighted sums, from which a row is drawn in two short steps.
    """
    lowered, sums = run(__name__, choose_body(table), "seed_distances", table, candidates, closest, weights)
    return lowered, sums
