"""Fitted trees in the user's terms: importances, a table of nodes, and rules."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from gpudm.backend import Array
from gpudm.classify.trees._arrays import LEAF, MULTIWAY, SUBSET, Trees
from gpudm.core.columns import Column

# A run's tables stay small whatever the tree; `trees_` has all of it.
MOST_NODES = 20_000
MOST_RULES = 2_000
_NAMED_LEVELS = 30


def weighted_impurities(trees: Trees, is_entropy: bool) -> Array:
    terms = entr(trees.value) / np.log(2) if is_entropy else trees.value * (1 - trees.value)
    return trees.weight * np.add.reduceat(terms, trees.value_start[:-1])


def impurity_falls(trees: Trees, is_entropy: bool) -> Array:
    """What each node's split gains, times its weight."""
    impurities, parents = weighted_impurities(trees, is_entropy), trees.parents()
    falls = impurities - np.bincount(parents + 1, impurities, trees.n_nodes + 1)[1:]
    return np.maximum(falls, 0.0) * (trees.kind != LEAF)


def importances(trees: Trees, is_entropy: bool) -> Array:
    """Each column's share of a tree's fall in impurity, averaged over the trees that have any."""
    falls = impurity_falls(trees, is_entropy)
    totals = np.repeat(np.add.reduceat(falls, trees.roots), np.diff(trees.roots, append=trees.n_nodes))
    shares = np.bincount(trees.column, falls / np.where(totals > 0, totals, 1.0), len(trees.n_levels))
    return shares / (shares.sum() or 1.0)


class BranchCondition(NamedTuple):
    """The values of one column that take a branch."""

    low: float = -np.inf
    high: float = np.inf
    codes: frozenset[int] | None = None  # for a column with levels
    takes_missing: bool = False

    def both(self, other: "BranchCondition") -> "BranchCondition":
        codes = None if self.codes is None or other.codes is None else self.codes & other.codes
        takes_missing = self.takes_missing and other.takes_missing
        return BranchCondition(max(self.low, other.low), min(self.high, other.high), codes, takes_missing)

    def words(self, column: Column, names_missing: bool) -> str:
        """What follows the column's name."""
        if self.codes == frozenset() or self.low >= self.high:
            return "is missing"
        if self.codes is not None:
            text = _level_words(self.codes, column.levels)
        else:
            bounds = [
                f"{sign} {_number(x)}" for sign, x in ((">", self.low), ("<=", self.high)) if np.isfinite(x)
            ]
            text = " and ".join(bounds) or "is known"
        return f"{text} or missing" if self.takes_missing and names_missing else text


def _number(x: float) -> str:
    """Without the noise that halving two float32 or float64 values leaves."""
    short = float(f"{x:.7g}")
    return f"{short if abs(x) < 1e4 and abs(short - x) <= 1.2e-7 * abs(x) else x:.15g}"


def _level_words(codes: frozenset[int], levels: Sequence[str]) -> str:
    if len(codes) == len(levels):
        return "is known"
    is_most = len(codes) > 1 and 2 * len(codes) > len(levels)
    named = [levels[code] for code in sorted(set(range(len(levels))) - codes if is_most else codes)]
    if len(named) == 1:
        return f"{'is not' if is_most else 'is'} {named[0]}"
    more = [f"and {len(named) - _NAMED_LEVELS} more"] if len(named) > _NAMED_LEVELS else []
    return f"{'not in' if is_most else 'in'} {{{', '.join(named[:_NAMED_LEVELS] + more)}}}"


def _condition(trees: Trees, node: int, branch: int) -> BranchCondition:
    operand, n_levels = float(trees.operand[node]), int(trees.n_levels[trees.column[node]])
    takes_missing, levels = bool(trees.missing[node] == branch), np.arange(n_levels)
    if trees.kind[node] == MULTIWAY:
        chosen = levels == trees.words[int(operand) + branch]
    elif trees.kind[node] == SUBSET:
        chosen = (trees.words[int(operand) + levels // 64] >> levels % 64) & 1 == branch
    elif n_levels:
        chosen = (levels > operand) == branch
    else:
        return BranchCondition(*((operand, np.inf) if branch else (-np.inf, operand)), None, takes_missing)
    return BranchCondition(codes=frozenset(levels[chosen].tolist()), takes_missing=takes_missing)


def _majorities(trees: Trees, classes: Array) -> tuple[Array, Array]:
    """Each node's first heaviest class, as text, and its share."""
    highest = np.lexsort((-trees.value, trees.value_nodes()))[trees.value_start[:-1]]
    return classes.astype(str)[trees.value_output[highest]], trees.value[highest]


def node_table(
    trees: Trees, columns: Sequence[Column], classes: Array, had_missing: Array
) -> dict[str, Array]:
    """The heaviest nodes of one tree, parents first. `had_missing` says which columns had missing values."""
    parents, (answers, shares) = trees.parents(), _majorities(trees, classes)
    nodes = np.sort(np.argsort(-trees.weight, kind="stable")[:MOST_NODES])
    names = np.array([column.name for column in columns])

    def branch_words(node: int, parent: int) -> str:
        column = trees.column[parent]
        return _condition(trees, parent, node - int(trees.child[parent])).words(
            columns[column], had_missing[column]
        )

    return {
        "node": nodes,
        "parent": parents[nodes],
        "depth": trees.depths()[nodes],
        "branch": np.array(["", *map(branch_words, nodes[1:].tolist(), parents[nodes[1:]].tolist())]),
        "tests": np.where(trees.kind[nodes] == LEAF, "", names[trees.column[nodes]]),
        "prediction": answers[nodes],
        "weight": trees.weight[nodes],
        "confidence": shares[nodes],
    }


def rule_table(
    trees: Trees, columns: Sequence[Column], classes: Array, had_missing: Array, most: int | None = None
) -> dict[str, Array]:
    """The heaviest leaves of one tree, each with one condition for every column on its path."""
    parents, (answers, shares) = trees.parents().tolist(), _majorities(trees, classes)
    leaves = np.flatnonzero(trees.kind == LEAF)
    leaves = leaves[np.argsort(-trees.weight[leaves], kind="stable")][:most]
    paths: dict[int, dict[int, tuple[BranchCondition, str]]] = {0: {}}

    def conditions(leaf: int) -> str:
        climbed = [leaf]
        while climbed[-1] not in paths:
            climbed.append(parents[climbed[-1]])
        for node in reversed(climbed[:-1]):
            parent = parents[node]
            at, condition = (
                int(trees.column[parent]),
                _condition(trees, parent, node - int(trees.child[parent])),
            )
            if at in paths[parent]:
                condition = condition.both(paths[parent][at][0])
            text = f"{columns[at].name} {condition.words(columns[at], had_missing[at])}"
            paths[node] = paths[parent] | {at: (condition, text)}
        return " AND ".join(text for _, text in paths[leaf].values()) or "always"

    return {
        "conditions": np.array([conditions(leaf) for leaf in leaves.tolist()]),
        "prediction": answers[leaves],
        "weight": trees.weight[leaves],
        "confidence": shares[leaves],
    }
