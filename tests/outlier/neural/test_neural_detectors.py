"""The sparse, variational and convolutional autoencoders, OC-NN, DevNet, and detectors on embeddings."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import LocalOutlierFactor

from gpudm.errors import InputError
from gpudm.outlier import LOF, KNNDistance
from gpudm.outlier.neural.autoencoder import VAE, Autoencoder, SparseAutoencoder
from gpudm.outlier.neural.conv_autoencoder import ConvAutoencoder
from gpudm.outlier.neural.devnet import DevNet
from gpudm.outlier.neural.embedding import EmbeddingDetector
from gpudm.outlier.neural.oc_nn import OCNN
from tests.support.network_oracles import network

NETWORKS = [SparseAutoencoder, VAE, ConvAutoencoder, OCNN, DevNet]


def planted(n=200, d=12, seed=0):
    """Rows near a plane, in odd units. The first twentieth lie far off it."""
    rng = np.random.default_rng(seed)
    table = (
        rng.normal(size=(n, 2)) @ np.random.default_rng(0).normal(size=(2, d)) + rng.normal(size=(n, d)) / 10
    )
    labels = np.arange(n) < n // 20
    table[labels] += 5 + 3 * rng.normal(size=(n // 20, d))
    return table * np.arange(1, d + 1) + 100, labels.astype(int)


def through_pytorch(model, inputs):
    flat = torch.tensor(model.network_.parameters, dtype=torch.float64)
    return network(model.network_, flat, torch.tensor(inputs))


@pytest.fixture
def tables():
    """Training rows and their labels, then new rows as given and standardised."""
    (table, labels), new = planted(), planted(40, seed=1)[0]
    return table, labels, new, (new - table.mean(axis=0)) / table.std(axis=0)


@pytest.mark.parametrize(
    "model",
    [
        SparseAutoencoder(),
        VAE(latent_dim=3),
        ConvAutoencoder(),
        ConvAutoencoder([3, 4], kernel_size=2),
        ConvAutoencoder([2, 3, 2], channels=[3]),
        ConvAutoencoder([6, 1, 2], channels=[3, 4, 5], kernel_size=5),
    ],
    ids=str,
)
def test_autoencoders_score_and_embed_as_pytorch_does_with_their_weights(model, tables):
    table, _, new, inputs = tables
    model.set_params(epoch_num=10, lr=0.01, random_state=0).fit(table)
    outputs, code = through_pytorch(model, inputs)
    assert_allclose(model.decision_function(new), ((outputs.numpy() - inputs) ** 2).sum(axis=1), rtol=1e-9)
    assert_allclose(model.embed(new), code.loc if isinstance(model, VAE) else code, atol=1e-9)
    assert model.embed(new).shape[1] == model.code_size(12)


@pytest.mark.parametrize("kind", ["closeness", "min_max"])
def test_oc_nn_scores_the_radius_less_the_output_and_flags_nu(kind, tables):
    table, _, new, z = tables
    model = OCNN(0.15, inputs=kind, epoch_num=10, random_state=0).fit(table)
    inputs = 1 / (1 + z**2 / 4) if kind == "closeness" else (new - table.min(axis=0)) / np.ptp(table, axis=0)
    assert_allclose(
        model.decision_function(new), model.radius_ - through_pytorch(model, inputs)[0][:, 0].numpy()
    )
    assert model.threshold_ == 0
    assert model.labels_.sum() == (model.decision_scores_ > 0).sum() == 30


def test_devnet_scores_its_output_and_learns_the_margin(tables):
    table, labels, new, inputs = tables
    model = DevNet(margin=8, epochs=20, random_state=0).fit(table, labels)
    assert_allclose(model.decision_function(new), through_pytorch(model, inputs)[0][:, 0], atol=1e-9)
    assert np.median(np.abs(model.decision_scores_[labels == 0])) < 0.2
    assert np.median(model.decision_scores_[labels == 1]) > 7.5


def test_half_of_a_devnet_batch_is_anomalies(monkeypatch, tables):
    from gpudm.network import training

    seen, steps = [], training.dense_steps
    monkeypatch.setattr(training, "dense_steps", lambda *given: seen.append(given[4]) or steps(*given))
    DevNet(epochs=2, batch_size=64, lr=0.05, random_state=0).fit(*tables[:2])
    assert_array_equal(tables[1][seen[0]].sum(axis=1), [32] * 40)


@pytest.mark.parametrize("n", [20, 400])
@pytest.mark.parametrize("kind", NETWORKS)
def test_defaults_find_new_outliers(kind, n):
    model, (new, truth) = kind(random_state=0).fit(*planted(n)), planted(seed=1)
    assert roc_auc_score(truth, model.decision_function(new)) > 0.95
    assert np.isfinite(model.decision_function(np.full((1, 12), 1e299))).all()


@pytest.mark.parametrize("kind", NETWORKS)
def test_divergence_is_an_error(kind):
    with pytest.raises(InputError, match=r"diverged.*Lower lr from 1e\+06"):
        kind(lr=1e6, random_state=0).fit(*planted(60))


@pytest.mark.parametrize("kind", NETWORKS)
def test_a_gross_value_and_a_constant_column_do_not_derail_training(kind):
    table, labels = planted(100)
    table[0, 0], table[:, 1] = 1e30, 3
    assert kind(random_state=0).fit(table, labels).labels_[0] == 1


@pytest.mark.filterwarnings("ignore:The network has learnt nothing")
def test_the_penalties_shape_the_code():
    table = planted()[0]

    def code(kind, **settings):
        return kind(epoch_num=20, lr=0.01, random_state=0, **settings).fit(table).embed(table)

    assert_array_equal(code(SparseAutoencoder, sparsity_weight=0), code(Autoencoder))
    assert (code(SparseAutoencoder, sparsity_weight=0.3) > 0).mean() < (code(Autoencoder) > 0).mean() / 2
    assert np.abs(code(VAE, beta=4)).mean() < np.abs(code(VAE, beta=0.1)).mean() / 2


def test_a_detector_on_pca_is_both_steps_in_scikit_learn(tables):
    table, _, new, _ = tables
    model, pca = EmbeddingDetector("pca").fit(table), PCA(0.9).fit(table)
    lof = LocalOutlierFactor(novelty=True).fit(pca.transform(table))
    assert_allclose(model.decision_scores_, -lof.negative_outlier_factor_)
    assert_allclose(model.decision_function(new), -lof.score_samples(pca.transform(new)))


@pytest.mark.filterwarnings("ignore:The network has learnt nothing")
def test_a_detector_on_a_code_is_both_steps_and_keeps_its_rule(tables):
    table, _, new, _ = tables
    model = EmbeddingDetector({"vae": {"epoch_num": 20}}, KNNDistance(top_n=7), random_state=3).fit(table)
    vae = VAE(epoch_num=20, random_state=3).fit(table)
    knn = KNNDistance(top_n=7).fit(vae.embed(table))
    assert_array_equal(model.decision_function(new), knn.decision_function(vae.embed(new)))
    assert_array_equal(model.labels_, knn.labels_)
    assert model.set_params(top_n=3).fit(table).labels_.sum() == 3


def test_copies_of_a_row_stay_copies_in_the_embedding():
    table = planted(47)[0][np.random.default_rng(0).integers(47, size=301)]
    model = EmbeddingDetector(detector=LOF(n_neighbors=3), random_state=0).fit(table)
    assert len(np.unique(model.decision_scores_)) <= 47


def test_oc_nn_on_an_embedding_is_both_steps(tables):
    table, _, new, _ = tables
    model = OCNN(embedder={"pca": {"n_components": 3}}, epoch_num=3, random_state=0).fit(table)
    alone = OCNN(epoch_num=3, random_state=0).fit(model.embedder_.transform(table))
    assert_array_equal(model.decision_function(new), alone.decision_function(model.embedder_.transform(new)))


def test_an_embedding_scores_new_rows_only_if_its_detector_does():
    class Closed(LOF):
        why_not_new_rows = "it is closed"

    assert hasattr(EmbeddingDetector(), "decision_function")
    with pytest.raises(AttributeError, match="it is closed"):
        EmbeddingDetector("pca", Closed()).fit(planted()[0]).predict(planted()[0])


@pytest.mark.parametrize(
    ("model", "labels", "message"),
    [
        (ConvAutoencoder([5, 5]), None, "holds 25 values, but the table has 12 columns.*use autoencoder"),
        (ConvAutoencoder([1, 2, 3, 2]), None, r"Give \[length\]"),
        (ConvAutoencoder(channels=[]), None, "channels is empty"),
        (DevNet(), None, "y is None.*use autoencoder"),
        (DevNet(), np.zeros(200), "one class"),
        (DevNet(), np.resize([-1, 1], 200), "holds -1, 1. Give 1 for each known anomaly"),
        (DevNet(), [0, 1], "2 values for 200 rows"),
        (EmbeddingDetector("lof"), None, "must be one of autoencoder, .*pca"),
        (EmbeddingDetector(detector="kmeans"), None, "no 'kmeans' for 'outliers'"),
        (
            EmbeddingDetector(detector=LOF(n_neighbors=500)),
            None,
            "lof cannot take the embedding, of 32 columns",
        ),
        (OCNN(embedder={"pca": {"n_components": 13}}), None, "n_components is 13"),
    ],
)
def test_refusals(model, labels, message):
    with pytest.raises(InputError, match=message):
        model.fit(planted()[0], labels)
