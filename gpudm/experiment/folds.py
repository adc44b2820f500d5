"""Measuring a classifier on rows that neither it nor its preparation has seen."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gpudm.backend import Array, Placement, to_host
from gpudm.backend.memory import budget, map_tiles, set_aside, zeros
from gpudm.backend.ops import gather
from gpudm.core.labels import encode, positive_code
from gpudm.core.streaming import MappedRows, answers_by_block
from gpudm.errors import InputError
from gpudm.experiment.config import Validation
from gpudm.experiment.measures import Measure, Values, mean_and_spread, take_all
from gpudm.experiment.tables import Table
from gpudm.metrics.classification import trial_inputs
from gpudm.metrics.splits import PROTOCOLS, Splits
from gpudm.preprocessing.preparation import Preparation, Prepared

# Prepared folds stay for the next models while they take no more than this share of the budget.
_KEPT_SHARE = 0.25
_MOST_CLASSES = 10_000
_MOST_IN_MATRIX = 100


# Fits a stage's steps on raw rows and their labels.
Prepare: TypeAlias = Callable[[Array, Array], tuple[Preparation, Prepared]]


class Guesses(NamedTuple):
    """On the host, in class codes."""

    truth: Array
    predictions: Array
    scores: Array | None  # (rows, classes)


class Classes:
    """The target as codes, which are the same in every fold and in the test file."""

    def __init__(self, table: Table, measures: list[Measure]) -> None:
        dataset, self._measures = table.dataset, measures
        known = encode(dataset.target, what := f"The target '{table.source.target}'")
        _check_classes(known.names, what)
        self.labels: Array = dataset.target
        self.names = known.names
        if dataset.test is not None:
            self.names = np.union1d(known.names, self._test_classes(table, dataset.test.target))
        self.codes = map_tiles(self.codes_of(known.names).take, known.codes)
        positive = known.names[positive_code(known, table.source.positive)]
        self.positive = int(self.codes_of(positive))
        if len(self.names) > 2 and table.source.positive is not None:
            table.note(f"data.positive is not used: metrics average over all {len(self.names)} classes.")
        elif len(self.names) == 2 and table.source.positive is None and positive != 1:
            table.note(
                f"The class {self.name(self.positive)} is the positive one; data.positive changes that."
            )

    def _test_classes(self, table: Table, target: Array) -> Array:
        names, known = encode(target, "The test file's target").names, self.names.tolist()
        unseen = [name for name in names.tolist() if name not in known]
        if len(unseen) == len(names):
            raise InputError(
                f"The test file's classes {unseen[:8]} are not among the training classes {known[:8]}. "
                "Spell them alike."
            )
        if unseen:
            table.note(f"Only the test file has the class(es) {unseen[:8]}, so those rows count as wrong.")
        return names

    def codes_of(self, labels: Array) -> Array:
        return np.searchsorted(self.names, to_host(labels))

    def counts(self, rows: Array | None = None) -> Array:
        """Of each class, among these rows or all."""
        return np.bincount(self.codes if rows is None else self.at(rows), minlength=len(self.names))

    def at(self, rows: Array) -> Array:
        return map_tiles(self.codes.take, rows)

    def name(self, code: int) -> str:
        return repr(self.names[code : code + 1].tolist()[0])

    def guess(self, model: Any, features: Array, truth: Array) -> Guesses:
        wanted = any("scores" in measure.metric.inputs for measure in self._measures)
        has_scores = hasattr(model, "predict_proba") or hasattr(model, "decision_function")
        scores = answers_by_block(partial(self._scores, model), features) if wanted and has_scores else None
        return Guesses(
            truth, answers_by_block(lambda rows: self.codes_of(model.predict(rows)), features), scores
        )

    def _scores(self, model: Any, features: Array) -> Array:
        if hasattr(model, "predict_proba"):
            own, lowest = to_host(model.predict_proba(features)), 0.0
        else:
            own, lowest = to_host(model.decision_function(features)), -np.inf
        scores = np.full((len(own), len(self.names)), lowest)  # a class that it never saw ranks last
        scores[:, self.codes_of(model.classes_)] = np.stack([-own, own], axis=1) if own.ndim == 1 else own
        return scores

    def guess_majority(self, counts: Array, truth: Array) -> Guesses:
        """`counts` are the training rows' in each class."""
        scores = np.broadcast_to(0.0, (len(truth), len(self.names)))
        return Guesses(truth, set_aside(np.full(len(truth), counts.argmax())), scores)

    def confusion(self, guesses: Guesses) -> Array | None:
        """A row for each actual class. None where there are too many classes to read it."""
        if (k := len(self.names)) > _MOST_IN_MATRIX:
            return None
        return np.bincount(guesses.truth * k + guesses.predictions, minlength=k * k).reshape(k, k)

    def measure(self, guesses: Guesses, where: str = "") -> Values:
        return take_all(self._measures, trial_inputs(*guesses, len(self.names), self.positive), where=where)


def _check_classes(names: Array, what: str) -> None:
    if len(names) < 2:
        raise InputError(f"{what} has only one class, {names.tolist()[0]!r}. A classifier needs two or more.")
    if names.dtype.kind == "f" and np.any(names != np.round(names)):
        raise InputError(f"{what} holds fractions, not classes. Name a column of classes under data.target.")
    if len(names) > _MOST_CLASSES:
        raise InputError(
            f"{what} has {len(names):,} different values, and may have {_MOST_CLASSES:,}. "
            "Name a column of classes under data.target."
        )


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
        if guesses.scores is not None and guesses.scores.shape[1] <= _MOST_IN_MATRIX:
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
