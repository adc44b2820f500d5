import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import silhouette_score
from sklearn.metrics.pairwise import haversine_distances

import gpudm
from gpudm import metrics, proximity
from gpudm.backend import to_host
from gpudm.cluster import DBSCAN, HDBSCAN, OPTICS, PAM, AgglomerativeClustering
from gpudm.errors import InputError
from gpudm.kernels.dispatch import use_body
from gpudm.metrics.separation import silhouettes
from gpudm.neighbors import NeighborGraph
from gpudm.outlier import LOF

RNG = np.random.default_rng(0)
CENTRES = np.array([[60, 179.9], [-30, 20], [80, -60], [0, -100]])
DEGREES = np.repeat(CENTRES, 40, axis=0) + RNG.uniform(-8, 8, (160, 2))
DEGREES[:, 1] = (DEGREES[:, 1] + 180) % 360 - 180
PLACES = np.radians(DEGREES)
ARCS = haversine_distances(PLACES)


def test_distances_and_neighbours_are_scikit_learns(engine):
    assert_allclose(to_host(proximity.haversine(engine.put(PLACES))), ARCS, atol=1e-13)
    graph = NeighborGraph(engine.put(DEGREES), 50, metric="haversine_km")
    assert_array_equal(to_host(graph.indices), ARCS.argsort(axis=1)[:, 1:51])
    assert_allclose(to_host(graph.distances), np.sort(ARCS, axis=1)[:, 1:51] * 6371.0088, rtol=1e-12)


def test_known_distances():
    assert proximity.haversine_km([51.5074, -0.1278], [48.8566, 2.3522]) == pytest.approx(343.6, abs=0.1)
    assert proximity.haversine([0.5, 1], [0.5 + 1e-9, 1]) == pytest.approx(1e-9, rel=1e-6)
    assert proximity.haversine([0, 0], [0, np.pi]) == pytest.approx(np.pi)


@pytest.mark.parametrize("body", ["portable", "cpu"])
@pytest.mark.parametrize(
    ("model", "answer"),
    [
        (DBSCAN(0.04, min_samples=4), "labels_"),
        (DBSCAN(4.0), "labels_"),
        (HDBSCAN(), "probabilities_"),
        (OPTICS(max_eps=0.5), "reachability_"),
        (PAM(n_clusters=3), "inertia_"),
        (AgglomerativeClustering(n_clusters=None, distance_threshold=1.0, linkage="single"), "labels_"),
        (LOF(n_neighbors=45), "decision_scores_"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_methods_answer_as_on_the_matrix(body, model, answer):
    expected = getattr(model.set_params(metric="precomputed").fit(ARCS), answer)
    with use_body(body):
        assert_allclose(
            getattr(model.set_params(metric="haversine").fit(PLACES), answer), expected, rtol=1e-9
        )


def test_measures_of_a_clustering_take_arcs():
    labels = np.arange(160) // 40
    expected = [silhouette_score(ARCS, one, metric="precomputed") for one in (labels, labels // 2)]
    assert_allclose(silhouettes(PLACES, [labels, labels // 2], metric="haversine"), expected)
    same = labels[:, None] == labels
    assert_allclose(metrics.dunn(PLACES, labels, metric="haversine"), ARCS[~same].min() / ARCS[same].max())


@pytest.mark.parametrize(
    ("table", "metric", "message"),
    [
        (DEGREES, "haversine", "in degrees for the metric 'haversine_km'"),
        (DEGREES[:, ::-1], "haversine_km", "latitude and then longitude"),
        (np.eye(6), "haversine", "takes 2 columns"),
    ],
)
def test_other_units_and_columns_are_refused(table, metric, message):
    with pytest.raises(InputError, match=message):
        DBSCAN(metric=metric).fit(table)


def test_a_run_leaves_places_unscaled_and_scores_them_on_the_globe(tmp_path):
    pd.DataFrame(DEGREES, columns=["lat", "lon"]).to_csv(tmp_path / "places.csv", index=False)
    models = [{"dbscan": {"eps": 900, "metric": "haversine_km"}}]
    config = {"task": "cluster", "data": {"path": str(tmp_path / "places.csv")}, "models": models}
    (trial,) = gpudm.run(config)["trials"]
    expected = silhouette_score(ARCS, np.arange(160) // 40, metric="precomputed")
    assert trial["metrics"]["n_clusters"] == 4
    assert trial["metrics"]["silhouette"] == pytest.approx(expected, abs=0.01)  # by chords
    (trial,) = gpudm.run(config | {"metrics": [{"silhouette": {"metric": "haversine_km"}}]})["trials"]
    assert trial["metrics"]["silhouette"] == pytest.approx(expected)
