import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from numpy.testing import assert_array_equal

from gpudm.backend.threads import parallel_map, thread_count, use_threads
from gpudm.cluster import KMeans
from gpudm.errors import InputError
from gpudm.metrics import silhouette_samples
from gpudm.outlier import LOF
from tests.support.tables import make_table


def test_results_keep_their_order_when_calls_nest():
    with use_threads(4):
        nested = parallel_map(
            lambda outer: parallel_map(lambda inner: 10 * outer + inner, range(10)), range(10)
        )
    assert [value for part in nested for value in part] == list(range(100))


def test_tasks_really_overlap():
    meeting = threading.Barrier(3, timeout=60)
    with use_threads(3):
        assert sorted(parallel_map(lambda _: meeting.wait(), range(3))) == [0, 1, 2]


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_an_error_stops_the_remaining_tasks(error):
    started = []

    def task(number):
        started.append(number)
        raise error

    with use_threads(3), pytest.raises(error):
        parallel_map(task, range(1000))
    assert len(started) <= 3


def test_the_thread_count_follows_the_environment(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "5")
    monkeypatch.delenv("GPUDM_THREADS", raising=False)
    assert thread_count() == 5
    monkeypatch.setenv("GPUDM_THREADS", "3")
    assert thread_count() == 3
    monkeypatch.setenv("GPUDM_THREADS", "many")
    with pytest.raises(InputError, match="GPUDM_THREADS"):
        thread_count()


def compiled_work(threads):
    table = make_table("plain32", 6000, 7)
    with use_threads(threads):
        labels = KMeans(5, random_state=0).fit(table).labels_
        return labels, LOF().fit(table).decision_scores_, silhouette_samples(table, labels)


def test_kernels_give_the_same_bits_from_many_threads():
    expected = compiled_work(1)
    with ThreadPoolExecutor(3) as callers:
        for found in callers.map(compiled_work, [2, 3, 5]):
            assert_array_equal(found, expected)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_kernels_work_after_a_fork():
    expected = compiled_work(2)
    with multiprocessing.get_context("fork").Pool(1) as workers:
        assert_array_equal(workers.apply_async(compiled_work, [2]).get(timeout=300), expected)
