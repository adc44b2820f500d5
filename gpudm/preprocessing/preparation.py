"""A run's steps, fitted and applied as one."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from gpudm.backend import Array

DEFAULT_STEPS = ("impute", "standardize")


@dataclass(eq=False)
class Preparation:
    """`nominal` lists the columns whose values are category codes."""

    steps: list[Any]
    nominal: Sequence[int] = ()
    notes: list[str] = field(default_factory=list)

    def fit_transform(self, features: Array) -> Array:
        for step in self.steps:
            features = step.fit_transform(features)
        return features

    def transform(self, features: Array) -> Array:
        for step in self.steps:
            features = step.transform(features)
        return features
