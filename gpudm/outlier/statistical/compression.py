"""Compression-based outliers: rows that are costly to encode, given the others."""

import bz2
import zlib
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from annotated_types import Ge, Le

from gpudm.backend import Array, to_host
from gpudm.backend.memory import map_tiles
from gpudm.backend.threads import parallel_map, thread_count
from gpudm.core import Rows, Seed, host_generator, register, saved
from gpudm.kernels.distinct_rows import distinct_rows
from gpudm.outlier.base import Detector
from gpudm.outlier.statistical._equal_bins import EqualBins
from gpudm.outlier.statistical.hbos import BinCount

_REACH = 0.5  # of a bin, beyond the training range


@register("compression")
@saved(bins="_bins", levels="_levels", n_symbols="_n_symbols", reference="_reference")
@dataclass(eq=False, repr=False, kw_only=True)
class CompressionOutlier(Detector):
    """The bits that a row adds to the compressed size of a sample of the training rows.

    Each cell becomes a symbol of its column: its category, or its bin of equal width. A row that is in the
    sample is measured against the rest of it.

    Parameters
    ----------
    codec : 'lz78', 'gzip' or 'bz2', default='lz78'
        The last two count whole bytes, so many rows tie, and take far longer. 'gzip' sees only the sample's
        last 32 KB, and 'bz2' compresses the whole sample again for each distinct row.
    n_bins : int, default=10
        The bins of a numeric column.
    reference_size : int, default=1000
        The rows in the sample. The time grows as its square.

    Attributes
    ----------
    reference_rows_ : NumPy array
        The sample's row numbers.
    """

    codec: Literal["lz78", "gzip", "bz2"] = "lz78"
    n_bins: BinCount = 10
    reference_size: Annotated[int, Ge(2), Le(20_000)] = 1000
    random_state: Seed = None

    def wants_categories(self) -> bool:
        return True

    def memory_needed(self, n_rows: int, n_features: int) -> int:
        dictionary = 4 * min(n_rows, self.reference_size) * (self.n_bins + 1)
        return n_features * (4 * n_rows + thread_count() * dictionary)

    def _fit_scores(self, rows: Rows) -> Array:
        n = rows.shape[0]
        drawn = host_generator(self.random_state).choice(n, min(n, self.reference_size), replace=False)
        self.reference_rows_, self._bins = np.sort(drawn), EqualBins.of(rows, self.n_bins)
        sample = to_host(rows.take(rows.place.put(self.reference_rows_)))
        # Categories that the sample lacks share one last symbol, as values beyond the bins do.
        self._levels = {at: np.unique(sample[:, at]) for at, one in enumerate(self.columns_) if one.levels}
        self._n_symbols = 1 + np.array(
            [len(self._levels[at]) if at in self._levels else self.n_bins for at in range(rows.shape[1])]
        )
        self._reference = self._symbols(sample)
        scores = to_host(self._new_scores(rows))
        scores[self.reference_rows_] = self._own_bits()
        return rows.place.put(scores)

    def _new_scores(self, rows: Rows) -> Array:
        return rows.collect(
            lambda _, block: rows.place.put(self._added_bits(map_tiles(self._symbols, to_host(block))))
        )

    def _symbols(self, tile: Array) -> Array:
        with np.errstate(over="ignore"):
            symbols = self._bins.by_column(tile, _REACH)
        for at, levels in self._levels.items():
            found = np.searchsorted(levels[:-1], tile[:, at])
            symbols[at] = np.where(levels[found] == tile[:, at], found, len(levels))
        return np.ascontiguousarray(symbols.T, np.uint16)

    def _added_bits(self, symbols: Array) -> Array:
        if self.codec == "lz78":
            from gpudm.outlier.statistical._lz78 import added_bits

            return added_bits(self._reference, symbols, self._n_symbols)
        first_rows, of_row, _ = distinct_rows(symbols.astype(np.float32))
        return self._packed_bits(self._reference, symbols[first_rows])[of_row]

    def _own_bits(self) -> Array:
        reference = self._reference
        if self.codec == "lz78":
            from gpudm.outlier.statistical._lz78 import own_added_bits

            return own_added_bits(reference, self._n_symbols)
        return np.concatenate(
            parallel_map(
                lambda at: self._packed_bits(np.delete(reference, at, axis=0), reference[at : at + 1]),
                range(len(reference)),
            )
        )

    def _spelt(self, symbols: Array) -> bytes:
        """Symbols are numbered on from column to column, in as few bytes as hold them all."""
        firsts = np.cumsum(self._n_symbols) - self._n_symbols
        dtype = np.min_scalar_type(self._n_symbols.sum() - 1).newbyteorder("<")
        return bytes((symbols + firsts).astype(dtype))

    def _packed_bits(self, reference: Array, symbols: Array) -> Array:
        text, primed = self._spelt(reference), zlib.compressobj()
        if self.codec == "gzip":
            primed.compress(text)

        def size_with(row: Array) -> int:
            if self.codec == "bz2":
                return len(bz2.compress(text + self._spelt(row)))
            packer = primed.copy()
            return len(packer.compress(self._spelt(row)) + packer.flush())

        return 8.0 * (np.array(parallel_map(size_with, symbols)) - size_with(symbols[:0]))
