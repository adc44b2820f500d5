"""A Dask worker that ends with its parent, however that ends. It is run by path, with a pipe as input."""

import os
import runpy
import shutil
import sys
import threading


def _end_with_parent(folder: str) -> None:
    os.read(0, 1)  # nothing is ever sent: it returns when the system closes the parent's end
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)


if __name__ == "__main__":
    folder = sys.argv[sys.argv.index("--local-directory") + 1]
    threading.Thread(target=_end_with_parent, args=(folder,), daemon=True).start()
    runpy.run_module("distributed.cli.dask_worker", run_name="__main__", alter_sys=True)
