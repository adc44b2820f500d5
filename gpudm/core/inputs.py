"""Turn what users pass into checked arrays. Nothing here writes to the input."""

import math
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from gpudm.backend import HOST, Array, Placement, placement_of, to_host
from gpudm.backend.memory import map_tiles, require
from gpudm.backend.ops import as_float64, contiguous
from gpudm.core.frames import as_pandas, is_pandas_frame
from gpudm.core.rows import ArrayRows, Rows, SparseRows
from gpudm.core.sparse_tables import is_wide_and_sparse
from gpudm.errors import CellError, InputError, InputTypeError

# Beyond this, differences of values overflow float64.
LARGEST_VALUE = 1e300
# Beyond this many times the typical spread, no one unit keeps all squares within float64.
_WIDEST_RANGE = 1e230


def as_table(X: Any, place: Placement | None = None) -> Array:
    """A row-major 2-D array on `place`: float32 if it came so, else float64. Values are not checked."""
    if sparse.issparse(X):
        remedy = "Put `svd: {n_components: 100}` first under `prepare`, or in Python use TruncatedSVD."
        require(HOST, 8 * math.prod(X.shape), "This needs the sparse input as a dense table, which", remedy)
        X = X.toarray()
    if np.ma.isMaskedArray(X):
        X = np.ma.filled(X.astype(np.float64), np.nan)
    if is_pandas_frame(X := as_pandas(X)) and all(map(_is_plain_number, X.dtypes.to_numpy())):
        X = X.to_numpy()  # scikit-learn takes a millisecond to find as much
    source = placement_of(X)
    if source != HOST and (X.ndim != 2 or 0 in X.shape or source.xp.isdtype(X.dtype, "complex floating")):
        X, source = to_host(X), HOST  # for scikit-learn's refusal
    if source == HOST and not (type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "fiub"):
        X = _checked(X, dtype=[np.float64, np.float32])
    if X.dtype != source.xp.float32:
        X = as_float64(X)
    return contiguous((place or source).put(X))


def _is_plain_number(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "fiu"


def as_rows(X: Any, place: Placement | None = None) -> Rows:
    """Rows of finite values."""
    rows = X if isinstance(X, Rows) else ArrayRows(as_table(X, place))
    if not (np.all(rows.bounds.low >= -LARGEST_VALUE) and np.all(rows.bounds.high <= LARGEST_VALUE)):
        rows.map(
            lambda offset, block: refuse_cells(~(abs(as_float64(block)) <= LARGEST_VALUE), block, offset)
        )
    if 0 < (limit := _WIDEST_RANGE * rows.bounds.typical_spread) < rows.bounds.spread:
        origin = rows.place.put(rows.bounds.origin)
        rows.map(lambda offset, block: refuse_cells(abs(as_float64(block) - origin) > limit, block, offset))
    return rows


def refuse_infinity(rows: Rows) -> Rows:
    """For rows that may have missing values."""
    if not (np.all(rows.bounds.low >= -LARGEST_VALUE) and np.all(rows.bounds.high <= LARGEST_VALUE)):
        rows.map(_refuse_infinity_in)
    return rows


def _refuse_infinity_in(offset: int, block: Array) -> None:
    xp = placement_of(block).xp
    limit = min(LARGEST_VALUE, float(xp.finfo(block.dtype).max))
    if bool(xp.any(map_tiles(lambda tile: xp.reshape(xp.any(abs(tile) > limit), (1,)), block))):
        refuse_cells(abs(block) > limit, block, offset)


def as_rows_or_sparse(X: Any, place: Placement | None = None) -> Rows:
    """For work that can do without a dense copy of a wide sparse table."""
    return as_sparse_rows(X) if is_wide_and_sparse(X) else as_rows(X, place)


def as_sparse_rows(X: Any) -> Rows:
    """A SciPy sparse table of finite values, with each row's columns distinct and ascending."""
    table = _checked(X, accept_sparse="csr", dtype=np.float64)
    table = table if isinstance(table, sparse.csr_array) else sparse.csr_array(table)  # itself, to share work
    if not table.has_canonical_format:
        table = table.copy()
        table.sum_duplicates()
    if table.nnz and not max(-table.data.min(), table.data.max()) <= LARGEST_VALUE:
        entry = int(np.argmin(np.abs(table.data) <= LARGEST_VALUE))
        row = int(np.searchsorted(table.indptr, entry, side="right")) - 1
        raise CellError(float(table.data[entry]), row, int(table.indices[entry]))
    return SparseRows(table)


def _checked(X: Any, **options: Any) -> Any:
    is_frame = hasattr(X, "columns") and hasattr(X, "dtypes")
    for name, dtype in (
        zip(X.columns, X.dtypes, strict=True) if is_frame else [("", getattr(X, "dtype", None))]
    ):
        if getattr(dtype, "kind", "") in ("M", "m"):  # a missing one would turn into -9.2e18
            where = f"Column {name!r}" if is_frame else "X"
            raise InputError(
                f"{where} holds {dtype}. Convert dates and durations to numbers, such as seconds."
            )
    try:
        return check_array(X, ensure_all_finite=False, input_name="X", **options)
    except ValueError as error:
        raise InputError(f"X must be a table of numbers. {error}") from None
    except TypeError as error:
        raise InputTypeError(f"X must be a table of numbers, with NaN for missing ones: {error}") from None


def refuse_cells(unusable: Array, block: Array, offset: int = 0) -> None:
    """Name the first cell that the mask marks, if any."""
    rows, columns = placement_of(block).xp.nonzero(unusable)
    if rows.shape[0]:
        row, column = int(rows[0]), int(columns[0])
        raise CellError(float(block[row, column]), offset + row, column)


def as_vector(values: Any, name: str, length: int | None = None) -> Array:
    """A 1-D array of any dtype, where it already lives. A single column passes too."""
    place = placement_of(values)
    if place == HOST:
        given, values = values, np.asarray(values)
        # NumPy would drop a mask, and spell a NaN among text as "nan".
        among_text = values.dtype.kind == "U" and isinstance(given, list | tuple)
        missing = [value != value for value in given] if among_text else np.ma.getmask(given)
        if np.any(missing):
            raise InputError(f"{name} is missing at row {int(np.argmax(missing))}. Fill or drop that row.")
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1 or values.shape[0] == 0:
        raise InputError(f"{name} has shape {tuple(values.shape)}, but must hold one value for each row.")
    if length is not None and values.shape[0] != length:
        raise InputError(f"{name} has {values.shape[0]} values for {length} rows. Give one for each row.")
    return values


def as_weights(sample_weight: Any, rows: Rows) -> Array | None:
    """Float64 weights beside the rows, or None for none and for all 1, so that those never differ."""
    if sample_weight is None:
        return None
    weights = contiguous(rows.place.put(as_float64(as_vector(sample_weight, "sample_weight", rows.shape[0]))))
    xp = rows.place.xp
    if not bool(xp.all(xp.isfinite(weights) & (weights >= 0))):
        raise InputError(
            "sample_weight holds a negative, NaN or infinite value. Use finite weights from 0 up."
        )
    if not bool(xp.any(weights > 0)):
        raise InputError("Every sample_weight is zero. At least one weight must be non-zero.")
    if not 1e-50 <= (heaviest := float(xp.max(weights))) <= 1e50:
        raise InputError(f"The largest sample_weight is {heaviest:g}. Rescale it to between 1e-50 and 1e50.")
    return None if bool(xp.all(weights == 1)) else weights
