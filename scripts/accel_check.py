"""Run scikit-learn's own tests, from the installed package, with acceleration forced on every input.

Arguments go to pytest. To run only some modules, start with their names: `accel_check.py lof svm -x`.
"""

import sys
from collections import Counter
from pathlib import Path

import pytest
import sklearn

from gpudm import accel

MODULES = {
    "k_means": "cluster",
    "gaussian_mixture": "mixture",
    "dbscan": "cluster",
    "hdbscan": "cluster",
    "neighbors": "neighbors",
    "lof": "neighbors",
    "iforest": "ensemble",
    "logistic": "linear_model",
    "svm": "svm",
    "unsupervised": "metrics/cluster",
}


def accelerated_calls() -> int:
    return sum(calls for route, (calls, _) in accel.summary().routes.items() if not route.reason)


class Tally:
    """Tests that reach a kernel are counted apart, since the others would pass anyway."""

    def __init__(self) -> None:
        self.counts: Counter[tuple[str, str, str]] = Counter()
        self._calls = 0

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call":
            before, self._calls = self._calls, accelerated_calls()
            where = "on gpudm" if self._calls > before else "on scikit-learn"
            self.counts[Path(report.fspath).stem, where, report.outcome] += 1


if __name__ == "__main__":
    root, tally = Path(sklearn.__file__).parent, Tally()
    chosen = [name for name in sys.argv[1:] if name in MODULES] or MODULES
    paths = [str(root / MODULES[name] / "tests" / f"test_{name}.py") for name in chosen]
    options = [word for word in sys.argv[1:] if word not in MODULES]
    accel.install(force=True)
    status = pytest.main([*paths, "-q", "-p", "no:cacheprovider", "--rootdir", str(root), *options], [tally])
    print(accel.summary())
    for key, count in sorted(tally.counts.items()):
        print(*key, count)
    sys.exit(status)
