"""Clusters as dense regions, with noise between them."""
