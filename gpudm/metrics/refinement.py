"""The common refinement of several labellings: cells of rows that every labelling puts together."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from gpudm.backend import Array
from gpudm.core.labels import Labels, encode


class Refinement(NamedTuple):
    members: list[int]  # positions among the labellings
    cells: Labels


def refinements(labellings: Sequence[Labels], cell_cost: Callable[[int, int], float]) -> Iterator[Refinement]:
    """Runs of labellings that are worth measuring in one pass over the pairs.

    Unrelated labellings would cut the rows into so many cells that a pass costs more than it saves.
    A run therefore ends when one more labelling would raise the cost for each.
    `cell_cost(labellings, clusters)` is what a pass pays for a cell, in rows.
    """
    run: Refinement | None = None

    def cost_each(candidate: Refinement) -> float:
        clusters = sum(len(labellings[member].names) for member in candidate.members)
        cells = len(candidate.cells.names) * cell_cost(len(candidate.members), clusters)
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
