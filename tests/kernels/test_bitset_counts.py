import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpudm.backend import to_host
from gpudm.kernels.bitset_counts import bitset_counts, words_for


@pytest.mark.parametrize(("n", "count", "length"), [(1, 1, 1), (5000, 37, 3), (270_000, 5, 2), (9, 0, 2)])
def test_against_brute_force(kernel_engine, n, count, length):
    rng = np.random.default_rng(0)
    held = np.zeros((6, 64 * words_for(n)), bool)
    held[:, :n] = rng.random((6, n)) < np.array([1, 1, 0.9, 0.5, 0.5, 0])[:, None]
    itemsets = rng.integers(6, size=(count, length), dtype=np.int32)
    itemsets[: count // 2, :-1] = 0
    bits = np.packbits(held, axis=1, bitorder="little").view(np.int64)
    counts = to_host(bitset_counts(kernel_engine.put(bits), kernel_engine.put(itemsets)))
    assert counts.dtype == np.int64
    assert_array_equal(counts, held[itemsets].all(axis=1).sum(axis=1))
