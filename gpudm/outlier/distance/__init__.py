"""Outliers by distances and radii, and searches for the top few."""
