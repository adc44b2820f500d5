"""Distance-based outliers, DB(eps, pi)."""

import math
from dataclasses import KW_ONLY, dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from gpudm.backend import Array, to_host
from gpudm.backend.ops import as_float64, gather
from gpudm.core import Rows, register, saved
from gpudm.core.parameters import NonNegative, ProperShare
from gpudm.core.rows import sample_of
from gpudm.core.sharing import Need, announced, shared
from gpudm.kernels.distinct_rows import distinct_rows
from gpudm.neighbors.radius import RadiusSearch
from gpudm.outlier.distance._base import ProximityDetector
from gpudm.proximity import Space

_SAMPLE_ROWS = 1024
_SHARE_UNFLAGGED = 0.9


class _Survey(NamedTuple):
    nodes: Space  # the distinct rows
    multiplicity: Array | None
    radii: dict[Any, float]  # by the need's value
    counts: Array  # (rows, radii)


@register("db_outlier")
@saved(copies="_multiplicity", n_rows="_n_rows", nodes="_nodes")
@dataclass(eq=False, repr=False)
class DBOutlier(ProximityDetector):
    """The share of the training rows that lie beyond `eps`. A training row counts itself as within.

    Parameters
    ----------
    eps : float, optional
        The radius, inclusive. By default, one that flags about a tenth of the rows.
    pi : float, default=0.05
        Flag a row that has at most this share of the rows within `eps`.

    Attributes
    ----------
    eps_ : float
        The radius used.

    References
    ----------
    .. [1] Knorr, Ng. "Algorithms for Mining Distance-Based Outliers in Large Datasets." VLDB 1998.
    """

    highest_score = 1.0
    rule_parameters = ("eps", "pi")

    eps: NonNegative | None = None
    _: KW_ONLY
    pi: ProperShare = 0.05

    @property
    def takes_distance_graph(self) -> bool:  # type: ignore[override]
        """To choose a radius, it must see how far the far pairs are."""
        return self.eps is not None

    def needs(self) -> list[Need]:
        wanted = ("pi", self.pi) if self.eps is None else ("eps", self.eps)
        return [Need("radius count", (self.metric, self.p), value=wanted)]

    def _fit_scores(self, rows: Rows) -> Array:
        (need,) = self.needs()
        survey = shared(need, rows, lambda _: self._survey(rows, announced(need)))
        if need.value not in survey.radii:
            survey = self._survey(rows, {need.value})
        self.eps_, self._n_rows = survey.radii[need.value], rows.shape[0]
        self._nodes = survey.nodes.references()
        self._multiplicity = None if survey.multiplicity is None else to_host(survey.multiplicity)
        return self._score(survey.counts[:, list(survey.radii).index(need.value)])

    def _survey(self, rows: Rows, wanted: set[Any]) -> _Survey:
        """One pass counts for every trial of a sweep."""
        space = nodes = self._space(rows)
        radii = {key: float(key[1]) if key[0] == "eps" else _usual_radius(space, key[1]) for key in wanted}
        multiplicity = None
        if space.distance and (distinct := distinct_rows(space.points)).first_rows.shape[0] < space.n:
            nodes, multiplicity = space.subset(distinct.first_rows), distinct.multiplicity
        counts = RadiusSearch.of(nodes).counts(nodes.points, list(radii.values()), multiplicity)
        return _Survey(
            nodes, multiplicity, radii, counts if multiplicity is None else gather(counts, distinct.of_row)
        )

    def _score(self, counts: Array) -> Array:
        return 1 - as_float64(counts) / self._n_rows

    def _own_threshold(self, scores: Array) -> float:
        """Halfway between two counts, so that rounding moves no row across it."""
        return 1 - (math.floor(Fraction(str(self.pi)) * self._n_rows) + 0.5) / self._n_rows

    def _new_scores(self, rows: Rows) -> Array:
        metric, multiplicity = (
            self._nodes.metric,
            None if self._multiplicity is None else rows.place.put(self._multiplicity),
        )
        search = RadiusSearch(metric, rows.place.put(self._nodes.points))
        counts = rows.collect(lambda _, block: search.counts(metric.embed(block), [self.eps_], multiplicity))
        return self._score(counts[:, 0])


def _usual_radius(space: Space, pi: float) -> float:
    """Within it, nine in ten rows of a sample have more than the share `pi` of that sample."""
    sample = sample_of(space.n, _SAMPLE_ROWS)
    rank = min(max(1, int(pi * len(sample))), len(sample) - 1)
    reaches = np.partition(to_host(space.tile(sample, sample)), rank, axis=1)[:, rank]
    # A little more, so that no backend's rounding leaves out the very pair that set it.
    return float(np.quantile(reaches, _SHARE_UNFLAGGED)) * (1 + 1e-9)
