"""The estimator base: scikit-learn's conventions, on any array library and device."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np
from annotated_types import Ge
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from gpudm.backend import HOST, Array, Placement, placement_of
from gpudm.backend.devices import choose_placement
from gpudm.backend.progress import Progress
from gpudm.core.columns import Column, code_categories
from gpudm.core.docstrings import merged_docstring
from gpudm.core.frames import as_pandas
from gpudm.core.inputs import as_rows, as_sparse_rows, as_table
from gpudm.core.namesakes import refuse_unknown_arguments
from gpudm.core.parameters import check_parameters
from gpudm.core.rows import ArrayRows, Rows
from gpudm.core.saved_fields import saved
from gpudm.core.sharing import Need
from gpudm.core.workload import GPU_START_SECONDS, cpu_seconds
from gpudm.errors import InputError

Seed: TypeAlias = Annotated[int, Ge(0)] | np.random.Generator | np.random.RandomState | None
# Taken only because the namesake in scikit-learn takes one. It is no parameter of a config.
UnusedSeed: TypeAlias = Annotated[Seed, "unused"]
# Tables by name, each as its columns by name. A column called "row" holds training rows' numbers.
Findings: TypeAlias = dict[str, dict[str, Array]]


def host_generator(seed: Seed) -> np.random.Generator:
    """Draws are made on the host, so that every backend sees the same ones."""
    if isinstance(seed, np.random.RandomState):
        return np.random.default_rng(seed.randint(2**31, size=4))
    return np.random.default_rng(seed)


class Job(NamedTuple):
    rows: Rows  # where the work is done
    home: Placement  # where the input came from

    def answer(self, array: Array) -> Array:
        """`array` in the input's own type and place."""
        return self.home.put(array)


