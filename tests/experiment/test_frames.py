"""Runs on tables in memory, and what their results offer."""

import copy
import gc
import html
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import yaml
from numpy.testing import assert_allclose, assert_array_equal

import gpudm
from gpudm.errors import DriftWarning, InputError


def customers(n=120, seed=0):
    rng = np.random.default_rng(seed)
    group = rng.integers(2, size=n)
    return pd.DataFrame(
        {
            "code": [f"{row:04}" for row in range(n)],
            "spend": group * 10 + rng.normal(size=n),
            "plan": np.where(group, "=gold", 'a "free",\nplan'),
            "secret": [f"hidden{row % 7}" for row in range(n)],
            "kind": np.where(group, "yes", "no"),
        }
    )


def clustering(table, k=2, **keys):
    data = {"frame": table, "id": "code", "drop": ["secret"], "target": "kind"} | keys
    return {"task": "cluster", "data": data, "models": [{"kmeans": {"n_clusters": k}}]}


@pytest.mark.parametrize("convert", [lambda frame: frame, pl.from_pandas, pa.table])
def test_a_frame_gives_the_result_of_its_file(convert):
    frame = customers().astype({"plan": "category"})
    frame.loc[3, "spend"] = np.nan
    frame.to_parquet("t.parquet")
    of_file = gpudm.run(clustering(None, path="t.parquet"))
    result = gpudm.run(clustering(convert(frame)))
    assert (result["best"], result["data"]["sha256"]) == (of_file["best"], of_file["data"]["sha256"])
    with pytest.warns(match="filled in"):
        assert_array_equal(result.apply(convert(frame))["cluster"], result.tables["clusters"]["cluster"])
    assert [path.name for path in Path().iterdir()] == ["t.parquet"]


def test_tables_and_answers_join_the_frame_by_its_index_and_text_stays_text():
    frame = customers().sample(frac=0.8, random_state=0)
    result = gpudm.run(clustering(frame) | {"task": "outliers", "models": ["lof"]})
    original, frame["spend"] = frame.copy(), 0.0
    table = result.tables["outliers"]
    assert not table.index.equals(frame.index) and "secret" not in table
    pd.testing.assert_frame_equal(table.loc[frame.index, ["code", "spend", "plan"]], original.iloc[:, :3])
    new = customers(50, 1).astype({"code": int}).set_index("code")
    assert result.apply(new)["code"].to_dict() == dict(zip(new.index, new.index, strict=True))


def test_the_result_is_still_a_plain_dictionary_and_its_folder_goes_with_it():
    result = gpudm.run({"task": "cluster", "data": customers()[["spend"]], "models": ["kmeans"]})
    assert result == json.loads(json.dumps(result)) == yaml.safe_load(yaml.safe_dump(result))
    assert result == pickle.loads(pickle.dumps(result)) == copy.deepcopy(result)
    folder = result.folder
    assert set(result.tables) >= {"clusters", "leaderboard"} and folder.exists()
    del result
    gc.collect()
    assert not folder.exists()


def test_the_report_is_the_folders_page_as_inert_text():
    result = gpudm.run(clustering(customers().rename(columns={"spend": '"><script>x</script>'})))
    shown = result._repr_html_()
    assert shown.count("<") == 2 and shown.startswith("<iframe sandbox")
    assert (result.folder / "report.html").read_text().partition("<head>")[2] in html.unescape(shown)


def test_a_classifier_with_a_test_frame_applies_and_loads_again(cli):
    training, test = customers(), customers(40, 1).set_axis(range(500, 540))
    config = clustering(training, test=test) | {"task": "classify", "models": ["naive_bayes"]}
    result = gpudm.run(config, "run")
    assert result.tables["test_predictions"].index.sort_values().equals(test.index)
    assert gpudm.run(config, "run")["trials"][0]["cached"]
    assert cli("export", "run", "--out", "model").code == 0
    for one in (gpudm.run(config), gpudm.load("run"), gpudm.load("model")):
        answers = one.apply(test, with_columns=True)
        assert answers["prediction"].equals(test["kind"]) and "secret" not in answers
        assert_allclose(answers["spend"], test["spend"])
    assert gpudm.load("run") == json.loads(Path("run/metrics.json").read_text())
    assert not gpudm.load("model").tables and gpudm.load("model")._repr_html_() is None
    assert "`frame` takes a table in Python" in cli("run", "run/config.resolved.yaml").err
    with pytest.warns(DriftWarning, match="'spend' has drifted"):
        result.apply(test.assign(spend=test["spend"] * 1000 + 5000))


