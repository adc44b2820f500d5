"""Distances and similarities."""

from gpudm.proximity.distance import Distance, DistanceName, Exponent

__all__ = ["Distance", "DistanceName", "Exponent"]
