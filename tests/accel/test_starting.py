import subprocess
import sys

import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from gpudm import accel
from gpudm.accel import _patching
from gpudm.errors import InputError

X = np.random.default_rng(0).normal(size=(200, 3))
SCRIPT = """
import sys
from sklearn.cluster import DBSCAN
import beside
print(__name__, sys.argv[1:], DBSCAN(1, min_samples=2).fit_predict([[0], [1], [9]]))
sys.exit(3)
"""


@pytest.mark.parametrize("target", [["folder/job.py"], ["-m", "folder.job"]])
def test_a_script_gets_its_arguments_imports_and_exit_status(tmp_path, target):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder" / "job.py").write_text(SCRIPT)
    (tmp_path / ("" if "-m" in target else "folder") / "beside.py").touch()
    command = [sys.executable, "-m", "gpudm.accel", "--force", *target, "--quiet", "--", "-m", "x"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (3, "__main__ ['--quiet', '--', '-m', 'x'] [ 0  0 -1]\n")
    assert done.stderr.splitlines()[1].split()[:4] == ["DBSCAN.fit", "gpudm", "(cpu)", "1"]


def test_every_adapter_fits_the_installed_scikit_learn():
    assert _patching.patch_scikit_learn() == []


def test_a_function_with_other_arguments_is_left_alone():
    patch = _patching._Patch("sklearn.cluster:KMeans", "score", "score", lambda call, model, rows: 0)
    assert not _patching._apply(patch)


def test_the_extension_serves_classes_imported_before_it_and_spares_small_inputs():
    accel.load_ipython_extension(None)
    KMeans(2).fit(X)
    assert {route[1:] for route in accel.summary().routes} == {("scikit-learn", "too small to gain")}
    accel.unload_ipython_extension(None)
    KMeans(2).fit(X)
    assert not accel.summary().routes


def test_an_unknown_device_is_refused_at_once():
    with pytest.raises(InputError, match="device 'gpu' is unknown"):
        accel.install(device="gpu")


def test_a_search_is_accelerated_in_its_workers():
    pipeline = make_pipeline(StandardScaler(), KNeighborsClassifier())
    search = GridSearchCV(pipeline, {"kneighborsclassifier__n_neighbors": [1, 5]}, cv=3)
    expected = search.fit(X, X[:, 0] > 0).cv_results_["mean_test_score"]
    accel.install(force=True)
    found = search.set_params(n_jobs=2).fit(X, X[:, 0] > 0).cv_results_["mean_test_score"]
    assert found.tolist() == expected.tolist()
    assert accel.summary().routes["KNeighborsClassifier search", "gpudm (cpu)", ""][0] == 6
