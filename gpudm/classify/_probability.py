"""Scores as probabilities, without overflow at any size of score."""

from gpudm.backend import Array, namespace


def softmax(scores: Array) -> Array:
    """Each row of (n, n_classes) scores as probabilities."""
    xp = namespace(scores)
    odds = xp.exp(scores - xp.max(scores, axis=1, keepdims=True))
    return odds / xp.sum(odds, axis=1, keepdims=True)


def log_softmax(scores: Array) -> Array:
    """The logarithm of `softmax`, finite even where that rounds to 0."""
    xp = namespace(scores)
    below_top = scores - xp.max(scores, axis=1, keepdims=True)
    return below_top - xp.log(xp.sum(xp.exp(below_top), axis=1, keepdims=True))
