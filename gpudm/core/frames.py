"""Data frames of any library, through Arrow."""

from typing import Any


def is_pandas_frame(X: Any) -> bool:
    """Dask's frames have `iloc` too, and those of Polars `to_numpy`."""
    return hasattr(X, "iloc") and hasattr(X, "to_numpy") and X.ndim == 2


def is_arrow_frame(X: Any) -> bool:
    """Whether it is a table that speaks Arrow, such as one of Polars or DuckDB, and is not pandas'."""
    return hasattr(type(X), "__arrow_c_stream__") and hasattr(type(X), "columns") and not hasattr(X, "iloc")


def as_arrow(frame: Any) -> Any:
    """With its text in the types that all of Arrow's functions take."""
    import pyarrow as pa

    def usual(kind: Any) -> Any:
        if pa.types.is_dictionary(kind):
            return pa.dictionary(pa.int32(), usual(kind.value_type), kind.ordered)
        if pa.types.is_large_list(kind):
            return pa.large_list(usual(kind.value_type))
        return pa.large_string() if pa.types.is_string_view(kind) else kind

    table = pa.table(frame)
    table = table.drop_columns([name for name in table.column_names if name.startswith("__index_level_")])
    return table.cast(pa.schema([field.with_type(usual(field.type)) for field in table.schema]))


def as_pandas(X: Any) -> Any:
    """A frame of another library as pandas', so that estimators know one kind. Anything else stays."""
    return as_arrow(X).to_pandas(date_as_object=False) if is_arrow_frame(X) else X
