"""A run holds its table as seldom as it can, and no answer shows that."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import csv, parquet

import gpudm
from gpudm.data import dataset_of
from gpudm.preprocessing import Preparation, SimpleImputer, StandardScaler


def test_columns_that_the_matrix_holds_are_held_once_and_the_others_stay_as_they_were():
    table = pa.table(
        {
            "plain": [0.5, None, 2.5, 3.5],
            "with_nan": [np.nan, None, 1.5, 2.5],
            "marked": [-9.0, 0.1, 0.2, 0.3],
            "whole": [2**60 + 1, 5, 9, 5],
        }
    )
    parquet.write_table(table, "table.parquet")
    dataset = dataset_of("table.parquet", missing=[-9], keep=["whole"])
    views = [name for name, cells in dataset.file_columns.items() if isinstance(cells, np.ndarray)]
    assert views == ["plain"] and np.shares_memory(dataset.file_columns["plain"], dataset.features)
    assert repr(dataset.rows.to_pydict()) == repr(table.to_pydict())


@pytest.mark.parametrize(
    ("task", "model", "name"),
    [
        ("cluster", "kmeans", "clusters"),
        ("outliers", "zscore", "outliers"),
        ("classify", "logistic_regression", "predictions"),
    ],
)
def test_a_table_of_answers_carries_each_rows_own_cells(task, model, name):
    rng, n = np.random.default_rng(0), 60_000
    columns = {f"x{at}": pa.array(rng.normal(size=n), mask=rng.random(n) < 0.01) for at in range(8)}
    table = pa.table(columns | {"kind": rng.integers(2, size=n)})
    csv.write_csv(table, "table.csv")
    config = {"task": task, "data": {"path": "table.csv", "target": "kind"}, "models": [model]}
    gpudm.run(config | ({"metrics": ["sse"]} if task == "cluster" else {}), "run")
    written = csv.read_csv(Path("run", "tables", f"{name}.csv"))
    assert written.sort_by("row").select(table.column_names) == table


@pytest.mark.parametrize("is_copy", [False, True])
def test_preparation_overwrites_only_a_copy(is_copy):
    table = np.random.default_rng(0).normal(5, 3, size=(200_000, 8))
    table[::7, 2] = np.nan
    expected = StandardScaler().fit_transform(SimpleImputer().fit_transform(table))
    given = table.copy()
    preparation = Preparation([SimpleImputer(), StandardScaler()])
    prepared = preparation.fit(given, is_copy=is_copy).features
    assert np.array_equal(preparation.transform(table), expected) and np.isnan(table[0, 2])
    assert np.array_equal(prepared, expected)
    assert prepared is given if is_copy else np.array_equal(given, table, equal_nan=True)


def test_a_column_whose_type_shows_only_late_is_read_whole():
    Path("table.csv").write_text("a,b\n" + "1,0.5\n22,1.5\n3,2.5\n" * 150_000 + "4.5,1\n")
    assert dataset_of("table.csv").features[-2:].tolist() == [[3, 2.5], [4.5, 1]]
