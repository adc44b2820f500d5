"""One entry on one shape, in a child process, so that a run that is too slow can be ended."""

import multiprocessing
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import yaml
from benchmarks.survey import peers, subjects
from benchmarks.survey.shapes import SHAPES, Sample

from gpudm.errors import InputError

LIMIT_SECONDS, PEER_LIMIT_SECONDS = 60, 4
Record = dict[str, Any]


def _timed(call: Callable[[], Any]) -> tuple[float, Any]:
    """The median of the runs after the first: up to seven, and no more once they have taken 0.5 s."""
    times: list[float] = []
    while len(times) < 2 or (sum(times[1:]) < 0.5 and len(times) < 8):
        start = time.perf_counter()
        answer = call()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:]), answer


def _megabytes(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) / 1000 for line in lines if line.startswith(field))


def _steps(name: str, sample: Sample, with_peers: bool) -> Iterator[Record]:
    call = subjects.python_call(name, sample)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = _megabytes("VmRSS")
    seconds, answer = _timed(call)
    yield {"seconds": seconds, "peak_mb": _megabytes("VmHWM") - before}
    for peer, call in peers.peer_calls(name, sample).items() if with_peers else ():
        yield {"starting": peer}
        try:
            seconds, theirs = _timed(call)
        except Exception as error:
            yield {"peer": peer, "error": f"{type(error).__name__}: {error}"[:200]}
        else:
            yield {"peer": peer, "seconds": seconds, "same_answer": peers.agree(name, sample, answer, theirs)}


def _serve(pipe: Connection, name: str, shapes: list[str], with_peers: bool) -> None:
    warnings.simplefilter("ignore")
    # Until it has freed a large block, the allocator maps each one afresh, which slows whoever runs first.
    bytearray(30_000_000)
    for shape in shapes:
        try:
            if sample := subjects.sample_for(name, SHAPES[shape]):
                pipe.send({"rows": sample.n_rows, "data_mb": sample.values.nbytes / 1e6})
                pipe.send({"aim": peers.aim(name, sample)})
                for step in _steps(name, sample, with_peers):
                    pipe.send(step)
        except InputError as error:
            pipe.send({"refused": str(error)})
        except Exception as error:
            pipe.send({"error": f"{type(error).__name__}: {error}"[:300]})
        pipe.send(None)


def _collect(pipe: Connection, record: Record) -> bool:
    """Fill in one shape's record. False if the child has died or must be ended."""
    running = None
    try:
        while pipe.poll(2 * (PEER_LIMIT_SECONDS if running else LIMIT_SECONDS)):
            if (message := pipe.recv()) is None:
                return True
            running = message.pop("starting", None)
            if "peer" in message:
                record["peers"][message.pop("peer")] = message
            else:
                record |= message
    except EOFError:
        (record["peers"].setdefault(running, {}) if running else record)["error"] = "The process died."
        return False
    if running:
        record["peers"][running] = {"over_seconds": PEER_LIMIT_SECONDS}
    else:
        record["error"] = f"Over {LIMIT_SECONDS} s."
    return False


def from_python(name: str, shapes: list[str], with_peers: bool) -> Iterator[Record]:
    context, left = multiprocessing.get_context("fork"), list(shapes)
    while left:
        pipe, childs_end = context.Pipe(duplex=False)
        child = context.Process(target=_serve, args=(childs_end, name, left, with_peers))
        child.start()
        childs_end.close()
        is_well = True
        while left and is_well:
            record: Record = {"name": name, "shape": left.pop(0), "peers": {}}
            is_well = _collect(pipe, record)
            if "rows" in record:
                yield record
        child.kill()
        child.join()


def from_command_line(name: str, shape: str) -> Record:
    """One whole process, with its imports, its saved model, its tables and its report."""
    sample = subjects.sample_for(name, SHAPES[shape])
    config, table = subjects.config_and_table(name, sample)
    with tempfile.TemporaryDirectory() as folder:
        table.to_parquet(Path(folder, "table.parquet"))
        Path(folder, "job.yaml").write_text(yaml.safe_dump(config))
        command, start = [sys.executable, "-m", "gpudm", "run", "job.yaml"], time.perf_counter()
        try:
            ended = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=LIMIT_SECONDS)
        except subprocess.TimeoutExpired:
            return {"run_error": f"Over {LIMIT_SECONDS} s."}
        seconds = time.perf_counter() - start
    return {"run_error": ended.stderr[-300:]} if ended.returncode else {"run_seconds": seconds}
