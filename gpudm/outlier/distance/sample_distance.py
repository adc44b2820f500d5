"""The default detector: distances to small samples of ordinary rows."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple, Self

import numpy as np
from annotated_types import Ge, Le

from gpudm.backend import Array, Placement, namespace, placement_of, to_host
from gpudm.backend.memory import map_rows, map_tiles
from gpudm.backend.ops import as_float64, scatter
from gpudm.core import Rows, Seed, host_generator, register, saved
from gpudm.core.inputs import refuse_infinity
from gpudm.core.parameters import Count
from gpudm.errors import InputError
from gpudm.kernels.dispatch import in_tiles_of
from gpudm.kernels.distance_tiles import Form, distance_tile
from gpudm.outlier._common_scale import CommonScale, Scaled, sigmas_per_unit, tail_share
from gpudm.outlier._relations import Relations
from gpudm.outlier.base import Detector

_LEARNING_ROWS = (2_000, 10_000)  # the fewest, however wide the table, and the most
_LEARNING_CELLS = 4_000_000
_LEAST_ROWS = 4
_COARSE_SIZE = 4
_FINE_SIZE = 128
_SUSPECTS = 0.2  # the share of the rows that may not serve as references
_UNFIT_FOR_RELATIONS = 0.05
# For the five measures: the distances to usual, coarse and fine samples, the farthest value, and the
# largest residual. The first two make the overall distance; each other raises it past an allowance.
_WEIGHTS = np.array([2 / 3, 1 / 3])
_LEAST_UNITS = np.array([0.1, 0.4, 0.02, 1.0, 1.0])  # where rows tie, or crowd in one or two columns
_TOP_OVER_TENTH = 1.6  # of a normal distribution: (q98 - q50) / (q90 - q50)
_USUAL_FENCE = 2.0  # where `auto` would flag normal scores of this unit
_FAR = 0.5  # of a column's range: a row that far out may be flagged below that fence
_ALLOWANCES = np.array([1.0, 1.5, 2.0])


@saved("row_samples")
class _Samples(NamedTuple):
    rows: Array  # (size * count, width): the first row of every sample, then the second, and so on
    n_samples: int

    @classmethod
    def drawn(
        cls, table: Array, pool: Array, size: int, count: int, rng: np.random.Generator
    ) -> tuple[Self, Array]:
        """Also the mean distance of each row of `table`, none of which may find itself."""
        size = max(2, min(size, len(pool) // 2))
        drawn = np.stack([rng.choice(pool, size, replace=False) for _ in range(count)], axis=1).ravel()
        samples = cls(table[drawn], count)
        return samples, map_tiles(
            lambda tile, own: samples.mean_distances(tile, own[:, None] == drawn),
            table,
            np.arange(len(table)),
            bytes_per_row=4 * len(drawn),
        )

    def mean_distances(self, tile: Array, is_itself: Array | None = None) -> Array:
        """The Manhattan distance to the nearest row of a sample, averaged over the samples."""
        xp = namespace(tile)
        distances = distance_tile(placement_of(tile).put(self.rows), tile, Form(1.0))
        if is_itself is not None:
            distances[is_itself.T] = np.inf
        nearest = xp.min(xp.reshape(distances, (-1, self.n_samples, tile.shape[0])), axis=0)
        return xp.mean(nearest, axis=0)


@register("sample_distance")
@saved(scale="_scale", samples="_samples", sigmas="_sigmas", relations="_relations", units="_units")
@dataclass(eq=False, repr=False, kw_only=True)
class SampleDistance(Detector):
    """How far a row lies from small samples of ordinary rows. The default, in time linear in the rows.

    It takes numbers, categories and missing values as they are. A typical row scores 0, and nine in ten
    under about 0.6. The score rises further where one thing alone is far out: a value, a rare category, a
    column that the others usually predict, or the distance to the nearest group of rows.

    Parameters
    ----------
    n_samples : int, default=32
        The number of samples. More make the score depend less on the seed.
    sample_size : int, default=16
        The rows in each. A group that holds well over 1 / `sample_size` of the rows is ordinary.

    Notes
    -----
    Scales, references and relations are learned from at most 10,000 rows, less the suspects of a first
    pass, so that a group of outliers cannot vouch for itself. A missing value is no evidence either way.

    References
    ----------
    .. [1] Sugiyama, Borgwardt. "Rapid Distance-Based Outlier Detection via Sampling." NIPS 2013.
    .. [2] Pang, Ting, Albrecht. "LeSiNN: Detecting Anomalies by Identifying Least Similar Nearest
       Neighbours." ICDM Workshops 2015.
    """

    allows_missing = True

    n_samples: Annotated[Count, Le(1024)] = 32
    sample_size: Annotated[int, Ge(2), Le(1024)] = 16
    random_state: Seed = None

    def wants_categories(self) -> bool:
        return True

    def can_stream(self, place: Placement) -> bool:
        return True

    def check_shape(self, n_rows: int, n_features: int) -> None:
        super().check_shape(n_rows, n_features)
        if n_rows < _LEAST_ROWS:
            raise InputError(
                f"{n_rows} sample(s) cannot show what is ordinary. Give at least {_LEAST_ROWS} rows."
            )

    def _fit_scores(self, rows: Rows) -> Array:
        (n, d), place, rng = refuse_infinity(rows).shape, rows.place, host_generator(self.random_state)
        count = min(n, int(np.clip(_LEARNING_CELLS // d, *_LEARNING_ROWS)))
        drawn = place.put(np.sort(rng.choice(n, count, replace=False)))
        sample = as_float64(to_host(rows.take(drawn)))
        with np.errstate(over="ignore"):
            self._scale = CommonScale.of(sample, self.columns_)
            with in_tiles_of((scaled := self._scale.scaled(sample)).values):
                scores = place.put(self._fit_samples(scaled, rng))
        return scores if count == n else scatter(self._new_scores(rows), drawn, scores)

    def _fit_samples(self, scaled: Scaled, rng: np.random.Generator) -> Array:
        """Returns the scores of these rows, each as if it were new."""
        values, count = scaled.values, self.n_samples
        everyone = np.arange(len(values))
        _, first = _Samples.drawn(values, everyone, _COARSE_SIZE, count, rng)
        pool = _without_top(first, _SUSPECTS)
        usual, far = _Samples.drawn(values, pool, self.sample_size, count, rng)
        coarse, far_in_rank = _Samples.drawn(scaled.normal_scores, pool, _COARSE_SIZE, count, rng)
        fine, isolation = _Samples.drawn(values, everyone, _FINE_SIZE, -(-count // 8), rng)
        self._samples, self._sigmas = [usual, coarse, fine], sigmas_per_unit(values)
        pool = _without_top(far, _UNFIT_FOR_RELATIONS)
        self._relations, leverages = Relations.fit(scaled.normal_scores[pool], self._scale.widths)
        residuals = self._relations.largest_residuals(scaled.normal_scores, scaled.is_missing)
        residuals[pool] /= 1 - leverages
        measures = np.stack([far, far_in_rank, isolation, self._farthest_values(values), residuals], axis=1)
        tail = tail_share(len(values))
        medians, tenths, tops = np.quantile(measures, [0.5, 1 - max(0.1, tail), 1 - tail], axis=0)
        # A group of outliers may fill the overall distance's top, which is therefore inferred from below it.
        units = np.r_[_TOP_OVER_TENTH * (tenths - medians)[:2], (tops - medians)[2:]]
        self._units = np.stack([medians, np.maximum(units, _LEAST_UNITS)])
        return self._combined(measures)

    def _choose_threshold(self, scores: Array) -> float:
        """Where references crowd, as in one column, the bulk's scores nearly tie and any other seems far."""
        threshold, least = (
            super()._choose_threshold(scores),
            min(_USUAL_FENCE, _FAR / float(self._units[1, 0])),
        )
        return max(threshold, least) if self.contamination == "auto" else threshold

    def _new_scores(self, rows: Rows) -> Array:
        width = max(len(one.rows) for one in self._samples) + 4 * sum(self._scale.widths)

        def of_block(_: int, block: Array) -> Array:
            with in_tiles_of(block):
                return map_rows(lambda tile: self._combined(self._measures(tile)), block, 2 * width)

        with np.errstate(over="ignore"):
            return refuse_infinity(rows).collect(of_block)

    def _measures(self, tile: Array) -> Array:
        (values, normal_scores, is_missing), (usual, coarse, fine) = self._scale.scaled(tile), self._samples
        measures = [
            usual.mean_distances(values),
            coarse.mean_distances(normal_scores),
            fine.mean_distances(values),
            self._farthest_values(values),
            self._relations.largest_residuals(normal_scores, is_missing),
        ]
        return namespace(tile).stack(measures, axis=1)

    def _farthest_values(self, values: Array) -> Array:
        xp, sigmas = namespace(values), placement_of(values).put(self._sigmas)
        return xp.max(xp.maximum(-values * sigmas[0, :], values * sigmas[1, :]), axis=1)

    def _combined(self, measures: Array) -> Array:
        xp, put = namespace(measures), placement_of(measures).put
        units = put(self._units)
        measures = (measures - units[0, :]) / units[1, :]
        excess = xp.max(measures[:, 2:] - put(_ALLOWANCES), axis=1)
        return xp.vecdot(measures[:, :2], put(_WEIGHTS)) + xp.clip(excess, min=0.0)


def _without_top(scores: Array, share: float) -> Array:
    return np.argsort(scores, stable=True)[: len(scores) - int(share * len(scores))]
