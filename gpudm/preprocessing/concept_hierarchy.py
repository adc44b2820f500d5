"""Rolling values up to broader concepts."""

import math
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import combinations, pairwise
from typing import Any

import numpy as np

from gpudm.backend import Array, namespace
from gpudm.backend.ops import as_float64, contiguous, gather
from gpudm.core import Rows, register, saved
from gpudm.core.columns import Column, decoded
from gpudm.core.parameters import Count
from gpudm.errors import InputError, suggest
from gpudm.preprocessing.base import Step, positions_of, to_device_of


@register("concept_hierarchy")
@saved(codes="_codes", edges="_edges", rolled="_rolled")
@dataclass(eq=False, repr=False, kw_only=True)
class ConceptHierarchy(Step):
    """Roll a table up to a broader level, along an order of its columns or a mapping of their values.

    `transform` gives codes, whose names are in `columns_out()`; `roll_up` gives a data frame.

    Parameters
    ----------
    order : str or list of str, optional
        Chains of columns, such as "street < city < country". The columns below `level` are dropped.
    mapping : dict, optional
        `child: parent`, `parent: [children]`, or for numbers `name: [from, below]` with null for an open
        end. Intervals may nest. A value with nothing above it stays; a number in no interval is missing.
        In a run, intervals need `columns` if several columns hold numbers.
    level : name or int, default=1
        The column to roll up to, or the number of steps up.
    """

    allows_missing = True
    takes_categories = True

    order: str | list[str] | None = None
    mapping: dict[str | int, str | list[str] | list[float | None]] | None = None
    level: Count | str = 1

    def wants_categories(self) -> bool:
        return True

    def check_parameters(self) -> None:
        super().check_parameters()
        if bool(self.order) == bool(self.mapping):
            raise InputError("Give either `order` (of columns) or `mapping` (of values).")
        if self.mapping and isinstance(self.level, str):
            raise InputError(f"level is {self.level!r}. With `mapping`, give the number of steps up.")
        try:
            TopologicalSorter(self._children()).prepare()
        except CycleError as error:
            raise InputError(
                f"The hierarchy has a cycle: {' < '.join(error.args[1])}. Remove a link."
            ) from None
        self._intervals()

    def _children(self) -> dict[str, set[str]]:
        chains = [self.order] if isinstance(self.order, str) else self.order or []
        if not any("<" in chain for chain in chains):
            chains = ["<".join(chains)]
        links = [link for chain in chains for link in pairwise(name.strip() for name in chain.split("<"))]
        for key, value in (self.mapping or {}).items():
            links += (
                [(str(key), value)]
                if isinstance(value, str)
                else [(one, str(key)) for one in value if isinstance(one, str)]
            )
        children: dict[str, set[str]] = {}
        for child, parent in links:
            children.setdefault(parent, set()).add(child)
        return children

    def _intervals(self) -> dict[str, tuple[float, float]]:
        found = {}
        ends: Any
        for name, ends in (self.mapping or {}).items():
            if isinstance(ends, list) and not any(isinstance(end, str) for end in ends):
                low, high, *_ = *ends, None, None
                found[str(name)] = (
                    -math.inf if low is None else float(low),
                    math.inf if high is None else float(high),
                )
                if len(ends) != 2 or found[str(name)][0] >= found[str(name)][1]:
                    raise InputError(
                        f"'{name}' is {ends}. Give an interval as [from, below], or children in quotes."
                    )
        for (one, (a, b)), (other, (c, d)) in combinations(found.items(), 2):
            if a < c < b < d or c < a < d < b or (a, b) == (c, d):
                raise InputError(f"The intervals '{one}' and '{other}' overlap. Separate them, or nest them.")
        return found

    def _choose(self) -> list[int]:
        if self.order:
            return self._below_level()
        is_for_numbers, named = bool(self._intervals()), set(self._parents())
        chosen = super()._choose()
        suited = [
            at
            for at in chosen
            if (not self.columns_[at].levels if is_for_numbers else named & set(self.columns_[at].levels))
        ]
        if not suited or (self.columns is not None and suited != chosen):
            wanted = "numbers" if is_for_numbers else "categories that `mapping` names"
            hint = "" if is_for_numbers else " Numbers that are codes must be `nominal` under data.types."
            raise InputError(
                f"The step's columns must hold {wanted}. Check `columns`, and put it before `one_hot`.{hint}"
            )
        is_in_run = hasattr(self, "_given_columns")
        if is_in_run and is_for_numbers and self.columns is None and len(suited) > 1:
            names = ", ".join(self.columns_[at].name for at in suited)
            raise InputError(f"The intervals could be meant for any of {names:.200}. Name its `columns`.")
        return suited

    def _below_level(self) -> list[int]:
        children = self._children()
        below: dict[str, set[str]] = {}
        heights: dict[str, int] = {}
        for name in TopologicalSorter(children).static_order():
            own = children.get(name, set())
            below[name] = own.union(*(below[child] for child in own))
            heights[name] = 1 + max((heights[child] for child in own), default=-1)
        tops = [name for name, height in heights.items() if self.level in (name, height)]
        if not tops:
            raise InputError(
                f"level is {self.level!r}, which `order` does not reach. {suggest(self.level, heights)}"
            )
        dropped = set().union(*(below[name] for name in tops))
        positions_of([*tops], self.columns_)  # refuses a misspelt name
        return positions_of([*dropped], self.columns_)

    def _parents(self) -> dict[str, str]:
        parents: dict[str, str] = {}
        for parent, children in self._children().items():
            for child in children:
                if parents.setdefault(child, parent) != parent:
                    raise InputError(f"'{child}' is under both '{parents[child]}' and '{parent}'. Keep one.")
        return parents

    def _fit(self, rows: Rows, y: Any) -> None:
        intervals = self._intervals()
        self._edges = np.unique([[-math.inf, math.inf], *intervals.values()])[:-1]
        self._rolled: list[Column] = []
        self._codes: list[Array] = []
        for column in self._chosen_columns if self.mapping else ():
            names = (
                [self._around(edge, intervals) for edge in self._edges]
                if intervals
                else [self._above([level]) for level in column.levels]
            )
            levels = tuple(dict.fromkeys(name for name in names if name is not None))
            self._rolled.append(Column(column.name, "ordinal" if intervals else "nominal", levels))
            self._codes.append(
                np.array([math.nan if name is None else levels.index(name) for name in names], float)
            )

    def _around(self, value: float, intervals: dict[str, tuple[float, float]]) -> str | None:
        holding = [name for name, (low, high) in intervals.items() if low <= value < high]
        holding.sort(key=lambda name: (-intervals[name][0], intervals[name][1]))
        return self._above([str(value), *holding]) if holding else None

    def _above(self, path: list[str]) -> str:
        parents = self._parents()
        while len(path) <= int(self.level) and path[-1] in parents:
            path.append(parents[path[-1]])
        return path[min(int(self.level), len(path) - 1)]

    def _made(self) -> list[Column]:
        return self._rolled

    def _origins(self) -> list[int]:
        return self.chosen_ if self.mapping else []

    def _transform(self, tile: Array) -> Array:
        xp, rolled = namespace(tile), [as_float64(tile[:, :0])]
        for at, codes in enumerate(self._codes):
            cells = as_float64(tile[:, at])
            if self._chosen_columns[at].levels:
                known = cells >= 0
                places = xp.astype(xp.where(known, cells, 0.0), xp.int64)
            else:
                known, edges = ~xp.isnan(cells), xp.astype(to_device_of(self._edges, tile), tile.dtype)
                places = xp.searchsorted(edges, contiguous(tile[:, at]), side="right") - 1
            rolled.append(xp.where(known, gather(to_device_of(codes, tile), places), cells)[:, None])
        return xp.concat(rolled, axis=1)

    def roll_up(self, X: Any) -> Any:
        """A data frame at the broader level, in words."""
        table, frame = self.fit_transform(X), X.copy()
        for at, column in zip(self.chosen_, self._rolled, strict=False):
            frame.isetitem(at, decoded(table[:, at], column).array)
        return frame if self.mapping else frame.drop(columns=frame.columns[self.chosen_])
