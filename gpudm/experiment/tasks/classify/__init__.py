"""`task: classify`."""
