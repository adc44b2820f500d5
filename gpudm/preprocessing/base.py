"""Steps that change each column on its own."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from gpudm.backend import Array, namespace
from gpudm.backend.memory import map_tiles
from gpudm.backend.ops import as_float64
from gpudm.core import Estimator, Rows
from gpudm.core.columns import Column


@dataclass(eq=False, repr=False, kw_only=True)
class ColumnStep(OneToOneFeatureMixin, TransformerMixin, Estimator, ABC):
    """Works in float64 and answers in the input's precision."""

    task = "prepare"
    keeps_codes: ClassVar[bool] = False  # it turns codes into codes; other steps pass nominal columns by

    @abstractmethod
    def _learn(self, rows: Rows) -> dict[str, Array]:
        """The fitted attributes by name, each with one entry for each column."""

    @abstractmethod
    def _change(self, tile: Array, *learnt: Array) -> Array:
        """Transform a float64 tile, given the fitted attributes in their order."""

    def fit(self, X: Any, y: Any = None) -> Self:
        with self._fitting(X) as job:
            learnt = self._learn(job.rows)
            self._learnt_names = list(learnt)
            for name, values in learnt.items():
                setattr(self, name, job.answer(values))
        return self

    def transform(self, X: Any) -> Array:
        with self._applying(X) as job:
            learnt = [job.rows.place.put(getattr(self, name)) for name in self._learnt_names]

            nominal = [column.is_nominal and not self.keeps_codes for column in getattr(self, "columns_", ())]
            passed = job.rows.place.put(np.array(nominal)) if any(nominal) else None

            def of_tile(tile: Array) -> Array:
                xp = namespace(tile)
                changed = xp.astype(self._change(as_float64(tile), *learnt), tile.dtype, copy=False)
                return changed if passed is None else xp.where(passed, tile, changed)

            return job.answer(job.rows.collect(lambda _, block: map_tiles(of_tile, block)))

    def columns_out(self) -> list[Column]:
        return [one if one.is_nominal else Column(one.name) for one in self.columns_]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
