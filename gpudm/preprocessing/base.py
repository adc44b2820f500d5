"""What every step shares: the columns that it is limited to, and where its own go."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, ClassVar, Self, TypeAlias

import numpy as np
from annotated_types import Ge, MinLen
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from gpudm.backend import HOST, Array, Placement, namespace, placement_of
from gpudm.backend.memory import map_on, map_rows
from gpudm.backend.ops import as_float64, contiguous
from gpudm.backend.threads import Result
from gpudm.core import ArrayRows, Estimator, Rows
from gpudm.core.columns import Column
from gpudm.core.inputs import as_rows, as_sparse_rows, as_table, refuse_infinity
from gpudm.core.rows import SparseRows
from gpudm.core.sparse_tables import is_wide_and_sparse
from gpudm.core.streaming import StreamedRows
from gpudm.core.workload import cpu_seconds
from gpudm.errors import CellError, InputError, suggest

ColumnName: TypeAlias = str | Annotated[int, Ge(0)]
ColumnNames: TypeAlias = ColumnName | Annotated[list[ColumnName], MinLen(1)]


def positions_of(wanted: ColumnNames, columns: Sequence[Column]) -> list[int]:
    """A name also stands for a vector's columns or those that `one_hot` made, and a number for a position."""
    names = [column.name for column in columns]
    found: list[int] = []
    for one in wanted if isinstance(wanted, list) else [wanted]:
        if str(one) in names:
            found.append(names.index(str(one)))
        elif made := [
            at for at, name in enumerate(names) if name.startswith(f"{one}=") or columns[at].vector == one
        ]:
            found += made
        elif isinstance(one, int) and one < len(names):
            found.append(one)
        elif (in_sparse_file := f"X[{one}]") in names:  # as it is called where such a file is narrow
            found.append(names.index(in_sparse_file))
        else:
            raise InputError(
                f"There is no column '{one}' among the {len(names)} feature(s) here. {suggest(one, names)}"
            )
    return sorted(set(found))


def take_columns(table: Array, positions: Sequence[int]) -> Array:
    if list(positions) == list(range(table.shape[1])):
        return table
    if sparse.issparse(table):
        return table[:, list(positions)]
    indices = placement_of(table).put(np.asarray(positions, np.int64))
    return contiguous(namespace(table).take(table, indices, axis=1))


