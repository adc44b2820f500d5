import weakref

import numpy as np
import pandas as pd
import pytest

import gpudm
from gpudm.core import ArrayRows
from gpudm.core.sharing import Need, is_awaited, share_work, shared
from gpudm.errors import InputError
from gpudm.experiment.config import catalogue
from gpudm.experiment.tasks import _features
from gpudm.neighbors import NeighborGraph
from gpudm.outlier import LOF, KNNDistance
from tests.experiment.toys import NearestMean, write_table

DATA = {"path": "table.csv", "target": "label"}
SWEPT = {"n_neighbors": [3, 11], "n_clusters": [2, 3, 5], "C": [0.1, 10.0]}
ROWS = ArrayRows(np.zeros((2, 1)))


@pytest.fixture
def searches(monkeypatch):
    sizes, search = [], NeighborGraph.__init__

    def logged(graph, X, n_neighbors, **keys):
        sizes.append(n_neighbors)
        search(graph, X, n_neighbors, **keys)

    monkeypatch.setattr(NeighborGraph, "__init__", logged)
    return sizes


@pytest.mark.parametrize("task", ["outliers", "cluster", "classify"])
def test_each_trial_of_a_sweep_equals_that_trial_alone(task):
    write_table(a=np.arange(120) // 8, b=np.arange(120) % 4, c=np.arange(120) // 50)  # ties and equal rows
    models = [
        {name: {key: value}}
        for name, method in catalogue.methods_for(task).items()
        for key in SWEPT.keys() & catalogue.config_parameters(method).keys()
        for value in SWEPT[key]
        if name not in ("rock", "contextual")  # these need categories or named columns
    ]
    if not models:
        pytest.skip("no such method is registered")
    config = {"task": task, "data": DATA} | ({"validate": {"n_splits": 2}} if task == "classify" else {})
    together = gpudm.run(config | {"models": models})["trials"]
    for model, trial in zip(models, together, strict=True):
        alone = gpudm.run(config | {"models": [model]})["trials"][0]
        assert (trial["id"], trial["status"], trial["warnings"]) == (alone["id"], "ok", alone["warnings"])
        assert trial["metrics"] == pytest.approx(alone["metrics"], rel=1e-9)


def test_a_run_reads_prepares_and_searches_once(searches, monkeypatch):
    write_table()
    done = []
    for name in ("load", "fit_preparation"):
        real = getattr(_features, name)
        monkeypatch.setattr(_features, name, lambda *a, real=real, **k: done.append(real) or real(*a, **k))
    sweep = {"n_neighbors": {"sweep": [5, 30, 10]}}
    models = [{"lof": sweep}, {"lof": {"metric": "manhattan"}}, {"knn_distance": sweep}]
    result = gpudm.run({"task": "outliers", "data": DATA, "models": models, "seed": [0, 1]})
    assert (len(result["trials"]), len(done), searches) == (14, 2, [30, 20])


def test_check_shows_trials_shared_work_and_what_is_cached_and_writes_nothing(run_text, tmp_path, searches):
    write_table()
    job = (
        "task: outliers\ndata: {path: table.csv, target: label}\nmodels: [{lof: {n_neighbors: {sweep: %s}}}]"
    )
    before = run_text(job % [5, 9, 7], command="check")
    assert before.code == 0 and not searches and not (tmp_path / "results").exists()
    assert "by 3 trials: neighbour search, at size 9" in before.out and "Estimated memory" in before.out
    run_text(job % [9])
    after = run_text(job % [5, 9, 7, 500], command="check")
    assert "by 2 trials: neighbour search, at size 7" in after.out and "4 trial(s), 1 cached" in after.out
    assert after.code == 1 and "n_neighbors is 500" in after.out


def test_python_users_share_a_search_but_never_across_tables(searches):
    first, second = np.random.default_rng(0).normal(size=(2, 50, 3))
    models = [LOF(4), KNNDistance(9), LOF(6)]
    with share_work(models):
        scores = [
            model.fit(table).decision_scores_
            for model, table in zip(models, [first, first, second], strict=True)
        ]
    assert searches == [9, 9]
    np.testing.assert_array_equal(scores[0], LOF(4).fit(first).decision_scores_)
    np.testing.assert_array_equal(scores[2], LOF(6).fit(second).decision_scores_)


def test_a_search_is_shared_on_every_backend_and_for_data_frames(searches, engine):
    table = np.random.default_rng(0).normal(size=(50, 3))
    for given in (engine.put(table), pd.DataFrame(table), (table * 99).astype(int)):
        with share_work(models := [LOF(4), KNNDistance(9)]):
            for model in models:
                model.fit(given)
    assert searches == [9, 9, 9]


def test_a_result_is_freed_after_its_last_user():
    models = [NearestMean(size=1), NearestMean(size=2)]
    need = models[0].needs()[0]
    with share_work(models) as work:
        result = weakref.ref(shared(need, ROWS, np.zeros))
        assert is_awaited(need) and not is_awaited(Need("other"))
        work.done(models[0])
        assert result() is not None and not is_awaited(need)
        work.done(models[1])
        assert result() is None


@pytest.mark.parametrize("error", [InputError, MemoryError])
def test_a_model_does_not_fail_because_another_asks_too_much(error):
    asked = []

    def compute(size):
        asked.append(size)
        if size > 10:
            raise error
        return size

    models = [NearestMean(size=size) for size in (2, 99, 8)]
    with share_work(models):
        assert shared(models[0].needs()[0], ROWS, compute) == 8
        with pytest.raises(error):
            shared(models[1].needs()[0], ROWS, compute)
    assert asked == [99, 8, 99]
