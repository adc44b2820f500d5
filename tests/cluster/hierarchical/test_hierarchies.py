"""AGNES, DIANA and their merge tree."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform

from gpudm.backend import to_host
from gpudm.backend.memory import memory_limit
from gpudm.cluster import CURE, DIANA, Birch, Chameleon
from gpudm.cluster import AgglomerativeClustering as Agnes
from gpudm.cluster.hierarchical import _linkage as linkage_module
from gpudm.core.sharing import share_work
from gpudm.errors import GpudmWarning, InputError
from gpudm.metrics import ari
from gpudm.plots import dendrogram
from tests.support.reference import expected, read_clusters, read_elki

LINKAGES = ["single", "complete", "average", "ward"]
every_linkage = pytest.mark.parametrize("linkage", LINKAGES)


def blobs(n, d, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, d)) + 4 * rng.normal(size=(6, d))[rng.integers(6, size=n)]


@pytest.fixture
def searching(monkeypatch):
    """Small tables take the way of large ones."""
    monkeypatch.setattr(linkage_module, "_SCANNED_CELLS", 0)


@every_linkage
@pytest.mark.parametrize(("n", "d"), [(2, 1), (17, 1), (301, 5)])
def test_the_tree_is_scipys(linkage, n, d):
    table = blobs(n, d)
    assert_allclose(Agnes(linkage=linkage).fit(table).linkage_, hierarchy.linkage(table, linkage), rtol=1e-11)


@every_linkage
def test_the_kernels_give_scipys_tree(engine, searching, linkage):
    table = blobs(400, 3).astype(np.float32)
    model, tree = Agnes(5, linkage=linkage).fit(engine.put(table)), hierarchy.linkage(table, linkage)
    assert_allclose(model.linkage_, tree, rtol=1e-11)
    assert ari(to_host(model.labels_), hierarchy.fcluster(tree, 5, "maxclust")) == 1


@pytest.mark.parametrize("linkage", ["complete", "average"])
def test_ties_fall_as_in_scipy(linkage):
    table = np.random.default_rng(0).integers(7, size=(200, 3))
    assert_array_equal(Agnes(linkage=linkage).fit(table).linkage_, hierarchy.linkage(table, linkage))


@pytest.mark.parametrize("rounds", [False, True])
@pytest.mark.parametrize("kind", ["grid", "widening"])
def test_among_ties_and_duplicates_ward_always_merges_a_cheapest_pair(request, rounds, kind):
    if rounds:
        request.getfixturevalue("searching")
    table = (
        np.random.default_rng(1).integers(12, size=(150, 2))
        if kind == "grid"
        else np.arange(90)[:, None] ** 2
    )
    clusters = {row: [row] for row in range(len(table))}
    for step, (left, right, height, _) in enumerate(Agnes(linkage="ward").fit(table).linkage_):
        sizes = np.array([len(rows) for rows in clusters.values()])
        centroids = [table[rows].mean(axis=0) for rows in clusters.values()]
        costs = squareform(pdist(centroids)) * np.sqrt(2 / (1 / sizes + 1 / sizes[:, None]))
        chosen = costs[list(clusters).index(left), list(clusters).index(right)]
        assert_allclose([chosen, squareform(costs).min()], height, rtol=1e-12)
        clusters[len(table) + step] = clusters.pop(left) + clusters.pop(right)


@every_linkage
@pytest.mark.parametrize("rounds", [False, True])
def test_offsets_and_units_change_nothing(request, linkage, rounds):
    if rounds:
        request.getfixturevalue("searching")
    near = blobs(200, 4)
    places = np.repeat([[59.33, 18.07], [-33.87, 151.21]], 100, axis=0)
    for table in (
        (near + 1000).astype(np.float32),
        (near[:, :2] * 0.01 + places).astype(np.float32),
        near + np.array([1.7e9, 0, 0, 0]),
    ):
        true = hierarchy.linkage(table - table[0].astype(np.float64), linkage)[:, 2]
        assert_allclose(Agnes(linkage=linkage).fit(table).distances_, true, rtol=1e-9)
    for unit in (1e-200, 1e200):
        true = hierarchy.linkage(near, linkage)[:, 2] * unit
        assert_allclose(Agnes(linkage=linkage).fit(near * unit).distances_, true, rtol=1e-9)


@pytest.mark.parametrize("linkage", LINKAGES[:3])
@pytest.mark.parametrize(
    ("metric", "theirs"),
    [("manhattan", "cityblock"), ("cosine", "cosine"), ("jaccard", "jaccard"), ("matching", "hamming")],
)
def test_other_proximities_and_precomputed_matrices(linkage, metric, theirs):
    table = blobs(120, 9)
    is_binary = metric in ("jaccard", "matching")
    table = (table > 0).astype(float) if is_binary else table
    distances = pdist(table, theirs)
    true = hierarchy.cophenet(hierarchy.linkage(distances, linkage))
    matrix = squareform(distances)
    assert_allclose(
        hierarchy.cophenet(Agnes(linkage=linkage, metric="precomputed").fit(matrix).linkage_), true
    )
    assert_array_equal(matrix, squareform(distances))
    if linkage == "single" or not is_binary:  # the others may break ties that rounding made
        assert_allclose(hierarchy.cophenet(Agnes(linkage=linkage, metric=metric).fit(table).linkage_), true)


def test_a_mixed_table_with_missing_values():
    frame = pd.DataFrame({"town": list("aaabbb"), "age": [20, 22, None, 60, 61, 65]})
    for model in (Agnes(), Agnes(linkage="average"), DIANA(), Chameleon(n_neighbors=2)):
        assert_array_equal(model.set_params(metric="gower").fit_predict(frame), [0, 0, 0, 1, 1, 1])


def test_a_threshold_keeps_merges_at_its_height():
    table = np.array([[7.0], [0], [1], [3]])
    assert_array_equal(Agnes(distance_threshold=2).fit_predict(table), [0, 1, 1, 1])
    model = Agnes(None, distance_threshold=1.99).fit(table)
    assert (model.labels_.tolist(), model.n_clusters_) == ([0, 1, 1, 2], 3)
    assert_array_equal(DIANA(distance_threshold=3).fit_predict(table), [0, 1, 1, 1])
    assert_array_equal(Agnes(1).fit_predict(table[:1]), [0])


@pytest.mark.parametrize(
    "model",
    [*(Agnes(5, linkage=name) for name in LINKAGES), DIANA(5), CURE(5), Chameleon(5), Birch(n_clusters=5)],
)
@pytest.mark.parametrize("distinct", [1, 3])
def test_equal_rows_are_never_parted(model, distinct):
    table = np.tile([[1.0, 1], [5, 1], [1, 9]][:distinct], (20, 1))
    with pytest.warns(GpudmWarning, match=f"Only {distinct} of 5"):
        assert_array_equal(model.fit_predict(table), np.arange(len(table)) % distinct)


def test_a_large_matrix_is_announced(monkeypatch, caplog):
    monkeypatch.setattr("gpudm.cluster.hierarchical._base._ANNOUNCED_BYTES", 1000)
    Agnes(linkage="ward").fit(blobs(20, 2))
    assert "holds" not in caplog.text
    Agnes(linkage="complete").fit(blobs(20, 2))
    assert "between 20 rows. To need less, use linkage 'ward'" in caplog.text


def test_refusals_name_the_remedy():
    table = blobs(2000, 2)
    for model, words in [
        (Agnes(3, distance_threshold=1), "only one of them"),
        (Agnes(None), "Give one of them"),
        (Agnes(2001), "at most 2000"),
        (Agnes(linkage="ward", metric="cosine"), "needs Euclidean"),
        (Agnes(linkage="average"), "32 MB.*'ward' or 'single'"),
        (DIANA(), "32 MB.*linkage 'ward'"),
        (Chameleon(31), "Raise n_partitions"),
        (CURE(5, sample_size=4), "sample_size is 4"),
    ]:
        with memory_limit(10**7), pytest.raises(InputError, match=words):
            model.fit(table)
    with memory_limit(10**7):
        assert Agnes(linkage="ward").fit(table).n_clusters_ == 2


@pytest.mark.parametrize(
    ("method", "builder"),
    [(Agnes, "_build"), (DIANA, "_build"), (CURE, "_merge"), (Chameleon, "_build"), (Birch, "_take_in")],
)
def test_a_sweep_builds_its_hierarchy_once(monkeypatch, method, builder):
    table, calls, build = blobs(150, 2), [], getattr(method, builder)
    alone = [method(n_clusters=k).fit_predict(table) for k in (2, 4, 7)]
    monkeypatch.setattr(method, builder, lambda *given: calls.append(1) or build(*given))
    models = [method(n_clusters=k) for k in (2, 4, 7)]
    with share_work(models):
        assert_array_equal([model.fit_predict(table) for model in models], alone)
    assert len(calls) == 1


@pytest.mark.parametrize("case", range(3))
def test_diana_gives_the_tree_of_r(case):
    stored = json.loads((Path(__file__).parents[2] / "oracles/diana.json").read_text(encoding="utf-8"))[case]
    table, merge = np.array(stored["table"]), np.array(stored["merge"])
    model = DIANA(metric=stored["metric"]).fit(table)
    assert_allclose(model.distances_, stored["height"], rtol=1e-12)
    # R keeps only the height at which rows part, so it cannot nest splits of equal height.
    children = np.where(merge < 0, -merge - 1, len(table) + merge - 1)
    theirs = hierarchy.from_mlab_linkage(np.column_stack([children + 1, stored["height"]]))
    assert_allclose(hierarchy.cophenet(model.linkage_), hierarchy.cophenet(theirs), rtol=1e-12)


def test_diana_keeps_its_digits_beside_wild_rows():
    table = blobs(80, 2)
    wild = DIANA().fit(np.vstack([table, [[1e18, 0], [0, -1e30]]]))
    assert_allclose(wild.distances_[:-2], DIANA().fit(table).distances_, rtol=1e-12)


def test_the_merges_table_and_its_figure():
    table = blobs(700, 2)
    model = Agnes(4, linkage="ward").fit(table)
    merges = model.findings()["merges"]
    assert len(merges["node"]) == 1001
    nodes = hierarchy.to_tree(model.linkage_, rd=True)[1]
    for line in range(0, 1001, 3):
        rows = nodes[merges["node"][line]].pre_order()
        clusters = set(model.labels_[rows])
        assert (merges["size"][line], merges["row"][line]) == (len(rows), min(rows))
        assert merges["cluster"][line] == (clusters.pop() if len(clusters) == 1 else -1)

    for fitted, leaves in [(model, 12), (Agnes(3).fit(table[:9]), 9)]:
        theirs = hierarchy.dendrogram(fitted.linkage_, leaves, "lastp", no_plot=True)
        (axes,) = dendrogram(fitted, max_leaves=12).axes
        assert [tick.get_text() for tick in axes.get_xticklabels()] == theirs["ivl"]
        corners = {(10 * x + 5, y) for line in axes.collections[0].get_segments() for x, y in line[:2]}
        assert corners == set(zip(np.ravel(theirs["icoord"]), np.ravel(theirs["dcoord"]), strict=True))
    with pytest.raises(InputError, match="no merge tree"):
        dendrogram(Agnes())


@every_linkage
def test_elkis_values(reference_data, linkage):
    file = "clusters/single-link-effect.ascii"
    table, truth = read_elki(reference_data / file)
    labels = Agnes(3, linkage=linkage).fit_predict(table)
    both = pd.crosstab(truth, labels).to_numpy()
    pair_f1 = 2 * (both**2).sum() / ((both.sum(0) ** 2).sum() + (both.sum(1) ** 2).sum())
    expected(reference_data, file, "agnes", "pair_f1", linkage=linkage).check(pair_f1)
    assert (
        sorted(both.sum(0)) == expected(reference_data, file, "agnes", "cluster_sizes", linkage=linkage).value
    )


@pytest.mark.parametrize(
    ("name", "k", "linkage"),
    [
        *(("s1", 15, linkage) for linkage in [*LINKAGES, None]),
        *(("chameleon_t4_8k", 6, linkage) for linkage in ("ward", "average", None)),
        ("birch1", 100, "ward"),
    ],
)
def test_published_partitions(reference_data, name, k, linkage):
    file = f"clusters/{name}.data.gz"
    table, truth = read_clusters(reference_data / file)
    labels = (Agnes(k, linkage=linkage) if linkage else DIANA(k)).fit_predict(table)
    method, params = ("agnes", {"linkage": linkage}) if linkage else ("diana", {})
    expected(reference_data, file, method, "ari", **params).check(ari(truth[truth > 0], labels[truth > 0]))
