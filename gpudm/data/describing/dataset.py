"""A run's data set as `describe` sees it: with the constant, empty and free-text columns too."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
import pyarrow as pa

from gpudm.backend import Array
from gpudm.data.dataset import Dataset
from gpudm.data.describing.columns import Variable, Variables, numbers_of, variable_of
from gpudm.data.features import read_feature
from gpudm.data.io.cells import TEXT_NA, is_text
from gpudm.data.layout import Layout
from gpudm.data.loading import NoFeaturesError
from gpudm.data.source import ColumnName, Source
from gpudm.errors import InputError

EVERY_CATEGORY = 2**24  # float32 holds every code up to here


def load_to_describe(source: Source, load: Callable[[Source], Dataset]) -> Dataset:
    """A table with nothing for a model, such as one of comments, can still be described."""
    try:
        dataset = load(source)
    except NoFeaturesError as error:
        return load(replace(source, keep=[*(source.keep or []), *error.left_out]))
    # A sparse file is described column by column, which naming one of them asks for.
    return load(replace(source, keep=[*(source.keep or []), 1])) if dataset.is_sparse else dataset


@dataclass(eq=False)
class Described(Dataset):
    colour: str | None = None  # the config's target
    others: dict[str, Variable] = field(default_factory=dict)  # of no use to a model

    @classmethod
    def of(cls, dataset: Dataset, target: ColumnName | None) -> Self:
        described = cls(**{one.name: getattr(dataset, one.name) for one in fields(Dataset)})
        described.colour = None if target is None else str(target)
        others = [
            name for name, kind in dataset.unused.items() if kind != "id" or is_text(dataset.table[name])
        ]
        if target is not None and str(target) not in dataset.feature_names:  # an array beside the matrix
            others.append(str(target))
        for name in others:
            with suppress(InputError):  # lists or bytes
                described.others[name] = described._other(name)
                dataset.table.actions.pop(name, None)
        described.notes = dataset.table.all_notes()
        for entry in described.audit if described.others else []:
            entry["role"] = "feature" if entry["name"] in described.others else entry["role"]
        return described

    def _other(self, name: str) -> Variable:
        if pa.types.is_temporal(self.table[name].type):
            return variable_of(name, self.table[name])
        if self.unused.get(name) not in ("text", "id"):
            with suppress(InputError):  # it holds words
                return variable_of(name, read_feature(self.table, name, Layout([name], {}, [])))
        words = self.table.cells(name)
        is_missing = words.among(self.table.marks(TEXT_NA))[words.index]
        return variable_of(name, words.words.take(pa.array(words.index, mask=is_missing)))

    def _feature(self, position: int) -> Variable:
        column, values = self.columns[position], self.features[:, position]
        if not column.levels:
            return numbers_of(column.name, values, column.name in self.dates)
        levels = pa.array(column.levels, pa.string())
        return Variable(column.name, values.astype(np.float64), levels, is_ordered=column.kind == "ordinal")

    def _refuse(self, name: str) -> Variable:
        raise InputError(
            f"Column '{name}' is an id, or is dropped. Name it under data.keep, not data.id or data.drop."
        )

    @cached_property
    def variables(self) -> Variables:
        readers: dict[str, Callable[[], Variable]] = {
            name: partial(self._feature, at) for at, name in enumerate(self.feature_names)
        }
        readers |= {name: partial(self.others.__getitem__, name) for name in self.others}
        usual = [name for name in self.table.columns if name in readers] or self.feature_names
        readers = {name: partial(self._refuse, name) for name in self.table.columns} | readers
        names = self.row_numbers if self.ids is None else self.ids
        return Variables(readers, len(self.features), usual, self.colour, names.__getitem__)

    def content(self) -> list[Array]:
        words = [repr(self.colour), repr(list(self.others)), *map(str, [] if self.ids is None else self.ids)]
        for other in self.others.values():
            words += [] if other.levels is None else other.levels.to_pylist()
        text = np.frombuffer("\0".join(words).encode(), np.uint8)
        return [*super().content(), text, self.row_numbers, *(other.values for other in self.others.values())]
