"""Descriptive statistics of a table."""
