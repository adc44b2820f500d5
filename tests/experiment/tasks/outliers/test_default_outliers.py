"""`gpudm init`, `run` and `apply` for outliers, with no edit."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpudm
from gpudm.errors import GpudmWarning
from gpudm.report.run import read_runs
from gpudm.report.sections import outliers as section
from tests.support.orders import FAULTS, orders


@pytest.fixture
def drafted(cli, run_text):
    def call(table, *options):
        table.to_csv("table.csv", index=False)
        run_text(cli("init", "table.csv", "--task", "outliers", *options).out, "--out", "run")
        return pd.read_csv("run/tables/outliers.csv"), read_runs(Path("run"))[0]

    return call


def test_faults_are_flagged_and_explained_in_the_run_and_in_new_rows(drafted, cli):
    found, run = drafted(orders(0))
    assert section.headline(run).startswith(f"{found.flagged.sum()} of 2,000 rows")
    assert "Unusual need not mean wrong" in " ".join(section.doubts(run))
    orders(1).to_csv("new.csv", index=False)
    cli("apply", "run", "new.csv", "--out", "new_scores.csv")
    new = pd.read_csv("new_scores.csv")
    assert_array_equal(new["rank"], new.score.rank(ascending=False, method="first"))
    for answers in (found.sort_values("row").rename(columns={"flagged": "label"}), new):
        assert answers.label[: len(FAULTS)].all() and answers.label.mean() < 0.01
        assert all(f"{name} = " in text for name, text in zip(FAULTS, answers.unusual_in, strict=False))
    assert new.unusual_in[2] == "height = 185 with weight = 52 (do not fit together)"
    orders(1)[2:3].to_csv("one.csv", index=False)
    cli("apply", "run", "one.csv", "--out", "one_score.csv")
    alone = pd.read_csv("one_score.csv").iloc[0]
    assert_allclose(alone.score, new.score[2], rtol=1e-9)
    assert alone.unusual_in == new.unusual_in[2]


def test_evenly_spread_rows_have_none_that_stands_out(drafted):
    found, run = drafted(pd.DataFrame({"a": np.arange(400) % 20 / 3, "b": np.arange(400) // 20 / 7}))
    assert not found.flagged.any()
    assert section.headline(run) == "None of the 400 rows stands out from the rest."


@pytest.mark.parametrize("n_ordinary", [0, 60])
def test_a_few_labels_find_outliers_that_are_not_far_out(drafted, n_ordinary):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(1500, 12))).add_prefix("x")
    table.iloc[:60, :3] = 0.3 * table.iloc[:60, :3] + 1.5
    table["fraud"] = ["yes"] * 12 + [None] * (1488 - n_ordinary) + ["no"] * n_ordinary
    found, run = drafted(table, "--target", "fraud")
    assert run.best["model"] == "guided_distance" and run.best["scores_held_out"]
    assert found.row[:60].between(13, 60).sum() >= 20  # of the 48 that nobody labelled
    assert "The measures rest on 12 known outliers" in " ".join(section.doubts(run))


def test_a_rule_in_the_config_holds_and_the_default_detector_answers():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(1000, 3)), columns=list("abc"))
    table.to_csv("table.csv", index=False)
    models = ["lof", {"lof": {"contamination": 0.1}}, {"mahalanobis": {"alpha": 0.2}}, "sample_distance"]
    gpudm.run({"task": "outliers", "data": "table.csv", "models": models}, "run")
    result = json.loads(Path("run/metrics.json").read_text())
    counts = [trial["metrics"]["n_flagged"] for trial in result["trials"]]
    assert counts[0] < 10 and counts[1] == 100 and 170 < counts[2] < 230
    assert result["best"] == result["trials"][3]["id"]


def dated_orders(start, n=1000):
    rng = np.random.default_rng(0)
    placed = pd.Timestamp(start) + pd.to_timedelta(rng.integers(30, size=n), "D")
    shipped = placed + pd.to_timedelta(rng.integers(1, 4, n), "D")
    wait, city = pd.to_timedelta(rng.integers(60, 600, n), "s"), rng.choice(["Oslo", "Rome"], n)
    return pd.DataFrame({"placed": placed, "shipped": shipped, "wait": wait, "city": city})


@pytest.mark.parametrize("model", ["sample_distance", "isolation_forest"])
def test_rows_are_not_strange_for_coming_later(model):
    result = gpudm.run({"task": "outliers", "data": dated_orders("2024-01-01"), "models": [model]})
    history = pd.concat([dated_orders(f"2024-{month:02}-01", 100) for month in range(1, 13)])
    for new in (dated_orders("2024-12-01"), history, history[-1:]):
        with pytest.warns(GpudmWarning) as notes:
            assert result.apply(new).label.mean() < 0.01
        assert sum("as if of that time" in str(note.message) for note in notes) == 1
        assert not any("drifted" in str(note.message) for note in notes)


def test_a_later_files_reasons_have_its_own_dates_categories_and_durations():
    config = {"task": "outliers", "data": dated_orders("2024-01-01"), "models": ["sample_distance"]}
    new = dated_orders("2024-12-01", 12)
    new.loc[0, "placed"], new.loc[1, "city"] = pd.Timestamp("2042-12-05"), "Paris"
    new.loc[2, "wait"] = pd.Timedelta(hours=5)
    with pytest.warns(GpudmWarning):
        found = gpudm.run(config).apply(new)
    assert found.label.tolist() == [1] * 3 + [0] * 9
    assert re.match(r"placed = 2042-12-05 \(similar rows: (2024-12|2025-01)-", found.unusual_in[0])
    assert found.unusual_in[1].startswith("city = Paris (")
    assert found.unusual_in[2].startswith("wait = 5 h (")


def test_the_headline_names_no_column_for_one_row_in_many(drafted):
    table = pd.DataFrame(np.random.default_rng(0).uniform(size=(3000, 3)), columns=list("abc"))
    table.loc[:19, "a"], table.loc[20, "b"] = 30, 30
    assert section.headline(drafted(table)[1]).endswith("chiefly in a.")
