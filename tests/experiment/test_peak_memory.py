"""Real peaks of the command, in a child process. Held in memory, each table would pass the limit by far."""

import json
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pyarrow as pa
import pytest
from pyarrow import csv, parquet

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it tells anonymous memory from mapped files")

LIMIT, MOST = "60MB", 360e6
KMEANS = {"task": "cluster", "models": [{"kmeans": {"n_clusters": 2, "max_iter": 2}}], "metrics": ["sse"]}


def command(*arguments, program=("-m", "gpudm"), is_repeat=False):
    """The compiler's memory is not under the limit, so a start that compiled is repeated."""
    with Path("log").open("w") as log:
        child, peak = (
            psutil.Popen([sys.executable, *program, *arguments], stdout=log, stderr=subprocess.STDOUT),
            0,
        )
        while child.poll() is None:
            memory = child.memory_info()
            peak = max(peak, memory.rss - memory.shared)
            time.sleep(0.002)
    text = Path("log").read_text()
    if "Compiling" in text and not is_repeat:
        return command(*arguments, *["--force"] * (arguments[0] == "run"), program=program, is_repeat=True)
    return SimpleNamespace(status=child.returncode, peak=peak, text=text)


def run(config, name="run", **options):
    Path("job.yaml").write_text(json.dumps(config | {"memory_limit": LIMIT, "device": "cpu"}))
    return command(name, "job.yaml", **options)


def assert_done_within_limit(result):
    assert result.status == 0, result.text
    assert result.peak < MOST


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]), prepend=":")


def test_a_csv_with_long_text_is_streamed_by_run_and_apply():
    numbers = np.random.default_rng(0).normal(size=(2, 100_000)).round(4)
    texts = [f"{at} {'lorem ipsum ' * 200}" for at in range(100_000)]
    csv.write_csv(pa.table({"a": numbers[0], "b": numbers[1], "body": texts}), "x.csv")
    assert_done_within_limit(run({"task": "outliers", "data": "x.csv", "models": ["hbos"]}))
    assert_done_within_limit(command("apply", "results/job", "x.csv", "--out", "new.parquet"))
    assert parquet.read_metadata("new.parquet").num_rows == 100_000


def test_columns_of_categories_are_coded_into_files():
    words = pa.array(["a", "b"]).take(np.random.default_rng(0).integers(2, size=800_000))
    parquet.write_table(pa.table({f"c{at}": words for at in range(48)}), "x.parquet")
    assert_done_within_limit(run(KMEANS | {"data": "x.parquet", "prepare": ["one_hot"]}, "check"))


def test_a_table_that_only_one_hot_makes_large_is_streamed():
    codes = np.random.default_rng(0).integers(100, size=(10, 30_000))
    words = pa.array([f"v{code}" for code in range(100)])
    parquet.write_table(pa.table({f"c{at}": words.take(one) for at, one in enumerate(codes)}), "x.parquet")
    assert_done_within_limit(run(KMEANS | {"data": "x.parquet"}))


def test_swept_preparations_wait_in_files():
    np.save("x.npy", np.random.default_rng(0).normal(size=(25_000, 70)))
    sweep = {"pca": {"n_components": {"sweep": {"from": 46, "to": 70}}}}
    assert_done_within_limit(run(KMEANS | {"data": "x.npy", "prepare": [sweep]}))


def test_many_classes_and_a_long_name_take_no_memory_for_each_row():
    rng, names = np.random.default_rng(0), pa.array(["long " * 400, *(f"c{code}" for code in range(999))])
    columns = {"a": rng.normal(size=60_000), "y": names.take(np.arange(60_000) % 1000)}
    parquet.write_table(pa.table(columns), "x.parquet")
    config = {"task": "classify", "data": {"path": "x.parquet", "target": "y"}, "models": ["gaussian_nb"]}
    assert_done_within_limit(run(config | {"validate": {"n_splits": 2}}))


def test_what_no_estimate_foresaw_ends_the_command_at_the_limit():
    np.save("x.npy", np.eye(9))
    greedy = """
import time, numpy, gpudm.cli.commands, gpudm.cluster
gpudm.cluster.KMeans.fit = lambda *_: [(numpy.ones(1 << 18), time.sleep(0.005)) for _ in range(300)]
gpudm.cli.commands.main()"""
    result = run(KMEANS | {"data": "x.npy"}, program=("-c", greedy))
    assert result.status == 2 and result.peak < MOST
    assert "Memory ran out (trial 1 of 1" in result.text and "memory_limit" in result.text
