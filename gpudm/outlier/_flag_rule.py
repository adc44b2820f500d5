"""Detectors whose own rule picks a set of training rows, which no threshold need describe."""

import math
from abc import ABC
from dataclasses import dataclass

from gpudm.backend import Array, namespace
from gpudm.core import saved
from gpudm.outlier.base import Detector


@saved(rule="_rule")
@dataclass(eq=False, repr=False, kw_only=True)
class SetDetector(Detector, ABC):
    """New rows are flagged above a threshold that no unflagged training row passes."""

    def _keep_rule(self, flags: Array, usual_threshold: float) -> None:
        """For `_fit_scores` to call, unless a rule was given."""
        self._rule = flags, usual_threshold

    def _own_threshold(self, scores: Array) -> float:
        xp, (flags, usual) = namespace(scores), self._rule
        highest_kept = float(xp.max(xp.where(flags, -math.inf, scores)))
        lowest_flagged = float(xp.min(scores[flags])) if bool(xp.any(flags)) else math.inf
        if lowest_flagged <= usual and highest_kept > -math.inf:
            usual = highest_kept / 2 + lowest_flagged / 2
        return max(highest_kept, usual)

    def _own_flags(self, scores: Array) -> Array:
        flags = self._rule[0]
        del self._rule  # `labels_` repeats it
        return flags
