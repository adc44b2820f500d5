"""A run's steps, fitted and applied as one."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gpudm.backend import Array, to_host
from gpudm.core import ArrayRows, saved
from gpudm.core.columns import Column, numbered
from gpudm.core.inputs import as_rows, as_sparse_rows, refuse_infinity
from gpudm.core.registry import name_of
from gpudm.core.streaming import StreamedRows, WholeTableError, in_memory
from gpudm.errors import CellError, InputError
from gpudm.preprocessing.row_steps import DROPPED, RowStep, first_sources

DEFAULT_STEPS = ("impute", "one_hot", "standardize")
_FORGETFUL = (*DEFAULT_STEPS, "min_max", "power_transform", "recency", "robust_scale")


class Prepared(NamedTuple):
    """The rows to train on."""

    features: Array  # or StreamedRows, if such went in
    labels: Array | None
    columns: list[Column]
    kept: Array | None = None  # the original rows that were not dropped, if any was
    members: Array | None = None  # the row that stands for each kept one, if any were merged


@saved("preparation", gaps_may_stay="keeps_missing")
@dataclass(eq=False)
class Preparation:
    """`columns` describe the table that goes in, and once fitted the one that comes out."""

    steps: list[Any]
    columns: list[Column] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    keeps_missing: bool = False

    def fit(self, features: Array, labels: Array | None = None, is_copy: bool = False) -> Prepared:
        """A table that `is_copy` may be overwritten."""
        self.columns, fitted = self.columns or numbered(features.shape[1]), []
        destinations: Array | None = None
        given = None if is_copy else features
        for step in self.steps:
            with _naming_cells(self.columns, destinations), _naming_step(step):
                step.with_columns(self.columns)
                self._note_vector_passed(step)
                if sparse.issparse(features) and step.passes_over(self.columns):
                    continue  # a fit would make them dense
                if isinstance(step, RowStep):
                    before = features.shape[0]
                    features, labels = step.fit_resample(in_memory(features), labels)
                    moves = to_host(step.destinations_)
                    del step.destinations_  # a saved model has no use for them
                    destinations = moves if destinations is None else np.r_[moves, DROPPED][destinations]
                    self._note_rows(step, before, features.shape[0], moves)
                else:
                    is_spare = self._is_spare(features, given)
                    step.fit(features := step.checked_once(features), labels)
                    features = step.transform_if_needed(features, is_fitted_on=True, overwrite=is_spare)
            self.columns = step.columns_out()
            if not self.columns:
                raise InputError("No column is left after preparation. Check the steps under `prepare`.")
            if step.chosen_:
                fitted.append(step)
                self.notes += step.notes()
        self.steps = fitted
        with _naming_cells(self.columns, destinations):
            features = self._checked(features)
        if destinations is None:
            return Prepared(features, labels, self.columns)
        kept = np.flatnonzero(destinations != DROPPED)
        members = destinations[kept] if len(kept) > features.shape[0] else None
        return Prepared(
            features, labels, self.columns, kept if len(kept) < len(destinations) else None, members
        )

    def _note_vector_passed(self, step: Any) -> None:
        name, vector = name_of(step), self.columns[0].vector
        if vector and name not in ("impute", "one_hot") and step.passes_over(self.columns):
            self.notes.append(
                f"{name} leaves the vector '{vector}' as it is, unless the step's `columns` names it."
            )

    def _note_rows(self, step: RowStep, before: int, after: int, moves: Array) -> None:
        name = name_of(step)
        if dropped := int((moves == DROPPED).sum()):
            self.notes.append(f"{name} dropped {dropped:,} of {before:,} training rows.")
        elif after < before:
            self.notes.append(f"{name} merged {before:,} training rows into {after:,}.")

    def _is_spare(self, features: Array, given: Array | None) -> bool:
        """Whether this is a copy that nothing else holds. Other steps may keep the rows that pass them."""
        is_plain = isinstance(features, np.ndarray) and all(name_of(one) in _FORGETFUL for one in self.steps)
        return is_plain and (
            given is None or (isinstance(given, np.ndarray) and not np.may_share_memory(features, given))
        )

    def transform(self, features: Array, is_copy: bool = False) -> Array:
        given = None if is_copy else features
        for step in self.steps:
            with _naming_cells(step.columns_):
                features = step.transform_if_needed(features, overwrite=self._is_spare(features, given))
        with _naming_cells(self.columns):
            return self._checked(features)

    def _checked(self, features: Array) -> Array:
        """Streamed rows are stored, since methods will read them many times."""
        if sparse.issparse(features):
            return as_sparse_rows(features).whole()
        features = features.stored() if isinstance(features, StreamedRows) else features
        rows = features if isinstance(features, StreamedRows) else ArrayRows(features)
        (refuse_infinity if self.keeps_missing else as_rows)(rows)
        return features

    def filled(self, in_training: bool) -> set[str]:
        """The columns whose missing values a step fills. `drop_missing` fills only those of new rows."""
        first_steps = {
            step.columns_[at].name: name_of(step)
            for step in reversed(self.steps)
            if name_of(step) in ("impute", "cluster_impute", "drop_missing")
            for at in step.chosen_
        }
        return {column for column, step in first_steps.items() if step != "drop_missing" or not in_training}

    def require_numbers(self) -> None:
        for column in self.columns:
            if column.is_nominal:
                raise InputError(
                    f"Column '{column.name}' holds categories. Add `one_hot` under `prepare`, "
                    "or put it in data.drop."
                )


@contextmanager
def _naming_step(step: Any) -> Iterator[None]:
    try:
        yield
    except WholeTableError as error:
        raise InputError(f"The step {name_of(step)} cannot stream. {error}") from None


@contextmanager
def _naming_cells(columns: list[Column], destinations: Array | None = None) -> Iterator[None]:
    try:
        yield
    except CellError as error:
        row = error.row if destinations is None else int(first_sources(destinations)[error.row])
        raise CellError(error.value, row, error.column, columns[error.column].name) from None
