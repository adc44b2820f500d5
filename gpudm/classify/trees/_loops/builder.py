"""Grow trees on one ranked table: fixed-point weights, bootstrap samples, and the room that `grow` needs."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from gpudm.backend import HOST, Array
from gpudm.backend.memory import require
from gpudm.classify.trees._arrays import FIELDS, MULTIWAY, NODE_FIELDS, SUBSET, Trees
from gpudm.classify.trees._loops.choice import Candidates, Growth
from gpudm.classify.trees._loops.grower import ITEMS, NODES, VALUES, WAITING, WORDS, Work, draw_rows, grow
from gpudm.classify.trees._loops.ranks import Ranked
from gpudm.classify.trees._loops.splits import MOST_DIGIT_BITS, Measure, Scratch

_WEIGHT_BITS = 60
_HISTOGRAM_CELLS = 1 << 17
_LOGS = 1 << 16
_FIRST_NODES = 1 << 14
_GROUPS = {
    NODES: (*NODE_FIELDS, "value_start", "spans"),
    VALUES: ("value_output", "value", "tallies"),
    WORDS: ("words",),
    ITEMS: ("items", "weights", "spare_items", "spare_weights"),
}


@dataclass(frozen=True)
class TreeSettings:
    is_entropy: bool
    max_depth: int | None = None
    max_features: int | None = None
    min_rows_to_split: int = 2
    min_rows: int = 1
    min_decrease: float = 0.0
    min_weight_share: float = 0.0
    min_cases: float | None = None  # given, it makes the tree C4.5's


@cache
def _logs() -> Array:
    return np.log2(np.maximum(np.arange(_LOGS), 1))


class TreeBuilder:
    """Given `n_draws`, each tree grows on a bootstrap sample, drawn by the weights. Threads may share it."""

    def __init__(
        self,
        table: Ranked,
        labels: Array,
        n_classes: int,
        weights: Array | None,
        settings: TreeSettings,
        n_draws: int | None = None,
    ) -> None:
        d, n = table.ranks.shape
        self._table, self._labels, self._n_draws = table, np.array(labels, np.int64), n_draws
        total = n_draws or (n if weights is None else float(weights.sum()))
        shift = _WEIGHT_BITS - math.frexp(total)[1]  # a power of two keeps whole weights whole
        case, self._chances = math.ldexp(1, shift), np.empty(0)
        if n_draws is None:
            self._weights = int(case) if weights is None else np.ceil(weights * case).astype(np.int64)
        elif weights is not None:
            self._chances = np.cumsum(weights)
            self._chances /= self._chances[-1]
        self._measure = Measure(settings.is_entropy, min(max(shift, 0), 62), _logs())
        least = min(settings.min_cases or settings.min_weight_share * total, total)
        self._growth = Growth(
            settings.min_cases is not None,
            min(settings.max_depth or n, n),
            settings.max_features or d,
            min(settings.min_rows_to_split, n + 1),
            min(settings.min_rows, n),
            max(1, int(least * case * (1 - 1e-9))),  # shares of rows round down
            float(settings.min_decrease * total * case),
            case,
            n_classes,
        )
        self._idle: list[tuple[Work, Scratch, Candidates, Trees]] = []

    def sample(self, random: Array, weights: Array) -> None:
        """Write a tree's fixed-point weights."""
        if self._n_draws is None:
            weights[:] = self._weights
        else:
            weights[:] = 0
            draw_rows(random, self._n_draws, self._chances, int(self._growth.case), weights)

    def tree(self, seed: int = 0) -> Trees:
        try:
            work, scratch, candidates, room = self._idle.pop()
        except IndexError:
            work, scratch, candidates, room = self._new_room()
        work.used[:], work.constant_at[:], work.random[0] = 0, -1, seed
        work.used[WAITING], candidates.order[:] = -1, np.arange(len(candidates.order))
        self.sample(work.random, work.weights[: len(self._labels)])
        while True:
            grow(self._table, self._labels, self._measure, self._growth, work, scratch, candidates, room)
            if work.used[WAITING] < 0:
                break
            work, room = _enlarged(work, room)
        sizes = {name: int(work.used[group]) for group, names in _GROUPS.items() for name in names}
        sizes["value_start"] += 1
        arrays = {name: getattr(room, name)[: sizes[name]].copy() for name in FIELDS}
        self._idle.append((work, scratch, candidates, room))
        return room._replace(**arrays)

    def _new_room(self) -> tuple[Work, Scratch, Candidates, Trees]:
        table, k = self._table, self._growth.n_classes
        d, n = table.ranks.shape
        n_bins = np.diff(table.starts) + 1
        levels = int(np.max(n_bins, where=table.kinds >= SUBSET, initial=2))
        branches = np.where(table.kinds == MULTIWAY, np.maximum(n_bins, 2), 2)
        cells = max(levels * k, min(_HISTOGRAM_CELLS, 4 * int(n_bins.max()) * k))
        bins, nodes = cells // 2 + 1, min(2 * n, _FIRST_NODES) + int(branches.max())

        def zeros(dtype: type, **shapes: int | tuple[int, int]) -> dict[str, Array]:
            return {name: np.zeros(shape, dtype) for name, shape in shapes.items()}

        values, edges = 2 * nodes + k, int(branches.max()) + 1
        work = Work(
            **zeros(np.int64, used=5, wanted=4, most_added=4, spans=4 * nodes, tallies=values, classes=k),
            **zeros(np.int64, items=n, weights=n, spare_items=n, spare_weights=n, edges=edges, shares=edges),
            **zeros(np.int64, path=n + 1, constant_at=d) | zeros(np.uint64, random=1),
        )
        work.most_added[NODES] = branches.max()
        work.most_added[WORDS] = max(levels, table.n_levels.max() // 64 + 1)
        work.most_added[ITEMS] = np.max(branches * table.n_missing) * self._growth.by_ratio
        scratch = Scratch(
            **zeros(np.int64, histogram=cells, keys=n, spare=n, total=k, absent=k, left=k),
            **zeros(np.uint32, counts=bins, bins=bins, digits=1 << MOST_DIGIT_BITS),
        )
        candidates = Candidates(
            **zeros(np.int64, order=d, found=(d, 3), route=levels), **zeros(float, gain=d, ratio=d, at_root=d)
        )
        sizes = dict.fromkeys(FIELDS, nodes) | {
            "value_start": nodes + 1,
            "value_output": values,
            "value": values,
        }
        room = Trees(
            **{name: np.zeros(size, FIELDS[name]) for name, size in sizes.items()},
            roots=np.zeros(1, np.int64),
            n_levels=table.n_levels,
            n_outputs=k,
            branching=MULTIWAY if self._growth.by_ratio else int(table.kinds.max()),
        )
        return work, scratch, candidates, room


def _enlarged(work: Work, room: Trees) -> tuple[Work, Trees]:
    arrays = work._asdict() | room._asdict()
    for group, names in _GROUPS.items():
        if (wanted := int(work.wanted[group])) > (size := len(arrays[names[0]])):
            n_bytes = sum(arrays[name].nbytes for name in names) * (wanted // size + 2)
            require(
                HOST,
                n_bytes,
                "The growing tree",
                "Raise `memory_limit` or min_samples_leaf, or set max_depth.",
            )
            for name in names:
                old = arrays[name]
                arrays[name] = np.empty(len(old) * (wanted // size + 2), old.dtype)
                arrays[name][: len(old)] = old
    return Work(*(arrays[name] for name in Work._fields)), Trees(*(arrays[name] for name in Trees._fields))
