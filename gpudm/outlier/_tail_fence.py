"""Choose a threshold where scores stand out from the tail of the bulk."""

import numpy as np

from gpudm.backend import Array

_REACH = 2.0  # a normal tail has under 1 score in 10,000 beyond it
_LARGEST_GROUP = 0.2
_MOST_WITHOUT_GAP = 0.005
_LEAST_GAP = 4 / 3  # as a ratio of distances from the median
_CHANCE_GAP = 2.5  # below k scores of a heavy tail, the logarithm of that ratio seldom passes this over k
_MOST_IN_GAP = 0.1  # of the number of scores within twice its width beyond it


def tail_fence(scores: Array, highest: float | None = None) -> float:
    """The threshold of `contamination="auto"`, for host scores of at most `highest`.

    A score stands out if it passes the 90th percentile by twice the way there from the median. A long tail
    does that too, so more than 1 row in 200 is flagged only where a gap parts them from the rest. Bounded
    scores are taken as the logarithm of their distance from the bound.
    """
    ascending = np.sort(scores)
    if highest is None:
        return _threshold(ascending)
    nearest = np.spacing(max(abs(highest), highest - ascending[0]))
    logs = -np.log(np.maximum(highest - ascending, nearest))
    threshold = _threshold(logs)
    last_kept = ascending[np.searchsorted(logs, threshold, "right") - 1]  # which rounding must not flag
    return float(max(highest - np.exp(-threshold), last_kept))


def _threshold(ascending: Array) -> float:
    n, (median, fence) = len(ascending), _fence(ascending)
    beyond = int(np.searchsorted(ascending, fence, "right"))
    first = n - max(1, int(_MOST_WITHOUT_GAP * n))
    if beyond >= first:
        return fence
    # Where most scores tie, as on a few columns of counts, there are gaps everywhere.
    if 2 * np.count_nonzero(ascending[1:] == ascending[:-1]) <= n:
        starts = np.arange(beyond, first)
        ratios = np.maximum(_LEAST_GAP, np.exp(_CHANCE_GAP / (n - starts)))
        ends = ascending[starts]
        widths = (ends - median) * (1 - 1 / ratios)
        in_gap = starts - np.searchsorted(ascending, ends - widths)
        just_beyond = np.searchsorted(ascending, ends + 2 * widths, "right") - starts
        first = int(np.append(starts[in_gap <= _MOST_IN_GAP * just_beyond], first)[0])
    kept, flagged = ascending[first - 1 : first + 1]
    return float(max(fence, kept + min(0.75 * (flagged - kept), 0.5 * (kept - median))))


def _fence(ascending: Array) -> tuple[float, float]:
    """The median and the fence, without the largest top group that then lies beyond it and would mask."""
    n = len(ascending)
    kept = np.arange(n - int(_LARGEST_GROUP * n), n + 1)
    medians, tops = (ascending[((kept - 1) * share + 0.5).astype(np.intp)] for share in (0.5, 0.9))
    fences = tops + _REACH * (1 + 4 / n**0.5) * (tops - medians)  # a few scores' percentiles are uncertain
    chosen = np.append(ascending[kept[0] :] > fences[:-1], True).argmax()
    return float(medians[chosen]), float(fences[chosen])
