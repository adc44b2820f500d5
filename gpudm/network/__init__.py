"""The one small neural network."""