@dataclass(eq=False, repr=False, kw_only=True)
class Step(TransformerMixin, Estimator, ABC):
    """Answers in the input's precision.

    Parameters
    ----------
    columns : name, number or list of them, optional
        The step works on these, and the others pass unchanged. By default all that suit it.

    Attributes
    ----------
    chosen_ : list of int
        The positions of the columns that it works on.
    """

    task = "prepare"
    names_columns = True
    takes_categories: ClassVar[bool] = False  # otherwise nominal columns pass unchanged
    takes_vectors: ClassVar[bool] = True  # otherwise they pass unchanged, unless `columns` names them
    needs_classes: ClassVar[bool] = False
    works_in_tiles: ClassVar[bool] = True  # otherwise `_transform` is given whole blocks

    columns: ColumnNames | None = None

    @abstractmethod
    def _fit(self, rows: Rows, y: Any) -> None:
        """Fit on the chosen columns."""

    @abstractmethod
    def _transform(self, tile: Array) -> Array:
        """What stands for a tile of the chosen columns."""

    def _transform_sparse(self, table: Array) -> Array | None:
        """For a step that `keeps_sparse`: what stands for a CSR table, or None if zeros would not stay."""
        return None

    def seconds_off_gpu(self, n_rows: int, n_features: int, n_training_rows: int) -> float:
        return cpu_seconds(n_rows, n_features)

    def _made(self) -> list[Column]:
        """The columns that `_transform` gives."""
        return [Column(column.name) for column in self._chosen_columns]

    def _origins(self) -> list[int]:
        """For each made column, the position of the input column whose place it takes."""
        return self.chosen_

    def _choose(self) -> list[int]:
        suited = [at for at, one in enumerate(self.columns_) if self.takes_categories or not one.is_nominal]
        if self.columns is None:
            return [at for at in suited if self.takes_vectors or self.columns_[at].kind != "vector"]
        chosen = positions_of(self.columns, self.columns_)
        for at in set(chosen) - set(suited):
            raise InputError(
                f"Column '{self.columns_[at].name}' holds categories, and this step needs numbers. "
                "Leave it out, or put `one_hot` first."
            )
        return chosen

    def passes_over(self, columns: list[Column]) -> bool:
        """Whether it would choose none of these columns."""
        twin = copy(self)
        twin.columns_ = columns
        return not twin._choose()

    def notes(self) -> list[str]:
        """What a run reports about the fitted step."""
        return []

    @property
    def _chosen_columns(self) -> list[Column]:
        return [self.columns_[at] for at in self.chosen_]

    def fit(self, X: Any, y: Any = None) -> Self:
        with self._fitting(X) as job:
            self.chosen_ = self._choose()
            if self.chosen_:
                self._fit(self._checked(job.rows), y)
                for name, value in vars(self).items():
                    if name.endswith("_") and hasattr(value, "__dlpack__"):
                        setattr(self, name, job.answer(value))
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        X = self.checked_once(X)
        return self.fit(X, y).transform(X)

    def checked_once(self, X: Any) -> Any:
        """X in a form that remembers its checks from one call to the next, if it has one."""
        is_plain = hasattr(X, "__dlpack__") and self.device is None and not self.wants_categories()
        return ArrayRows(as_table(X)) if is_plain else X

    def transform_if_needed(self, X: Any, is_fitted_on: bool = False, overwrite: bool = False) -> Array:
        """As `transform`, but a table that would not change is handed on without a copy.

        Streamed rows stay streamed, and are transformed whenever a block is read. With `overwrite`, nothing
        else will read X, and the result may take its place.
        """
        X = self.checked_once(X)
        is_streamed = isinstance(X, StreamedRows)
        is_idle = isinstance(X, Rows) and (not self.chosen_ or self._is_idle_on(X))
        if not (is_idle or is_streamed or (overwrite and isinstance(X, ArrayRows))):
            return self.transform(X)
        if self.chosen_ and not is_fitted_on:
            self._checked(X)
        if is_idle:
            return X if is_streamed else X.whole()
        if is_streamed:
            return X.transformed(self._block_transformer())
        return self._block_transformer(overwrite=True)(X.whole())

    def transform(self, X: Any) -> Array:
        with self._applying(X) as job:
            if not self.chosen_:
                return job.answer(job.rows.whole())
            self._checked(job.rows)
            if isinstance(job.rows, SparseRows):
                is_all = len(self.chosen_) == len(self.columns_)
                if is_all and (changed := self._transform_sparse(job.rows.whole())) is not None:
                    # In the input's own precision and, if it is sparse, its family of classes.
                    changed = changed.astype(np.float32 if X.dtype == np.float32 else np.float64, copy=False)
                    is_matrix = sparse.isspmatrix(X) and sparse.issparse(changed)
                    return sparse.csr_matrix(changed) if is_matrix else changed
                return self._block_transformer()(as_table(X))
            change = self._block_transformer()
            return job.answer(job.rows.collect(lambda _, block: change(block)))

    def _is_idle_on(self, rows: Rows) -> bool:
        """Whether it is known to leave these rows as they are."""
        return False

    def _block_transformer(self, overwrite: bool = False) -> Callable[[Array], Array]:
        order, is_all = self._order(), len(self.chosen_) == len(self.columns_)

        def of_tile(tile: Array) -> Array:
            xp = namespace(tile)
            made = xp.astype(self._transform(take_columns(tile, self.chosen_)), tile.dtype, copy=False)
            return made if is_all else take_columns(xp.concat([tile, made], axis=1), order)

        if not self.works_in_tiles:
            return of_tile
        return partial(
            map_rows, of_tile, bytes_per_row=8 * max(len(order), len(self.columns_)), overwrite=overwrite
        )

    def columns_out(self) -> list[Column]:
        both = [*self.columns_, *(self._made() if self.chosen_ else ())]
        return [both[at] for at in self._order()]

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        check_is_fitted(self)
        names_in = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        origins = [*range(len(self.columns_)), *(self._origins() if self.chosen_ else ())]

        def renamed(column: Column, origin: int) -> str:
            own = self.columns_[origin].name
            is_named_after = column.name == own or column.name.startswith(f"{own}=")
            return f"{names_in[origin]}{column.name[len(own) :]}" if is_named_after else column.name

        return np.array(list(map(renamed, self.columns_out(), (origins[at] for at in self._order()))), object)

    def _order(self) -> list[int]:
        """The output, as positions among the input's columns followed by the made ones."""
        width, chosen = len(self.columns_), set(self.chosen_)
        places = {at: at for at in range(width) if at not in chosen}
        places |= dict(enumerate(self._origins() if chosen else (), width))
        return sorted(places, key=places.__getitem__)

    def _as_rows(self, X: Any, place: Placement) -> Rows:
        """Only the chosen columns must be whole."""
        if self.keeps_sparse and sparse.issparse(X) and (place == HOST or is_wide_and_sparse(X)):
            return as_sparse_rows(X)
        return X if isinstance(X, Rows) else ArrayRows(as_table(X, place))

    def _checked(self, rows: Rows) -> Rows:
        is_all = len(self.chosen_) == rows.shape[1]
        chosen = rows if is_all else rows.transformed(lambda block: take_columns(block, self.chosen_))
        try:
            return refuse_infinity(chosen) if self.allows_missing else as_rows(chosen)
        except CellError as error:
            raise CellError(error.value, error.row, self.chosen_[error.column]) from None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.target_tags.required = self.needs_classes
        return tags


