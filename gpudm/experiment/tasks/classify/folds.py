"""Measuring a classifier on rows that neither it nor its preparation has seen."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from gpudm.backend import Array, Placement
from gpudm.backend.memory import budget, set_aside, zeros
from gpudm.backend.ops import gather
from gpudm.core.streaming import MappedRows
from gpudm.errors import InputError
from gpudm.experiment.config.resolve import Validation
from gpudm.experiment.measures import Values, mean_and_spread
from gpudm.experiment.plan.tables import Table
from gpudm.experiment.tasks.classify.classes import MOST_IN_MATRIX, Classes, Guesses
from gpudm.metrics.splits import PROTOCOLS, Splits
from gpudm.preprocessing.preparation import Preparation, Prepared

# Prepared folds stay for the next models while they take no more than this share of the budget.
_KEPT_SHARE = 0.25


# Fits a stage's steps on raw rows and their labels.
Prepare: TypeAlias = Callable[[Array, Array], tuple[Preparation, Prepared]]


@dataclass(frozen=True)
class Fold:
    where: str  # for messages
    train: Prepared  # on the device
    test: Array
    truth: Array
    test_rows: Array


class HeldOut:
    """Each row's answers from the first fold that did not train on it."""

    def __init__(self, n_rows: int) -> None:
        self._predictions = set_aside(np.full(n_rows, -1, np.int32))
        self._scores: Array | None = None

    def add(self, rows: Array, guesses: Guesses) -> None:
        new = self._predictions[rows] < 0
        self._predictions[rows[new]] = guesses.predictions[new]
        if guesses.scores is not None and guesses.scores.shape[1] <= MOST_IN_MATRIX:
            if self._scores is None:
                self._scores = zeros((len(self._predictions), guesses.scores.shape[1]))
            self._scores[rows[new]] = guesses.scores[new]

    def outputs(self) -> dict[str, Array]:
        rows = np.flatnonzero(self._predictions >= 0)
        kept = {"held_out_predictions": self._predictions, "held_out_scores": self._scores}
        if len(rows) < len(self._predictions):
            kept = {name: None if one is None else one[rows] for name, one in kept.items()}
        return {"held_out_rows": set_aside(rows)} | {
            name: one for name, one in kept.items() if one is not None
        }


def _rows_at(raw: Array, rows: Array, place: Placement) -> Array:
    return raw.subset(rows) if isinstance(raw, MappedRows) else gather(raw, place.put(rows))


def _splits(
    table: Table, classes: Classes, validation: Validation, seed: int, within: Array | None
) -> Splits:
    vectors = classes.labels, table.dataset.groups, table.dataset.times
    labels, group, time = (one if one is None or within is None else one[within] for one in vectors)
    splits: Splits = PROTOCOLS[validation.method](
        labels, group=group, time=time, random_state=seed, **validation.params
    )
    if within is None:
        return splits
    return Splits(len(splits), lambda number: (within[splits[number][0]], within[splits[number][1]]))


class Folds:
    """One division of a table. Making it refuses a fold that cannot be trained, and measures the baseline."""

    def __init__(
        self, table: Table, classes: Classes, validation: Validation, seed: int, within: Array | None = None
    ) -> None:
        """`within` limits it to these rows."""
        self.classes, self._is_inner = classes, within is not None
        self._splits = _splits(table, classes, validation, seed, within)
        self._kept: list[Fold] = []
        self.fewest_rows = len(classes.codes)
        self.warnings: list[str] = []
        present = (overall := classes.counts()) > 0
        lacking = {side: np.zeros((len(self), len(present)), bool) for side in ("train", "test")}
        self.baseline: list[Values | Guesses] = []
        for number in range(len(self)):
            train, test = map(set_aside, self._splits[number])
            self.fewest_rows = min(self.fewest_rows, len(train))
            counts = {"train": classes.counts(train), "test": classes.counts(test)}
            for side, own in counts.items():
                lacking[side][number] = present & (own == 0)
            if len(left := np.flatnonzero(present & ~lacking["train"][number])) < 2:
                raise InputError(
                    f"The training rows{self._where(number)} hold only the class {classes.name(left[0])}, "
                    f"and none of {classes.name(lacking['train'][number].argmax())}. "
                    "Add rows of that class, or split another way."
                )
            # Leaving one row out would tip equal classes against it every time.
            known = overall if self._splits.pooled else counts["train"]
            self.baseline.append(self.outcome(classes.guess_majority(known, classes.at(test))))
        plain = validation._replace(nested=False)
        self.inner = (
            [Folds(table, classes, plain, seed, train) for train, _ in self._splits]
            if validation.nested
            else []
        )
        self.fewest_rows = min([self.fewest_rows, *(inner.fewest_rows for inner in self.inner)])
        self._warn_of(lacking["train"], "training rows", "it cannot be predicted there")
        if not self._splits.pooled:
            self._warn_of(lacking["test"], "test rows", "it is not measured there")

    def __len__(self) -> int:
        return len(self._splits)

    def _where(self, number: int) -> str:
        inner = "inner " if self._is_inner else ""
        return f" in {inner}fold {number + 1} of {len(self)}" if len(self) > 1 else f" in the {inner}holdout"

    def _warn_of(self, lacking: Array, side: str, effect: str) -> None:
        for code in np.flatnonzero(lacking.any(axis=0)).tolist():
            first, *others = np.flatnonzero(lacking[:, code]).tolist()
            where = self._where(first) + (f" and {len(others)} more" if others else "")
            self.warnings.append(f"The class {self.classes.name(code)} has no {side}{where}, so {effect}.")

    def prepared(self, prepare: Prepare, raw: Array, place: Placement, keep: bool) -> Iterator[Fold]:
        """Every step is fitted on the fold's training rows alone."""
        yield from list(self._kept)
        for number in range(len(self._kept), len(self)):
            fold = self._fold(number, prepare, raw, place)
            all_bytes = 8 * len(self) * raw.shape[0] * fold.test.shape[1]
            if keep and number == len(self._kept) and all_bytes <= _KEPT_SHARE * budget(place):
                self._kept.append(fold)
            yield fold
            del fold  # before the next one is made

    def named(self, where: str, prepare: Prepare, raw: Array, place: Placement) -> Fold:
        number = next(number for number in range(len(self)) if self._where(number) == where)
        return self._fold(number, prepare, raw, place)

    def _fold(self, number: int, prepare: Prepare, raw: Array, place: Placement) -> Fold:
        train, test = map(set_aside, self._splits[number])
        preparation, training = prepare(_rows_at(raw, train, place), set_aside(self.classes.labels[train]))
        held_out = preparation.transform(_rows_at(raw, test, place))
        return Fold(self._where(number), training, held_out, self.classes.at(test), test)

    def forget(self) -> None:
        self._kept.clear()

    def outcome(self, guesses: Guesses, where: str = "") -> Values | Guesses:
        """What to keep of one fold, for `summary`."""
        return guesses if self._splits.pooled else self.classes.measure(guesses, where)

    def summary(self, outcomes: Sequence[Any]) -> dict[str, Any]:
        if self._splits.pooled:
            parts = zip(*outcomes, strict=True)
            truth, predictions, scores = (None if part[0] is None else np.concatenate(part) for part in parts)
            return mean_and_spread([self.classes.measure(Guesses(truth, predictions, scores))])
        by_fold = {name: [values[name] for values in outcomes] for name in outcomes[0]}
        return mean_and_spread(outcomes) | {"metrics_by_fold": by_fold}
