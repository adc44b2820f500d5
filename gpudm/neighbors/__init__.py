"""Exact neighbour search."""

from gpudm.neighbors.graph import NeighborGraph, Neighbors

__all__ = ["NeighborGraph", "Neighbors"]
