"""For each row, the sum of its leaves' values in a forest of shallow binary trees. On a GPU, gathers."""

from gpudm.backend import Array
from gpudm.kernels.dispatch import choose_body, run


def leaf_sums(
    block: Array, roots: Array, column: Array, threshold: Array, child: Array, value: Array, depth: int
) -> Array:
    """(m,) float64, added in the order of `roots`. The forest's arrays are on the host.

    A row takes `depth` steps from each root: to the node's `child`, or to the node after that one if its
    cell in `column` exceeds `threshold`. A leaf is its own child, with an infinite threshold.
    """
    body = "cpu" if choose_body(block) == "cpu" else "portable"
    return run(__name__, body, "leaf_sums", block, roots, column, threshold, child, value, depth)
