"""Ways to divide rows into training and test sets. Each result also serves as scikit-learn's `cv=`.

With `group`, a group's rows stay on one side. With `time`, every test row is later than every training row.
"""

import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any, TypeAlias

import numpy as np
from annotated_types import Ge
from sklearn import model_selection

from gpudm.backend import Array, to_host
from gpudm.core import Seed, host_generator
from gpudm.core.labels import Labels, encode
from gpudm.core.parameters import Count, Parameter, ProperShare, check_value
from gpudm.core.registry import keyword_parameters
from gpudm.errors import GpudmWarning, InputError

FoldCount = Annotated[int, Ge(2)]
Split: TypeAlias = tuple[Array, Array]


@dataclass(frozen=True)
class Splits:
    """(train, test) row indices on the host, made on demand and the same on every pass."""

    count: int
    make: Callable[[int], Split]
    pooled: bool = False  # test sets are too small to score alone, so their predictions are joined

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, number: int) -> Split:
        return self.make(range(self.count)[number])

    def __iter__(self) -> Iterator[Split]:
        return map(self.make, range(self.count))


def holdout(
    truth: Any,
    *,
    test_size: ProperShare = 0.25,
    n_repeats: Count = 1,
    stratify: bool = True,
    group: Any = None,
    time: Any = None,
    random_state: Seed = None,
) -> Splits:
    """Test on a random share of the rows, on that share of the groups, or on the latest rows."""
    check_value("test_size", test_size, ProperShare)
    check_value("n_repeats", n_repeats, Count)
    classes, groups, times = _read(truth, group, time)
    units = len(classes.codes if groups is None else groups.names)
    n_test = math.ceil(Decimal(str(test_size)) * units)
    if n_test == units:
        raise InputError(
            f"A test_size of {test_size} leaves none of the {units} {'rows' if groups is None else 'groups'} "
            "to train on. Lower it."
        )
    if times is not None:
        if n_repeats > 1:
            raise InputError("A holdout by time has one split. Remove n_repeats, or use cross_validation.")
        return _forward_in_time(times, [units - n_test])
    splitter = model_selection.ShuffleSplit if groups is None else model_selection.GroupShuffleSplit
    if stratify and groups is None:
        _check_strata(classes, min(n_test, units - n_test))
        splitter = model_selection.StratifiedShuffleSplit
    seeds, codes = _seeds(random_state, n_repeats), _narrow_codes(classes)

    def make(repeat: int) -> Split:
        once = splitter(1, test_size=n_test, random_state=seeds[repeat])
        train, test = next(once.split(codes, codes, groups and groups.codes))
        return np.sort(train), np.sort(test)

    return Splits(n_repeats, make)


