"""Methods small enough to check by eye, which log their work and fail on request."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from gpudm.backend import HOST
from gpudm.backend.memory import budget
from gpudm.classify.base import Classifier
from gpudm.core import Estimator
from gpudm.core.sharing import Need, shared
from gpudm.errors import InputError
from gpudm.outlier.base import Detector

CALLS = []


@dataclass(eq=False, repr=False, kw_only=True)
class NearestMean(Classifier):
    size: int = 0
    class_weight: dict[str, float] | None = None
    fail_at_rows: int | None = None

    def needs(self):
        return [Need("toy work", size=self.size)] if self.size else []

    def _fit(self, rows, target):
        if rows.shape[0] == self.fail_at_rows:
            raise ZeroDivisionError("on request")
        for need in self.needs():
            shared(need, rows, lambda size: CALLS.append(("shared", size)))
        table = rows.whole()
        CALLS.append(("fit", table))
        self.means_ = np.stack([table[target.codes == code].mean(axis=0) for code in range(target.n_classes)])

    def _class_scores(self, rows):
        return -((rows.whole()[:, None, :] - self.means_) ** 2).sum(axis=2)

    def decision_function(self, X):
        with self._applying(X) as job:
            scores = self._class_scores(job.rows)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores


@dataclass(eq=False, repr=False, kw_only=True)
class Moody(Detector):
    mood: Literal["fine", "crash", "refuse", "interrupt", "greedy", "hopeless"] = "fine"
    size: int = 1

    def memory_needed(self, n_rows, n_features):
        return self.size

    def _fit_scores(self, rows):
        CALLS.append((self.mood, self.size))
        if self.mood == "hopeless" or (self.mood == "greedy" and budget(HOST) > 10**8):
            raise RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB")
        errors = {"crash": ZeroDivisionError, "refuse": InputError, "interrupt": KeyboardInterrupt}
        if self.mood in errors:
            raise errors[self.mood]("on request")
        return self._new_scores(rows)

    def _new_scores(self, rows):
        return np.abs(rows.whole()[:, 0]).astype(float)


@dataclass(eq=False, repr=False, kw_only=True)
class Halves(Estimator):
    task = "cluster"

    cost: float = 0.0

    def fit(self, X, y=None):
        self.labels_ = (X[:, 0] > np.median(X[:, 0])).astype(int)
        return self

    def bic(self, X):
        return self.cost + len(X)


BY_NAME = {"nearest_mean": NearestMean, "moody": Moody, "halves": Halves}


def write_table(path="table.csv", n=120, seed=0, classes=("no", "yes"), **more):
    """Three features that lean with `label`."""
    rng = np.random.default_rng(seed)
    codes = rng.choice(len(classes), n, p=np.arange(len(classes), 0, -1) / sum(range(len(classes) + 1)))
    frame = pd.DataFrame(rng.normal(size=(n, 3)) + codes[:, None], columns=["a", "b", "c"])
    frame = frame.assign(**{"label": np.array(classes)[codes]} | more)
    frame.to_csv(path, index=False)
    return pd.read_csv(path)
