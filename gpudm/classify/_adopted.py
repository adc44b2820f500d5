"""Classifiers that another library fits, from a table on the host."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from gpudm.backend import Array, to_host
from gpudm.classify.base import Classifier
from gpudm.core import Rows, Seed, host_generator
from gpudm.core.inputs import refuse_infinity


def small_seed(seed: Seed) -> int:
    """A seed that other libraries take. One that already is, stays, so that it gives their result."""
    return seed if isinstance(seed, int) and seed < 2**31 else int(host_generator(seed).integers(2**31))


@dataclass(eq=False, repr=False, kw_only=True)
class AdoptedClassifier(Classifier, ABC):
    random_state: Seed = None

    @abstractmethod
    def _probabilities(self, table: Array) -> Array:
        """(n, n_classes) float64, for a table on the host."""

    def _class_scores(self, rows: Rows) -> Array:
        return refuse_infinity(rows).collect(lambda _, b: rows.place.put(self._probabilities(to_host(b))))

    def predict_proba(self, X: Any) -> Array:
        with self._applying(X) as job:
            return job.answer(self._class_scores(job.rows))
