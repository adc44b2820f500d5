"""Reading baskets of items."""

from gpudm.data.baskets.reading import read_baskets

__all__ = ["read_baskets"]
