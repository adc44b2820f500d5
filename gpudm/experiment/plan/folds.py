"""A division of a table into folds, each with a preparation of its own."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from gpudm.backend import Array, Placement
from gpudm.backend.memory import budget, spill_if_large
from gpudm.backend.ops import gather
from gpudm.backend.progress import tracked
from gpudm.core.streaming import MappedRows
from gpudm.metrics.splits import Splits
from gpudm.preprocessing.preparation import Preparation, Prepared

# Prepared folds stay for the next models while they take no more than this share of the budget.
_KEPT_SHARE = 0.25

# Fits a stage's steps on raw rows and their labels.
Prepare: TypeAlias = Callable[[Array, Array], tuple[Preparation, Prepared]]


@dataclass(frozen=True)
class Fold:
    number: int
    where: str  # for messages
    train: Prepared  # on the device
    test: Array
    test_rows: Array


class Folds:
    def __init__(self, splits: Splits, labels: Array, is_inner: bool) -> None:
        self.splits, self._labels, self._is_inner = splits, labels, is_inner
        self.inner: Sequence[Folds] = []  # if nested, a division of each fold's training rows
        self.fewest_rows = len(labels)  # that any fit gets
        self.warnings: list[str] = []
        self._kept: list[Fold] = []

    def __len__(self) -> int:
        return len(self.splits)

    def where(self, number: int) -> str:
        inner = "inner " if self._is_inner else ""
        return f" in {inner}fold {number + 1} of {len(self)}" if len(self) > 1 else f" in the {inner}holdout"

    def prepared(self, prepare: Prepare, raw: Array, place: Placement, keep: bool) -> Iterator[Fold]:
        for number in tracked(range(len(self)), "inner fold" if self._is_inner else "fold"):
            fold = self._kept[number] if number < len(self._kept) else self.fold(number, prepare, raw, place)
            all_bytes = 8 * len(self) * raw.shape[0] * fold.test.shape[1]
            if keep and number == len(self._kept) and all_bytes <= _KEPT_SHARE * budget(place):
                self._kept.append(fold)
            yield fold
            del fold  # before the next one is made

    def fold(self, number: int, prepare: Prepare, raw: Array, place: Placement) -> Fold:
        """Every step is fitted on the fold's training rows alone."""
        train, test = map(spill_if_large, self.splits[number])
        preparation, training = prepare(_rows_at(raw, train, place), spill_if_large(self._labels[train]))
        held_out = preparation.transform(_rows_at(raw, test, place), is_copy=True)
        return Fold(number, self.where(number), training, held_out, test)

    def forget(self) -> None:
        self._kept.clear()


def _rows_at(raw: Array, rows: Array, place: Placement) -> Array:
    return raw.subset(rows) if isinstance(raw, MappedRows) else gather(raw, place.put(rows))
