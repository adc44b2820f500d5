"""The proximities as functions of tables.

Each takes a table X and gives the (n, n) matrix between its rows; with a table Y too, the (n, m) matrix from
X's rows to Y's; with two single rows, one number. Scales and levels come from X and Y together. `kinds` and
`levels` say what the columns are, where the table's own types do not.
"""

import math
from typing import Annotated, Any, Literal

from annotated_types import Gt

from gpudm.backend import Array, namespace
from gpudm.backend.memory import map_tiles
from gpudm.backend.ops import as_float64
from gpudm.core.parameters import check_value
from gpudm.errors import InputError
from gpudm.proximity.metric import Metric, MetricName
from gpudm.proximity.operands import Kinds, Levels, Operands
from gpudm.proximity.precomputed import with_every_pair
from gpudm.proximity.space import Space

_REMEDY = "Measure a part of the rows at a time."


def _measure(name: MetricName, given: Operands, p: float = 2, reader: str = "") -> Any:
    with given.place.activate():
        rows = given.rows(name)
        metric = Metric.fit(name, p, rows, given.columns, reader)
        given.require_room(_REMEDY)
        return given.answer(Space(metric, metric.embed(rows.whole())).tile(*given.slices))


def dissimilarity_matrix(
    X: Any,
    metric: MetricName = "euclidean",
    *,
    condensed: bool = False,
    p: float = 2,
    kinds: Kinds = None,
    levels: Levels = None,
) -> Array:
    """The symmetric matrix of any distance, or with `condensed` its pairs i < j in SciPy's order."""
    X = with_every_pair(X, "A matrix") if metric == "precomputed" else X
    given = Operands(X, None, kinds, levels)
    with given.place.activate():
        space = Space.fit(metric, p, given.rows(metric), given.columns)
        return space.condensed(_REMEDY) if condensed else space.matrix(_REMEDY)


def minkowski(X: Any, Y: Any = None, p: float = 2) -> Any:
    """The p-th root of the summed p-th powers of the differences, for p from 1 to infinity."""
    return _measure("minkowski", Operands(X, Y), p)


def manhattan(X: Any, Y: Any = None) -> Any:
    """The sum of the differences' sizes."""
    return _measure("manhattan", Operands(X, Y))


def euclidean(X: Any, Y: Any = None) -> Any:
    """The straight-line distance."""
    return _measure("euclidean", Operands(X, Y))


def chebyshev(X: Any, Y: Any = None) -> Any:
    """The largest difference."""
    return _measure("chebyshev", Operands(X, Y))


def haversine(X: Any, Y: Any = None) -> Any:
    """The angle between two places on a sphere, each a latitude and a longitude. All are in radians."""
    return _measure("haversine", Operands(X, Y))


def haversine_km(X: Any, Y: Any = None) -> Any:
    """The kilometres along the Earth between two places, each a latitude and a longitude in degrees."""
    return _measure("haversine_km", Operands(X, Y))


def interval_distance(
    X: Any, Y: Any = None, scale: Literal["standard", "min_max"] = "standard", p: float = 2
) -> Any:
    """Minkowski distance after dividing each column by its standard deviation (ddof=0) or by its range."""
    check_value("scale", scale, Literal["standard", "min_max"])
    return _measure("interval_distance", Operands(X, Y), p, "min_max" if scale == "min_max" else "")


def ordinal_distance(X: Any, Y: Any = None, levels: Levels = None, p: float = 2) -> Any:
    """Minkowski distance on (rank - 1) / (M - 1).

    `levels` lists the M values, lowest first: one list for all columns, a list for each, or lists by column
    name. A column of numbers without one is ranked by the values that it holds.
    """
    return _measure("ordinal_distance", Operands(X, Y, levels=levels), p)


def cosine(X: Any, Y: Any = None) -> Any:
    """1 less the cosine of the angle. A row of zeros is at 0 from its like and at 1 from any other."""
    return _measure("cosine", Operands(X, Y))


def cosine_similarity(X: Any, Y: Any = None) -> Any:
    """1 - `cosine`."""
    return _complement(cosine(X, Y))


def matching(X: Any, Y: Any = None) -> Any:
    """The share of columns that differ. Being missing is a value like any other."""
    return _measure("matching", Operands(X, Y))


def one_hot_distance(X: Any, Y: Any = None, p: float = 2) -> Any:
    """Minkowski distance after giving each value of each column a column of its own."""
    return _measure("one_hot_distance", Operands(X, Y), p)


def binary_symmetric(X: Any, Y: Any = None) -> Any:
    """`matching`, on columns of at most two values."""
    return _measure("binary_symmetric", Operands(X, Y))


def binary_asymmetric(X: Any, Y: Any = None, kinds: Kinds = None, levels: Levels = None) -> Any:
    """Of the columns where either row holds 1, the share where only one does; 0 if there are none."""
    return _measure("binary_asymmetric", Operands(X, Y, kinds, levels))


def jaccard(X: Any, Y: Any = None, kinds: Kinds = None, levels: Levels = None) -> Any:
    """`binary_asymmetric`, which also takes nominal columns: each of their values is an item."""
    return _measure("jaccard", Operands(X, Y, kinds, levels))


def jaccard_similarity(X: Any, Y: Any = None, kinds: Kinds = None, levels: Levels = None) -> Any:
    """1 - `jaccard`."""
    return _complement(jaccard(X, Y, kinds, levels))


def gower(X: Any, Y: Any = None, kinds: Kinds = None, levels: Levels = None) -> Any:
    """The mean difference over the columns of a mixed table, each on a scale of 0 to 1 (Gower 1971).

    `kinds` and `levels` are by column name. A pair's mean leaves out a column where either row is missing,
    and an asymmetric binary one also where both rows are absent.
    """
    return _measure("gower", Operands(X, Y, kinds, levels))


def _complement(distances: Any) -> Any:
    distances *= -1  # in place: the matrix may fill the budget
    distances += 1
    return distances


def kl_divergence(X: Any, Y: Any = None, base: float = math.e) -> Any:
    """The sum of p log(p / q), for p a row of X and q one of Y, each scaled to add up to 1. Not symmetric."""
    check_value("base", base, Annotated[float, Gt(1)])
    given = Operands(X, Y)
    with given.place.activate():
        shares = _as_shares(as_float64(given.rows("euclidean").whole()), given)
        given.require_room(_REMEDY)
        xp = namespace(shares)
        logs = xp.log(xp.where(shares > 0, shares, 1.0))
        (p, log_p), (q, log_q) = ((shares[part, :], logs[part, :]) for part in given.slices)
        q_zeros = as_float64(q == 0).T

        def diverge(p: Array, log_p: Array) -> Array:
            # By differences, so that equal rows give exactly 0.
            summed = ((log_p[:, None, :] - log_q) @ p[:, :, None])[:, :, 0] / math.log(base)
            return xp.where(as_float64(p > 0) @ q_zeros > 0, math.inf, xp.clip(summed, min=0.0))

        return given.answer(map_tiles(diverge, p, log_p, bytes_per_row=8 * math.prod(q.shape)))


def _as_shares(table: Array, given: Operands) -> Array:
    xp = namespace(table)
    largest = xp.max(table, axis=1, keepdims=True)
    unfit = (xp.min(table, axis=1) < 0) | (largest[:, 0] == 0)
    if bool(xp.any(unfit)):
        place = given.locate(int(xp.nonzero(unfit)[0][0]))
        raise InputError(f"{place} is no distribution: it needs a value above 0, and none below.")
    table = table / largest
    return table / xp.sum(table, axis=1, keepdims=True)
