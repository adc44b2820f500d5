import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist, squareform
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.cluster import contingency_matrix

import gpudm
from gpudm.backend import to_host
from gpudm.backend.memory import memory_limit
from gpudm.backend.threads import use_threads
from gpudm.cluster.medoids import pam
from gpudm.cluster.medoids.clara import CLARA
from gpudm.cluster.medoids.clarans import CLARANS
from gpudm.cluster.medoids.kmedoids import KMedoids
from gpudm.cluster.medoids.pam import PAM
from gpudm.core.sharing import share_work
from gpudm.errors import GpudmWarning, InputError
from gpudm.kernels.dispatch import use_body
from gpudm.proximity import dissimilarity_matrix
from tests.support.medoid_oracles import R, mixed_frame
from tests.support.reference import expected, read_clusters, read_elki

POINTS = np.array(R["points"])
every_method = pytest.mark.parametrize("method", [KMedoids, PAM, CLARA, CLARANS])


def cost_of(distances, medoids):
    return distances[:, list(medoids)].min(axis=1).sum()


def best_swap(distances, medoids):
    swaps = itertools.product(range(len(medoids)), range(len(distances)))
    return min(cost_of(distances, [*np.delete(medoids, slot), row]) for slot, row in swaps)


def test_pam_finds_rs_medoids(engine):
    for case in R["pam"]:
        model = PAM(case["k"], metric=case["metric"]).fit(engine.put(POINTS))
        assert_array_equal(to_host(model.medoid_indices_), case["medoids"])
        assert model.inertia_ == pytest.approx(case["cost"], rel=1e-12)


def test_pam_on_rs_gower_matrix():
    model = PAM(4, metric="precomputed").fit(squareform(R["gower"]))
    assert_array_equal(model.medoid_indices_, R["gower_pam"]["medoids"])


@pytest.mark.parametrize("body", ["portable", "cpu"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "chebyshev"])
def test_pam_is_the_same_without_its_matrix_and_on_one_thread(body, metric):
    table = np.random.default_rng(0).normal(size=(1100, 17))
    start = np.arange(3)
    oracle = pytest.importorskip("kmedoids").fastpam1(cdist(table, table, metric), start.copy())
    with use_body(body):
        stored = PAM(3, init=start, metric=metric).fit(table)
        with memory_limit(8_000_000), use_threads(1):
            measured = PAM(3, init=start, metric=metric).fit(table)
    assert_array_equal(stored.medoid_indices_, np.sort(oracle.medoids))
    assert_array_equal(measured.medoid_indices_, stored.medoid_indices_)
    assert (measured.inertia_, measured.n_swaps_) == (stored.inertia_, oracle.n_swap)


@pytest.mark.parametrize("seed", range(6))
def test_no_swap_improves_on_pam_even_beside_huge_values(seed):
    table = np.random.default_rng(seed).normal(size=(70, 2))
    table[: 1 + seed * 4] += 1e14
    distances = cdist(table, table)
    for init in ("build", "random"):
        model = PAM(5, init=init, random_state=seed).fit(table)
        assert model.inertia_ == pytest.approx(cost_of(distances, model.medoid_indices_), rel=1e-12)
        assert best_swap(distances, model.medoid_indices_) >= model.inertia_ * (1 - 1e-11)


def test_alternation_is_the_kmedoids_packages(engine):
    start = np.array([5, 80, 17, 200, 41, 299])
    oracle = pytest.importorskip("kmedoids").alternating(cdist(POINTS, POINTS), start.copy())
    model = KMedoids(6, init=start).fit(engine.put(POINTS))
    assert_array_equal(to_host(model.medoid_indices_), np.sort(oracle.medoids))
    assert model.inertia_ == pytest.approx(oracle.loss, rel=1e-12)
    with pytest.warns(GpudmWarning, match="max_iter"):
        KMedoids(6, init=start, max_iter=1).fit(engine.put(POINTS))


def test_claras_costs_are_distributed_as_rs():
    ours, theirs = [CLARA(5, random_state=seed).fit(POINTS).inertia_ for seed in range(40)], R["clara_costs"]
    assert abs(np.mean(ours) - np.mean(theirs)) < 3 * np.sqrt((np.var(ours) + np.var(theirs)) / 40)
    assert CLARA(5, sample_size=300).fit(POINTS).inertia_ == PAM(5).fit(POINTS).inertia_


@pytest.mark.parametrize("seed", range(3))
def test_clarans_takes_its_swaps_as_if_one_at_a_time(seed):
    distances, rng = cdist(POINTS, POINTS), np.random.default_rng(seed)
    medoids, failures = rng.choice(300, 4, replace=False), 0
    others = np.delete(np.arange(300), medoids)
    for draw in itertools.chain.from_iterable(rng.integers(4 * 296, size=1024) for _ in itertools.count()):
        place, slot = divmod(draw, 4)
        if cost_of(distances, [*np.delete(medoids, slot), others[place]]) < cost_of(distances, medoids):
            medoids[slot], others[place], failures = others[place], medoids[slot], 0
        elif (failures := failures + 1) == 250:
            break
    assert_array_equal(
        CLARANS(4, num_local=1, random_state=seed).fit(POINTS).medoid_indices_, np.sort(medoids)
    )