def to_device_of(learnt: Array, tile: Array) -> Array:
    """A fitted array, as float64 where the tile lives."""
    return as_float64(placement_of(tile).put(learnt))


@dataclass(eq=False, repr=False, kw_only=True)
class InvertibleStep(Step, ABC):
    @abstractmethod
    def _inverse_transform(self, tile: Array) -> Array:
        """The chosen columns, from a float64 tile of the made ones."""

    def inverse_transform(self, X: Any) -> Array:
        """Rows in the original columns and units, as far as the step kept them."""
        check_is_fitted(self)
        table, order, width = as_table(X), np.array(self._order()), len(self.columns_)
        if table.shape[1] != len(order):
            raise InputError(f"X has {table.shape[1]} columns, and `transform` gives {len(order)}.")
        passed, made = np.flatnonzero(order < width).tolist(), np.flatnonzero(order >= width).tolist()
        back = np.argsort([*order[passed], *self.chosen_]).tolist()

        def of_tile(tile: Array) -> Array:
            xp = namespace(tile)
            restored = xp.astype(
                self._inverse_transform(as_float64(take_columns(tile, made))), tile.dtype, copy=False
            )
            return take_columns(xp.concat([take_columns(tile, passed), restored], axis=1), back)

        return map_rows(of_tile, table, bytes_per_row=8 * width) if self.chosen_ else table


def map_columns(
    function: Callable[[Array], Result], rows: Rows, positions: Sequence[int] | None = None
) -> list[Result]:
    """`function` of each whole column, in the rows' precision."""

    def of_column(at: int) -> Result:
        return function(rows.collect(lambda _, block: contiguous(block[:, at])))

    positions = range(rows.shape[1]) if positions is None else positions
    if isinstance(rows, StreamedRows):  # one column at a time is all that fits
        return [of_column(at) for at in positions]
    return map_on(rows.place, of_column, positions)
