"""`task: outliers`."""
