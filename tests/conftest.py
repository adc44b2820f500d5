import os
from pathlib import Path

import pytest

from tests.support.engines import INTERPRETER, ON_CUDA, REAL_ENGINES

if not ON_CUDA:
    os.environ["TRITON_INTERPRET"] = "1"  # read when Triton is imported


@pytest.fixture(params=REAL_ENGINES, ids=str)
def engine(request):
    """Each array library, with each body that is quick enough to run whole methods."""
    with request.param.running():
        yield request.param


@pytest.fixture(params=REAL_ENGINES if ON_CUDA else [*REAL_ENGINES, INTERPRETER], ids=str)
def kernel_engine(request):
    """As `engine`, and without a card also the Triton bodies in the interpreter."""
    with request.param.running():
        yield request.param


@pytest.fixture(autouse=True)
def _without_figures(request, monkeypatch):
    """Drawing would take most of a small run's time. The rest of its report is still made."""
    if "figures" not in request.keywords:
        monkeypatch.setattr("gpudm.report.page.svg_of", lambda _: "")


@pytest.fixture(scope="session")
def reference_data():
    folder = Path(os.environ.get("GPUDM_DATA", "unset"))
    if not (folder / "expected.json").is_file():
        pytest.skip("GPUDM_DATA does not name the folder of reference data")
    return folder.resolve()


def pytest_ignore_collect(collection_path):
    """A card's machine may lack what the other tests import."""
    if ON_CUDA and collection_path.match("test_*.py"):
        return "engine" not in collection_path.read_text(encoding="utf-8") or None
    return None


def pytest_collection_modifyitems(items):
    if ON_CUDA:
        items[:] = [item for item in items if {"engine", "kernel_engine"} & set(item.fixturenames)]
