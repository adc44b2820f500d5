import resource
import time

import numpy as np
import pytest

from gpudm.backend import HOST, memory_guard
from gpudm.backend.memory import map_rows, map_tiles, memory_limit, require, zeros
from gpudm.backend.memory_guard import _cgroup_limits, guarding, host_capacity
from gpudm.backend.threads import parallel_map
from gpudm.errors import InputError


@pytest.mark.parametrize(
    ("groups", "files", "least"),
    [
        ("0::/jobs/7", {"jobs/7/memory.max": "max", "jobs/memory.max": 900}, 900),
        ("0::/", {"memory.max": 900, "memory.high": 700}, 700),
        ("5:cpu:/a\n4:memory:/docker/7", {"memory/memory.limit_in_bytes": 800, "a/memory.max": 1}, 800),
        ("0::/", {}, None),
    ],
)
def test_the_tightest_cgroup_above_the_process_counts(groups, files, least, tmp_path):
    written = {f"sys/fs/cgroup/{name}": text for name, text in files.items()} | {"proc/self/cgroup": groups}
    for name, text in written.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert min(_cgroup_limits(tmp_path), default=None) == least


@pytest.mark.parametrize("kind", [resource.RLIMIT_AS, resource.RLIMIT_DATA])
def test_the_capacity_is_within_ulimit(kind, monkeypatch):
    monkeypatch.setattr(resource, "getrlimit", lambda asked: (12345 if asked == kind else -1, -1))
    assert host_capacity() == 12345


@pytest.fixture
def hold(monkeypatch):
    """Says how much the process holds, under a limit of 100 MB and so a ceiling of 400 MB."""
    held = [0]
    monkeypatch.setattr(memory_guard, "_held", lambda: held[-1])
    with guarding(100_000_000), memory_limit(100_000_000):
        yield held.append


def test_what_is_held_already_counts_against_a_request(hold):
    require(HOST, 90_000_000, "The graph", "")
    hold(350_000_000)
    with pytest.raises(InputError, match="90 MB more, and 50 MB of the memory budget is free"):
        require(HOST, 90_000_000, "The graph", "")
    require(HOST, 90_000_000, "The graph", "", held=60_000_000)


def test_long_results_go_to_files_when_room_is_short(hold):
    table = np.arange(1e6).reshape(-1, 2)
    makers = (
        lambda: zeros(table.shape),
        lambda: map_rows(np.sqrt, table, 16),
        lambda: map_tiles(np.sqrt, table),
    )
    usual = [make() for make in makers]
    hold(390_000_000)
    for make, in_memory in zip(makers, usual, strict=True):
        in_file = make()
        assert in_memory.flags.owndata and not in_file.flags.owndata
        np.testing.assert_array_equal(in_file, in_memory)


def test_work_stops_once_the_process_is_over_but_not_for_the_compiler(hold):
    memory_guard.pause_counting()
    hold(500_000_000)
    memory_guard.resume_counting()
    assert memory_guard.room() == 400_000_000
    hold(901_000_000)
    with pytest.raises(MemoryError, match="Raise `memory_limit`"):
        for _ in range(6000):
            parallel_map(time.sleep, [0.01])


def test_a_caller_that_holds_much_already_is_refused_only_for_what_it_adds(monkeypatch):
    held = [900_000_000]
    monkeypatch.setattr(memory_guard, "_held", lambda: held[-1])
    with pytest.raises(InputError, match="Raise `memory_limit`"), guarding(100_000_000):
        assert memory_guard.room() == 400_000_000
        held.append(1_301_000_000)
        for _ in range(6000):
            parallel_map(time.sleep, [0.01])
