import numpy as np
import pytest
from numpy.testing import assert_allclose

from gpudm import use_precision
from gpudm.backend.memory import memory_limit
from gpudm.core.labels import encode
from gpudm.core.registry import METRICS
from gpudm.metrics import refinement, separation, silhouette, silhouettes
from tests.support import oracles
from tests.support.tables import make_table


def sweep(table):
    """Nested, crossing and noisy labellings, one with a singleton."""
    rank = np.argsort(np.argsort(table[:, 0]))
    noisy = np.where(np.arange(len(table)) % 11 == 0, -1, rank // 200)
    return [rank // 250, noisy, rank // 90 * 3, np.where(rank == 7, 9, rank % 2), rank // 125]


@pytest.fixture
def one_pass(monkeypatch):
    monkeypatch.setattr(separation, "cost_of_label", lambda *_: 0)


@pytest.mark.parametrize("kind", ["plain32", "far_groups32", "far_groups64", "equal_rows", "constant"])
@pytest.mark.parametrize(("precision", "error"), [("auto", 2e-5), ("float64", 2e-9)])
def test_against_brute_force(engine, one_pass, kind, precision, error):
    table = make_table(kind, 500, 7)
    distances = oracles.distances(table, table)
    expected = [oracles.silhouette_samples(distances, labels).mean() for labels in sweep(table)]
    with use_precision(precision):
        found = silhouettes(engine.put(table), map(engine.put, sweep(table)))
    assert_allclose(found, expected, rtol=0, atol=error)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@use_precision("float64")
def test_a_cell_for_nearly_every_row_in_small_tiles(engine, one_pass, metric):
    table = engine.put(make_table("plain64", 300, 3))
    labellings = [np.random.default_rng(k).integers(-1, k, 300) for k in range(2, 9)]
    alone = [silhouette(table, labels, metric=metric) for labels in labellings]
    with memory_limit(1 << 20):
        assert_allclose(silhouettes(table, labellings, metric=metric), alone, rtol=0, atol=2e-9)


def test_an_undefined_labelling_spoils_no_other():
    table = make_table("plain64", 500, 2)
    text = np.where(table[:, 0] > 0, "east", "west")
    found = METRICS["silhouette"].together(table, [np.zeros(500), text, -(table[:, 0] > 0).astype(int)])
    assert_allclose(found, [np.nan, silhouette(table, text), np.nan])
    assert silhouettes(table, []) == []


def test_related_labellings_share_a_pass_and_unrelated_ones_do_not_pile_up():
    def runs(labellings):
        encoded = [encode(labels, "labels") for labels in labellings]
        return [run.members for run in refinement.refinements(encoded, lambda *_: 60)]

    assert runs([np.arange(50_000) * k // 50_000 for k in range(2, 21)]) == [list(range(19))]
    assert min(map(len, runs(np.random.default_rng(0).integers(300, size=(4, 50_000))))) == 1
