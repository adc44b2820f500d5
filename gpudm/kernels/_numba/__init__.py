"""What the Numba bodies share."""
