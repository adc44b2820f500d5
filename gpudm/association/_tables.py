"""Columns of itemsets and rules, in the forms in which they are handed over."""

from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute

from gpudm.association.rules import RuleArrays
from gpudm.backend import Array

MOST_FINDINGS = 10_000


def as_frame(columns: dict[str, Any]) -> Any:
    import pandas as pd

    arrays = {
        name: values if isinstance(values, np.ndarray) else pd.arrays.ArrowExtensionArray(values)
        for name, values in columns.items()
    }
    return pd.DataFrame(arrays, copy=False)


def as_text(columns: dict[str, Any]) -> dict[str, Array]:
    """Lists are joined by commas. An item that holds one is quoted, as in a CSV file."""

    def joined(lists: Any) -> Array:
        names = [
            '"' + name.replace('"', '""') + '"' if "," in name or name.startswith('"') else name
            for name in lists.values.dictionary.to_pylist()
        ]
        items = pa.LargeListArray.from_arrays(
            lists.offsets, pa.array(names, pa.string()).take(lists.values.indices)
        )
        return np.array(compute.binary_join(items, ", ").to_pylist(), str)

    return {name: one if isinstance(one, np.ndarray) else joined(one) for name, one in columns.items()}


def filter_table(rules: RuleArrays, filters: dict[str, Any]) -> dict[str, Array]:
    """The filters that were set, in their order, with the rules that each removed and left."""
    used = [
        name
        for name, value in filters.items()
        if value is not None and value is not False and (name, value) != ("min_antecedent", 1)
    ]
    removed = np.array([rules.removed[name] for name in used])
    return {
        "filter": np.array(used),
        "removed": removed,
        "left": rules.size + removed.sum() - removed.cumsum(),
    }