@saved(columns_are_declared="_columns_are_declared")
@dataclass(eq=False, repr=False, kw_only=True)
class Estimator(BaseEstimator):
    """Subclasses are dataclasses whose annotated fields are their parameters.

    Parameters
    ----------
    device : str, optional
        'cpu', 'cuda', 'cuda:N', or 'auto' for a GPU unless the table is too small to repay starting one.
        By default the work is done where the input lives.
    random_state : int or generator, optional
        The seed of its random draws, if it makes any. The same seed on the same device gives the same result.

    Attributes
    ----------
    n_features_in_ : int
        The number of columns that it was fitted on.
    feature_names_in_ : (d,) array of str
        Their names, if it was fitted on a data frame.
    columns_ : list of Column
        Each column's name, type and categories, where they were given or the method reads them.
    """

    task: ClassVar[str]
    adopted_from: ClassVar[str | None] = None  # the library that does its fitting
    allows_missing: ClassVar[bool] = False
    names_columns: ClassVar[bool] = False  # it has `columns_` even where nobody describes them
    # Set by a method whose passes keep to what `Rows.map` asks: the cells for each of a worker's threads from
    # which a pass takes several times as long as a cluster needs to hand it out.
    least_cells_to_distribute: ClassVar[int | None] = None
    keeps_sparse: ClassVar[bool] = False  # SciPy input arrives as SparseRows, on the host

    device: str | None = None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.__doc__ = merged_docstring(cls)

    def __new__(cls, *_: Any, **given: Any) -> Self:
        if given:
            refuse_unknown_arguments(cls, given)
        return super().__new__(cls)  # type: ignore[no-any-return]

    def check_shape(self, n_rows: int, n_features: int) -> None:
        """Refuse a table that these parameters cannot fit. A run asks before it starts any trial."""

    def memory_needed(self, n_rows: int, n_features: int) -> int:
        """Bytes, beyond the table, that no tile size can shrink. A run refuses a trial past its budget."""
        return 0

    def can_stream(self, place: Placement) -> bool:
        """Whether `fit` reads its rows in blocks there, and so takes a table too large for memory."""
        return False

    def seconds_off_gpu(self, n_rows: int, n_features: int, n_training_rows: int) -> float:
        """Roughly how long the CPU would take over the work on these rows that a GPU could take over."""
        makes_passes = self.can_stream(HOST) and not self.needs()
        return cpu_seconds(n_rows, n_features, 0 if makes_passes else n_training_rows)

    def needs(self) -> list[Need]:
        """What `fit` will ask `gpudm.core.sharing.shared` for."""
        return []

    def wants_categories(self) -> bool:
        """Whether it takes category codes and original units, as `columns_` says, not scaled numbers."""
        return False

    def with_columns(self, columns: Sequence[Column]) -> Self:
        """Say what the columns of the arrays to come are. A data frame says so itself."""
        self._given_columns = list(columns)
        return self

    def findings(self) -> Findings:
        """What a run saves and reports about the fitted model, as NumPy arrays."""
        return {}

    def _model_place(self) -> Placement | None:
        """Where new rows must go, for a fitted model too large to follow them."""
        return None

    def check_parameters(self) -> None:
        """Refuse bad parameters. Extend it for rules that span several."""
        check_parameters(self)

    @contextmanager
    def _fitting(self, X: Any) -> Iterator[Job]:
        self.check_parameters()
        with self._working_on(X, None, reset=True) as job:
            self.check_shape(*job.rows.shape)
            yield job

    @contextmanager
    def _applying(self, X: Any) -> Iterator[Job]:
        """New rows for a fitted model."""
        check_is_fitted(self)
        with self._working_on(X, self._model_place(), reset=False) as job:
            yield job

    @contextmanager
    def _working_on(self, X: Any, place: Placement | None, reset: bool) -> Iterator[Job]:
        X = as_pandas(X)
        home = X.place if isinstance(X, Rows) else placement_of(X)
        place = home if isinstance(X, Rows) else place or self._placement_for(X, home)
        given, columns = X, getattr(self, "_given_columns" if reset else "columns_", None)
        if self._codes_text_of(X):
            X, columns = code_categories(X, columns)
        with place.activate(), Progress(name=type(self).__name__):
            rows = self._as_rows(X, place)
            known = set(vars(self))
            self._check_columns(given if hasattr(given, "columns") else rows, reset)
            try:
                if reset and (columns or self._keeps_columns(rows)):
                    self.columns_: list[Column] = columns or [
                        Column(str(name)) for name in getattr(given, "columns", range(rows.shape[1]))
                    ]
                    self._columns_are_declared = columns is not None
                    if len(self.columns_) != rows.shape[1]:
                        raise InputError(
                            f"X has {rows.shape[1]} columns, not the {len(self.columns_)} given."
                        )
                yield Job(rows, home)
            except BaseException:
                if reset:  # a failed fit must not pass for a finished one
                    for name in [name for name in vars(self) if name.endswith("_") or name not in known]:
                        delattr(self, name)
                raise

    def _check_columns(self, table: Any, reset: bool) -> None:
        """Without names there is only a count to keep or match, which is much quicker done here."""
        is_unnamed = isinstance(table, Rows) and not hasattr(self, "feature_names_in_")
        if is_unnamed and reset:
            self.n_features_in_ = table.shape[1]
        elif not (is_unnamed and table.shape[1] == getattr(self, "n_features_in_", None)):
            validate_data(self, table, reset=reset, skip_check_array=True)

    def _keeps_columns(self, rows: Rows) -> bool:
        return self.wants_categories() or self.names_columns

    def _codes_text_of(self, X: Any) -> bool:
        return self.wants_categories() and not isinstance(X, Rows)

    def _as_rows(self, X: Any, place: Placement) -> Rows:
        if self.keeps_sparse and sparse.issparse(X):
            return as_sparse_rows(X)
        if self.allows_missing:
            return X if isinstance(X, Rows) else ArrayRows(as_table(X, place))
        return as_rows(X, place)

    def _placement_for(self, X: Any, home: Placement) -> Placement:
        if self.device == "auto" and getattr(X, "ndim", 0) == 2:
            n_rows, n_features = X.shape
            if self.seconds_off_gpu(n_rows, n_features, n_rows) < GPU_START_SECONDS:
                return home
        return self._placement(home)

    def _placement(self, home: Placement) -> Placement:
        if self.device in (None, home.device) or (home.is_gpu and self.device in ("cuda", "auto")):
            return home
        backend = (
            home.backend if home.backend == "torch" or (home.is_gpu and self.device != "cpu") else "auto"
        )
        return choose_placement(str(self.device), backend)[0]

    def __sklearn_clone__(self) -> Self:
        twin: Self = super().__sklearn_clone__()
        return twin.with_columns(self._given_columns) if hasattr(self, "_given_columns") else twin

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.allows_missing
        return tags
