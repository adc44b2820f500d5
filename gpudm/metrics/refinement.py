"""Several labellings as one: a cell holds the rows that every labelling puts together."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gpudm.backend import Array
from gpudm.core.labels import Labels, encode

# What a pass pays for a cell, in rows: its padding and its stored sum, then its share of every cluster's sum.
_CELL_COST = 60
_CLUSTER_COST = 1 / 32


class Refinement(NamedTuple):
    members: list[int]  # positions among the labellings
    cells: Labels


def refinements(labellings: Sequence[Labels]) -> Iterator[Refinement]:
    """Runs of labellings that are worth measuring in one pass over the pairs.

    Unrelated labellings would cut the rows into so many cells that a pass costs more than it saves.
    A run therefore ends when one more labelling would raise the cost for each.
    """
    run: Refinement | None = None

    def cost_each(candidate: Refinement) -> float:
        clusters = sum(len(labellings[member].names) for member in candidate.members)
        cells = len(candidate.cells.names) * (_CELL_COST + _CLUSTER_COST * clusters)
        return float((candidate.cells.codes.shape[0] + cells) / len(candidate.members))

    for position in sorted(range(len(labellings)), key=lambda at: len(labellings[at].names)):
        labels = labellings[position]
        if run is not None:
            longer = Refinement([*run.members, position], _crossed(run.cells.codes, labels))
            if cost_each(longer) <= cost_each(run):
                run = longer
                continue
            yield run
        run = Refinement([position], labels)
    if run is not None:
        yield run


def _crossed(cells: Array, labels: Labels) -> Labels:
    return encode(cells * len(labels.names) + labels.codes, "cells")
