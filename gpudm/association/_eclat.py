"""The default search: depth first, on bitsets (Zaki's Eclat).

On sparse baskets each item's row of the pair table is counted from the baskets that hold it, and the
bitsets below it span those baskets alone. For closed itemsets, a branch is dropped when an item that it
has passed over lies in all of its baskets (Uno's LCM).
"""

from typing import Any, NamedTuple

import numpy as np

from gpudm.association._entries import END
from gpudm.association._limits import ITEMSET_BYTES, Allowance, TooLargeError, attempt
from gpudm.association._prefix_tree import ItemsetTree
from gpudm.association._ranking import RankedItems, aligned_words
from gpudm.association._supersets import with_superset_counts
from gpudm.backend import HOST, Array
from gpudm.backend.memory import budget, memory_limit
from gpudm.backend.threads import parallel_map, spans, thread_count
from gpudm.kernels._numba.jit import inline, kernel
from gpudm.kernels.bitset_counts import WORD_MULTIPLE
from gpudm.kernels.bitset_counts.cpu import intersect

_DONE, _NOTES_FULL, _STACK_FULL, _TOO_DEEP = range(4)
_LEVELS = 34
_FIRST_NOTES, _MOST_NOTES = 1 << 12, 1 << 17
_TASKS_PER_THREAD = 12  # the tree is the same however its branches are dealt out
# Below this many steps for the pairs, threads start only once the first notes are full.
_QUICK_START = 1 << 20
# Frequent itemsets are few if they take up to this many bytes for each entry of the baskets.
_FEW_ITEMSETS = 32

# `path` has a row for each length. The itemsets of that length now on the stack lie in the slots
# START:END, and those in NEXT:STOP are yet to be extended. WHOLE is their parent's count, and FOUND
# counts all that were noted.
_START, _NEXT, _STOP, _END, _WHOLE, _FOUND = range(6)


@inline
def _project(
    rank: int,
    everything: bool,
    min_count: int,
    words: int,
    lists: Any,
    tally: Array,
    slots: Array,
    stack: Array,
) -> Any:
    """Stack the pairs of `rank` that are frequent, with a bit for each of its baskets. Returns how many."""
    starts, places, rows = lists
    n_ranks, first, used = len(starts) - 1, starts[rank], 0
    for sweep in range(2):
        for at in range(first, starts[rank + 1]):
            place = places[at] + 1
            while everything and rows[place - 1] != END:
                place -= 1
            word, bit = (at - first) >> 6, 1 << ((at - first) & 63)
            while rows[np.uint64(place)] != END:
                other = np.uint32(rows[np.uint64(place)])
                place += 1
                if sweep:
                    tally[0, other] = 0
                    if tally[1, other]:
                        stack[np.uint64((tally[1, other] - 1) * words + word)] |= bit
                else:
                    tally[0, other] += 1
                    if tally[0, other] == min_count:
                        tally[2, other >> 5] = 1
        for block in range(0 if sweep else (n_ranks + 31) >> 5):
            if tally[2, block]:
                tally[2, block] = 0
                for member in range(block << 5, min((block + 1) << 5, n_ranks)):
                    if tally[0, member] >= min_count and member != rank:
                        slots[used, 0], slots[used, 1] = member, tally[0, member]
                        used += 1
                        tally[1, member] = used
        for word in range(0 if sweep else used * words):
            stack[word] = 0
    for slot in range(used):
        tally[1, slots[slot, 0]] = 0
    return used


