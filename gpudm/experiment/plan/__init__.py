"""From a config to the tables and trials of a run."""
