"""The decisions taken on a training file, by which later files are read."""

from dataclasses import asdict, dataclass, field, replace
from itertools import accumulate, pairwise, starmap
from typing import Any, Self, cast

from gpudm.core.columns import Column, Kind, vector_columns
from gpudm.data.source import TEMPORAL_TYPES


@dataclass(frozen=True)
class Layout:
    feature_names: list[str]  # the file's columns, so a vector has one name
    categories: dict[str, list[str]]  # the levels of the features that hold positions in them
    left_out: list[str]  # the file's other columns
    kinds: dict[str, str] = field(default_factory=dict)  # a feature's type, unless it is interval
    # How numbers or dates were written: `decimal`, `unit`, `order`, and whether the type `is_declared`.
    spellings: dict[str, dict[str, Any]] = field(default_factory=dict)
    constants: dict[str, str | float] = field(default_factory=dict)  # the columns that never varied
    vectors: dict[str, int] = field(default_factory=dict)  # the length of each

    def type_of(self, feature: str) -> str:
        return self.kinds.get(feature, "nominal" if feature in self.categories else "interval")

    def is_temporal(self, feature: str) -> bool:
        return self.kinds.get(feature) in TEMPORAL_TYPES

    @property
    def columns(self) -> list[Column]:
        return [column for name in self.feature_names for column in self._columns_of(name)]

    def _columns_of(self, name: str) -> list[Column]:
        if name in self.vectors:
            return vector_columns(name, self.vectors[name])
        kind = cast(Kind, "interval" if self.is_temporal(name) else self.type_of(name))
        return [Column(name, kind, tuple(self.categories.get(name, ())))]

    @property
    def spans(self) -> dict[str, slice]:
        """Where each of the file's columns lies among the features."""
        edges = accumulate((self.vectors.get(name, 1) for name in self.feature_names), initial=0)
        return dict(zip(self.feature_names, starmap(slice, pairwise(edges)), strict=True))

    @property
    def without_vectors(self) -> Self:
        names = [name for name in self.feature_names if name not in self.vectors]
        return replace(self, feature_names=names, vectors={})

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        return cls(**saved)
