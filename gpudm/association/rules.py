"""Rules from a tree of all frequent itemsets, and the filters that thin them out."""

import math
import re
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import compute

from gpudm.association import measures
from gpudm.association._limits import RULE_BYTES, Allowance, as_fraction
from gpudm.association._prefix_tree import ItemsetTree
from gpudm.backend import Array
from gpudm.backend.threads import parallel_map, spans
from gpudm.errors import InputError, suggest

SIDES = ("consequent_only", "antecedent_only", "antecedent_has", "consequent_has")
FILTERS = (
    "consequent_only",
    "max_consequent",
    "min_confidence",
    "min_lift",
    "min_antecedent",
    "max_antecedent",
    "antecedent_only",
    "antecedent_has",
    "consequent_has",
    "prune_redundant",
)
"""In the order in which they are applied. A rule counts as removed by the first that it fails."""

USUAL_P_VALUE = 0.05
_TASK_SPLITS = 1 << 18
_FIRST_PAGE, _LARGEST_PAGE = 1 << 12, 1 << 17


class RuleArrays(NamedTuple):
    tree: ItemsetTree
    nodes: Array  # (3, rules): the whole itemset, the antecedent and the consequent
    removed: dict[str, int]  # by each of FILTERS, and by max_p_value if that is set
    log_p_values: Array | None = None  # once they have been tested

    @property
    def size(self) -> int:
        return int(self.nodes.shape[1])

    def counts(self) -> list[Array]:
        return [self.tree.count.take(nodes) for nodes in self.nodes]

    def take(self, rows: Array) -> "RuleArrays":
        tested = None if self.log_p_values is None else self.log_p_values[rows]
        return self._replace(nodes=self.nodes.take(rows, axis=1), log_p_values=tested)

    def columns(self) -> dict[str, Any]:
        from gpudm.association._measuring import NAMES, measure

        counts, measured = self.counts(), np.empty((len(NAMES), self.size))
        measure(*counts, float(self.tree.n_baskets), measured)
        return {
            "antecedent": self.tree.item_lists(self.nodes[1]),
            "consequent": self.tree.item_lists(self.nodes[2]),
            "count": counts[0],
            **dict(zip(NAMES, measured, strict=True)),
            **({} if self.log_p_values is None else {"p_value": np.exp(np.minimum(self.log_p_values, 0))}),
        }

    def tested(self, max_consequent: int | None, cutoff: float = math.inf) -> "RuleArrays":
        """With p-values. A logarithm above `cutoff` is only a lower bound."""
        from gpudm.association._significance import log_p_values

        if self.log_p_values is not None:
            return self
        return self._replace(log_p_values=log_p_values(self.tree, self.nodes, max_consequent, cutoff))

    def within(self, max_p_value: float) -> Array:
        """A mask of tested rules."""
        assert self.log_p_values is not None
        return np.minimum(self.log_p_values, 0) <= math.log(max_p_value)

    def by_p_value(self, most: int) -> "RuleArrays":
        """Of tested rules. A rule ties with its reverse, and then the more confident one leads."""
        assert self.log_p_values is not None
        both, antecedent, _ = self.counts()
        return self.take(leading(-self.log_p_values, most, both / antecedent))

    def by_lift(self, most: int) -> "RuleArrays":
        both, antecedent, consequent = self.counts()
        return self.take(
            leading(measures.lift(both, antecedent, consequent, self.tree.n_baskets), most, both)
        )

    def tested_to_rank(self, max_consequent: int | None, most: int) -> "RuleArrays":
        """Exact only for the significant rules and the `most` leading ones, which saves time."""
        if self.log_p_values is not None:
            return self
        shortest = self.take(np.arange(min(self.size, 2 * most))).tested(max_consequent)
        if shortest.size == self.size:
            return shortest
        assert shortest.log_p_values is not None
        cutoff = max(np.partition(shortest.log_p_values, most)[most], math.log(USUAL_P_VALUE))
        return self.tested(max_consequent, cutoff)

    def significant(self, max_p_value: float, max_consequent: int | None) -> "RuleArrays":
        """The most significant first."""
        tested = self.tested(max_consequent, math.log(max_p_value) if max_p_value < 1 else math.inf)
        kept = tested.take(np.flatnonzero(tested.within(max_p_value))).by_p_value(self.size)
        return kept._replace(removed=self.removed | {"max_p_value": self.size - kept.size})


