"""Steps that drop or merge training rows. New rows all pass."""

from abc import ABC
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from gpudm.backend import Array, namespace, placement_of, to_host
from gpudm.backend.ops import gather
from gpudm.cluster.centroids.kmeans import KMeans
from gpudm.core import Rows, Seed, host_generator, register
from gpudm.core.columns import Column
from gpudm.core.inputs import as_vector
from gpudm.core.labels import NOISE, encode, members_of
from gpudm.core.nested import Nested, build
from gpudm.core.parameters import Count
from gpudm.errors import InputError
from gpudm.preprocessing._groups import group_means
from gpudm.preprocessing.base import ColumnNames, Step, positions_of
from gpudm.preprocessing.impute import SimpleImputer

DROPPED = -1


@dataclass(eq=False, repr=False, kw_only=True)
class RowStep(Step, ABC):
    """`fit_resample` gives the training rows that are left; `transform` never drops a row.

    Attributes
    ----------
    destinations_ : (n,) int64 array
        The row that each training row became, or -1 if it was dropped.
    """

    drops_outliers: ClassVar[bool] = False

    def _keep(self, mask: Array, remedy: str) -> None:
        if not mask.any():
            raise InputError(f"No row would be left of {len(mask):,} (n_samples={len(mask)}). {remedy}")
        self.destinations_ = np.where(mask, np.cumsum(mask) - 1, DROPPED)

    def _transform(self, tile: Array) -> Array:
        return tile

    def _made(self) -> list[Column]:
        return self._chosen_columns

    def _rows_left(self, table: Array, firsts: Array) -> Array:
        return gather(table, placement_of(table).put(firsts))

    def fit_resample(self, X: Any, y: Any = None) -> tuple[Array, Array | None]:
        table = self.fit(X, y).transform(X)
        if not self.chosen_:
            self.destinations_ = np.arange(table.shape[0])
        firsts = first_sources(to_host(self.destinations_))
        labels = None if y is None else gather(labels := as_vector(y, "y"), placement_of(labels).put(firsts))
        return self._rows_left(table, firsts), labels


def first_sources(destinations: Array) -> Array:
    """For each row that is left, the first training row that went into it."""
    made, firsts = np.unique(destinations, return_index=True)
    return firsts[made != DROPPED]


@register("drop_missing")
@dataclass(eq=False, repr=False, kw_only=True)
class DropMissing(RowStep):
    """Drop the training rows that have a missing value. A row that is being scored is imputed instead.

    Attributes
    ----------
    imputer_ : SimpleImputer
        What fills the missing values of rows that are being scored.
    """

    allows_missing = True
    takes_categories = True

    def _fit(self, rows: Rows, y: Any) -> None:
        xp = rows.place.xp
        complete = rows.collect(lambda _, block: ~xp.any(xp.isnan(block), axis=1))
        self._keep(to_host(complete), "Limit the step to some `columns`, or use `impute`.")
        self.imputer_ = SimpleImputer().with_columns(self._chosen_columns).fit(rows.whole()[complete])

    def _transform(self, tile: Array) -> Array:
        return self.imputer_._transform(tile)


@register("cluster_denoise")
@dataclass(eq=False, repr=False, kw_only=True)
class ClusterDenoiser(RowStep):
    """Drop the training rows that a clusterer calls noise, or puts in a cluster of under `min_size` rows.

    Parameters
    ----------
    clusterer : clusterer or its name, default='dbscan'
        What finds the clusters.
    min_size : int, default=5
        The fewest rows in a cluster that is kept.
    """

    drops_outliers = True

    clusterer: Nested = "dbscan"
    min_size: Count = 5
    random_state: Seed = None

    def check_parameters(self) -> None:
        super().check_parameters()
        build(self.clusterer, "cluster")

    def _fit(self, rows: Rows, y: Any) -> None:
        clusters = encode(
            build(self.clusterer, "cluster", self.random_state).fit(rows.whole()).labels_, "labels"
        )
        kept = (clusters.names != NOISE) & (clusters.sizes >= self.min_size)
        self._keep(kept[to_host(clusters.codes)], "Give the clusterer a wider `eps`, or lower min_size.")


@register("cluster_reduction")
@dataclass(eq=False, repr=False, kw_only=True)
class ClusterReducer(RowStep):
    """Replace the training rows by the centroids of k-means.

    Given classes, each is reduced alone, to its share of `n_clusters` and at least one row. In a run, a
    model that takes weights gets the counts, and each original row gets its centroid's answer.

    Parameters
    ----------
    n_clusters : int, default=100
        The number of centroids.

    Attributes
    ----------
    counts_ : int64 array
        The number of rows behind each centroid.
    """

    n_clusters: Count = 100
    random_state: Seed = None

    def _fit(self, rows: Rows, y: Any) -> None:
        n, generator = rows.shape[0], host_generator(self.random_state)
        classes = np.zeros(n, np.int64) if y is None else to_host(encode(y, "y", n).codes)
        labels = np.arange(n)
        for members in members_of(classes):
            count = max(1, round(self.n_clusters * len(members) / n))
            if count < len(members):
                model = KMeans(count, random_state=generator).fit(rows.take(rows.place.put(members)))
                labels[members] = members[to_host(model.labels_)]
        # In order of appearance, so that rows left alone keep their order.
        _, firsts, groups = np.unique(labels, return_index=True, return_inverse=True)
        _, self.destinations_, self.counts_ = np.unique(
            firsts[groups], return_inverse=True, return_counts=True
        )

    def _choose(self) -> list[int]:
        for column in self.columns_:
            if column.is_nominal:
                raise InputError(
                    f"Column '{column.name}' holds categories, which have no mean. Put `one_hot` first."
                )
        return super()._choose()

    def columns_out(self) -> list[Column]:
        return [Column(column.name) for column in self.columns_]

    def _rows_left(self, table: Array, firsts: Array) -> Array:
        means = group_means(table, placement_of(table).put(self.destinations_), len(firsts))
        return namespace(table).astype(means, table.dtype)


def drop_missing(table: Any, columns: ColumnNames | None = None) -> Any:
    """The rows of a data frame or an array that have no missing value in `columns`."""
    if not hasattr(table, "dropna"):
        step = DropMissing(columns=columns).fit(table)
        return table[placement_of(table).put(to_host(step.destinations_) != DROPPED)]
    named = [Column(str(name)) for name in table.columns]
    return table.dropna(subset=None if columns is None else table.columns[positions_of(columns, named)])
