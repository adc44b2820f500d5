"""The neighbour methods and k-means against the reference values."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score, roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from gpudm.classify.knn import KNeighborsClassifier
from gpudm.cluster import KMeans
from gpudm.outlier import LOF, KNNDistance
from gpudm.outlier.neighbors.abod import ABOD
from gpudm.outlier.neighbors.cof import COF
from gpudm.outlier.neighbors.inflo import INFLO
from gpudm.outlier.neighbors.odin import ODIN
from tests.support.reference import expected, read_adult, read_clusters, read_letter, read_outliers

THREE_CLUSTERS, SUBSPACES = "outlier-3d-3clusters.ascii", "outlier-axis-subspaces-6d.ascii"
DETECTORS = {"knn_outlier": KNNDistance(5), "lof": LOF(20)}


# `factor` turns our score into ELKI's.
@pytest.mark.parametrize(
    ("name", "method", "model", "row", "factor"),
    [
        (THREE_CLUSTERS, "knn_outlier", KNNDistance(1), 944, 1),
        (THREE_CLUSTERS, "knn_weight_outlier", KNNDistance(4, method="mean"), 944, 4),
        (THREE_CLUSTERS, "odin", ODIN(10), 944, -1),
        (THREE_CLUSTERS, "inflo", INFLO(30), None, 1),
        (THREE_CLUSTERS, "fast_abod", ABOD(5), 944, -1),
        (SUBSPACES, "lof", LOF(10), 1292, 1),
        (SUBSPACES, "cof", COF(10), 1292, 11 / 10),
    ],
)
def test_elkis_values(reference_data, name, method, model, row, factor):
    entry = reference_data, f"outliers/{name}", method
    table, is_outlier = read_outliers(reference_data / entry[1])
    scores = model.fit(table).decision_scores_
    expected(*entry, "roc_auc", k=model.n_neighbors).check(roc_auc_score(is_outlier, scores))
    if row:
        expected(*entry, "score_at_row", k=model.n_neighbors, row=row).check(factor * scores[row])


@pytest.mark.parametrize("name", ["cardio.mat", "mnist.mat"])
@pytest.mark.parametrize("method", DETECTORS)
def test_whole_files(reference_data, name, method):
    table, is_outlier = read_outliers(reference_data / "outliers" / name)
    model = DETECTORS[method].fit(table)
    entry = expected(reference_data, f"outliers/{name}", method, "roc_auc", k=model.n_neighbors)
    entry.check(roc_auc_score(is_outlier, model.decision_scores_))


@pytest.mark.parametrize("name", ["shuttle.npz", "http.npz"])
def test_distances_in_large_files(reference_data, name):
    entry = reference_data, f"outliers/{name}", "knn_outlier"
    table, is_outlier = read_outliers(reference_data / entry[1])
    scores = KNNDistance(5).fit(table).decision_scores_
    expected(*entry, "roc_auc", k=5).check(roc_auc_score(is_outlier, scores))
    expected(*entry, "mean_score", k=5).check(scores.mean())


def test_distances_in_cover(reference_data):
    scores = KNNDistance(5).fit(read_outliers(reference_data / "outliers/cover.npz")[0]).decision_scores_
    expected(reference_data, "outliers/cover.npz", "knn_outlier", "mean_score").check(scores[:10_000].mean())


def pyod_splits(table, is_outlier):
    for seed in range(10):
        yield StandardScaler(), *train_test_split(table, is_outlier, test_size=0.4, random_state=seed)


def adbench_splits(table, is_outlier):
    for seed in (1, 2, 3):
        generator = np.random.RandomState(seed)
        kept = generator.choice(len(table), 10_000, replace=False)
        options = {"test_size": 0.3, "stratify": is_outlier[kept], "random_state": generator}
        yield MinMaxScaler(), *train_test_split(table[kept], is_outlier[kept], **options)


@pytest.mark.parametrize(
    ("protocol", "name", "method"),
    [
        *(("pyod", name, method) for name in ("cardio.mat", "mnist.mat") for method in DETECTORS),
        *(
            ("adbench", f"{name}.npz", method)
            for name in ("shuttle", "campaign", "cover")
            for method in DETECTORS
        ),
        ("adbench", "http.npz", "knn_outlier"),
    ],
)
def test_benchmark_protocols(reference_data, protocol, name, method):
    splits = {"pyod": pyod_splits, "adbench": adbench_splits}[protocol]
    areas = []
    for scaler, train, test, _, is_outlier in splits(*read_outliers(reference_data / "outliers" / name)):
        model = DETECTORS[method].fit(scaler.fit_transform(train))
        areas.append(roc_auc_score(is_outlier, model.decision_function(scaler.transform(test))))
    expected(reference_data, f"outliers/{name}", method, "roc_auc", protocol=protocol).check(np.mean(areas))


def test_the_classifier_on_letter(reference_data):
    table, letters = read_letter(reference_data)
    model = KNeighborsClassifier(1).fit(table[:16_000], letters[:16_000])
    entry = expected(reference_data, "classes/letter.arff", "knn_classifier", "error_rate")
    entry.check(1 - model.score(table[16_000:], letters[16_000:]))


def test_the_classifier_on_adult(reference_data):
    (train, rich), (test, truth) = (
        read_adult(reference_data / f"classes/adult-{part}.csv.gz") for part in ("train", "test")
    )
    train = pd.get_dummies(train)
    test = pd.get_dummies(test).reindex(columns=train.columns, fill_value=0)
    scaler = MinMaxScaler()
    model = KNeighborsClassifier(1).fit(scaler.fit_transform(train), rich)
    entry = expected(reference_data, "classes/adult-train.csv.gz", "knn_classifier", "error_rate")
    entry.check(1 - model.score(scaler.transform(test), truth))


@pytest.mark.parametrize(("name", "k"), [("s1", 15), ("birch1", 100), ("chameleon_t4_8k", 6)])
def test_kmeans(reference_data, name, k):
    entry = reference_data, f"clusters/{name}.data.gz", "kmeans"
    table, truth = read_clusters(reference_data / entry[1])
    model = KMeans(k, n_init=10, random_state=0).fit(table)
    expected(*entry, "ari", k=k).check(adjusted_rand_score(truth[truth > 0], model.labels_[truth > 0]))
    expected(*entry, "sse", k=k).check(model.inertia_)
