"""From YAML text to a checked config."""
