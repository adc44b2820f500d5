import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import brentq
from sklearn.datasets import load_digits
from sklearn.manifold import trustworthiness
from sklearn.neighbors import KNeighborsClassifier

from gpudm.backend import to_host
from gpudm.backend.threads import use_threads
from gpudm.kernels.dispatch import use_body
from gpudm.neighbors import NeighborGraph
from gpudm.preprocessing import UMAP
from gpudm.preprocessing import _umap_layout as layout

DIGITS, CLASSES = load_digits(return_X_y=True)
TABLE = np.random.default_rng(0).normal(size=(150, 5))


def test_digits_keep_their_neighbours_and_new_ones_land_among_their_kind():
    """umap-learn reaches 0.988 and 0.95 here, and two principal components 0.83 and 0.6."""
    with use_body("cpu"):
        model = UMAP(random_state=0).fit(DIGITS[:1400])
        placed = model.transform(DIGITS[1400:])
    assert trustworthiness(DIGITS[:1400], model.embedding_, n_neighbors=15) > 0.985
    assert KNeighborsClassifier().fit(model.embedding_, CLASSES[:1400]).score(placed, CLASSES[1400:]) > 0.93


def test_the_graph_is_the_papers_and_partners_are_drawn_by_weight():
    graph, directed = NeighborGraph(TABLE, 14), np.zeros((150, 150))
    for row, (distances, indices) in enumerate(zip(graph.distances, graph.indices, strict=True)):
        beyond = distances - distances[0]
        sigma = brentq(lambda s, beyond=beyond: np.exp(-beyond / s).sum() - np.log2(15), 1e-6, 100)
        directed[row, indices] = np.exp(-beyond / sigma)
    expected = directed + directed.T - directed * directed.T
    union = layout.fuzzy_union(layout.membership_graph(graph.distances, graph.indices, 150, 15))
    assert_allclose(union.toarray(), expected, atol=1e-3)
    partners = layout.draw_partners(union, 15)
    shares = np.array([np.bincount(drawn, minlength=150) for drawn in partners.T]) / len(partners)
    assert_allclose(shares, expected / expected.sum(axis=1, keepdims=True), atol=1 / len(partners) + 1e-3)


@pytest.mark.parametrize("n_components", [2, 7])
def test_every_library_and_body_gives_the_same_bits(kernel_engine, n_components):
    engine = kernel_engine
    model = UMAP(n_components=n_components, n_epochs=2 if engine.interpreted else 15, random_state=1)
    table = TABLE[:121] if engine.interpreted else TABLE
    placed = to_host(model.fit(engine.put(TABLE[:120])).transform(engine.put(table)))
    with use_body("portable"):
        assert_array_equal(placed, model.fit(TABLE[:120]).transform(table))


def test_neither_threads_nor_the_batch_change_a_bit():
    table, answers = np.random.default_rng(0).normal(size=(9000, 3)), []
    for threads in (1, 3):
        with use_threads(threads):
            model = UMAP(n_epochs=10, random_state=0).fit(table[:6000])
            answers.append(model.transform(table))
    assert_array_equal(*answers)
    assert_array_equal(answers[0][:6000], model.embedding_)
    assert_array_equal(model.transform(table[:5990:-7]), answers[0][:5990:-7])


@pytest.mark.parametrize("distinct", [1, 2, 3, 40])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_equal_rows_share_a_place(distinct, metric):
    model = UMAP(n_epochs=10, metric=metric, random_state=0)
    placed = model.fit_transform(np.tile(TABLE[:distinct], (20, 1)))
    assert_array_equal(placed, np.tile(placed[:distinct], (20, 1)))
    assert len(np.unique(placed, axis=0)) == distinct
    assert np.isfinite(model.transform(np.vstack([TABLE[-3:], np.zeros(5)]))).all()


def test_units_do_not_matter():
    model = UMAP(n_epochs=10, random_state=0)
    assert_array_equal(model.fit_transform(TABLE * 2.0**-60), model.fit_transform(TABLE))
