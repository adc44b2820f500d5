"""The clock is the test's own, so nothing here is timed."""

from types import SimpleNamespace

import numpy as np
import pytest

from gpudm.backend import progress
from gpudm.backend.progress import Progress, current_work, tracked
from gpudm.backend.threads import parallel_map, spans, use_threads
from gpudm.classify import SVC
from gpudm.cluster import PAM, KMeans


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    clock.spend = lambda seconds: setattr(clock, "now", clock.now + seconds)
    monkeypatch.setattr(progress, "monotonic", lambda: clock.now)
    return clock


def test_work_under_ten_seconds_says_nothing(clock, caplog):
    for _ in spans(9, 1):
        clock.spend(1)
    assert not caplog.messages


def test_a_loop_over_spans_reports_the_time_left(clock, caplog):
    for _ in spans(25, 1):
        clock.spend(1)
    assert caplog.messages == ["After 10 s: 40% (about 15 s left)", "After 20 s: 80% (about 5 s left)"]


def test_tasks_are_reported_within_the_work_that_they_belong_to(clock, caplog):
    with use_threads(1):
        for _ in tracked(range(3), "fold"):
            with Progress(name="LOF"):
                parallel_map(lambda _: clock.spend(1), range(8))
    assert caplog.messages[0] == "After 10 s: fold 2 of 3 (about 14 s left) > LOF > 25% (about 6 s left)"


def test_a_loop_that_may_converge_gives_a_bound_and_leaves_nothing_behind(clock, caplog):
    for iteration in tracked(range(300), "iteration", may_end_early=True):
        clock.spend(5)
        if iteration == 2:
            break
    assert caplog.messages == ["After 10 s: iteration 3 of 300 (at most about 25 min left)"]
    assert current_work() == ""


@pytest.mark.parametrize(
    ("model", "n_rows", "step"),
    [
        (KMeans(7, n_init=1), 40_000, (6, "")),  # a small table is seeded in one call
        (PAM(7), 200, (7, "medoid")),
        (PAM(7, init="random", random_state=0), 200, (14, "")),
        (SVC(C=100), 6000, (100, "")),
    ],
)
def test_seeding_swaps_and_the_svm_solver_count_their_steps(model, n_rows, step, monkeypatch):
    counted, rows = set(), np.random.default_rng(0).normal(size=(n_rows, 6))
    monkeypatch.setattr(Progress, "advance", lambda self, steps=1: counted.add((self.total, self.name)))
    model.fit(rows[:, 1:], rows[:, 0] + rows[:, 1] > 0)
    assert step in counted
