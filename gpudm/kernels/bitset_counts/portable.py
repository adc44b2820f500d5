"""Bitset counts on the Array API."""

from gpudm.backend import Array, namespace
from gpudm.backend.memory import map_tiles
from gpudm.backend.ops import gather


def _bits_set(words: Array) -> Array:
    """Sums over fields of doubling width. The masks discard the sign bits that shifts bring in."""
    for width, mask in ((1, 0x5555555555555555), (2, 0x3333333333333333), (4, 0x0F0F0F0F0F0F0F0F)):
        words = (words & mask) + ((words >> width) & mask)
    for width in (8, 16, 32):
        words = words + (words >> width)
    return words & 0x7F


def bitset_counts(bits: Array, itemsets: Array) -> Array:
    xp = namespace(bits)

    def count(tile: Array) -> Array:
        common = gather(bits, tile[:, 0])
        for position in range(1, tile.shape[1]):
            common = common & gather(bits, tile[:, position])
        return xp.sum(_bits_set(common), axis=1)

    return map_tiles(count, itemsets, bytes_per_row=8 * bits.shape[1])
