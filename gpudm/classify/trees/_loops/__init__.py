"""The Numba loops that grow and walk trees. Importing one loads Numba, so only fitting and predicting do."""