def test_rules_and_descriptions_take_frames():
    baskets = pl.DataFrame({"order": [1, 1, 2, 2, 3], "item": ["tea", "milk", "tea", "milk", "tea"]})
    data = {"frame": baskets, "basket": "order", "item": "item"}
    rules = gpudm.run({"task": "rules", "data": data, "models": [{"apriori": {"min_support": 0.5}}]})
    assert rules.tables["rules"]["confidence"].max() == 1
    with pytest.raises(InputError, match="no model for new rows"):
        rules.apply(baskets)
    assert len(gpudm.run({"task": "describe", "data": customers()}).tables) > 1


def test_a_result_never_shows_another_runs_tables():
    first = gpudm.run(clustering(customers()), "run")
    gpudm.run(clustering(customers(), k=3), "run")
    with pytest.raises(InputError, match="later run has replaced"):
        first.tables["clusters"]
    assert set(first.apply(customers())["cluster"]) == {0, 1}
    customers().to_csv("t.csv", index=False)
    result = gpudm.run(clustering(None, path="t.csv"))
    customers(seed=1).to_csv("t.csv", index=False)
    with pytest.raises(InputError, match="has changed since this run"):
        result.tables["clusters"]


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ({"frame": customers(), "builtin": "iris"}, "only one of them"),
        (customers()[:0], "has no rows"),
    ],
)
def test_bad_tables(data, words):
    with pytest.raises(InputError, match=words):
        gpudm.run({"task": "cluster", "data": data, "models": ["kmeans"]})


def test_apply_carries_columns_but_never_dropped_ones(cli):
    customers().to_csv("t.csv", index=False)
    gpudm.run(clustering(None, path="t.csv"), "run")
    new = customers(30, 1).rename(columns={"secret": "Secret"}).assign(zip="00501", cluster="mine")
    new.to_csv("new.csv", index=False)
    assert cli("apply", "run", "new.csv", "--out", "out.csv", "--with-columns", "--fail-on-drift").code == 0
    out = pd.read_csv("out.csv", dtype=str)
    assert list(out) == ["code", "gpudm_cluster", "spend", "plan", "kind", "zip", "cluster"]
    assert (set(out["zip"]), out["code"][7]) == ({"00501"}, "0007") and "'=gold" in set(out["plan"])


def test_drift_is_in_the_files_units_and_can_be_an_exit_status(cli):
    def write(name, year, weight, plans):
        days = pd.date_range(f"{year}-01-01", periods=101).strftime("%Y-%m-%d")
        weights = [f"{weight + at % 11} kg" for at in range(101)]
        pd.DataFrame({"day": days, "w": weights, "plan": np.resize(plans, 101)}).to_csv(name, index=False)

    write("t.csv", 2011, 50, ["a", "b"])
    write("new.csv", 2021, 150, ["b"])
    gpudm.run({"task": "cluster", "data": {"path": "t.csv", "keep": "day"}, "models": ["kmeans"]}, "run")
    assert cli("apply", "run", "new.csv", "--out", "out.csv").code == 0
    code, _, err = cli("apply", "run", "new.csv", "--out", "drifted.csv", "--fail-on-drift")
    assert code == 3 and Path("drifted.csv").read_bytes() == Path("out.csv").read_bytes()
    assert "2021-02-20 (2021-01-01 to 2021-04-11), and were about 2011-02-20" in err
    assert "in kg, are 155 (150 to 160)" in err and "of its values, and was 50%" in err


@pytest.mark.parametrize("setting", ["data=t.csv", "data.path=t.csv", "data={path: t.csv}", "data.id=code"])
def test_a_path_in_set_starts_from_the_working_folder(cli, written, setting):
    Path("jobs").mkdir()
    Path("jobs/job.yaml").write_text("{task: cluster, data: t.csv, models: [kmeans]}")
    customers(50).to_csv("jobs/t.csv", index=False)
    customers(60).to_csv("t.csv", index=False)
    assert cli("run", "jobs/job.yaml", "--set", setting).code == 0
    assert written()["data"]["rows"] == (60 if "t.csv" in setting else 50)


def test_a_lazy_frame_and_a_sweep_from_numpy_are_taken():
    lazy = pl.from_pandas(customers()).lazy().select("spend")
    models = [{"kmeans": {"n_clusters": {"sweep": np.arange(2, 4)}}}]
    result = gpudm.run({"task": "cluster", "data": lazy, "models": models})
    assert sorted(result.tables["leaderboard"].n_clusters) == [2, 3] and len(result.apply(lazy)) == 120


def test_a_frame_in_the_configs_place_is_shown_where_it_goes():
    with pytest.raises(InputError, match=r'is a DataFrame.*"data": table'):
        gpudm.run(customers())


def test_durations_come_back_with_their_unit():
    table = customers().assign(wait=pd.to_timedelta(1000 * np.arange(120), "s"))
    result = gpudm.run({"task": "cluster", "data": table, "models": ["kmeans"]})
    assert (pd.to_timedelta(result.tables["clusters"].wait) == table.wait).all()
