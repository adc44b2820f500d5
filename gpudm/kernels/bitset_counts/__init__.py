"""How many baskets hold every item of a set, from one bitset for each item."""

from gpudm.backend import Array, namespace
from gpudm.kernels.dispatch import choose_body, run

WORD_MULTIPLE = 16


def words_for(n_baskets: int) -> int:
    """Length of a bitset: whole vectors on any processor."""
    return max(1, -(-n_baskets // (64 * WORD_MULTIPLE))) * WORD_MULTIPLE


def bitset_counts(bits: Array, itemsets: Array) -> Array:
    """For each row of the (c, k) int32 `itemsets`, the bits set in all of its rows of `bits`, as int64.

    `bits` is (items, `words_for(baskets)`) int64. Rows that differ in their last item alone are
    counted fastest when they are neighbours.
    """
    xp = namespace(bits)
    if not itemsets.shape[0]:
        return xp.zeros(0, dtype=xp.int64, device=bits.device)
    # The work, as a table with a row for each basket and a cell for each word that is counted.
    work = xp.broadcast_to(bits[:1, :1], (64 * bits.shape[1], -(-itemsets.shape[0] // 64)))
    return run(__name__, choose_body(work), "bitset_counts", bits, itemsets)
