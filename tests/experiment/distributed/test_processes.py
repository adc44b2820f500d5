"""What Dask's processes leave behind, and what they serve. All of them listen on loopback."""

import contextlib
import http.client
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

HOLD_A_CLUSTER = """
import time
from gpudm.experiment.distributed.local import local_cluster
with local_cluster([{}]) as (client, _):
    client.wait_for_workers(1, timeout=120)
    client.submit(time.sleep, 600).add_done_callback(print)
    print(flush=True)
    time.sleep(600)
"""


def eventually(condition):
    for _ in range(1200):
        if found := condition():
            return found
        time.sleep(0.1)
    raise AssertionError("It never came about.")


def has_ended(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def test_local_workers_end_with_a_terminated_run_and_leave_no_key(tmp_path):
    settings = os.environ | {"TMPDIR": str(tmp_path), "PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen(
        [sys.executable, "-c", HOLD_A_CLUSTER], env=settings, stdout=subprocess.PIPE
    ) as run:
        try:
            run.stdout.readline()
            workers = psutil.Process(run.pid).children()
            files = [path for path in tmp_path.rglob("*") if path.is_file()]
        finally:
            run.terminate()
    assert workers
    eventually(lambda: all(map(has_ended, workers)))
    assert files and not any(b"PRIVATE KEY" in path.read_bytes() for path in files if path.exists())
    assert not list(tmp_path.glob("gpudm-*"))


@pytest.mark.skipif(sys.platform != "linux", reason="The recipe is for bash.")
def test_the_documented_cluster_serves_nothing_in_plain_text(tmp_path):
    from distributed import Client, Security

    page = (Path(__file__).parents[3] / "docs" / "dask.md").read_text()
    recipe = next(
        block for block in re.findall(r"```sh\n(.*?)```", page, re.DOTALL) if "dask worker" in block
    )
    security = Security.temporary()
    (tmp_path / "ca.pem").write_text(security.tls_ca_file)
    (tmp_path / "cert-and-key.pem").write_text(security.tls_worker_cert + security.tls_worker_key)
    own = "--host 127.0.0.1 --scheduler-file address.json"
    recipe = recipe.replace("dask scheduler", f"dask scheduler {own} --port 0")
    recipe = recipe.replace("tls://head:8786", f"{own} --protocol tls")
    recipe = re.sub(r"(?m) +#.*$", " &", recipe) + "wait"
    settings = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    shell = subprocess.Popen(["bash", "-c", recipe], cwd=tmp_path, env=settings, start_new_session=True)
    try:
        with Client(scheduler_file=tmp_path / "address.json", security=security, timeout=120) as client:
            client.wait_for_workers(1, timeout=120)
            ((address, worker),) = client.scheduler_info()["workers"].items()
            secured = {
                int(one.rpartition(":")[2]) for one in (client.scheduler.address, address, worker["nanny"])
            }
            assert worker["nanny"].startswith("tls://")
        others = [
            one.laddr
            for process in psutil.Process(shell.pid).children(recursive=True)
            for one in process.net_connections()
            if one.status == psutil.CONN_LISTEN and one.laddr.port not in secured
        ]
        assert [host for host, _ in others] == ["127.0.0.1"] * 2
        for host, port in others:
            with contextlib.closing(http.client.HTTPConnection(host, port)) as connection:
                connection.request("GET", "/sitemap.json")
                assert connection.getresponse().read() == b'{"paths": ["/sitemap.json"]}'
    finally:
        os.killpg(shell.pid, signal.SIGKILL)
        shell.wait()
