"""`task: rules`."""
