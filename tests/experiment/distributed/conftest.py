from pathlib import Path

import pytest

from gpudm.core.registry import METHODS
from gpudm.core.saved_fields import SAVED_CLASSES
from tests.experiment.distributed import preload

pytest.importorskip("distributed")


@pytest.fixture(scope="package")
def running():
    """Two one-thread workers, started as `--workers 2` starts them."""
    from gpudm.experiment.distributed.cluster import DaskCluster
    from gpudm.experiment.distributed.local import local_cluster

    own = {
        "GPUDM_THREADS": "1",
        "DASK_DISTRIBUTED__WORKER__PRELOAD": "['tests.experiment.distributed.preload']",
    }
    with local_cluster([own, own]) as started:
        yield DaskCluster(*started)


@pytest.fixture
def cluster(running, monkeypatch):
    """The shared cluster, which `workers=2` now stands for."""
    from contextlib import nullcontext

    running.local.restart_dead()
    running.client.wait_for_workers(2, timeout=120)
    started = running.client, running.local
    monkeypatch.setattr("gpudm.experiment.distributed.cluster.local_cluster", lambda _: nullcontext(started))
    for name, method in preload.OFFERED.items():
        monkeypatch.setitem(METHODS, name, method)
    monkeypatch.setitem(SAVED_CLASSES, "witness", preload.Witness)
    return running


@pytest.fixture
def address(cluster):
    """For `scheduler=`, with the certificates set as a user of TLS sets them."""
    import dask.config

    security = cluster.client.security
    tls = {
        "ca-file": security.tls_ca_file,
        "client.cert": security.tls_client_cert,
        "client.key": security.tls_client_key,
    }
    with dask.config.set({f"distributed.comm.tls.{key}": value for key, value in tls.items()}):
        yield cluster.address


@pytest.fixture
def log(tmp_path):
    (folder := Path(tmp_path, "log")).mkdir()
    return folder
