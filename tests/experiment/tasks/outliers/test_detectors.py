"""The classical detectors from YAML, on a table of mixed columns."""

import numpy as np
import pandas as pd
import pytest

import gpudm
from gpudm.errors import InputError


@pytest.fixture
def run(tmp_path):
    rng, n = np.random.default_rng(0), 600
    shop, hour = rng.choice(list("abc"), n, p=[0.6, 0.37, 0.03]), rng.uniform(0, 24, n).round(2)
    frame = pd.DataFrame(rng.normal(size=(n, 8)).round(3), columns=list("stuvwxyz")).assign(
        shop=shop, hour=hour, flag=1 * (rng.random(n) < 0.05), bad=1 * (np.arange(n) < 5)
    )
    frame["amount"] = 4 * hour + 50 * (shop == "b") + rng.normal(size=n) + 40 * frame.bad

    def run(*models, rows=n):
        frame[:rows].to_csv(tmp_path / "sales.csv", index=False)
        data = {"path": str(tmp_path / "sales.csv"), "target": "bad" if rows == n else None}
        return gpudm.run({"task": "outliers", "data": data, "models": list(models)}, out=tmp_path / "out")

    return run


def test_rare_categories_and_flags_do_not_flood_the_flags(run, tmp_path):
    contextual = {"contextual": {"context": ["shop", "hour"], "behavior": "amount"}}
    trials = run("zscore", "mahalanobis", contextual, {"isodepth": {"columns": ["hour", "amount"]}})["trials"]
    assert all(trial["metrics"]["n_flagged"] < 30 for trial in trials)
    assert trials[2]["metrics"]["roc_auc"] > 0.99
    assert "y: amount" in pd.read_csv(tmp_path / "out/tables/isodepth_depth_contours.csv")


@pytest.mark.parametrize(
    ("model", "rows", "message"),
    [
        ("hull_depth", 600, "up to 3 columns, and there are 10.*mahalanobis"),
        ("fdc", 600, "two columns.*mahalanobis"),
        ("grubbs", 600, "one column.*zscore"),
        ("grubbs", 2, "at least 3 rows.*zscore"),
        ("mahalanobis", 9, "equally far.*pca_outlier"),
        ("collective", 40, "63 rows are needed.*knn_distance"),
        ({"contextual": {"context": "shpo"}}, 600, "Did you mean 'shop'"),
        ({"zscore": {"columns": "shop"}}, 600, "holds categories.*hbos"),
    ],
)
def test_what_a_method_cannot_take_is_refused_before_the_run(run, tmp_path, model, rows, message):
    with pytest.raises(InputError, match=message):
        run(model, rows=rows)
    assert not (tmp_path / "out").exists()
