"""Rules from a tree of all frequent itemsets, and the filters that thin them out."""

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

_TASK_SPLITS = 1 << 18
_FIRST_PAGE, _LARGEST_PAGE = 1 << 12, 1 << 17


class Rules(NamedTuple):
    tree: ItemsetTree
    nodes: Array  # (3, rules): the whole itemset, the antecedent and the consequent
    removed: dict[str, int]  # by each of FILTERS

    @property
    def size(self) -> int:
        return int(self.nodes.shape[1])

    def counts(self, rows: Array | slice = slice(None)) -> list[Array]:
        return [self.tree.count.take(nodes[rows]) for nodes in self.nodes]

    def columns(self, rows: Array | slice = slice(None)) -> dict[str, Any]:
        tree, n, (both, antecedent, consequent) = self.tree, self.tree.n_baskets, self.counts(rows)
        counts = both.astype(np.float64), antecedent.astype(np.float64), consequent.astype(np.float64)
        symmetric = (
            measures.all_confidence,
            measures.max_confidence,
            measures.rule_cosine,
            measures.kulczynski,
        )
        return {
            "antecedent": tree.item_lists(self.nodes[1, rows]),
            "consequent": tree.item_lists(self.nodes[2, rows]),
            "count": both,
            "support": measures.support(counts[0], n),
            "confidence": measures.confidence(*counts[:2]),
            "lift": measures.lift(*counts, n),
            **{measure.__name__: measure(*counts) for measure in symmetric},
            "antecedent_support": measures.support(counts[1], n),
            "consequent_support": measures.support(counts[2], n),
        }

    def lifts(self) -> Array:
        both, antecedent, consequent = self.counts()
        return measures.lift(both, antecedent, consequent, self.tree.n_baskets)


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


def find_rules(tree: ItemsetTree, filters: dict[str, Any]) -> Rules:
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
    return Rules(tree, nodes, dict(zip(FILTERS, removed, strict=True)))
