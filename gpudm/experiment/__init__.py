"""From a config to trials to a run folder."""
