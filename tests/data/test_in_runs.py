"""What the reader decides, as a run and `apply` show it."""

import numpy as np
import pandas as pd
import pytest

import gpudm
from gpudm.cli.draft import draft_config
from gpudm.data import Layout
from gpudm.data.constants import constant_features
from gpudm.experiment.apply.answering import apply

RNG = np.random.default_rng(0)


def test_a_departure_from_a_constant_is_an_outlier_and_a_dropped_column_is_nowhere(tmp_path):
    frame = pd.DataFrame(RNG.normal(size=(200, 2)), columns=["a", "b"]).assign(shells=0)
    frame["ssn"], frame["remark"] = ([f"{word}-{at}" for at in range(200)] for word in ("secret", "carried"))
    frame.to_csv(tmp_path / "t.csv", index=False)
    data = {"path": str(tmp_path / "t.csv"), "drop": ["ssn"], "types": {"remark": "text"}}
    gpudm.run({"task": "outliers", "data": data, "models": ["zscore"]}, out=tmp_path / "run")
    written = b"".join(path.read_bytes() for path in (tmp_path / "run").rglob("*") if path.is_file())
    assert b"carried-" in written and b"secret-" not in written

    pd.DataFrame({"a": [0, 0, 1], "b": 0, "shells": [0, 5, 5]}).to_csv(tmp_path / "new.csv", index=False)
    apply(tmp_path / "run", tmp_path / "new.csv", tmp_path / "out.csv")
    answers = pd.read_csv(tmp_path / "out.csv")
    assert answers.label.tolist() == [0, 1, 1]
    assert (np.diff(answers.score) > 0).all()


def flags_of_new_rows(folder, old, new, suffix="csv", **data):
    for name, frame in {"old": old, "new": new}.items():
        path = folder / f"{name}.{suffix}"
        np.save(path, frame.to_numpy(float)) if suffix == "npy" else frame.to_csv(path, index=False)
    config = {"task": "outliers", "data": {"path": str(folder / f"old.{suffix}")} | data}
    gpudm.run(config | {"models": ["mahalanobis"]}, out=folder / "run")
    apply(folder / "run", folder / f"new.{suffix}", folder / "out.csv")
    return pd.read_csv(folder / "out.csv").query("label == 1")


@pytest.mark.parametrize(
    "data", [{}, {"suffix": "npy"}, {"keep": ["fan"]}, {"types": {"fan": "nominal"}}], ids=str
)
def test_a_departure_is_flagged_and_named_however_its_column_is_read(tmp_path, data):
    old = pd.DataFrame(RNG.normal(size=(200, 2)), columns=["a", "b"]).assign(fan=3)
    flagged = flags_of_new_rows(tmp_path, old, pd.DataFrame({"a": 0, "b": 0, "fan": [3, 4, 3]}), **data)
    assert flagged.row.tolist() == [2]
    assert flagged.unusual_in.item().endswith("(in training: always 3)")


@pytest.mark.parametrize(
    ("before", "after", "n_flagged"),
    [("May", "June", 0), (2023, 2024, 0), ("2024-05-31", "2024-06-30", 0), (0, 1, 30), (False, True, 30)],
)
def test_a_constant_that_changes_with_the_file_flags_nothing_unless_it_is_an_event(
    tmp_path, before, after, n_flagged
):
    old = pd.DataFrame(RNG.normal(size=(200, 2)), columns=["a", "b"]).assign(mark=before)
    new = pd.DataFrame({"a": 0, "b": 0, "mark": [after] * 30})
    assert len(flags_of_new_rows(tmp_path, old, new)) == n_flagged


def test_the_many_empty_columns_of_a_sparse_array_are_no_constants():
    counts = RNG.poisson(0.005, size=(200, 100))
    assert not dict(constant_features(counts, Layout(list(map(str, range(100))), {}, [])))


def test_a_run_finds_the_baskets_that_its_draft_counted(tmp_path):
    cells = [
        ",".join(RNG.choice(["tea", "jam", "oil", "salt"], 2 + at % 2, replace=False)) for at in range(50)
    ]
    pd.DataFrame({"order_id": range(50), "items": cells}).to_csv(tmp_path / "t.csv", index=False)
    (tmp_path / "job.yaml").write_text(text := draft_config(tmp_path / "t.csv", "rules"))
    data = gpudm.run(tmp_path / "job.yaml", out=tmp_path / "run")["data"]
    assert "# 50 baskets, 4 items." in text
    assert (data["rows"], data["features"]) == (50, 4)
