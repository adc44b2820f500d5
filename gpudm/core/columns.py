"""What a table's columns are, and text columns as the codes that methods work on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import groupby
from typing import Any, Literal

import numpy as np

from gpudm.core.frames import as_pandas
from gpudm.core.saved_fields import saved
from gpudm.errors import InputError

Kind = Literal["nominal", "symmetric_binary", "asymmetric_binary", "ordinal", "interval", "ratio", "vector"]
UNSEEN = -1


@saved("column")
@dataclass(frozen=True)
class Column:
    """With `levels`, cells hold positions in them: NaN where missing, `UNSEEN` for any other value."""

    name: str
    kind: Kind = "interval"
    levels: tuple[str, ...] = ()
    # A standardised cell stands for shift + scale * cell.
    shift: float = field(default=0.0, compare=False, repr=False)
    scale: float = field(default=1.0, compare=False, repr=False)

    @property
    def is_nominal(self) -> bool:
        """Whether its codes are mere names, on which arithmetic means nothing."""
        return bool(self.levels) and self.kind != "ordinal"

    @property
    def vector(self) -> str:
        """The name of the vector that it is a part of, if any."""
        return self.name.rpartition("[")[0] if self.kind == "vector" else ""


def vector_columns(name: str, width: int) -> list[Column]:
    return list(_vector_columns(name, width))


@lru_cache(maxsize=4)  # a sparse table may have a million
def _vector_columns(name: str, width: int) -> tuple[Column, ...]:
    return tuple(Column(f"{name}[{position}]", "vector") for position in range(width))


def vector_spans(columns: Sequence[Column]) -> dict[str, slice]:
    """Where each vector lies among the columns."""
    spans, start = {}, 0
    for name, parts in groupby(column.vector for column in columns):
        spans[name] = slice(start, start := start + len(list(parts)))
    return {name: span for name, span in spans.items() if name}


def numbered(count: int) -> list[Column]:
    return [Column(str(position)) for position in range(count)]


def code_categories(X: Any, known: Sequence[Column] | None = None) -> tuple[Any, list[Column] | None]:
    """A data frame or an array of text as numbers, and its columns. Any other table is left as it is.

    `known` are the training table's columns, whose levels then give the codes.
    """
    parts = _named_parts(X := as_pandas(X))
    if not parts or (known is not None and len(known) != len(parts)):
        return X, None if known is None else list(known)
    names, trained = [name for name, _ in parts], [column.name for column in known or ()]
    if names != trained and set(names) == set(trained) and any(column.levels for column in known or ()):
        raise InputError(f"X has its columns in another order than in `fit`. Pass X[{trained!s:.200}].")
    coded = [_code(name, values, known[at] if known else None) for at, (name, values) in enumerate(parts)]
    columns = [column for _, column in coded]
    if not any(column.levels for column in columns):
        return X, columns
    return np.column_stack([_as_numbers(values, column) for values, column in coded]), columns


def _named_parts(X: Any) -> list[tuple[str, Any]]:
    if hasattr(X, "columns") and hasattr(X, "dtypes"):
        if len(set(X.columns)) < len(X.columns):
            raise InputError("X has columns of the same name. Rename them.")
        return [(str(name), X[name]) for name in X.columns]
    if isinstance(X, list | tuple) and X and isinstance(X[0], list | tuple):
        X = np.array(X, dtype=object)  # NumPy would spell numbers beside text as text
    if isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "OUST":
        return [(str(position), X[:, position]) for position in range(X.shape[1])]
    return []


def _code(name: str, values: Any, known: Column | None) -> tuple[Any, Column]:
    import pyarrow as pa

    if known is not None and not known.levels:
        return values, known
    if hasattr(values, "cat") and values.cat.categories.dtype.name.startswith(("interval", "period")):
        values = values.cat.rename_categories(str)  # such as the bins of pandas.cut, which Arrow cannot spell
    try:
        cells = pa.array(values, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        if any(isinstance(value, str) for value in values):
            raise InputError(f"Column '{name}' mixes text and numbers. Make it one or the other.") from None
        return values, known or Column(name)
    cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
    is_declared = pa.types.is_dictionary(cells.type)
    if known is None and not is_declared and not str(cells.type).endswith(("string", "binary", "_view")):
        return values, Column(name)
    text = cells.cast(pa.large_string())
    if known is None and is_declared and cells.type.ordered:
        known = Column(name, "ordinal", tuple(cells.dictionary.cast(pa.large_string()).to_pylist()))
    elif known is None:
        levels = tuple(sorted(text.drop_null().unique().to_pylist()))
        known = Column(name, "symmetric_binary" if len(levels) == 2 else "nominal", levels)
    coded = text.dictionary_encode()
    codes = np.append(level_codes(coded.dictionary.to_pylist(), known.levels), np.nan)
    return codes[coded.indices.fill_null(-1).to_numpy()], known


def level_codes(values: Sequence[str], levels: Sequence[str], key: Callable[[str], str] = str) -> Any:
    """Each value's position in `levels`, else that of a level with the same `key`, else `UNSEEN`."""
    exact = {level: code for code, level in enumerate(levels)}
    loose = {key(level): code for level, code in exact.items()}
    return np.array([exact[one] if one in exact else loose.get(key(one), UNSEEN) for one in values], int)


def _as_numbers(values: Any, column: Column) -> Any:
    if getattr(getattr(values, "dtype", None), "kind", "") in ("M", "m"):
        raise InputError(f"Column '{column.name}' holds dates or durations. Convert them to numbers.")
    try:
        return np.asarray(values, dtype=np.float64)
    except (ValueError, TypeError) as error:
        raise InputError(f"Column '{column.name}' must hold numbers. {error}") from None


def decoded(cells: Any, column: Column) -> Any:
    """A NumPy column as a pandas Series, with its levels for its codes."""
    import pandas as pd

    if column.levels:
        codes = np.nan_to_num(cells, nan=UNSEEN).astype(np.int64)
        cells = pd.Categorical.from_codes(codes, column.levels, ordered=column.kind == "ordinal")
    return pd.Series(cells, name=column.name)
