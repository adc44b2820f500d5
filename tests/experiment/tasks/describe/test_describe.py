import json

import numpy as np
import pandas as pd
import pytest

import gpudm
from gpudm.errors import InputError
from gpudm.experiment.config.catalogue import entries
from gpudm.plots.describing import PLOTS


@pytest.fixture
def frame(tmp_path):
    rng, n = np.random.default_rng(0), 400
    frame = pd.DataFrame(
        {
            "key": [f"k{row}" for row in range(n)],
            "price": rng.lognormal(8, 1, n).round(2),
            "weight": rng.normal(size=n).round(3),
            "row": rng.integers(9, size=n),
            "rate": 0.25,
            "shop": [f"s{row % 150}" for row in range(n)],
            "kind": rng.choice(["=1+1", "<b>", None], n),
            "day": (pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(n) % 3, "D")).date,
            "ticket": [f"T{row % 300}" for row in range(n)],
            "remark": [f"fine thing {row}" for row in range(n)],
        }
    )
    frame.loc[:9, "price"] = np.nan
    frame.to_csv(tmp_path / "shop.csv", index=False, sep=";", decimal=",")
    return frame


def run(folder, models=None, **keys):
    data = {"path": folder / "shop.csv", "id": "key", **keys}
    return gpudm.run({"task": "describe", "data": data, "models": models}, folder / "out")


def test_the_default_set_describes_every_row_and_column_in_its_own_units(frame, tmp_path):
    result = run(tmp_path, target="kind")
    assert (result["data"]["rows"], result["data"]["features"], result["best"]) == (400, 9, None)
    assert [trial["status"] for trial in result["trials"]] == ["ok"] * 7
    assert json.loads((tmp_path / "out/metrics.json").read_text()) == result
    numbers, dates, words = (
        pd.read_csv(tmp_path / f"out/tables/describe_{kind}.csv", index_col="column")
        for kind in ("numbers", "dates", "categories")
    )
    theirs = frame.describe().T
    pd.testing.assert_frame_equal(numbers[theirs.columns], theirs, check_dtype=False, check_names=False)
    assert result["trials"][0]["tables"]["numbers"]["mean"] == pytest.approx(theirs["mean"].tolist())
    assert dates.loc["day", ["min", "max", "modes"]].tolist() == ["2024-01-01", "2024-01-03", "2024-01-01"]
    assert words["distinct"].to_dict() == {"shop": 150, "kind": 2, "ticket": 300, "remark": 400}
    assert words.loc["kind", "missing"] == frame["kind"].isna().sum()
    assert not list((tmp_path / "out/tables").glob("*_values.csv"))


@pytest.mark.figures
def test_every_plot_reaches_the_report_also_from_an_earlier_run(frame, tmp_path):
    options = {
        "landscape_plot": {"standardize": True},
        "histogram": {"bins": {"sweep": [3, 4]}, "columns": "day"},
    }
    models = [{name: options.get(name)} for name in PLOTS]
    assert all(trial["status"] == "ok" for trial in run(tmp_path, models, target="kind")["trials"])
    page = (tmp_path / "out/report.html").read_text()
    assert page.count("</svg>") == len(PLOTS) + 1 and "The report lacks" not in page
    assert "&lt;b&gt;" in page and "<b><" not in page
    assert len(pd.read_csv(tmp_path / "out/tables/histogram_2.csv")) == 4
    assert run(tmp_path, ["tag_cloud"], target="kind")["trials"][0]["cached"]
    assert ">thing</text>" in (tmp_path / "out/report.html").read_text()


def test_a_target_beside_a_matrix_is_a_column_too():
    config = {"task": "describe", "data": {"builtin": "iris", "target": "target"}}
    trials = gpudm.run(config)["trials"]
    assert all(trial["status"] == "ok" for trial in trials)
    assert trials[0]["tables"]["categories"]["modes"] == ["setosa; versicolor; virginica"]


def test_a_change_in_free_text_is_noticed(frame, tmp_path):
    run(tmp_path, ["tag_cloud"])
    path = tmp_path / "shop.csv"
    path.write_text(path.read_text().replace("thing", "stuff"))
    (trial,) = run(tmp_path, ["tag_cloud"])["trials"]
    assert "stuff" in trial["tables"]["values"]["tag"]


def test_a_plot_that_the_table_cannot_fill_fails_unless_optional(tmp_path):
    pd.DataFrame({"key": range(4), "kind": list("abab")}).to_csv(tmp_path / "shop.csv", index=False)
    assert sum("skipped" in trial for trial in run(tmp_path)["trials"]) == 5
    errors = [
        trial["error"] for trial in run(tmp_path, ["histogram", {"pie_chart": {"column": "key"}}])["trials"]
    ]
    assert "needs a column of numbers" in errors[0] and "is an id" in errors[1]


def test_entries_are_listed_and_checked_as_methods_are(frame, tmp_path):
    (entry,) = entries("box_plot")
    assert (entry["python"], entry["parameters"]["whis"]["default"]) == ("gpudm.plots.box_plot", 1.5)
    assert entries("describe")[0]["python"] == "gpudm.data.describe"
    with pytest.raises(InputError, match=r"(?s)Did you mean 'histogram'.*Did you mean 'whis'"):
        run(tmp_path, ["histogramm", {"box_plot": {"wis": 2}}])
