"""Neighbour search between blocks of rows, with global indices."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from scipy import sparse

from gpudm.backend import Array
from gpudm.backend.ops import arange
from gpudm.core.rows import Rows
from gpudm.core.streaming import StreamedRows
from gpudm.kernels.k_nearest import NearestIndex, closest_first


class Neighbors(NamedTuple):
    """(m, k) arrays, nearest first; equally near neighbours are in order of index."""

    distances: Array
    indices: Array


class Search:
    """Searches every block of the references and merges their lists.

    Streamed references are indexed again for each block of queries, since an index holds a copy of its rows.
    """

    def __init__(self, references: Rows, p: float) -> None:
        self._references, self._p = references, p
        self._kept = None if isinstance(references, StreamedRows) else list(self._new_indexes())

    def _new_indexes(self) -> Iterator[tuple[int, Any]]:
        for offset, block in self._references:
            if sparse.issparse(block):
                from gpudm.kernels.sparse_rows import InvertedIndex  # Numba is slow to import

                yield offset, InvertedIndex(block)
            else:
                yield offset, NearestIndex(block, self._p)

    def nearest(self, queries: Rows, k: int, exclude_self: bool = False, start: int = 0) -> Neighbors:
        """With `exclude_self` the queries are the references from `start` on, and none finds itself."""
        xp = queries.place.xp

        def search_block(offset: int, block: Array) -> tuple[Array, Array]:
            own = arange(block.shape[0], block) + (start + offset) if exclude_self else None
            best = None
            for first, index in self._kept or self._new_indexes():
                size = index.references.shape[0]
                distances, indices = index.search(
                    block, min(k, size), None if own is None or size <= k else own - first
                )
                indices = indices + first if first else indices
                if own is not None and size <= k:
                    distances = xp.where(indices == own[:, None], math.inf, distances)
                if best is not None:
                    side_by_side = (
                        xp.concat([best[0], distances], axis=1),
                        xp.concat([best[1], indices], axis=1),
                    )
                    distances, indices = closest_first(*side_by_side, min(k, side_by_side[0].shape[1]))
                best = distances, indices
            return distances, indices

        return Neighbors(*queries.collect_each(search_block))
