"""The kernel cache: what its key covers, and that nothing wrong with it costs more than a compile."""

import errno
import importlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from gpudm.kernels._numba import cache
from gpudm.kernels._numba.fingerprint import fingerprint

FILES = {
    "__init__": "",
    "settings": "SCALE = 2\nUNUSED = 0\n",
    "helpers": """
from typing import NamedTuple
from numba import types
from numba.extending import intrinsic
from gpudm.kernels._numba.jit import inline
from toy import settings

class Pair(NamedTuple):
    left: int
    right: int

@inline
def scaled(x, shift=0):
    return settings.SCALE * x + shift

def in_python():
    return "a"
""",
    "extension": """
from numba import types
from numba.extending import intrinsic

@intrinsic
def one(_):
    return types.int64(), lambda context, *_: context.get_constant(types.int64, 1)
""",
    "main": """
from gpudm.kernels._numba.jit import kernel
from toy.extension import one
from toy.helpers import scaled

@kernel
def total(pair):
    return scaled(pair.left) + one()
""",
}


class Toy:
    """A package with one kernel, imported afresh for each call."""

    def __init__(self, folder):
        self.folder = folder
        (folder / "toy").mkdir(parents=True)
        for name, text in FILES.items():
            (folder / "toy" / f"{name}.py").write_text(text)

    def edit(self, name, old, new):
        assert old in FILES[name]
        (self.folder / "toy" / f"{name}.py").write_text(FILES[name].replace(old, new))

    def call(self, left=10):
        """The kernel's answer, and whether it had to be compiled."""
        with pytest.MonkeyPatch.context() as patch:
            patch.syspath_prepend(self.folder)
            patch.setattr(sys, "dont_write_bytecode", True)
            try:
                total = importlib.import_module("toy.main").total
                answer = total(sys.modules["toy.helpers"].Pair(left=left, right=type(left)(0)))
            finally:
                for name in [name for name in sys.modules if name.partition(".")[0] == "toy"]:
                    del sys.modules[name]
        return answer, bool(total.stats.cache_misses)


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("GPUDM_CACHE", str(tmp_path / "cache"))
    cache._say_once.cache_clear()
    return tmp_path / "cache"


@pytest.fixture
def toy(tmp_path, root):
    return Toy(tmp_path / "installed")


@pytest.mark.parametrize(
    ("name", "old", "new", "expected"),
    [
        ("settings", "SCALE = 2", "SCALE = 3", (31, True)),
        ("helpers", "x + shift", "x + shift + 5", (26, True)),
        ("helpers", "shift=0", "shift=7", (28, True)),
        ("helpers", "left: int\n    right: int", "right: int\n    left: int", (21, True)),
        ("extension", "int64, 1)", "int64, 4)", (24, True)),
        ("settings", "UNUSED = 0", "UNUSED = 1", (21, False)),
        ("helpers", '"a"', '"b"', (21, False)),
        ("main", "@kernel", "# A comment.\n\n@kernel", (21, False)),
    ],
)
def test_the_key_covers_what_is_compiled_in_and_no_more(toy, name, old, new, expected):
    assert toy.call() == (21, True)
    toy.edit(name, old, new)
    assert toy.call() == expected


def test_captured_values_and_arrays_are_part_of_the_key():
    def adding(value):
        return lambda x: x + value

    keys = [fingerprint(adding(value)) for value in (1, 1.0, np.arange(9999), np.arange(9999)[::-1], 1)]
    assert len(set(keys)) == 4
    assert keys[0] == keys[-1]


def test_a_moved_read_only_cache_serves_another_process_and_install_path(toy, root, tmp_path):
    toy.call()
    moved, elsewhere = shutil.move(root, tmp_path / "image"), Toy(tmp_path / "elsewhere").folder
    before = sorted(moved.iterdir())
    moved.chmod(0o555)
    script = "from toy.main import total; from toy.helpers import Pair; "
    script += "print(total(Pair(10, 0)), len(total.stats.cache_hits))"
    settings = {"GPUDM_CACHE": str(moved), "PYTHONPATH": os.pathsep.join([str(elsewhere), *sys.path])}
    done = subprocess.run([sys.executable, "-c", script], env=os.environ | settings, capture_output=True)
    moved.chmod(0o755)
    assert (done.stdout.split(), done.stderr) == ([b"21", b"1"], b"")
    assert sorted(moved.iterdir()) == before


@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda stored: stored[:-9], lambda stored: stored[:999] + bytes(99) + stored[1098:]],
)
def test_a_damaged_entry_is_compiled_again_and_mended(toy, root, damage):
    toy.call()
    (entry,) = root.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [toy.call(), toy.call()] == [(21, True), (21, False)]


def test_one_entry_cannot_pass_for_another(toy, root):
    toy.call(10), toy.call(0.25)
    first, second = root.iterdir()
    stored = first.read_bytes()
    first.write_bytes(second.read_bytes()), second.write_bytes(stored)
    assert [toy.call(10), toy.call(0.25)] == [(21, True), (1.5, True)]


def test_reuse_is_promised_where_the_cache_can_be_written(toy, caplog):
    toy.call()
    assert "later runs reuse them" in caplog.text


def test_a_cache_that_cannot_be_written_promises_nothing(toy, root, caplog):
    root.touch()
    assert toy.call() == (21, True)
    assert "reuse" not in caplog.text
    assert caplog.text.count("Set GPUDM_CACHE") == 1


def test_a_disk_that_fills_up_leaves_no_part_of_an_entry(toy, root, caplog, monkeypatch):
    def fill(path, _):
        path.touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill)
    assert toy.call() == (21, True)
    assert "No space left" in caplog.text
    assert not list(root.iterdir())
