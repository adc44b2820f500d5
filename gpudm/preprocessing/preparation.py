"""A run's steps, fitted and applied as one."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from gpudm.backend import Array
from gpudm.errors import InputError
from gpudm.preprocessing.one_hot import OneHotEncoder

DEFAULT_STEPS = ("impute", "one_hot", "standardize")


@dataclass(eq=False)
class Preparation:
    """`nominal` names, by position, the columns whose values are category codes."""

    steps: list[Any]
    nominal: Mapping[int, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def fit_transform(self, features: Array) -> Array:
        coded, fitted = dict(self.nominal), []
        for step in self.steps:
            if isinstance(step, OneHotEncoder):
                step.columns, coded = sorted({*coded, *(step.columns or ())}), {}
                if not step.columns:
                    continue
            features = step.fit_transform(features)
            fitted.append(step)
            if isinstance(step, OneHotEncoder):
                width = sum(map(len, step.categories_))
                self.notes.append(f"one_hot made {width} column(s) of 0 and 1 from {len(step.categories_)}.")
        for name in coded.values():
            raise InputError(
                f"Column '{name}' holds categories. Add `one_hot` under `prepare`, or put it in data.drop."
            )
        self.steps = fitted
        return features

    def transform(self, features: Array) -> Array:
        for step in self.steps:
            features = step.transform(features)
        return features
