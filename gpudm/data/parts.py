"""Read a range of rows of a streamed npy or Parquet file, by the whole file's `Layout`."""

import numpy as np

from gpudm.backend import Array
from gpudm.backend.memory import spilling
from gpudm.data import features
from gpudm.data.io import files, readers
from gpudm.data.io.parquet import read_parquet
from gpudm.data.io.streams import existing
from gpudm.data.io.tables import Table
from gpudm.data.io.text import Requested
from gpudm.data.layout import Layout
from gpudm.data.source import Source
from gpudm.data.vectors import with_vectors


def read_part(source: Source, layout: Layout, span: range, kept: Array | None) -> Array:
    """The features of the file's rows in `span`, or of those that `kept` marks.

    Tidying may take a row for a total or a remark that the whole table has as data, so check the result.
    """
    table, names = (
        _opened(source, Requested(set(layout.feature_names), set(), dropped=source.dropped), span),
        layout.feature_names,
    )
    table.require([("data", name) for name in names])
    if kept is not None:
        table.keep_rows(np.flatnonzero(kept[table.row_numbers - 1]))
    table.is_new = True
    touched = (
        name
        for name in layout.without_vectors.feature_names
        if not features.is_untouched(table, layout, name)
    )
    read = {name: features.read_feature(table, name, layout) for name in touched}
    return with_vectors(table, layout, read)


def _opened(source: Source, wanted: Requested, span: range) -> Table:
    path = existing(source)
    if path.suffix.lower() != ".npy":
        with spilling():
            return files.of_arrow(path.name, read_parquet(path, wanted.dropped, span), source, wanted)
    return files.of_arrays(path.name, source, *readers.read_numpy(path, slice(span.start, span.stop)))
