"""Linked sums on the Array API: sort the links, so that no sum needs an atomic."""

from gpudm.backend import Array, namespace
from gpudm.backend.ops import arange, gather, segment_sums


def sums_over_links(links: list[Array], values: Array, n_owners: int) -> Array:
    """Each owner's sum of values[member] over its links, owner * len(values) + member. Repeats count once."""
    xp, n = namespace(values), values.shape[0]
    ordered = xp.sort(xp.concat([xp.reshape(part, (-1,)) for part in links]), stable=False)
    if not ordered.shape[0]:
        return xp.zeros((n_owners, *values.shape[1:]), dtype=values.dtype, device=values.device)
    ordered = ordered[ordered != xp.concat([ordered[:1] - 1, ordered[:-1]])]
    starts = xp.searchsorted(ordered, arange(n_owners + 1, ordered) * n)
    return segment_sums(gather(values, ordered % n), starts[1:] - starts[:-1])


def linked_sums(distances: Array, indices: Array, values: Array) -> Array:
    n = indices.shape[0]
    nodes = arange(n, indices)[:, None]
    return sums_over_links([nodes * n + indices, indices * n + nodes], values, n)
