"""Methods from outside the package."""

import json
import re
import sys
from importlib import metadata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import MeanShift
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import LocalOutlierFactor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import RobustScaler, StandardScaler
from sklearn.svm import OneClassSVM

import gpudm
from gpudm.core.registry import METHODS, PLUGINS
from gpudm.core.saved_fields import SAVED_CLASSES
from gpudm.errors import GpudmWarning, InputError
from gpudm.experiment.plugins import loading

GUIDE = (Path(gpudm.__file__).parents[1] / "docs/adding-a-method.md").read_text()
EXAMPLE = next(code for code in re.findall(r"```python\n(.*?)```", GUIDE, re.S) if "@register" in code)
JOB = "{task: outliers, data: t.csv, models: [centroid_distance: {power: {sweep: [1, 2]}}]}"
X = np.random.default_rng(0).normal(size=(90, 3)) + np.arange(90)[:, None] % 2
FRAME = pd.DataFrame(X, columns=list("abc"))
LABELLED = {"frame": FRAME.assign(y=np.resize(["no", "yes"], 90)), "target": "y"}


def forget():
    """As in a new process."""
    sys.modules.pop("centroid", None)
    for name in list(PLUGINS):
        for registry in (PLUGINS, METHODS, SAVED_CLASSES):
            registry.pop(name, None)


@pytest.fixture(autouse=True)
def own_registry(in_own_folder, monkeypatch):
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    Path("centroid.py").write_text(EXAMPLE)
    FRAME.to_csv("t.csv", index=False)
    yield
    forget()


def test_the_guides_example_runs_resumes_saves_and_applies(run_text, cli, written):
    assert "add --import MODULE" in run_text(JOB).err and "centroid" not in sys.modules
    assert run_text(JOB, "--import", "centroid").code == 0
    forget()
    assert run_text(JOB, "--import", "centroid.py").code == 0
    assert [trial["cached"] for trial in written()["trials"]] == [True, True]
    forget()
    applying = "apply", "results/job", "t.csv", "--out", "out.csv"
    assert "add `--import centroid`" in cli(*applying).err and "centroid" not in sys.modules
    assert "has changed" not in cli(*applying, "--import", "centroid").err
    assert_allclose(
        pd.read_csv("out.csv")["score"], np.linalg.norm(StandardScaler().fit_transform(X), axis=1)
    )
    assert "centroid_distance" in cli("list").out and "centroid_distance" in cli("schema").out
    forget()
    Path("centroid.py").write_text(EXAMPLE.replace("** self.power", "* self.power"))
    assert "has changed since this model" in cli(*applying, "--import", "centroid").err
    run_text(JOB)
    assert not any(trial["cached"] for trial in written()["trials"])


def test_it_runs_on_workers_beside_a_registered_estimator(run_text, written):
    line = "import gpudm, sklearn.svm\ngpudm.register_estimator('svdd', sklearn.svm.OneClassSVM)\n"
    Path("centroid.py").write_text(EXAMPLE + line)
    loading.import_modules(["centroid"])
    config = {"task": "outliers", "data": LABELLED, "models": ["centroid_distance", "svdd"]}
    there, here = gpudm.run(config, workers=1), gpudm.run(config)
    assert (
        [one["metrics"] for one in there["trials"]] == [one["metrics"] for one in here["trials"]] != [{}] * 2
    )
    assert there.tables["outliers"].equals(here.tables["outliers"])


