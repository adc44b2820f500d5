"""The run folder. Only this package knows its files."""
