"""Unchanged scikit-learn code, on gpudm's kernels.

Run `python -m gpudm.accel script.py`, or `%load_ext gpudm.accel` in a notebook, or call `install`.
"""

from gpudm.accel import _patching
from gpudm.accel._calls import Settings
from gpudm.accel._summary import Route, Summary
from gpudm.backend.devices import choose_placement

__all__ = ["Summary", "install", "summary", "uninstall"]


def install(*, device: str = "auto", force: bool = False) -> None:
    """Accelerate scikit-learn from now on, in classes and models that exist already too.

    Parameters
    ----------
    device : str, default='auto'
        'cpu', 'cuda', 'cuda:N', or 'auto' for a GPU where the work repays starting one.
    force : bool, default=False
        Also take inputs so small that scikit-learn is faster.
    """
    if device != "auto":
        choose_placement(device, "auto")  # refuse a missing device now
    session = _patching.Session(Settings(device, force), Summary())
    for step in _patching.patch_scikit_learn():
        session.summary.add(Route(step, "scikit-learn", "this version of scikit-learn differs"), 0, 0.0)
    _patching.installed[:] = [session]


def uninstall() -> None:
    """Leave everything to scikit-learn again."""
    _patching.installed.clear()


def summary() -> Summary:
    """What ran where since `install`, and why. It includes the worker processes of `n_jobs`."""
    session = _patching.current_session()
    return Summary(dict(session.summary.routes) if session else {})


def load_ipython_extension(shell: object) -> None:
    install()


def unload_ipython_extension(shell: object) -> None:
    uninstall()
