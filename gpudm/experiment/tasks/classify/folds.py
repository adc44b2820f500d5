"""Cross-validation folds for a classifier, each with its own preparation."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from gpudm.backend import Array
from gpudm.backend.memory import spill_if_large, zeros
from gpudm.core.labels import encode
from gpudm.errors import InputError
from gpudm.experiment.config.resolve import Validation
from gpudm.experiment.measures import Values, mean_and_spread
from gpudm.experiment.plan.folds import Folds
from gpudm.experiment.plan.tables import LoadedTable
from gpudm.experiment.tasks.classify.classes import MOST_IN_MATRIX, Classes, Predictions
from gpudm.metrics.splits import PROTOCOLS, Splits, keeping_together

_TUNING_PARTS = 5
_MOST_NAMED_CLASSES = 3


class HeldOut:
    """Each row's answers from the first fold that did not train on it."""

    def __init__(self, n_rows: int) -> None:
        self._predictions = spill_if_large(np.full(n_rows, -1, np.int32))
        self._scores: Array | None = None

    def add(self, rows: Array, predicted: Predictions) -> None:
        new = self._predictions[rows] < 0
        self._predictions[rows[new]] = predicted.predictions[new]
        if predicted.scores is not None and predicted.scores.shape[1] <= MOST_IN_MATRIX:
            if self._scores is None:
                self._scores = zeros((len(self._predictions), predicted.scores.shape[1]))
            self._scores[rows[new]] = predicted.scores[new]

    def outputs(self) -> dict[str, Array]:
        rows = np.flatnonzero(self._predictions >= 0)
        kept = {"held_out_predictions": self._predictions, "held_out_scores": self._scores}
        if len(rows) < len(self._predictions):
            kept = {name: None if one is None else one[rows] for name, one in kept.items()}
        return {"held_out_rows": spill_if_large(rows)} | {
            name: one for name, one in kept.items() if one is not None
        }


def _splits(
    table: LoadedTable,
    classes: Classes,
    validation: Validation,
    seed: int,
    duplicate_ids: Array | None,
    within: Array | None,
) -> Splits:
    vectors = classes.labels, table.dataset.groups, table.dataset.times, duplicate_ids
    labels, group, time, duplicate_ids = (
        one if one is None or within is None else one[within] for one in vectors
    )
    protocol = partial(PROTOCOLS[validation.method], random_state=seed, **validation.params)
    if duplicate_ids is not None and group is None and time is None:
        splits = keeping_together(duplicate_ids, protocol, labels)
    else:
        splits = protocol(labels, group=group, time=time)
    if within is None:
        return splits
    return Splits(len(splits), lambda number: (within[splits[number][0]], within[splits[number][1]]))


class ClassFolds(Folds):
    """One division of a table. Making it refuses a fold that cannot be trained, and measures the baseline."""

    def __init__(
        self,
        table: LoadedTable,
        classes: Classes,
        validation: Validation,
        seed: int,
        duplicate_ids: Array | None,
        within: Array | None = None,
    ) -> None:
        """Rows with the same number in `duplicate_ids` stay together. `within` limits it to these rows."""
        super().__init__(
            _splits(table, classes, validation, seed, duplicate_ids, within),
            classes.labels,
            within is not None,
        )
        self.classes = classes
        self._is_partition = validation.method == "cross_validation"
        self._is_by_time = table.dataset.times is not None
        self._units = duplicate_ids if table.dataset.groups is None else table.dataset.groups
        present = (overall := classes.counts()) > 0
        lacking = {side: np.zeros((len(self), len(present)), bool) for side in ("train", "test")}
        self.baseline: list[Values | Predictions] = []
        for number in range(len(self)):
            train, test = map(spill_if_large, self.splits[number])
            self.fewest_rows = min(self.fewest_rows, len(train))
            counts = {"train": classes.counts(train), "test": classes.counts(test)}
            for side, own in counts.items():
                lacking[side][number] = present & (own == 0)
            if len(left := np.flatnonzero(present & ~lacking["train"][number])) < 2:
                raise InputError(
                    f"The training rows{self.where(number)} hold only the class {classes.name(left[0])}, "
                    f"and none of {classes.name(lacking['train'][number].argmax())}. "
                    "Add rows of that class, or split another way."
                )
            # Leaving one row out would tip equal classes against it every time.
            known = overall if self.splits.pooled else counts["train"]
            self.baseline.append(self.outcome(classes.predict_majority(known, classes.at(test))))
        plain = validation._replace(nested=False)
        self.inner = (
            [ClassFolds(table, classes, plain, seed, duplicate_ids, train) for train, _ in self.splits]
            if validation.nested
            else []
        )
        self.fewest_rows = min([self.fewest_rows, *(inner.fewest_rows for inner in self.inner)])
        self._warn_of(lacking["train"], "training rows", "it cannot be predicted there")
        if not self.splits.pooled:
            self._warn_of(lacking["test"], "test rows", "it is not measured there")

    def _warn_of(self, lacking: Array, side: str, effect: str) -> None:
        codes = np.flatnonzero(lacking.any(axis=0)).tolist()
        if len(codes) > _MOST_NAMED_CLASSES:
            self.warnings.append(
                f"{len(codes):,} classes, such as {self.classes.name(codes[0])}, have so few rows that some "
                f"fold has no {side} of them. Merge the rare classes, or remove them."
            )
            return
        for code in codes:
            first, *others = np.flatnonzero(lacking[:, code]).tolist()
            where = self.where(first) + (f" and {len(others)} more" if others else "")
            self.warnings.append(f"The class {self.classes.name(code)} has no {side}{where}, so {effect}.")

    def tuning_parts(self, test_rows: list[Array]) -> tuple[Array, Array | None]:
        """The part of each of the folds' held-out rows in turn, and its period if the folds follow time.

        A part is decided by the others' threshold. Cross-validation's folds are such parts. Rows are dealt
        into parts where there are no other folds, or no earlier ones, or the folds overlap.
        """
        if not self._is_partition:
            return self._dealt(np.concatenate(test_rows)), None
        folds = np.arange(len(test_rows), dtype=np.int32).repeat(list(map(len, test_rows)))
        if not self._is_by_time:
            return folds, None
        first = self._dealt(test_rows[0])
        return np.concatenate([first, first.max() + folds[len(first) :]]), folds

    def _dealt(self, rows: Array) -> Array:
        """Class by class, with a group's or an observation's rows together."""
        keys = (
            self.classes.at(rows) * len(self.classes.codes) + rows
            if self._units is None
            else self._units[rows]
        )
        return encode(keys, "The rows").codes % _TUNING_PARTS

    def outcome(self, predicted: Predictions, where: str = "") -> Values | Predictions:
        """What to keep of one fold, for `summary`."""
        return predicted if self.splits.pooled else self.classes.measure(predicted, where)

    def summary(self, outcomes: Sequence[Any]) -> dict[str, Any]:
        if self.splits.pooled:
            *parts, are_probabilities = zip(*outcomes, strict=True)
            truth, predictions, scores = (None if part[0] is None else np.concatenate(part) for part in parts)
            pooled = Predictions(truth, predictions, scores, all(are_probabilities))
            return mean_and_spread([self.classes.measure(pooled)])
        by_fold = {name: [values[name] for values in outcomes] for name in outcomes[0]}
        return mean_and_spread(outcomes) | {"metrics_by_fold": by_fold}
