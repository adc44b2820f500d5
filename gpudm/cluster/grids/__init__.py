"""Clusters as dense cells of a grid."""
