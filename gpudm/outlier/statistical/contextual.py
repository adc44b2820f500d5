"""Rows whose behaviour is strange for their context."""

import warnings
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from annotated_types import Ge

from gpudm.backend import Array, Placement, namespace, placement_of, to_host
from gpudm.backend.memory import map_tiles
from gpudm.backend.ops import as_float64, gather
from gpudm.core import ArrayRows, Rows, Seed, register, saved
from gpudm.core.columns import Column
from gpudm.core.labels import members_of
from gpudm.core.moments import mean_and_scale
from gpudm.core.nested import Nested, build
from gpudm.core.parameters import Count
from gpudm.errors import GpudmWarning, InputError
from gpudm.kernels.distinct_rows import distinct_rows
from gpudm.neighbors import NeighborGraph
from gpudm.neighbors.graph import check_neighbor_count
from gpudm.neighbors.index import NeighborIndex
from gpudm.outlier._flag_rule import SetDetector
from gpudm.outlier._inner import AsItsDetector
from gpudm.outlier.statistical._base import is_category, known_columns, numeric_positions
from gpudm.preprocessing.base import ColumnNames, positions_of, take_columns


@saved("context_roles")
class Roles(NamedTuple):
    """Positions of columns."""

    categories: list[int]
    numbers: list[int]
    behavior: list[int]


@saved("context_group")
class Group(NamedTuple):
    """A fitted detector and, under a numeric context, the rows that say what to expect."""

    detector: Any
    contexts: NeighborIndex | None
    behavior: Array | None
    n_neighbors: int


