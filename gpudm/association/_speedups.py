"""The four classical ways to make Apriori count less. Each is a `Counter` for the one level-wise search."""

from collections import defaultdict
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from gpudm.association._levelwise import Counter, grow
from gpudm.association._limits import (
    ITEMSET_BYTES,
    Allowance,
    TooLargeError,
    as_fraction,
    least_count,
    trial_budget,
)
from gpudm.association._prefix_tree import ItemsetTree
from gpudm.association._ranking import RankedItems
from gpudm.backend import HOST, Array, Placement, to_host
from gpudm.backend.memory import tile_rows
from gpudm.backend.threads import spans
from gpudm.kernels.bitset_counts import bitset_counts


class Scan:
    """Counts on all of some baskets: by bitsets, or from a pair table where the baskets are sparse."""

    def __init__(self, ranked: RankedItems, place: Placement) -> None:
        self.ranked, self._place = ranked, place

    @cached_property
    def _bits(self) -> Array:
        return self._place.put(self.ranked.bitsets())

    @cached_property
    def _matrices(self) -> tuple[Any, Any]:
        by_basket = self.ranked.baskets.matrix()[:, self.ranked.codes].astype(np.int32)
        return by_basket.T.tocsr(), by_basket

    def __call__(self, ranks: Array) -> Array:
        if ranks.shape[1] != 2 or not len(ranks) or self._place.is_gpu or self.ranked.is_dense:
            return to_host(bitset_counts(self._bits, self._place.put(np.ascontiguousarray(ranks))))
        (by_item, by_basket), counts = self._matrices, np.empty(len(ranks), np.int64)
        step = tile_rows(HOST, 4 * by_item.shape[0])
        for first in range(ranks[0, 0], ranks[-1, 0] + 1, step):
            some = slice(*ranks[:, 0].searchsorted(np.array([first, first + step], np.int32)))
            table = (by_item[first : first + step] @ by_basket).toarray()
            counts[some] = table[ranks[some, 0] - first, ranks[some, 1]]
        return counts


def _only_where(admitted: Array, ranks: Array, count: Counter, counts: Array | None = None) -> Array:
    counts = np.zeros(len(ranks), np.int64) if counts is None else counts
    counts[admitted] = count(ranks[admitted])
    return counts


def hashing(scan: Scan, min_count: int, n_buckets: int) -> Counter:
    """Park, Chen and Yu: a pair is no more frequent than all the pairs in its bucket together."""

    def bucket(first: Array, second: Array) -> Array:
        return ((first.astype(np.int64) * 2_654_435_761 + second * np.int64(40_503)) >> 4) % n_buckets

    _, _, rows = scan.ranked.rows()
    filled = np.zeros(n_buckets, np.int64)
    places, distance = np.flatnonzero(rows >= 0), 1
    while len(places := places[rows[places + distance] >= 0]):
        np.add.at(filled, bucket(rows[places], rows[places + distance]), 1)
        distance += 1

    def count(ranks: Array) -> Array:
        if ranks.shape[1] > 2:
            return scan(ranks)
        return _only_where(filled[bucket(ranks[:, 0], ranks[:, 1])] >= min_count, ranks, scan)

    return count


class Reduction:
    """A basket that holds no frequent itemset of one length holds none of the next."""

    def __init__(self, ranked: RankedItems, place: Placement) -> None:
        self.scan, self._place = Scan(ranked, place), place

    def __call__(self, ranks: Array) -> Array:
        return self.scan(ranks)

    def drop_baskets(self, frequent: Array) -> None:
        ranked = self.scan.ranked
        bits = ranked.bitsets()
        useful = np.zeros(bits.shape[1], np.int64)
        for start, stop in spans(len(frequent), tile_rows(HOST, 8 * bits.shape[1] * frequent.shape[1])):
            useful |= np.bitwise_or.reduce(np.bitwise_and.reduce(bits[frequent[start:stop].T]))
        kept = np.flatnonzero(np.unpackbits(useful.view(np.uint8), bitorder="little"))
        if len(kept) < len(ranked.baskets):
            self.scan = Scan(ranked.take(kept), self._place)


def _keys(ranks: Array) -> Array:
    """One value for each row, in the rows' order."""
    return np.ascontiguousarray(ranks, ">i4").view(f"V{4 * ranks.shape[1]}")[:, 0]


class _Known:
    """The counts of the itemsets that a scan took in advance."""

    def __init__(self, scan: Scan, itemsets: list[Array]) -> None:
        by_length: dict[int, list[Array]] = defaultdict(list)
        for ranks in itemsets:
            by_length[ranks.shape[1]] += [_keys(ranks)] if len(ranks) else []
        self._levels = {}
        for length, parts in by_length.items():
            if parts:
                keys = np.unique(np.concat(parts))
                self._levels[length] = keys, scan(keys.view(">i4").reshape(-1, length).astype(np.int32))

    def __call__(self, ranks: Array) -> Array:
        """-1 for an itemset that was not counted."""
        if ranks.shape[1] not in self._levels:
            return np.full(len(ranks), -1)
        (keys, counts), wanted = self._levels[ranks.shape[1]], _keys(ranks)
        found = np.minimum(keys.searchsorted(wanted), len(keys) - 1)
        return np.where(keys[found] == wanted, counts[found], -1)


def _levels(tree: ItemsetTree) -> list[Array]:
    """The ranks of the itemsets of each length from 2."""
    same = np.arange(len(tree.spelling), dtype=np.int32)
    return [
        tree.spelt(np.flatnonzero(tree.length == length).astype(np.int32), same)[1].reshape(-1, length)
        for length in range(2, tree.length[-1] + 1)
    ]


def partitioning(scan: Scan, min_count: int, max_len: int | None, n_partitions: int) -> Counter:
    """Savasere, Omiecinski and Navathe: a frequent itemset is as frequent in one partition at least."""
    from gpudm.association._eclat import search

    n = len(scan.ranked.baskets)
    parts, local = min(n_partitions, n), []
    try:
        with trial_budget(parts):
            for first in range(parts):
                # Dealt out in turn: a stretch of a sorted file has far more frequent itemsets than the whole.
                part = scan.ranked.take(np.arange(first, n, parts))
                local += _levels(
                    search(part, least_count(Fraction(min_count, n), len(part.baskets)), max_len)
                )
    except TooLargeError:  # chance makes almost anything frequent in a small partition
        return scan
    return _Known(scan, local)


def sampling(
    scan: Scan, min_count: int, max_len: int | None, sample: Array, lowering: float, exact: bool
) -> Counter:
    """Toivonen: the candidates of a search of the sample are its result and that result's negative border."""
    part, candidates = Scan(scan.ranked.take(sample), HOST), []

    def count_in_sample(ranks: Array) -> Array:
        candidates.append(ranks)
        allowance.spend(len(ranks), ranks.size)
        return part(ranks)

    lowered = least_count(Fraction(min_count, len(scan.ranked.baskets)) * as_fraction(lowering), len(sample))
    try:
        with trial_budget():
            allowance = Allowance("candidates", ITEMSET_BYTES)
            grow(part.ranked, count_in_sample, lowered, max_len)
    except TooLargeError:  # chance makes almost anything frequent in a small sample
        return scan
    known = _Known(scan, candidates)

    def count(ranks: Array) -> Array:
        counts = known(ranks)
        return _only_where(counts < 0, ranks, scan, counts) if exact else counts

    return count