@kernel
def _advance(
    limits: tuple[int, int, int, bool],
    counts: Array,
    bits: Array,
    lists: Any,
    state: Array,
    path: Array,
    tally: Array,
    slots: Array,
    stack: Array,
    notes: Array,
) -> tuple[int, int]:
    """Note (length, rank, count, superset count) of itemsets, parents first, until it must stop.

    A slot is a last item, a count and a bitset on `stack`. An item that lies in all of the parent's
    baskets changes no bitset and needs none. Calling again goes on from `state`.
    """
    min_count, max_len, deepest, closed = limits
    length, words, noted, outcome = state[0], state[1], 0, _DONE
    while length > 1 or path[1, _NEXT] < path[1, _STOP]:
        own = path[length, _NEXT]
        if own == path[length, _STOP]:
            length -= 1
            continue
        if length == 1:
            rank, count, start, stop, top = own, counts[own], 0, len(counts), 0
            words = bits.shape[1] or -(-count // (64 * WORD_MULTIPLE)) * WORD_MULTIPLE
        else:
            rank, count = np.int64(slots[own, 0]), np.int64(slots[own, 1])
            start, stop, top = path[length, _START], path[length, _END], path[length, _END]
        if not closed:
            start = own + 1 if length < max_len else stop
        if length > deepest and not closed:
            outcome = _TOO_DEEP
        elif noted == len(notes):
            outcome = _NOTES_FULL
        elif (top + stop - start) * words > len(stack) or top + stop - start > len(slots):
            outcome = _STACK_FULL
        if outcome != _DONE:
            break
        path[length, _NEXT] += 1
        if count < min_count:
            continue
        base, used, whole = top, top, path[length, _WHOLE]
        if count == whole:  # its extensions are its parent's
            base, used = start, stop
            if closed:  # it is the last that its parent extends, so its slot can be struck out
                slots[own, 1] = 0
        elif length == 1 and not bits.shape[1]:
            if start < stop:
                used = _project(rank, closed, min_count, words, lists, tally, slots, stack)
        else:
            for other in range(start, stop):
                if other == own or (length > 1 and not slots[other, 1]):
                    continue
                if length == 1:
                    common = intersect(bits, own * words, other * words, words, stack, used * words)
                elif slots[other, 1] == whole:
                    common = count
                else:
                    common = intersect(stack, own * words, other * words, words, stack, used * words)
                slots[used, 0], slots[used, 1] = other if length == 1 else slots[other, 0], common
                used += common >= min_count
                if other < own and common == count:
                    break
        later, last, largest, is_covered = base, used, 0, False
        for slot in range(base, used if closed else base):
            largest = max(largest, slots[slot, 1])
            if slots[slot, 0] <= rank:
                later += 1
                is_covered = is_covered or slots[slot, 1] == count
            elif slots[slot, 1] == count:  # it would cover every branch that passes over it
                last = min(last, slot + 1)
        if is_covered:
            continue
        notes[noted, 0], notes[noted, 1], notes[noted, 2], notes[noted, 3] = length, rank, count, largest
        noted += 1
        path[length, _FOUND] += 1
        if later < last and length < max_len:
            length += 1
            path[length, _START], path[length, _NEXT], path[length, _STOP] = base, later, last
            path[length, _END], path[length, _WHOLE] = used, count
    state[0], state[1] = length, words
    return outcome, noted


@kernel
def _place(notes: Array, free: Array, parent: Array, item: Array, count: Array, supersets: Array) -> None:
    """`free` is the next node of each length."""
    for at in range(len(notes)):
        length = notes[at, 0]
        node = np.uint64(free[length])
        free[length] += 1
        parent[node], item[node], count[node] = free[length - 1] - 1, notes[at, 1], notes[at, 2]
        if len(supersets):
            supersets[node] = notes[at, 3]


class _Problem(NamedTuple):
    limits: tuple[int, int, int, bool]
    counts: Array
    bits: Array  # without columns if the baskets are sparse
    lists: tuple[Array, Array, Array]


class _Branches:
    """The search for the itemsets whose first rank lies in a range."""

    def __init__(self, problem: _Problem, allowance: Allowance, first: int, stop: int) -> None:
        self._problem, self._allowance = problem, allowance
        self._largest_page = min(_MOST_NOTES, allowance.most // 16 + 1)
        self._state = np.array([1, 0])
        self.path = np.zeros((problem.limits[1] + 1, _FOUND + 1), np.int64)
        self.path[1, _NEXT], self.path[1, _STOP] = first, stop
        self.notes: list[Array] = []
        self._work: tuple[Array, ...] = ()

    def advance(self) -> bool:
        """Fill one more page of notes, and say whether the search goes on."""
        n_ranks = len(self._problem.counts)
        tally, slots, stack = self._work or (
            np.zeros((3, n_ranks), np.int32),
            np.empty((4 * n_ranks, 2), np.int32),
            aligned_words(n_ranks * max(self._problem.bits.shape[1], WORD_MULTIPLE)),
        )
        notes = np.empty((min(_FIRST_NOTES << len(self.notes), self._largest_page), 4), np.int32)
        noted, outcome = 0, _STACK_FULL
        while outcome == _STACK_FULL:
            outcome, more = _advance(
                *self._problem, self._state, self.path, tally, slots, stack, notes[noted:]
            )
            noted += more
            if outcome == _STACK_FULL:
                slots, old = np.concat([slots, slots]), stack
                stack = aligned_words(2 * len(old))
                stack[: len(old)] = old
        if outcome == _TOO_DEEP:
            raise self._allowance.refusal()
        self._allowance.spend(noted, int(notes[:noted, 0].sum()))
        self.notes.append(notes[:noted] if outcome == _NOTES_FULL else notes[:noted].copy())
        self._work = (tally, slots, stack) if outcome == _NOTES_FULL else ()
        return bool(self._work)

    def finish(self) -> None:
        while self.advance():
            pass


def search(ranked: RankedItems, min_count: int, max_len: int | None, closed: bool = False) -> ItemsetTree:
    # Sparse baskets seldom have many frequent itemsets, and listing them all counts half as many pairs.
    if closed and not ranked.is_dense:
        with memory_limit(min(budget(HOST), 1 + _FEW_ITEMSETS * int(ranked.counts.sum()))):
            tree = attempt(lambda: _search(ranked, min_count, max_len and max_len + 1, closed=False))
        if not isinstance(tree, TooLargeError):
            return with_superset_counts(tree).within(min_count, max_len)
    return _search(ranked, min_count, max_len, closed)


def _search(ranked: RankedItems, min_count: int, max_len: int | None, closed: bool) -> ItemsetTree:
    allowance, counts = Allowance("itemsets", ITEMSET_BYTES), ranked.counts
    # An itemset of k items has 2^k - 1 subsets, all frequent, which is known long before they are listed.
    deepest = (allowance.most + 1).bit_length() - 1
    longest = int(np.diff(ranked.baskets.offsets).max(initial=1)) if closed else _LEVELS
    limits = (min_count, min(max_len or longest, longest), deepest, closed)
    if ranked.is_dense:
        bits = ranked.bitsets()
        problem = _Problem(limits, counts, bits, (counts[:0], counts[:0], np.empty(0, np.int32)))
        steps = len(counts) * bits.size // WORD_MULTIPLE
    else:
        problem = _Problem(limits, counts, np.empty((0, 0), np.int64), ranked.rows())
        steps = 16 * int(counts.sum())
    pilot = _Branches(problem, allowance, 0, len(counts))
    tasks = [pilot]
    if steps > _QUICK_START or pilot.advance():
        first = pilot.path[1, _STOP] = pilot.path[1, _NEXT]
        for start, stop in spans(
            len(counts) - first, -(-len(counts) // (_TASKS_PER_THREAD * thread_count()))
        ):
            tasks.append(_Branches(problem, allowance, first + start, first + stop))
        parallel_map(_Branches.finish, tasks)
    return _assembled(ranked, tasks, closed)


def _assembled(ranked: RankedItems, tasks: list[_Branches], closed: bool) -> ItemsetTree:
    found = np.array([task.path[:, _FOUND] for task in tasks])  # (tasks, lengths)
    sizes = found.sum(axis=0)
    sizes[0] = 1
    free = sizes.cumsum() - sizes + found.cumsum(axis=0) - found
    free[:, 0] = 1
    total = sizes.sum()
    parent, item, count = np.empty(total, np.int32), np.empty(total, np.int32), np.empty(total, np.int64)
    parent[0], item[0], count[0] = 0, 0, len(ranked.baskets)
    supersets = np.zeros(total if closed else 0, np.int64)

    def place(number: int) -> None:
        while tasks[number].notes:
            _place(tasks[number].notes.pop(0), free[number], parent, item, count, supersets)

    parallel_map(place, range(len(tasks)))
    length = np.arange(len(sizes), dtype=np.int32).repeat(sizes)
    return ItemsetTree(
        ranked.alphabet, ranked.spelling, parent, item, count, length, supersets if closed else None
    )
