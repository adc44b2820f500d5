from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import silhouette_score

import gpudm
from gpudm.cluster import GaussianMixture, KMeans
from gpudm.errors import InputError
from gpudm.kernels.precision import current_precision

TABLE = np.random.default_rng(0).normal(size=(2600, 6))


@pytest.fixture
def config():
    np.savetxt("table.csv", TABLE + 1000, delimiter=",", header="a,b,c,d,e,f", comments="")
    return {"task": "cluster", "data": "table.csv", "prepare": [], "metrics": ["silhouette"], "device": "cpu"}


def test_each_precision_keeps_its_bound_and_its_own_trials(config):
    config["models"] = [{"kmeans": {"n_clusters": 3}}]
    quick, exact = (gpudm.run(config | more, "out")["trials"][0] for more in ({}, {"precision": "float64"}))
    truth = silhouette_score(TABLE, KMeans(3, random_state=0).fit(TABLE + 1000).labels_)
    assert exact["metrics"]["silhouette"] == pytest.approx(truth, abs=1e-12)
    assert 1e-12 < abs(quick["metrics"]["silhouette"] - truth) < 1e-5
    assert quick["id"] != exact["id"]
    assert not exact["cached"]


def test_apply_keeps_the_runs_precision(config, cli, monkeypatch):
    gpudm.run(config | {"models": [{"gmm": {"n_components": 2}}], "precision": "float64"}, "run")
    cli("export", "run", "--out", "out")
    seen, gaussians = [], GaussianMixture.gaussians
    monkeypatch.setattr(
        GaussianMixture, "gaussians", lambda *given: seen.append(current_precision()) or gaussians(*given)
    )
    assert cli("apply", "out", "table.csv", "--out", "answers.csv").code == 0
    assert set(seen) == {"float64"}
    assert Path("answers.csv").is_file()


def test_an_unknown_precision_is_refused(config):
    with pytest.raises(InputError, match=r"precision.*float64"):
        gpudm.run(config | {"models": ["kmeans"], "precision": "float32"}, "out")
    with pytest.raises(InputError, match=r"precision.*float64"), gpudm.use_precision("float32"):
        pass
