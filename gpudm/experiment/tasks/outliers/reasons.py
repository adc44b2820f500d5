"""The column `unusual_in`: why the first rows are strange, in the user's columns and units."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa

from gpudm.backend import Array
from gpudm.core.rows import sample_of
from gpudm.data import Dataset
from gpudm.experiment.plan.stages import PreparedStage
from gpudm.experiment.plan.tables import LoadedTable
from gpudm.experiment.tasks._columns import in_words
from gpudm.outlier.explanation import Explanation, OrdinaryRows

MOST_SHOWN = 50
_MOST_EXPLAINED = 10_000
_SAMPLE_ROWS = (200, 2000)
_SAMPLE_CELLS = 500_000

_by_table: WeakKeyDictionary[LoadedTable, OrdinaryRows] = WeakKeyDictionary()


def ordinary_rows(stage: PreparedStage) -> OrdinaryRows | None:
    """The same for all the trials on a table. A vector's coordinates mean nothing to a reader."""
    if (table := stage.table) not in _by_table and (dataset := table.dataset.without_vectors).columns:
        features, columns = dataset.features, dataset.columns
        rows = sample_of(len(features), int(np.clip(_SAMPLE_CELLS // len(columns), *_SAMPLE_ROWS)))
        is_scaled = bool(stage.config.prepare)
        _by_table[table] = OrdinaryRows.of(features[rows].astype(np.float64), columns, is_scaled)
    return _by_table.get(table)


def count_explained(flags: Array) -> int:
    """The flagged rows, and at least those that the page shows."""
    return min(max(int(flags.sum()), min(MOST_SHOWN, len(flags) // 10)), _MOST_EXPLAINED)


def explained(ordinary: OrdinaryRows | None, dataset: Dataset, rows: Array) -> tuple[Any, list[str]]:
    """An Arrow array with a text for each of `rows`, and the column that each text names first."""
    if ordinary is None:
        return pa.nulls(len(rows), pa.string()), []
    departed, dataset = _departures_in_words(dataset, rows), dataset.without_vectors
    features = dataset.features[rows].astype(np.float64)
    explanations = list(ordinary.explain(features))
    texts = [
        "; ".join(reasons) or _in_words(dataset, row, cells, why) or None
        for reasons, row, cells, why in zip(departed, rows, features, explanations, strict=True)
    ]
    firsts = [dataset.columns[one.columns[0]].name if one.columns else "" for one in explanations]
    return pa.array(texts, pa.string()), firsts


def _departures_in_words(dataset: Dataset, rows: Array) -> list[list[str]]:
    reasons: list[list[str]] = [[] for _ in rows]
    for column, departing in dataset.departures.items():
        usual, places = dataset.layout.constants[column], np.flatnonzero(np.isin(rows, departing))
        always = usual if isinstance(usual, str) else f"{usual:g}"
        for at, value in zip(places, dataset.table[column].take(rows[places]).to_pylist(), strict=True):
            reasons[at].append(f"{column} = {value} (in training: always {always})")
    return reasons


def _in_words(dataset: Dataset, row: int, features: Array, explanation: Explanation) -> str:
    reasons = []
    for at in explanation.columns:
        column, usual = dataset.columns[at], [] if explanation.usual is None else [explanation.usual[at]]
        moved = dataset.days_moved[column.name][row] if column.name in dataset.days_moved else 0
        ours, *theirs = in_words(dataset, column, *(value + moved for value in (features[at], *usual)))
        if [ours] != theirs:
            if column.levels and features[at] < 0:  # a rare or new category has no code of its own
                ours = str(dataset.table[column.name][int(row)].as_py())
            reasons.append(f"{column.name} = {ours}" + "".join(f" (similar rows: {one})" for one in theirs))
    return (
        "; ".join(reasons)
        if explanation.usual is not None
        else f"{' with '.join(reasons)} (do not fit together)"
    )
