"""Runs on a list column."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpudm
from gpudm.experiment.apply.answering import apply
from gpudm.outlier import KNNDistance
from gpudm.outlier._tail_fence import tail_fence

TOPICS = ["refund", "delivery", "password"]


@pytest.fixture
def texts():
    """Three topics. Row 91 is a stray, and row 92 nearly repeats row 1."""
    rng = np.random.default_rng(0)
    vectors = np.eye(32)[np.arange(92) % 3] + rng.normal(size=(92, 32)) / 12
    vectors[90], vectors[91] = np.eye(32)[20], vectors[0] + 0.001
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    words = [f"about my {TOPICS[row % 3]}, case {row}" for row in range(90)] + ["a joke", "refund again"]
    frame = pd.DataFrame({"text": words, "embedding": list(vectors.astype(np.float32))})
    frame.to_parquet("t.parquet")
    return frame


def run(task, model, **data):
    gpudm.run({"task": task, "data": {"path": "t.parquet"} | data, "models": [model]}, out="run")
    written = "".join(
        path.read_text() for path in [*Path("run").glob("tables/*.csv"), Path("run/report.html")]
    )
    assert "embedding[" not in written


def test_outliers_name_their_nearest_text_and_the_near_duplicates(texts):
    run("outliers", {"knn_distance": {"metric": "cosine"}})
    first, vectors = pd.read_csv("run/tables/outliers.csv").iloc[0], np.stack(texts["embedding"])
    cosines = vectors[:90] @ vectors[90]
    assert (first["text"], first["nearest_row"]) == ("a joke", texts["text"][cosines.argmax()])
    assert first["cosine_to_it"] == pytest.approx(cosines.max(), abs=1e-3)
    pairs = pd.read_csv("run/tables/near_duplicates.csv")
    assert pairs[["row", "other_row", "other_text"]].to_numpy().tolist() == [[1, 92, "refund again"]]


def test_apply_notices_vectors_of_another_model(texts):
    run("outliers", "knn_distance")
    rounded = [vector.astype(np.float16).astype(np.float32) for vector in texts["embedding"]]
    texts.assign(embedding=rounded)[:60].to_parquet("same.parquet")
    texts.assign(embedding=[vector[::-1] for vector in rounded]).to_parquet("other.parquet")
    assert "drifted" not in " ".join(apply("run", "same.parquet", "a.csv").notes)
    assert "Column 'embedding' has drifted" in " ".join(apply("run", "other.parquet", "b.csv").notes)


def test_clusters_are_described_by_their_texts(texts):
    texts[:90].to_parquet("t.parquet")
    run("cluster", {"kmeans": {"n_clusters": 3}})
    profiles = pd.read_csv("run/tables/cluster_profiles.csv")
    assert sorted(profiles["distinctive_words"]) == sorted(TOPICS)
    for word, typical in zip(profiles["distinctive_words"], profiles["typical_rows"], strict=True):
        assert typical.count(word) == 3


def test_a_vector_is_one_column_among_the_importances(texts):
    noise = np.random.default_rng(1).normal(size=90)
    texts[:90].assign(topic=TOPICS * 30, noise=noise).to_parquet("t.parquet")
    run("classify", "logistic_regression", target="topic")
    lost = pd.read_csv("run/tables/column_importance.csv").set_index("column").roc_auc_lost
    assert lost.to_dict() == pytest.approx({"embedding": 0.5, "noise": 0}, abs=0.1)


def test_unrelated_rows_are_flagged_although_cosine_distances_crowd_below_1():
    rng = np.random.default_rng(0)
    vectors = np.eye(256)[np.arange(1000) % 5] + rng.normal(size=(1000, 256)) * rng.uniform(
        0, 0.15, (1000, 1)
    )
    vectors[:3] = np.eye(256)[5:8]
    model = KNNDistance(10, metric="cosine", contamination="auto").fit(vectors)
    assert np.flatnonzero(model.labels_).tolist() == [0, 1, 2]
    assert tail_fence(model.decision_scores_) > model.decision_scores_.max()


@pytest.mark.parametrize("model", ["cart", "random_forest"])
def test_trees_do_not_speak_of_coordinates(texts, model):
    texts[:90].assign(topic=TOPICS * 30).to_parquet("t.parquet")
    run("classify", model, target="topic")
    assert pd.read_csv("run/tables/predictions.csv")["correct"].mean() > 0.9
