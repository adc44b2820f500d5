"""Duplicates of a row stay in one fold; rows that are equal by chance are ordinary."""

import numpy as np
import pandas as pd
import pytest

import gpudm
from gpudm.experiment.tasks.classify.duplicates import find_duplicates
from gpudm.metrics.splits import PROTOCOLS, keeping_together


def varied(kind, rng):
    numbers = rng.normal(size=(400, 3))
    return {
        "numbers": numbers,
        "missing values": np.c_[numbers, np.where(rng.random(400) < 0.5, np.nan, 1)],
        "flags first": np.c_[rng.integers(2, size=(400, 6)), numbers],
        "many categories": rng.integers(4, size=(400, 20)).astype(np.float32),
    }[kind]


@pytest.mark.parametrize("kind", ["numbers", "missing values", "flags first", "many categories"])
@pytest.mark.parametrize("n_copies", [20, 400, 3000])
def test_duplicates_are_found(kind, n_copies):
    table = varied(kind, rng := np.random.default_rng(0))
    origins = np.r_[np.arange(400), rng.integers(400, size=n_copies)]
    assert find_duplicates(table) is None
    np.testing.assert_array_equal(find_duplicates(table[origins]), origins)


@pytest.mark.parametrize("n_rows", [60, 1000, 20_000])
@pytest.mark.parametrize("seed", range(3))
def test_equal_rows_among_few_categories_are_ordinary(n_rows, seed):
    rng = np.random.default_rng(seed)
    few, city = rng.integers(4, size=(n_rows, 3)), rng.integers(5, size=n_rows)
    for table in (
        few,
        rng.integers(2, size=(n_rows, 14)),
        rng.poisson(2, size=(n_rows, 4)),
        np.c_[city, city * 2, city // 2, few[:, 0]],
        np.eye(4)[few].reshape(n_rows, -1),
    ):
        assert find_duplicates(table.astype(float)) is None


@pytest.mark.parametrize("n_rows", [500, 20_000])
def test_a_column_that_another_determines_makes_no_duplicates_and_hides_none(n_rows):
    rng = np.random.default_rng(0)
    town, product, day = (rng.integers(size, size=n_rows) for size in (30, 20, 4))
    table = np.c_[town // 3, product, day, town, product // 2, rng.normal(size=30)[town], product % 3]
    assert find_duplicates(table) is None
    priced, origins = np.c_[table, rng.normal(size=n_rows)], np.r_[np.arange(n_rows), np.arange(100)]
    np.testing.assert_array_equal(find_duplicates(priced[origins]), origins)


@pytest.mark.parametrize("protocol", PROTOCOLS.values())
def test_units_stay_on_one_side(protocol):
    rng = np.random.default_rng(0)
    units, labels = rng.integers(40, size=200), rng.choice(["a", "b"], 200, p=[0.9, 0.1])
    for train, test in keeping_together(units, protocol, labels, random_state=0):
        assert not set(units[train]) & set(units[test])
        assert {*train, *test} == set(range(200))


def coin_tosses(n_rows=400, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.normal(size=(n_rows, 4))).add_prefix("x").assign(y=rng.integers(2, size=n_rows))


def run(validate=None, **data):
    config = {"task": "classify", "models": [{"knn": {"n_neighbors": 1}}], "validate": validate}
    return gpudm.run(config | {"data": {"path": "t.csv", "target": "y"} | data})


@pytest.mark.parametrize(
    "validate", [None, "holdout", {"nested": True}, {"method": "bootstrap", "n_repeats": 5}]
)
def test_coin_tosses_score_as_chance_however_often_they_are_copied(validate):
    pd.concat([coin_tosses()] * 3).to_csv("t.csv", index=False)
    result = run(validate)
    assert result["trials"][0]["metrics"]["accuracy"] == pytest.approx(0.5, abs=0.15)
    assert any("800 row(s) are duplicates" in note for note in result["data"]["notes"])


def test_duplicates_in_the_test_file_or_in_another_group_are_reported():
    coin_tosses().to_csv("t.csv", index=False)
    pd.concat([coin_tosses()[:30], coin_tosses(70, seed=1)]).to_csv("test.csv", index=False)
    assert any("30 of the 100 rows" in note for note in run(test="test.csv")["data"]["notes"])
    pd.concat([coin_tosses()] * 2).assign(shop=np.arange(800) // 80).to_csv("t.csv", index=False)
    assert any(
        "400 row(s) are duplicates of a row of another group" in note
        for note in run({"group": "shop"})["data"]["notes"]
    )
