"""Sums over the nodes that a neighbour graph links to each node, in either direction.

There is no Triton body: on a GPU the portable one is a sort, a small share of the search.
"""

from gpudm.backend import Array
from gpudm.kernels.dispatch import choose_body, run


def linked_sums(distances: Array, indices: Array, values: Array) -> Array:
    """(n, 2) sums of the (n, 2) `values` over the nodes that each node lists or is listed by, once each.

    The (n, k) lists are a table's own, nearest first.
    """
    body = "cpu" if choose_body(values) == "cpu" else "portable"
    return run(__name__, body, "linked_sums", distances, indices, values)
