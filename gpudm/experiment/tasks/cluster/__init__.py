"""`task: cluster`."""
