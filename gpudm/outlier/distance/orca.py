"""ORCA: the top outliers by a shuffled nested loop."""

from dataclasses import dataclass

import numpy as np

from gpudm.core import register
from gpudm.outlier.distance._top_search import TopNDetector, TopNSearch

_LEAST_STRETCH = 256
_MOST_STRETCHES = 3
_GROWTH = 8


@register("orca")
@dataclass(eq=False, repr=False)
class ORCA(TopNDetector):
    """KNNDistance's top rows, by a nested loop in random order that abandons a row once it cannot win.

    Blocks of rows meet ever longer stretches of the shuffled table. A row is dropped as soon as its k-th
    distance so far falls below the weakest score in the top of the earlier blocks.

    References
    ----------
    .. [1] Bay, Schwabacher. "Mining Distance-Based Outliers in Near Linear Time with Randomization and a
       Simple Pruning Rule." KDD 2003.
    """

    def _search_top(self, top: TopNSearch, generator: np.random.Generator) -> None:
        order = generator.permutation(len(top.scores))
        lengths = [len(order) // (4 * _GROWTH**step) for step in range(_MOST_STRETCHES)]
        least = max(_LEAST_STRETCH, 8 * top.k)
        stretches = [top.among(order[:length]) for length in reversed(lengths) if length >= least]
        start, stop = 0, top.first_batch
        while len(block := order[start:stop]):
            for not_abandoned in stretches:
                if top.radius and len(block):
                    block = not_abandoned(block)
            top.finish(block)
            start, stop = stop, _GROWTH * stop
