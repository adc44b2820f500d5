"""`task: describe`."""
