"""How interesting a rule A ⇒ B is. Arguments are numbers or arrays: all counts, or all supports.

`both`, `antecedent` and `consequent` say how many baskets hold A and B, A, and B.
"""

import numpy as np

from gpudm.backend import Array


def support(both: Array, total: Array) -> Array:
    return both / total


def confidence(both: Array, antecedent: Array) -> Array:
    return both / antecedent


def lift(both: Array, antecedent: Array, consequent: Array, total: Array = 1) -> Array:
    """1 if A and B are independent. Give `total`, the number of baskets, with counts."""
    return both * total / (antecedent * consequent)


def leverage(both: Array, antecedent: Array, consequent: Array, total: Array = 1) -> Array:
    """The share of baskets that hold A and B beyond what independence gives. Give `total` with counts."""
    return (both * total - antecedent * consequent) / (total * total)


@np.errstate(divide="ignore", invalid="ignore")
def conviction(both: Array, antecedent: Array, consequent: Array, total: Array = 1) -> Array:
    """How many times as often the rule would fail if A and B were independent. Give `total` with counts.

    It is infinite if the rule never fails, and NaN if every basket holds B.
    """
    return np.divide(antecedent * (total - consequent), total * (antecedent - both))


def all_confidence(both: Array, antecedent: Array, consequent: Array) -> Array:
    """The smaller confidence of A ⇒ B and B ⇒ A. Like the next three, it ignores baskets with neither."""
    return both / np.maximum(antecedent, consequent)


def max_confidence(both: Array, antecedent: Array, consequent: Array) -> Array:
    """The larger of the two confidences."""
    return both / np.minimum(antecedent, consequent)


def rule_cosine(both: Array, antecedent: Array, consequent: Array) -> Array:
    """The geometric mean of the two confidences."""
    return both / np.sqrt(antecedent * consequent)


def kulczynski(both: Array, antecedent: Array, consequent: Array) -> Array:
    """The arithmetic mean of the two confidences."""
    return (both / antecedent + both / consequent) / 2
