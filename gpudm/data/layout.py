"""The decisions taken on a training file, by which later files are read."""

from dataclasses import asdict, dataclass, field
from typing import Any, Self, cast

from gpudm.core.columns import Column, Kind
from gpudm.data.source import TEMPORAL_TYPES


@dataclass(frozen=True)
class Layout:
    feature_names: list[str]
    categories: dict[str, list[str]]  # the levels of the features that hold positions in them
    left_out: list[str]  # the file's other columns
    kinds: dict[str, str] = field(default_factory=dict)  # a feature's type, unless it is interval
    # How numbers or dates were written: `decimal`, `unit`, `order`, and whether the type `is_declared`.
    spellings: dict[str, dict[str, Any]] = field(default_factory=dict)
    constants: dict[str, str | float] = field(default_factory=dict)  # the columns that never varied

    def type_of(self, feature: str) -> str:
        return self.kinds.get(feature, "nominal" if feature in self.categories else "interval")

    def is_temporal(self, feature: str) -> bool:
        return self.kinds.get(feature) in TEMPORAL_TYPES

    @property
    def columns(self) -> list[Column]:
        return [
            Column(
                name,
                cast(Kind, "interval" if self.is_temporal(name) else self.type_of(name)),
                tuple(self.categories.get(name, ())),
            )
            for name in self.feature_names
        ]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        return cls(**saved)
