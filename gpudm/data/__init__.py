"""Reading tables."""

from gpudm.data.dataset import Dataset
from gpudm.data.describing.statistics import describe
from gpudm.data.io.files import read_table
from gpudm.data.layout import Layout
from gpudm.data.loading import attribute_types, dataset_of, load, load_like
from gpudm.data.source import READING_KEYS, ColumnName, Source

__all__ = [
    "READING_KEYS",
    "ColumnName",
    "Dataset",
    "Layout",
    "Source",
    "attribute_types",
    "dataset_of",
    "describe",
    "load",
    "load_like",
    "read_table",
]
