"""Run the documented TLS cluster across network namespaces, cut one worker off and kill another.

    sudo .venv/bin/python scripts/cluster_check.py [--time]

It needs Linux, iproute2 and the `dask` extra. The namespaces reach only each other, and are removed at the
end. With --time it times a fit spread by rows on one worker and on two instead.
"""

import argparse
import json
import math
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
from distributed import Security

PAGE = Path(__file__).parents[1] / "docs" / "dask.md"
HEAD = "10.77.0.1"
MIXTURE = {"n_components": 16, "max_iter": 20, "tol": 0}
JOBS = {  # the rows and the settings of `gmm`
    "a sweep": (40_000, MIXTURE | {"n_components": {"sweep": {"from": 16, "to": 27}}}),
    "a fit spread by rows": (1_300_000, MIXTURE),
}


def ip(words: str) -> None:
    subprocess.run(["ip", *words.split()], check=True)


class Cluster:
    """A head, a client and workers, each in its own namespace, joined by a bridge on the head."""

    def __init__(self, folder: Path, n_workers: int, stack: ExitStack) -> None:
        self.folder, self._stack = folder, stack
        recipe = next(
            block
            for block in re.findall(r"```sh\n(.*?)```", PAGE.read_text(), re.S)
            if "dask worker" in block
        )
        lines = recipe.replace("\\\n", "").replace("tls://head", f"tls://{HEAD}").splitlines()
        self._exports = "\n".join(line for line in lines if line.startswith("export"))
        scheduler, worker = (line for line in lines if re.search("dask (scheduler|worker)", line))
        names = [f"worker{number}" for number in range(n_workers)]
        self._connect(["client", *names])
        self._start("head", scheduler)
        self.workers = {name: self._start(name, worker) for name in names}
        wait = f"import distributed; distributed.Client('tls://{HEAD}:8786', timeout=120).wait_for_workers"
        assert self._start("client", f'python -c "{wait}({n_workers})"').wait() == 0

    def _connect(self, hosts: list[str]) -> None:
        head = namespace("head")
        for host in ["head", *hosts]:
            ip(f"netns add {namespace(host)}")
            self._stack.callback(ip, f"netns delete {namespace(host)}")
            ip(f"-n {namespace(host)} link set lo up")
        ip(f"-n {head} link add eth0 up type bridge")
        for number, host in enumerate(["head", *hosts], start=1):
            if host != "head":
                ip(f"-n {head} link add {host} up master eth0 type veth peer eth0 netns {namespace(host)}")
                ip(f"-n {namespace(host)} link set eth0 up")
            ip(f"-n {namespace(host)} address add 10.77.0.{number}/24 dev eth0")
            ip(f"-n {namespace(host)} route add default dev eth0")  # Dask finds its own address by it

    def _start(self, host: str, command: str) -> psutil.Popen:
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        with (self.folder / f"{host}.log").open("a") as log:
            process = psutil.Popen(
                ["ip", "netns", "exec", namespace(host), "bash", "-c", f"{self._exports}\n{command}"],
                cwd=self.folder,
                env=os.environ | {"PATH": path, "GPUDM_THREADS": "1"},
                stdout=log,
                stderr=log,
            )
        self._stack.callback(kill, process)
        return process

    def start_run(self, options: str = f"--scheduler tls://{HEAD}:8786") -> tuple[psutil.Popen, Path]:
        out = Path(tempfile.mkdtemp(dir=self.folder))
        return self._start("client", f"python -m gpudm run job.yaml --out {out} {options}"), out

    def finish(self, run: psutil.Popen, out: Path) -> list[float]:
        if run.wait(timeout=1800):
            sys.exit((self.folder / "client.log").read_text())
        trials = json.loads((out / "metrics.json").read_text())["trials"]
        return [trial["metrics"]["davies_bouldin"] for trial in trials]

    def seconds_worked(self, worker: str) -> float:
        return sum(one.cpu_times().user for one in family(self.workers[worker]))


def namespace(host: str) -> str:
    return f"gpudm-{os.getpid()}-{host}"


def family(process: psutil.Process) -> list[psutil.Process]:
    return [process, *process.children(recursive=True)]


def kill(process: psutil.Process) -> None:
    with suppress(psutil.NoSuchProcess):
        for one in family(process):
            one.kill()


@contextmanager
def cluster_for(job: str, n_workers: int) -> Iterator[Cluster]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        keys = Security.temporary()
        (folder / "ca.pem").write_text(keys.tls_ca_file)
        (folder / "cert-and-key.pem").write_text(keys.tls_worker_cert + keys.tls_worker_key)
        n_rows, settings = JOBS[job]
        rng = np.random.default_rng(0)
        rows = rng.normal(size=(32, 32))[rng.integers(32, size=n_rows)] + rng.normal(size=(n_rows, 32))
        np.save(folder / "rows.npy", rows.astype(np.float32))
        config = {"data": "rows.npy", "task": "cluster", "models": [{"gmm": settings}]}
        (folder / "job.yaml").write_text(json.dumps(config | {"metrics": ["davies_bouldin"]}))
        yield Cluster(folder, n_workers, stack)


def survives(job: str, cut_off: str, killed: str) -> bool:
    with cluster_for(job, 3) as cluster:
        expected = cluster.finish(*cluster.start_run(""))
        cluster.finish(*cluster.start_run())  # so that the workers' next seconds go on fitting
        before = cluster.seconds_worked(cut_off)
        run, out = cluster.start_run()
        while cluster.seconds_worked(cut_off) < before + 1 and run.poll() is None:
            time.sleep(0.05)
        assert run.poll() is None, "The run ended before any failure."
        ip(f"-n {namespace('head')} link set {cut_off} down")
        kill(cluster.workers[killed])
        start = time.monotonic()
        found = cluster.finish(run, out)
    is_same = all(math.isclose(*pair, rel_tol=1e-5) for pair in zip(found, expected, strict=True))
    print(
        f"{job}, {cut_off} cut off, {killed} killed: ended {time.monotonic() - start:.0f} s later, with "
        f"{'the same' if is_same else 'OTHER'} metrics as a local run"
    )
    return is_same


def median_seconds(job: str, n_workers: int) -> float:
    times = []
    with cluster_for(job, n_workers) as cluster:
        for _ in range(4):
            start = time.monotonic()
            cluster.finish(*cluster.start_run())
            times.append(time.monotonic() - start)
    return statistics.median(times[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--time", action="store_true")
    sweep, spread = JOBS
    if parser.parse_args().time:
        for n_workers in (1, 2):
            print(f"{spread}, workers: {n_workers}, whole run: {median_seconds(spread, n_workers):.1f} s")
        return
    # The first worker leads a spread fit.
    cases = [(sweep, "worker1", "worker2"), (spread, "worker1", "worker2"), (spread, "worker0", "worker1")]
    sys.exit(sum(not survives(*case) for case in cases))


if __name__ == "__main__":
    main()
