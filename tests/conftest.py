import os
from contextlib import nullcontext
from pathlib import Path

import pytest

from gpudm.backend import Placement
from gpudm.backend.devices import count_gpus
from tests.support.engines import INTERPRETER, ON_CUDA, REAL_ENGINES, SMALL, STAND_INS, runs_on_a_card

if not ON_CUDA:
    os.environ["TRITON_INTERPRET"] = "1"  # read when Triton is imported

# What --quick leaves out: these start processes, compile for cards, or read large files.
SLOW_PATHS = [
    "distributed",
    "fuzz",
    "test_*on_a_card.py",
    "test_cache.py",
    "test_gpu_check.py",
    "test_guides.py",
    "test_other_processors.py",
    "test_peak_memory.py",
    "test_self_check.py",
    "test_stale_results.py",
    "test_starting.py",
    "test_triton_compiles.py",
    "test_warm_up.py",
]
SLOW_FIXTURES = {"card", "reference_data"}


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="one case of each test that is not slow")
    parser.addoption("--stand-ins", action="store_true", help="run every `engine` test on the stand-ins too")


def pytest_configure(config):
    config.addinivalue_line(
        "markers", "stand_ins: `engine` includes the stand-ins for PyTorch and CuPy on a card"
    )
    config.addinivalue_line("markers", "small_bodies: the engines include the bodies for small NumPy tables")


def pytest_generate_tests(metafunc):
    small = [SMALL] if metafunc.definition.get_closest_marker("small_bodies") and not ON_CUDA else []
    if "engine" in metafunc.fixturenames:
        is_asked = metafunc.definition.get_closest_marker("stand_ins") or metafunc.config.option.stand_ins
        engines = REAL_ENGINES + (STAND_INS if is_asked and not ON_CUDA else [])
        metafunc.parametrize("engine", engines + small, ids=str, indirect=True)
    if "kernel_engine" in metafunc.fixturenames:
        engines = REAL_ENGINES if ON_CUDA else [*REAL_ENGINES, INTERPRETER]
        metafunc.parametrize("kernel_engine", engines + small, ids=str, indirect=True)


@pytest.fixture
def engine(request):
    """Each array library, with each body that is quick enough to run whole methods."""
    with request.param.running():
        yield request.param


@pytest.fixture(params=["torch", "cupy"])
def card(request, monkeypatch):
    """A library's placement on the real card or else its stand-in, where gpudm picks the bodies itself."""
    from tests.support.stand_ins import standing_in

    if ON_CUDA and (reason := count_gpus(request.param)[1]):
        pytest.skip(reason)
    with nullcontext() if ON_CUDA else standing_in("numba"):
        yield Placement(request.param, "cuda:0")
        monkeypatch.undo()  # undone later, a patch over a stand-in would put the stand-in back


@pytest.fixture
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


def pytest_ignore_collect(collection_path, config):
    if config.option.quick and any(map(collection_path.match, SLOW_PATHS)):
        return True
    if ON_CUDA and collection_path.match("test_*.py"):  # a card's machine may lack what the others import
        return not runs_on_a_card(collection_path) or None
    return None


def quick_cases(items):
    """The first case of each test, on each of NumPy's bodies."""
    chosen = {}
    for item in items:
        params = item.callspec.params if hasattr(item, "callspec") else {}
        engine = params.get("engine") or params.get("kernel_engine")
        is_slow = item.get_closest_marker("slow") or SLOW_FIXTURES & set(item.fixturenames)
        if not is_slow and (engine is None or engine.place.backend == "numpy"):
            chosen.setdefault((item.path, item.originalname, engine), item)
    return list(chosen.values())


def pytest_collection_modifyitems(items, config):
    if config.option.quick:
        items[:] = quick_cases(items)
    if ON_CUDA:
        items[:] = [item for item in items if {"engine", "kernel_engine", "card"} & set(item.fixturenames)]
