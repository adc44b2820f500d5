"""Every measure of many rules, in one pass over them."""

import numpy as np

from gpudm.association import measures
from gpudm.backend import Array
from gpudm.kernels._numba.jit import inline, kernel

NAMES = (
    *("support", "confidence", "lift", "all_confidence", "max_confidence", "rule_cosine", "kulczynski"),
    *("antecedent_support", "consequent_support", "leverage", "conviction"),
)
_support, _confidence = inline(measures.support), inline(measures.confidence)
_lift, _leverage = inline(measures.lift), inline(measures.leverage)
_conviction = inline(measures.conviction.__wrapped__)  # type: ignore[attr-defined]
_all_confidence, _max_confidence = inline(measures.all_confidence), inline(measures.max_confidence)
_rule_cosine, _kulczynski = inline(measures.rule_cosine), inline(measures.kulczynski)


@kernel
def measure(boths: Array, antecedents: Array, consequents: Array, total: float, out: Array) -> None:
    """`out` has a row for each of NAMES. A loop that writes to few rows can be vectorised."""
    for at in range(len(boths)):
        both, left, right = np.float64(boths[at]), np.float64(antecedents[at]), np.float64(consequents[at])
        out[0, at] = _support(both, total)
        out[1, at] = _confidence(both, left)
        out[2, at] = _lift(both, left, right, total)
        out[3, at] = _all_confidence(both, left, right)
    for at in range(len(boths)):
        both, left, right = np.float64(boths[at]), np.float64(antecedents[at]), np.float64(consequents[at])
        out[4, at] = _max_confidence(both, left, right)
        out[5, at] = _rule_cosine(both, left, right)
        out[6, at] = _kulczynski(both, left, right)
    for at in range(len(boths)):
        both, left, right = np.float64(boths[at]), np.float64(antecedents[at]), np.float64(consequents[at])
        out[7, at] = _support(left, total)
        out[8, at] = _support(right, total)
        out[9, at] = _leverage(both, left, right, total)
        out[10, at] = _conviction(both, left, right, total)
