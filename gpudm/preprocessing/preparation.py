"""A run's steps, fitted and applied as one."""

from dataclasses import dataclass, field
from typing import Any

from gpudm.backend import Array
from gpudm.core.columns import Column, numbered
from gpudm.errors import InputError
from gpudm.preprocessing.one_hot import OneHotEncoder

DEFAULT_STEPS = ("impute", "one_hot", "standardize")


@dataclass(eq=False)
class Preparation:
    """`columns` describe the table that goes in, and once fitted the one that comes out."""

    steps: list[Any]
    columns: list[Column] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def fit_transform(self, features: Array) -> Array:
        columns, fitted = self.columns or numbered(features.shape[1]), []
        for step in self.steps:
            if isinstance(step, OneHotEncoder):
                nominal = (at for at, column in enumerate(columns) if column.is_nominal)
                step.columns = sorted({*nominal, *(step.columns or ())})
                if not step.columns:
                    continue
            features = step.with_columns(columns).fit_transform(features)
            columns = _one_hot_columns(step) if isinstance(step, OneHotEncoder) else step.columns_out()
            fitted.append(step)
            if isinstance(step, OneHotEncoder):
                width = sum(map(len, step.categories_))
                self.notes.append(f"one_hot made {width} column(s) of 0 and 1 from {len(step.categories_)}.")
        self.steps, self.columns = fitted, columns
        return features

    def transform(self, features: Array) -> Array:
        for step in self.steps:
            features = step.transform(features)
        return features

    def require_numbers(self) -> None:
        for column in self.columns:
            if column.is_nominal:
                raise InputError(
                    f"Column '{column.name}' holds categories. Add `one_hot` under `prepare`, "
                    "or put it in data.drop."
                )


def _one_hot_columns(step: OneHotEncoder) -> list[Column]:
    encoded = dict(zip(step.columns or (), step.categories_, strict=True))

    def spelt(column: Column, code: float) -> str:
        return f"{code:g}" if not column.levels else column.levels[int(code)] if code >= 0 else "(other)"

    return [
        made
        for at, column in enumerate(step.columns_)
        for made in (
            [Column(f"{column.name}={spelt(column, code)}", "asymmetric_binary") for code in encoded[at]]
            if at in encoded
            else [column]
        )
    ]
