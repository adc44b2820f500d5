"""Answers for new rows, from a saved model."""
