"""Run cases in a child process, under a cap on memory and time."""

import contextlib
import faulthandler
import io
import multiprocessing
import random
import resource
import tempfile
import traceback
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

from numba.core import event

from gpudm.report import page
from tests.fuzz import samples
from tests.fuzz.targets import TARGETS

MOST_BYTES = 3 << 30
MOST_SECONDS = 20


def _start_clock():
    faulthandler.dump_traceback_later(MOST_SECONDS, exit=True, file=2)  # it also ends a loop in C


class _CompilingIsFree(event.Listener):
    def on_start(self, _):
        faulthandler.cancel_dump_traceback_later()

    def on_end(self, _):
        _start_clock()


def _set_caps():
    event.register("numba:compiler_lock", _CompilingIsFree())
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    faulthandler.enable()
    page.svg_of = lambda _: ""  # drawing would take most of the time


def _fault_of(name, seed, parent):
    _start_clock()
    shown = io.TextIOWrapper(io.BytesIO(), "utf-8", "backslashreplace")
    with tempfile.TemporaryDirectory(dir=parent) as folder, contextlib.chdir(folder):
        Path("t.csv").write_bytes(samples.files()["t.csv"])
        try:
            with contextlib.redirect_stdout(shown), contextlib.redirect_stderr(shown):
                TARGETS[name](random.Random(f"{name} {seed}"))
        except BaseException:  # a panic in Rust is no Exception
            shown.seek(0)
            return f"{shown.read(2000)}\n{traceback.format_exc()}"
        finally:
            faulthandler.cancel_dump_traceback_later()
    return None


def faults(cases):
    """Each (target, seed) that ends in neither a result nor a refusal, with its input and traceback."""
    waiting, context = iter(cases), multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as parent:
        while True:
            with ProcessPoolExecutor(1, context, _set_caps) as child:
                try:
                    for case in waiting:
                        if fault := child.submit(_fault_of, *case, parent).result():
                            yield case, fault
                    return
                except BrokenProcessPool:
                    yield case, f"The process crashed, or took over {MOST_SECONDS} s. Its stack is on stderr."