def leading(values: Array, most: int, tie_breaks: Array | None = None) -> Array:
    """Positions of the largest values, largest first. Among equals the earlier, shorter itemset leads."""
    near = np.arange(len(values))
    if len(values) > most:
        near = np.flatnonzero(values >= np.partition(values, -most)[-most])
    keys = [-values[near]] if tie_breaks is None else [-tie_breaks[near], -values[near]]
    return near[np.lexsort(keys)[:most]]


def items_named(parameter: str, wanted: Any, names: list[str]) -> list[str]:
    """The items that a filter lists. The name of a table's column stands for all of its values."""
    found, known = [], set(names)
    for word in map(str, [wanted] if isinstance(wanted, str | int) else wanted):
        matches = [word] if word in known else [name for name in names if name.startswith(f"{word}=")]
        if not matches:
            choices = known | {re.sub("=.*", "", name) for name in names}
            raise InputError(f"{parameter} lists '{word}', which is in no basket. {suggest(word, choices)}")
        found += matches
    return found


def _task_size(tree: ItemsetTree) -> int:
    """An itemset of k items has up to 2^k splits, so long ones go in shorter tasks."""
    return max(256, _TASK_SPLITS >> int(tree.length[-1]))


def find_rules(tree: ItemsetTree, filters: dict[str, Any]) -> RuleArrays:
    """`filters` has a value for each of FILTERS, with items as `items_named` gives them."""
    from gpudm.association._splitting import split

    roles = np.full(len(tree.spelling), (1 << len(SIDES)) - 1)
    for bit, side in enumerate(SIDES):
        if filters[side] is not None:
            is_listed = np.asarray(compute.is_in(tree.alphabet, pa.array(filters[side], pa.string())))
            roles[~is_listed[tree.spelling]] -= 1 << bit
    least = as_fraction(filters["min_confidence"])
    limits = (
        (least.numerator, least.denominator),
        float(filters["min_lift"] or 0),
        (
            int(filters["min_antecedent"]),
            int(filters["max_antecedent"] or 64),
            int(filters["max_consequent"] or 64),
        ),
        bool(filters["prune_redundant"]),
    )
    arrays = (tree.parent, tree.item, tree.count, tree.length, tree.first_children())
    allowance = Allowance("rules", RULE_BYTES, spent=tree.n_bytes)

    def split_some(task: tuple[int, int]) -> tuple[list[Array], Array]:
        (node, stop), pages, room = task, [], _FIRST_PAGE
        removed, work = np.zeros((2, len(FILTERS)), np.int64), np.zeros((6, 64), np.int64)
        while node < stop:
            page = np.empty((3, room), np.int32)
            reached, found = split(node, stop, arrays, roles, limits, work, removed, page)
            allowance.spend(found, int(tree.length.take(page[0, :found]).sum()))
            pages.append(page[:, :found].copy())
            if reached == node and room > allowance.most:  # one itemset's rules alone are too many
                raise allowance.refusal()
            room = 2 * room if reached == node else max(room, min(2 * room, _LARGEST_PAGE))
            node = reached
        return pages, removed[0]

    parts = parallel_map(split_some, spans(len(tree.count), _task_size(tree)))
    removed = np.sum([counts for _, counts in parts], axis=0).tolist()
    nodes = np.concat([page for pages, _ in parts for page in pages], axis=1)
    return RuleArrays(tree, nodes, dict(zip(FILTERS, removed, strict=True)))
