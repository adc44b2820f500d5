"""Neighbours read from given distances: a dense block, or a CSR block in which an absent pair is far."""

import math

import numpy as np
from scipy import sparse

from gpudm.backend import Array, namespace, placement_of, to_host
from gpudm.backend.memory import tile_rows
from gpudm.backend.ops import arange, as_float64, smallest
from gpudm.backend.threads import spans
from gpudm.errors import InputError
from gpudm.kernels.components import components
from gpudm.kernels.k_nearest import closest_first
from gpudm.neighbors.search import Neighbors
from gpudm.proximity.precomputed import graph_of, rows_of


def within(block: Array, radius: float | Array) -> Array:
    """A CSR array, on the host, of ones for the pairs within the radius, which may be one for each column."""
    if not sparse.issparse(block):
        return sparse.csr_array(to_host(block <= radius), dtype=np.int8)
    is_near = block.data <= (to_host(radius)[block.indices] if np.ndim(radius) else radius)
    near = sparse.csr_array((is_near.astype(np.int8), block.indices, block.indptr), block.shape, copy=True)
    near.eliminate_zeros()
    return near


def lowest_duplicates(matrix: Array) -> Array:
    """For each row, the lowest row that distances of 0 lead to."""
    return components(matrix.shape[0], *within(matrix, 0.0).nonzero())


def to_nodes(block: Array, first_rows: Array, node_of_row: Array) -> Array:
    """Distances to the training rows, as distances to their nodes."""
    if first_rows.shape[0] == block.shape[1]:
        return block
    if sparse.issparse(block):  # it may hold any of a node's rows
        shape = block.shape[0], first_rows.shape[0]
        return graph_of(rows_of(block), to_host(node_of_row)[block.indices], block.data, shape)
    return namespace(block).take(block, placement_of(block).put(first_rows), axis=1)


def nearest_in_tile(tile: Array, k: int, own_column: int | None = None) -> Neighbors:
    """Each row's k nearest columns. With `own_column`, the first row's, no row finds itself."""
    xp, columns, n = namespace(tile), arange(tile.shape[1], tile), tile.shape[1]
    if own_column is not None:
        tile = xp.where(columns[own_column : own_column + tile.shape[0], None] == columns, math.inf, tile)
    kth = xp.max(xp.take_along_axis(tile, smallest(tile, k), axis=1), axis=1, keepdims=True)
    # Of the columns tied at the k-th distance, the lowest come first.
    chosen = smallest(xp.where(tile < kth, columns - n, xp.where(tile == kth, columns, n)), k)
    return Neighbors(*closest_first(xp.take_along_axis(tile, chosen, axis=1), chosen, k))


def nearest_columns(block: Array, k: int, exclude_self: bool = False) -> Neighbors:
    if sparse.issparse(block):
        return _nearest_stored(block, k, exclude_self)
    place = placement_of(block)
    lists = [
        nearest_in_tile(as_float64(block[start:stop, :]), k, start if exclude_self else None)
        for start, stop in spans(block.shape[0], tile_rows(place, 8 * block.shape[1], at_least=16))
    ]
    return Neighbors(*(place.xp.concat(part) for part in zip(*lists, strict=True)))


def by_distance(graph: Array) -> Array:
    """The order that sorts each row's stored entries by distance, and then by column."""
    graph.sort_indices()
    order, lengths = np.empty(graph.nnz, np.int64), np.diff(graph.indptr)
    for length in np.unique(lengths):  # rows of one length sort as a table, far quicker than one long sort
        starts = graph.indptr[:-1, None][lengths == length]
        entries = starts + np.arange(length)
        order[entries] = starts + np.argsort(graph.data[entries], axis=1, stable=True)
    return order


def _nearest_stored(graph: Array, k: int, exclude_self: bool) -> Neighbors:
    """A row's own entry is its only 0, so it sorts first."""
    if (fewest := int(np.diff(graph.indptr).min()) - exclude_self) < k:
        raise InputError(
            f"{k} neighbours are needed, but a row of the sparse X holds only {fewest} (duplicates may "
            "count once). Store more for each row, or lower n_neighbors."
        )
    chosen = by_distance(graph)[graph.indptr[:-1, None] + np.arange(exclude_self, exclude_self + k)]
    return Neighbors(graph.data[chosen], graph.indices[chosen].astype(np.int64))
