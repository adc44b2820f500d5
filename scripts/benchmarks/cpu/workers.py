"""Two one-thread Dask workers beside one, on clusters that are already running.

The time is that of `gpudm.run(scheduler=...)`: joining, reading the data on each side, and all trials.
"""

import atexit
import logging
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from benchmarks.cpu_data import table
from benchmarks.harness import Case, Contest

import gpudm

SWEEP = {
    "task": "cluster",
    "models": [{"gmm": {"n_components": {"sweep": {"from": 24, "to": 47}}, "max_iter": 40, "tol": 0}}],
    "metrics": ["davies_bouldin"],
}
SEARCH = {"task": "outliers", "models": ["lof"]}

_lasting = ExitStack()


@cache
def runner(n_workers: int) -> Callable[[dict[str, Any]], list[dict[str, float]]]:
    import dask.config

    from gpudm.experiment.distributed.local import local_cluster

    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    client, _ = _lasting.enter_context(local_cluster([{"GPUDM_THREADS": "1"}] * n_workers))
    atexit.register(_lasting.close)
    client.wait_for_workers(n_workers)
    keys = client.security
    tls = {
        "ca-file": keys.tls_ca_file,
        "client.cert": keys.tls_client_cert,
        "client.key": keys.tls_client_key,
    }

    def run(config: dict[str, Any]) -> list[dict[str, float]]:
        with dask.config.set({f"distributed.comm.tls.{name}": value for name, value in tls.items()}):
            result = gpudm.run(config, scheduler=client.scheduler.address)
        return [trial["metrics"] for trial in result["trials"]]

    return run


def contest(config: dict[str, Any], name: str) -> Contest:
    path = Path(_lasting.enter_context(tempfile.TemporaryDirectory()), "rows.npy")
    np.save(path, table(name))
    config = config | {"data": str(path), "device": "cpu"}
    return Contest(
        partial(runner(2), config), {"one worker": partial(runner(1), config)}, lambda a, b: a == b and all(a)
    )


def cases() -> Iterator[Case]:
    if find_spec("distributed"):
        yield Case("two workers, 24 mixtures, 60,000 x 16", partial(contest, SWEEP, "blobs 60000x16"), 1.7)
        yield Case("two workers, one LOF by rows, 120,000 x 32", partial(contest, SEARCH, "blobs 120000x32"))
