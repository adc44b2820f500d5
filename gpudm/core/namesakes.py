"""What to say of an argument that our class lacks, and scikit-learn's of the same name may have."""

import inspect
from collections.abc import Iterable
from functools import cache

from gpudm.errors import InputTypeError, suggest

_OTHER_NAMES = {"LOF": "LocalOutlierFactor", "KNNDistance": "NearestNeighbors", "KDE": "KernelDensity"}


@cache
def _arguments(kind: type) -> dict[str, inspect.Parameter]:
    return dict(list(inspect.signature(kind.__init__).parameters.items())[1:])  # type: ignore[misc]


def refuse_unknown_arguments(kind: type, given: Iterable[str]) -> None:
    known = _arguments(kind)
    unknown = next((name for name in given if name not in known), None)
    if unknown is None or any(one.kind is one.VAR_KEYWORD for one in known.values()):
        return
    from sklearn.utils import all_estimators

    hint = suggest(unknown, known)
    namesake = dict(all_estimators()).get(_OTHER_NAMES.get(kind.__name__, kind.__name__))
    if namesake and unknown in _arguments(namesake):
        hint = (
            f"scikit-learn's {namesake.__name__} has: leave it out, or use that class, and run your script "
            "with `python -m gpudm.accel` to put what it can on gpudm's kernels."
        )
    raise InputTypeError(f"{kind.__name__} has no parameter '{unknown}'. {hint}")