def test_entry_points_are_loaded_and_a_broken_one_only_warns(monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    Path("own-1.dist-info").mkdir()
    Path("own-1.dist-info/METADATA").write_text("Name: own\nVersion: 1\n")
    Path("own-1.dist-info/entry_points.txt").write_text("[gpudm.methods]\nbad = absent_one\nown = centroid\n")
    assert len(metadata.entry_points(group="gpudm.methods")) == 2
    loading.load_entry_points.cache_clear()
    with pytest.warns(GpudmWarning, match="absent_one"):
        assert gpudm.run({"task": "outliers", "data": "t.csv", "models": ["centroid_distance"]})["best"]


def test_taken_names_and_faulty_modules_are_refused(run_text):
    for name in ("kmeans", "silhouette", "column", "../up"):
        with pytest.raises(InputError, match=r"taken by gpudm|cannot be a name"):
            gpudm.register_estimator(name, GaussianNB)
    gpudm.register_estimator("centroid_distance", GaussianNB)
    gpudm.register_estimator("centroid_distance", GaussianNB(var_smoothing=1))  # a cell that is run again
    code, _, err = run_text(JOB, "--import", "centroid")
    assert code == 2 and "taken by GaussianNB" in err and "centroid.py, line" in err
    assert "No module named 'absent_one'" in run_text(JOB, "--import", "absent_one").err
    with pytest.raises(InputError, match="no classifier"):
        gpudm.register_estimator("ridge", Ridge)


def test_an_estimator_is_compared_on_the_same_folds_and_saved_if_it_is_plain_data():
    gpudm.register_estimator("their_bayes", GaussianNB)
    gpudm.register_estimator("lda", LinearDiscriminantAnalysis)
    config = {"task": "classify", "data": LABELLED, "models": ["naive_bayes", "their_bayes", "lda"]}
    result = gpudm.run(config | {"metrics": ["roc_auc"]})
    ours, theirs, lda = result["trials"]
    assert_allclose(theirs["metrics_by_fold"]["roc_auc"], ours["metrics_by_fold"]["roc_auc"])
    oracle = make_pipeline(StandardScaler(), LinearDiscriminantAnalysis()).fit(X, LABELLED["frame"]["y"])
    assert_allclose(result.apply(FRAME, lda["id"])["probability yes"], oracle.predict_proba(X)[:, 1])


def test_check_says_what_cannot_be_saved_and_apply_says_why(run_text, cli, written):
    LABELLED["frame"].to_csv("t.csv", index=False)
    gpudm.register_estimator("extra", ExtraTreesClassifier(5))
    gpudm.register_estimator("ridge", Pipeline([("ridge", RidgeClassifier())]))
    gpudm.register_estimator("their_bayes", GaussianNB)
    models = "[their_bayes, extra, ridge: {ridge__alpha: 2}]"
    job = f"task: classify\ndata: {{path: t.csv, target: y}}\nmodels: {models}"
    said = run_text(job, command="check").out
    assert re.findall(r"(\w+) runs, but cannot be saved", said) == ["extra", "ridge"]
    assert run_text(job).code == 0
    first = written()["trials"]
    refusal = cli("apply", "results/job", "t.csv", "--out", "out.csv", "--trial", first[1]["id"]).err
    assert "ExtraTreeClassifier cannot be saved" in refusal and first[0]["id"] in refusal
    gpudm.register_estimator("ridge", Pipeline([("ridge", RidgeClassifier(fit_intercept=False))]))
    run_text(job)
    assert [trial["cached"] for trial in written()["trials"]] == [True, True, False]
    run_text(job, "--force")
    assert written()["trials"][1]["metrics"] == first[1]["metrics"]  # the run's seed
    json.loads(cli("schema").out)


def test_class_weights_go_by_name_and_a_function_parameter_is_no_obstacle_to_saving():
    gpudm.register_estimator("kbest", SelectKBest(k=2))
    gpudm.register_estimator("their_logistic", LogisticRegression)
    weights = {"no": 1, "yes": 5}
    models = [{"their_logistic": {"class_weight": weights}}]
    result = gpudm.run({"task": "classify", "data": LABELLED, "prepare": ["kbest"], "models": models})
    oracle = make_pipeline(SelectKBest(k=2), LogisticRegression(class_weight=weights))
    oracle.fit(X, LABELLED["frame"]["y"])
    assert_allclose(result.apply(FRAME)["probability yes"], oracle.predict_proba(X)[:, 1])


def test_detectors_clusterers_and_transformers():
    for name, estimator in {"one_class": OneClassSVM, "their_lof": LocalOutlierFactor}.items():
        gpudm.register_estimator(name, estimator)
    gpudm.register_estimator("robust", RobustScaler)
    gpudm.register_estimator("shift", MeanShift(bandwidth=1))
    scaled, config = RobustScaler().fit_transform(X), {"data": FRAME, "prepare": ["robust"]}
    result = gpudm.run(config | {"task": "outliers", "models": ["one_class"]})
    assert_allclose(result.apply(FRAME[:60])["score"], -OneClassSVM().fit(scaled).score_samples(scaled[:60]))
    scores = gpudm.run(config | {"task": "outliers", "models": ["their_lof"]}).tables["outliers"]["score"]
    assert_allclose(scores.sort_index(), -LocalOutlierFactor().fit(scaled).negative_outlier_factor_)
    result = gpudm.run(config | {"task": "cluster", "models": ["shift"]})
    assert_array_equal(result.apply(FRAME)["cluster"], MeanShift(bandwidth=1).fit_predict(scaled))
