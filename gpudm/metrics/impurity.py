"""How mixed classes are, and how far an attribute parts them. Each value of the attribute is a branch."""

import math
from typing import Any

import numpy as np
from scipy.special import entr

from gpudm.backend import Array, to_host
from gpudm.core.labels import encode
from gpudm.errors import InputError


def _codes(labels: Any, name: str, length: int | None = None) -> Array:
    return to_host(encode(labels, name, length).codes)


def _cells(attribute: Any, labels: Any) -> tuple[Array, Array]:
    """Each pair of branch and class that occurs: its share of its branch, and its branch's share of all."""
    classes = _codes(labels, "labels")
    branches, k = _codes(attribute, "attribute", len(classes)), int(classes.max()) + 1
    pairs, counts = np.unique(branches * k + classes, return_counts=True)
    sizes = np.bincount(branches)[pairs // k]
    return counts / sizes, sizes / len(classes)


def _nats_in(base: float) -> float:
    if not 1 < base < math.inf:
        raise InputError(f"base is {base}, but must be a number above 1, such as 2 for bits.")
    return math.log(base)


def entropy(labels: Any, *, base: float = 2) -> float:
    """-Σ p log p over the labels' shares p."""
    sizes = encode(labels, "labels").sizes
    return float(np.sum(entr(sizes / sizes.sum()))) / _nats_in(base)


def information_gain(attribute: Any, labels: Any, *, base: float = 2) -> float:
    """The labels' entropy, less its size-weighted mean over the branches."""
    shares, weights = _cells(attribute, labels)
    return max(0.0, entropy(labels, base=base) - float(np.sum(weights * entr(shares))) / _nats_in(base))


def gain_ratio(attribute: Any, labels: Any, *, base: float = 2) -> float:
    """The information gain over the entropy of the branches' sizes; 0 for one branch. The base cancels."""
    gain, spread = information_gain(attribute, labels, base=base), entropy(attribute, base=base)
    return min(1.0, gain / spread) if spread else 0.0


def gini(labels: Any) -> float:
    """1 - Σ p² over the labels' shares p."""
    sizes = encode(labels, "labels").sizes
    shares = sizes / sizes.sum()
    return float(np.sum(shares * (1 - shares)))


def gini_split(attribute: Any, labels: Any) -> float:
    """The size-weighted mean of `gini` over the branches."""
    shares, weights = _cells(attribute, labels)
    return float(np.sum(weights * shares * (1 - shares)))