def cross_validation(
    truth: Any,
    *,
    n_splits: FoldCount = 5,
    stratify: bool = True,
    group: Any = None,
    time: Any = None,
    random_state: Seed = None,
) -> Splits:
    """Test on each of `n_splits` shuffled folds.

    By time, the rows form `n_splits` + 1 periods, and each after the first is tested on all before it.
    """
    check_value("n_splits", n_splits, FoldCount)
    classes, groups, times = _read(truth, group, time)
    n = len(classes.codes)
    units, noun = (n, "rows") if groups is None else (len(groups.names), "groups")
    if units < n_splits + (times is not None):
        raise InputError(f"{units} {noun} are too few for n_splits={n_splits}. Lower it.")
    if times is not None:
        return _forward_in_time(
            times, [n - later * (n // (n_splits + 1)) for later in range(n_splits, 0, -1)]
        )
    if stratify:
        _warn_of_small_classes(classes, n_splits)
    seed = _seeds(random_state, 1)[0]
    if stratify and groups is None:
        fold_of_row = _stratified_folds(classes, n_splits, seed)
        return Splits(n_splits, lambda fold: _divide(fold_of_row == fold))
    splitter = {
        (False, False): model_selection.KFold,
        (False, True): model_selection.GroupKFold,
        (True, True): model_selection.StratifiedGroupKFold,
    }[bool(stratify), groups is not None](n_splits, shuffle=True, random_state=seed)
    fold_of_row, codes = np.empty(n, np.min_scalar_type(n_splits)), _narrow_codes(classes)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")  # ours names the class
        for fold, (_, test) in enumerate(splitter.split(fold_of_row, codes, groups and groups.codes)):
            if not len(test):
                raise InputError(f"The groups do not fill {n_splits} folds. Lower n_splits.")
            fold_of_row[test] = fold
    return Splits(n_splits, lambda fold: _divide(fold_of_row == fold))


def _stratified_folds(classes: Labels, n_splits: int, seed: int) -> Array:
    """Each row's fold, as scikit-learn's StratifiedKFold draws it, in a tenth of its memory.

    The rows are dealt out to the folds in turn, class by class, and then shuffled within each class.
    """
    codes, folds = _narrow_codes(classes), np.arange(n_splits, dtype=np.min_scalar_type(n_splits))
    fold_of_row, generator, dealt = np.empty(len(codes), folds.dtype), np.random.RandomState(seed), 0
    for code in sorted(range(len(classes.names)), key=lambda code: int(np.argmax(codes == code))):
        rounds, rest = divmod(size := int(classes.sizes[code]), n_splits)
        own = folds.repeat(rounds + ((np.arange(n_splits) - dealt) % n_splits < rest))
        generator.shuffle(own)
        fold_of_row[codes == code], dealt = own, dealt + size
    return fold_of_row


def leave_one_out(truth: Any, *, group: Any = None, time: Any = None, random_state: Seed = None) -> Splits:
    """Test on each row, or each group, in turn. The predictions are pooled."""
    unit_of_row, units = _units("leave_one_out", truth, group, time)
    return Splits(units, lambda unit: _divide(unit_of_row == unit), pooled=True)


def bootstrap(
    truth: Any, *, n_repeats: Count = 100, group: Any = None, time: Any = None, random_state: Seed = None
) -> Splits:
    """Train on n rows (or groups) drawn with replacement, and test on those never drawn."""
    check_value("n_repeats", n_repeats, Count)
    unit_of_row, units = _units("bootstrap", truth, group, time)
    seeds = _seeds(random_state, n_repeats)

    def make(repeat: int) -> Split:
        generator, draws = host_generator(seeds[repeat]), np.ones(units, np.int64)
        while draws.all():  # nothing to test on
            draws = np.bincount(generator.integers(units, size=units), minlength=units)
        multiplicity = draws[unit_of_row]
        return np.repeat(np.arange(len(multiplicity)), multiplicity), np.flatnonzero(multiplicity == 0)

    return Splits(n_repeats, make)


def keeping_together(units: Array, protocol: Callable[..., Splits], truth: Any, **params: Any) -> Splits:
    """Divide whole units of rows as `protocol` divides single rows. A unit counts as its rarest class.

    `units` numbers them from 0. Unlike `group`, this stays stratified under every protocol, and is quick for
    millions of small units.
    """
    classes = encode(to_host(truth), "truth")
    by_size, narrow = np.argsort(classes.sizes, stable=True), np.min_scalar_type(len(classes.sizes))
    rarest = np.full(int(units.max()) + 1, len(by_size), narrow)
    np.minimum.at(rarest, units, np.argsort(by_size).astype(narrow)[classes.codes])
    is_used = rarest < len(by_size)
    of_units = protocol(classes.names[by_size][rarest[is_used]], **params)

    def rows_of(chosen: Array) -> Array:
        draws = np.zeros(len(is_used), np.int32)
        draws[is_used] = np.bincount(chosen, minlength=int(is_used.sum()))
        return np.arange(len(units)).repeat(draws[units])

    def make(number: int) -> Split:
        train, test = of_units[number]
        return rows_of(train), rows_of(test)

    return Splits(len(of_units), make, of_units.pooled)


PROTOCOLS: dict[str, Callable[..., Splits]] = {
    "holdout": holdout,
    "cross_validation": cross_validation,
    "leave_one_out": leave_one_out,
    "bootstrap": bootstrap,
}


def protocol_parameters(name: str) -> dict[str, Parameter]:
    """The settings of a protocol, without what a run supplies."""
    return keyword_parameters(PROTOCOLS[name], without=("group", "time", "random_state"))


def _read(truth: Any, group: Any, time: Any) -> tuple[Labels, Labels | None, Labels | None]:
    if group is not None and time is not None:
        raise InputError("Rows can be split by `group` or by `time`, not both. Remove one.")
    classes = encode(to_host(truth), "truth")
    groups, times = (
        None if values is None else encode(to_host(values), name, len(classes.codes))
        for name, values in (("group", group), ("time", time))
    )
    if times is not None and isinstance(times.names[0], str | bytes):
        raise InputError("time holds text, which does not sort as time does. Give numbers or dates.")
    return classes, groups, times


def _units(protocol: str, truth: Any, group: Any, time: Any) -> tuple[Array, int]:
    """Which row or group each row is, and how many there are."""
    if time is not None:
        raise InputError(
            f"{protocol} would train on the future. With `time`, use holdout or cross_validation."
        )
    classes, groups, _ = _read(truth, group, None)
    unit_of_row = np.arange(len(classes.codes)) if groups is None else groups.codes
    if not unit_of_row.any():
        raise InputError(
            f"{protocol} needs two or more {'rows' if groups is None else 'groups'}, and has one."
        )
    return unit_of_row, int(unit_of_row.max()) + 1


def _narrow_codes(classes: Labels) -> Array:
    """scikit-learn's splitters copy and sort them several times."""
    return classes.codes.astype(np.min_scalar_type(len(classes.names)))


def _seeds(random_state: Seed, count: int) -> list[int]:
    return [int(seed) for seed in host_generator(random_state).integers(2**32, size=count)]


def _divide(is_test: Array) -> Split:
    return np.flatnonzero(~is_test), np.flatnonzero(is_test)


def _forward_in_time(times: Labels, rows_before: list[int]) -> Splits:
    """Each cut moves to the nearest change of time, so that no moment lies on both sides."""
    changes = np.cumsum(times.sizes)[:-1]
    cuts = {1 + int(np.argmin(abs(changes - count))) for count in rows_before if len(changes)}
    if len(cuts) < len(rows_before):
        raise InputError(
            f"Too many rows share a time to form {len(rows_before) + 1} periods "
            f"({len(times.names)} distinct times). Use fewer splits, or a finer time column."
        )
    edges, moment = [*sorted(cuts), len(times.names)], times.codes

    def make(period: int) -> Split:
        earlier = moment < edges[period]
        return np.flatnonzero(earlier), np.flatnonzero(~earlier & (moment < edges[period + 1]))

    return Splits(len(cuts), make)


def _rarest(classes: Labels) -> str:
    code = int(np.argmin(classes.sizes))
    return f"The class {classes.names.tolist()[code]!r} has only {classes.sizes[code]} row(s)"


def _check_strata(classes: Labels, smaller_side: int) -> None:
    if classes.sizes.min() < 2:
        raise InputError(
            f"{_rarest(classes)}, so it cannot be on both sides. Remove it, or turn stratify off."
        )
    if smaller_side < len(classes.names):
        raise InputError(
            f"One side would have {smaller_side} row(s) for {len(classes.names)} classes. "
            "Change test_size, or turn stratify off."
        )


def _warn_of_small_classes(classes: Labels, n_splits: int) -> None:
    if classes.sizes.max() < n_splits:
        raise InputError(
            f"No class has {n_splits} rows, one for each fold. Check that the target holds classes, "
            "or lower n_splits."
        )
    if classes.sizes.min() < n_splits:
        warnings.warn(
            f"{_rarest(classes)}, so some of the {n_splits} folds test none of it.",
            GpudmWarning,
            stacklevel=3,
        )
