"""Exact neighbour search."""

from gpudm.neighbors.graph import NeighborGraph
from gpudm.neighbors.search import Neighbors

__all__ = ["NeighborGraph", "Neighbors"]
