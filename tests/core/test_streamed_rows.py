"""Methods on rows that pass through in blocks, beside the same rows in memory."""

import errno
import os
from unittest import mock

import numpy as np
import pytest
import torch
from sklearn import metrics

from gpudm.backend import Placement, to_host, upload
from gpudm.backend.memory import memory_limit, spilling
from gpudm.backend.spill import spilled, spilled_zeros
from gpudm.classify import LogisticRegression
from gpudm.cluster import GaussianMixture, KMeans
from gpudm.core.streaming import MappedRows, _Forgetful
from gpudm.errors import InputError
from gpudm.metrics import davies_bouldin, roc_curve
from gpudm.outlier import ABOD, COF, INFLO, LOF, ODIN


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(250, 3)) + 4 * rng.normal(size=(4, 3))[np.sort(rng.integers(4, size=250))]
    table[200:204] = table[7]
    return table


def in_blocks(table, place):
    rows = MappedRows(table, place)
    rows.block_rows = 90
    return rows


def test_methods_stream_to_any_device(engine, table):
    rows, y = in_blocks(table, engine.place), table[:, 0] + table[::-1, 1] > 0
    for model, result in [
        (KMeans(4, random_state=0), "cluster_centers_"),
        (GaussianMixture(2, random_state=0), "covariances_"),
        (LogisticRegression(), "coef_"),
        (LOF(4), "decision_scores_"),
    ]:
        usual = getattr(model.fit(table, y), result)
        np.testing.assert_allclose(to_host(getattr(model.fit(rows, y), result)), usual, rtol=1e-6)
    assert davies_bouldin(rows, y) == pytest.approx(metrics.davies_bouldin_score(table, y))


def test_losing_what_passes_remember_changes_nothing(table):
    rows, weights = in_blocks(table, Placement("numpy", "cpu")), np.arange(250) % 3
    rows.memos = lambda for_kernels=True: _Forgetful()
    for start in ("k-means++", np.r_[table[:3], [[99, 99, 99]]]):  # the last centre gets no rows
        ours, usual = (
            KMeans(4, init=start, random_state=1).fit(X, sample_weight=weights) for X in (rows, table)
        )
        np.testing.assert_array_equal(ours.labels_, usual.labels_)
        assert ours.inertia_ == pytest.approx(usual.inertia_)


@pytest.mark.parametrize("detector", [LOF(4, metric="cosine"), COF(4), ODIN(4), INFLO(4), ABOD(4)], ids=str)
def test_neighbours_are_found_across_blocks(detector, table):
    usual = detector.fit(table).decision_scores_, detector.decision_function(table[:9] + 0.1)
    with memory_limit(100_000), spilling():
        streamed = (
            detector.fit(MappedRows(table)).decision_scores_,
            detector.decision_function(table[:9] + 0.1),
        )
    np.testing.assert_allclose(np.concatenate(streamed), np.concatenate(usual), rtol=1e-9)


def test_a_thinned_curve_holds_points_of_the_whole_one(table):
    truth, scores = table[:, 0] > 0, table[:, 1]
    whole, thinned = (
        set(zip(*roc_curve(truth, scores, most_per_class=most), strict=True)) for most in (None, 9)
    )
    assert thinned < whole and 10 <= len(thinned) <= 19


def test_temporary_files_have_no_names_and_a_full_disk_is_an_error(table, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    kept = spilled([table[:100], table[100:]])
    assert np.array_equal(kept, table) and not list(tmp_path.iterdir())
    full = mock.Mock(side_effect=OSError(errno.ENOSPC, "No space left"))
    monkeypatch.setattr(os, "posix_fallocate", full, raising=False)
    with pytest.raises(InputError, match=r"No space left.*TMPDIR"):
        spilled_zeros((9,), float)


def test_the_next_block_is_copied_to_a_card_before_this_one_is_used(table, monkeypatch):
    stream, place, empty = mock.Mock(), Placement("torch", "cuda:0"), torch.empty
    monkeypatch.setattr(Placement, "put", lambda _, array: torch.asarray(array))
    monkeypatch.setattr(torch, "empty", lambda *shape, pin_memory=False, **rest: empty(*shape, **rest))
    cuda = {name: mock.MagicMock() for name in ("Event", "stream", "device")}
    with mock.patch.multiple(torch.cuda, Stream=lambda _: stream, **cuda):
        blocks = upload.uploaded(lambda a, b: table[a:b], [(0, 100), (100, 200), (200, 250)], place)
        first = next(blocks)
        assert cuda["Event"]().record.call_count == 2
        np.testing.assert_array_equal(torch.cat([first, *blocks]), table)
    assert [call[0] for call in stream.method_calls] == ["wait_event", "synchronize"] * 3
