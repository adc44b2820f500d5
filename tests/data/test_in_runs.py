"""What the reader decides, as a run and `apply` show it."""

import numpy as np
import pandas as pd

import gpudm
from gpudm.cli.draft import draft_config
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


def test_a_run_finds_the_baskets_that_its_draft_counted(tmp_path):
    cells = [
        ",".join(RNG.choice(["tea", "jam", "oil", "salt"], 2 + at % 2, replace=False)) for at in range(50)
    ]
    pd.DataFrame({"order_id": range(50), "items": cells}).to_csv(tmp_path / "t.csv", index=False)
    (tmp_path / "job.yaml").write_text(text := draft_config(tmp_path / "t.csv", "rules"))
    data = gpudm.run(tmp_path / "job.yaml", out=tmp_path / "run")["data"]
    assert "# 50 baskets, 4 items." in text
    assert (data["rows"], data["features"]) == (50, 4)