@every_method
def test_a_mixed_frame_and_its_matrix_give_one_answer(method):
    frame = mixed_frame()
    matrix = dissimilarity_matrix(frame, "gower")
    direct = method(3, metric="gower", random_state=0).fit(frame)
    precomputed = method(3, metric="precomputed", random_state=0).fit(matrix)
    assert_array_equal(direct.labels_, precomputed.labels_)
    assert_array_equal(direct.predict(frame[20:25]), direct.labels_[20:25])
    assert_array_equal(precomputed.predict(matrix[20:25]), direct.labels_[20:25])
    assert_allclose(direct.transform(frame), matrix[:, direct.medoid_indices_])
    assert direct.score(frame) == pytest.approx(-direct.inertia_)
    table = direct.findings()["medoids"]
    assert table["size"] @ table["mean_distance"] == pytest.approx(direct.inertia_)


@every_method
def test_shifts_and_units_change_nothing(method):
    table = np.round(POINTS * 1000)
    labels = method(4, random_state=0).fit(table).labels_
    for changed in (table + 1.7e9, table * 2.0**-700, table * 2.0**700):
        assert_array_equal(method(4, random_state=0).fit(changed).labels_, labels)


@every_method
def test_few_distinct_rows(method):
    table = np.repeat([[1.0, 1], [5, 1], [1, 9]], [30, 3, 3], axis=0)
    assert method(3, random_state=0).fit(table).inertia_ == 0
    with pytest.warns(GpudmWarning, match="Only 3 of 5"):
        assert len(set(method(5, random_state=0).fit(table).medoid_indices_)) == 5
    assert_array_equal(method(7, random_state=0).fit(POINTS[:7]).labels_, range(7))


def test_a_mostly_missing_medoid_is_reported():
    table = np.vstack([np.column_stack([np.ones(9), POINTS[:9]]), [1, np.nan, np.nan, np.nan]])
    with pytest.warns(GpudmWarning, match="row 9 is mostly missing"):
        PAM(1, metric="gower").fit(table)


def test_a_sweep_shares_the_matrix_and_the_start(monkeypatch):
    alone = [PAM(k).fit(POINTS).medoid_indices_ for k in (2, 7, 4)]
    calls = []
    for name in ("with_matrix", "build"):
        real = getattr(pam, name)
        monkeypatch.setattr(pam, name, lambda *given, real=real: calls.append(real) or real(*given))
    models = [PAM(k) for k in (2, 7, 4)]
    with share_work(models):
        for model, medoids in zip(models, alone, strict=True):
            assert_array_equal(model.fit(POINTS).medoid_indices_, medoids)
    assert len(calls) == 2


def test_refusals():
    with pytest.raises(InputError, match="Use clara"):
        PAM().fit(np.zeros((300_000, 1)))
    CLARA().check_shape(10**9, 2)
    for init in ([1, 1], [1, 300], [1], np.array([0.5, 2])):
        with pytest.raises(InputError, match="2 different row numbers"):
            PAM(2, init=init).fit(POINTS)
    with pytest.raises(InputError, match=r"'colour' is text.*'gower'"):
        PAM().fit(mixed_frame())
    with pytest.raises(InputError, match="sample_size is 8"):
        CLARA(sample_size=8).fit(POINTS)


def test_a_categorical_file_needs_no_preparation(tmp_path):
    rng = np.random.default_rng(0)
    side = rng.integers(2, size=90)
    votes = np.where((rng.random((90, 12)) < 0.08) ^ side[:, None], "y", "n")
    frame = pd.DataFrame(np.where(rng.random(votes.shape) < 0.04, "", votes)).add_prefix("bill ")
    frame.assign(side=side).to_csv(tmp_path / "votes.csv", index=False)
    models = [{"pam": {"n_clusters": 2, "metric": metric}} for metric in ("euclidean", "matching", "jaccard")]
    config = {"task": "cluster", "data": {"path": str(tmp_path / "votes.csv"), "target": "side"}}
    result = gpudm.run(config | {"models": [*models, "rock"], "metrics": ["purity"]}, out=tmp_path / "run")
    assert [trial["metrics"]["purity"] for trial in result["trials"]] == [1, 1, 1, 1]


def test_published_small_table(reference_data):
    file = "clusters/3clusters-and-noise-2d.csv"
    table, truth = read_elki(reference_data / file)
    expected(reference_data, file, "pam", "total_distance").check(PAM(3).fit(table).inertia_)
    labels = CLARANS(3, num_local=5, max_neighbor=98, random_state=0).fit(table).labels_
    counts = contingency_matrix(truth, labels)
    pair_f1 = 2 * (counts**2).sum() / ((counts.sum(0) ** 2).sum() + (counts.sum(1) ** 2).sum())
    expected(reference_data, file, "clarans", "pair_f1").check(pair_f1)


@pytest.mark.parametrize(
    ("name", "model"), [("s1", PAM(15)), ("s1", CLARA(15, random_state=0)), ("chameleon_t4_8k", PAM(6))]
)
def test_published_partitions(reference_data, name, model):
    file = f"clusters/{name}.data.gz"
    table, truth = read_clusters(reference_data / file)
    ari = adjusted_rand_score(truth[truth > 0], model.fit(table).labels_[truth > 0])
    expected(reference_data, file, type(model).__name__.lower(), "ari").check(ari)