@register("contextual")
@saved(place="_place", roles="_roles", units="_units")
@dataclass(eq=False, repr=False, kw_only=True)
class ContextualOutlier(SetDetector):
    """A detector's score of a row's behaviour, among the rows of a like context.

    Each combination of context categories gets its own detector. Under a numeric context, the detector
    sees the behaviour less the mean behaviour of the nearest rows. By default the detector's rule flags.

    Parameters
    ----------
    context : name, number or list of them
        The columns that say which rows are comparable.
    behavior : likewise, optional
        By default every other numeric column.
    detector : a detector or its name, default='zscore'
        What scores the behaviour.
    n_neighbors : int, default=20
        Under a numeric context, the nearest rows whose mean behaviour is expected.
    categorical : 'auto' or bool, default='auto'
        True takes the context's numbers as names too, such as a shop's number.
    min_group_size : int, default=5
        A smaller group, one that the detector cannot take and one unseen in training are judged
        against all rows.
    standardize : 'auto' or bool, default='auto'
        Whether to put the numeric columns on one scale first. 'auto' does so in a run.

    Attributes
    ----------
    groups_ : dict
        The fitted Group of each tuple of category codes. The empty tuple is for all rows.

    Notes
    -----
    The behaviour must be numeric, and the detector one that needs no labels.
    """

    rule_parameters = None

    why_not_new_rows = AsItsDetector()
    scores_top_only = AsItsDetector()

    context: ColumnNames
    behavior: ColumnNames | None = None
    detector: Nested = "zscore"
    n_neighbors: Count = 20
    categorical: Literal["auto"] | bool = "auto"
    min_group_size: Annotated[int, Ge(2)] = 5
    standardize: Literal["auto"] | bool = "auto"
    random_state: Seed = None

    def wants_categories(self) -> bool:
        return True

    def check_parameters(self) -> None:
        super().check_parameters()
        if getattr(self._detector(), "needs_labels", False):
            raise InputError(
                "A detector within a context gets no labels. Use devnet on its own, or zscore here."
            )

    def _detector(self) -> Any:
        return build(self.detector, "outliers", self.random_state)

    def _roles_in(self, columns: list[Column]) -> Roles:
        context = positions_of(self.context, columns)
        behavior = numeric_positions(self.behavior, columns)
        if self.behavior is not None and (both := set(behavior) & set(context)):
            raise InputError(f"Column '{columns[min(both)].name}' is both context and behavior. Choose one.")
        if not (behavior := [at for at in behavior if at not in context]):
            raise InputError(
                f"The context leaves no number among the {len(columns)} feature(s) to judge. "
                "Shorten it, or use zscore or hbos."
            )
        if self.categorical is False:
            numeric_positions(self.context, columns)
        names = [
            at
            for at in context
            if (is_category(columns[at]) if self.categorical == "auto" else self.categorical)
        ]
        return Roles(names, [at for at in context if at not in names], behavior)

    def check_shape(self, n_rows: int, n_features: int) -> None:
        super().check_shape(n_rows, n_features)
        if columns := known_columns(self):
            roles = self._roles_in(columns)
            if roles.numbers:
                check_neighbor_count(self.n_neighbors, n_rows)
            self._judge_of(columns, roles).check_shape(n_rows, len(roles.behavior))

    def _judge_of(self, columns: list[Column], roles: Roles) -> Any:
        return self._detector().with_columns([Column(columns[at].name) for at in roles.behavior])

    def _fit_scores(self, rows: Rows) -> Array:
        table, n = rows.whole(), rows.shape[0]
        self._roles = self._roles_in(self.columns_)
        scales = hasattr(self, "_given_columns") if self.standardize == "auto" else self.standardize
        self._units = mean_and_scale(ArrayRows(table)) if scales else None
        self._place = rows.place
        everyone = self._fit_group(table)
        self.groups_: dict[tuple[float, ...], Group] = {(): everyone}
        scores, flags = (to_host(one).copy() for one in _answers(everyone))
        pooled = 0
        for key, members in self._members(table):
            if (group := self._own_group(gather(table, rows.place.put(members)))) is None:
                pooled += len(members)
            else:
                self.groups_[key] = group
                scores[members], flags[members] = map(to_host, _answers(group))
        if pooled:
            message = f"{pooled:,} of {n:,} rows are in contexts too small to judge alone"
            warnings.warn(f"{message}, and were judged against all rows.", GpudmWarning, stacklevel=3)
        if not self._rules_given():
            self._keep_rule(rows.place.put(flags > 0), everyone.detector.threshold_)
        return rows.place.put(scores)

    def _members(self, table: Array) -> list[tuple[tuple[float, ...], Array]]:
        """Each combination of categories, with its rows' numbers."""
        if not self._roles.categories:
            return []
        codes = to_host(take_columns(table, self._roles.categories))
        first_rows, of_row, _ = distinct_rows(codes)
        return list(zip(map(tuple, codes[first_rows].tolist()), members_of(of_row), strict=True))

    def _part(self, table: Array, positions: list[int]) -> Array:
        part = as_float64(take_columns(table, positions))
        # Scaling a lone context column would change nothing but, by rounding, its ties.
        if self._units is None or (positions == self._roles.numbers and len(positions) == 1):
            return part
        mean, scale = (take_columns(one[None, :], positions) for one in self._units)
        return (part - mean) / scale

    def _own_group(self, table: Array) -> Group | None:
        try:
            return self._fit_group(table) if table.shape[0] >= self.min_group_size else None
        except InputError:  # it took all rows, so these are too few or too alike
            return None

    def _fit_group(self, table: Array) -> Group:
        behavior, detector = (
            self._part(table, self._roles.behavior),
            self._judge_of(self.columns_, self._roles),
        )
        if not self._roles.numbers:
            return Group(detector.fit(behavior), None, None, 0)
        k = min(self.n_neighbors, table.shape[0] - 1)
        graph = NeighborGraph(self._part(table, self._roles.numbers), k)
        detector.fit(_residuals(behavior, graph.row_neighbors().indices, behavior))
        return Group(detector, graph.without_lists(), behavior + 0.0, k)

    def _new_scores(self, rows: Rows) -> Array:
        table = rows.whole()
        scores = np.empty(rows.shape[0])
        unjudged = np.ones(rows.shape[0], bool)
        for key, members in self._members(table):
            if key in self.groups_:
                scores[members] = self._judge(self.groups_[key], table, members)
                unjudged[members] = False
        if unjudged.any():
            scores[unjudged] = self._judge(self.groups_[()], table, np.flatnonzero(unjudged))
        return rows.place.put(scores)

    def _judge(self, group: Group, table: Array, members: Array) -> Array:
        table = gather(table, placement_of(table).put(members))
        behavior = self._part(table, self._roles.behavior)
        if group.contexts is not None:
            nearest = group.contexts.nearest_rows(self._part(table, self._roles.numbers), group.n_neighbors)
            behavior = _residuals(behavior, nearest.indices, group.behavior)
        return to_host(group.detector.decision_function(behavior))

    def _model_place(self) -> Placement:
        return self._place


def _answers(group: Group) -> tuple[Array, Array]:
    return group.detector.decision_scores_, group.detector.labels_


def _residuals(behavior: Array, neighbors: Array, known: Array) -> Array:
    """Differences come before the mean, so that equal behaviour leaves exactly 0."""
    xp = namespace(behavior)
    return map_tiles(
        lambda own, lists: xp.mean(own[None, ...] - gather(known, lists.T), axis=0),
        behavior,
        neighbors,
        bytes_per_row=8 * neighbors.shape[1] * behavior.shape[1],
    )
