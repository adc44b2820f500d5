"""From a config's `data:` to features, target and ids."""

import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
import pyarrow as pa
from annotated_types import Ge, Len

from gpudm.backend import Array
from gpudm.core.columns import Column
from gpudm.core.inputs import as_table
from gpudm.data import readers
from gpudm.data.categories import MOST_CATEGORIES, spelt_as_in
from gpudm.data.tables import ArrayTable, Categories, ColumnTable, Table, listed, positions
from gpudm.data.tidying import tidy
from gpudm.errors import CellError, InputError, suggest

Builtin = Literal["breast_cancer", "digits", "iris", "wine"]
# Columns of arrays and of headerless files go by their number, from 0.
ColumnName = str | int


@dataclass(frozen=True, kw_only=True)
class Source:
    """The keys of `data:`."""

    path: str | None = None
    builtin: Builtin | None = None
    test: str | None = None
    id: ColumnName | None = None
    target: ColumnName | None = None
    positive: str | bool | int | float | None = None
    drop: list[ColumnName] | None = None
    keep: list[ColumnName] | None = None
    categorical: list[ColumnName] | None = None
    header: bool | None = None
    skip_rows: Annotated[int, Ge(0)] | None = None
    delimiter: Annotated[str, Len(1, 1)] | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str = "utf-8"


@dataclass(frozen=True)
class Layout:
    """What a later file must hold to be read as the training file was."""

    feature_names: list[str]
    categories: Categories
    left_out: list[str]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        return cls(**saved)


@dataclass
class Dataset:
    name: str
    features: Array  # float32 or float64; NaN where a value is missing
    feature_names: list[str]
    target: Array | None = None
    ids: Array | None = None
    notes: list[str] = field(default_factory=list)  # every decision that the user did not ask for
    groups: Array | None = None
    times: Array | None = None
    test: "Dataset | None" = None
    # A text feature holds positions in its list here.
    categories: Categories = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)  # the file's other columns
    table: Table | None = None

    @property
    def columns(self) -> list[Column]:
        """One for each feature."""
        levels = [tuple(self.categories.get(name, ())) for name in self.feature_names]
        kinds: dict[int, Any] = {0: "interval", 2: "symmetric_binary"}
        return [
            Column(name, kinds.get(len(own), "nominal"), own)
            for name, own in zip(self.feature_names, levels, strict=True)
        ]

    @property
    def rows(self) -> Any:
        """An Arrow table of the file's own rows and columns, aligned with `features`."""
        if isinstance(self.table, ColumnTable):
            return self.table.arrow
        assert isinstance(self.table, ArrayTable)
        extras = {name: array.ravel() for name, array in self.table.extras.items() if array is not None}
        return pa.table(dict(zip(self.table.names, self.table.matrix.T, strict=True)) | extras)

    @property
    def row_numbers(self) -> Array:
        """Each row's place among the file's data rows, from 1."""
        return np.arange(1, len(self.features) + 1)

    @property
    def audit(self) -> list[dict[str, Any]]:
        """What each of the file's columns is, and what was done with it."""
        rows, kinds = self.rows, {column.name: column.kind for column in self.columns}
        return [
            {
                "name": name,
                "type": kinds.get(name, "text"),
                "role": "feature" if name in kinds else "left out",
                "missing": values.null_count,
                "distinct": len(values.drop_null().unique()),
                "action": "",
            }
            for name, values in zip(rows.column_names, rows.columns, strict=True)
        ]

    @property
    def layout(self) -> Layout:
        return Layout(self.feature_names, self.categories, self.left_out)

    @property
    def nominal(self) -> dict[int, str]:
        return {at: column for at, column in enumerate(self.feature_names) if column in self.categories}

    def name_the_cell(self, error: CellError) -> InputError:
        """The same refusal, in the terms of the user's file."""
        found, remedy = (
            ("is missing (NaN)", "Fill it in, or put `impute` first under `prepare`.")
            if np.isnan(error.value)
            else (f"is {error.value}", "Replace it.")
        )
        place = f"{self.name}, data row {error.row + 1}, column '{self.feature_names[error.column]}'"
        return InputError(f"{place}: the value {found}. {remedy}")

    def gap_notes(self) -> list[str]:
        """What to report once preparation has dealt with the missing values."""
        counts = zip(self.feature_names, np.isnan(self.features).sum(axis=0), strict=True)
        return [
            f"Column '{name}': {count} missing value(s) were filled in." for name, count in counts if count
        ]

    def content(self) -> list[Array]:
        """Everything that shapes a result or a saved model, as arrays to hash."""
        vectors = [self.target, self.groups, self.times]
        words = json.dumps([self.feature_names, self.categories, [vector is None for vector in vectors]])
        return [
            self.features,
            np.frombuffer(words.encode(), np.uint8),
            *(np.ascontiguousarray(vector).view(np.uint8) for vector in vectors if vector is not None),
            *(self.test.content() if self.test else []),
        ]


def load(
    source: Source,
    group: ColumnName | None = None,
    time: ColumnName | None = None,
    most_categories: int = MOST_CATEGORIES,
) -> Dataset:
    """`group` and `time` name further columns to keep apart from the features."""
    if (source.path is None) == (source.builtin is None):
        raise InputError("Give either `path` (a file) or `builtin` (a bundled table), and not both.")
    roles = _given(target=source.target, id=source.id, group=group, time=time)
    declared = [str(column) for column in source.categorical or []]
    dropped = [str(column) for column in source.drop or []]
    kept = [str(column) for column in source.keep or []]
    table = _open(source, roles, declared, [*dropped, *kept])
    asked = [*roles.items(), *(("drop", column) for column in dropped)]
    _require(table, [*asked, *(("categorical", column) for column in declared)])
    _require(table, [("keep", column) for column in kept])
    aside = {column for _, column in asked}
    named = {*aside, *declared, *kept}
    for column in table.names:
        if column not in named and table.is_row_index(column):
            aside.add(column)
            table.notes.append(
                f"Column '{column}' looks like a row index, and was left out. data.keep makes it a feature."
                if column
                else "The column with no name, usually a saved row index, was left out."
            )
    candidates = [column for column in table.names if column not in aside]
    names, categories = table.choose_features(candidates, set(declared) - aside, most_categories)
    dataset = _gather(table, names, categories, roles, source)
    dataset.left_out = sorted(set(table.names) - set(dataset.feature_names))
    if source.test is not None:
        dataset.test = _load_test(source, dataset)
    return dataset


def load_like(source: Source, layout: Layout) -> Dataset:
    """New rows, with their columns matched by name. The id column may be absent."""
    roles = _given(target=source.target, id=source.id)
    table = _open(source, roles, list(layout.categories), [*layout.feature_names, *layout.left_out])
    if table.is_numbered and _holds_only_features(table, layout):
        # Read again, now that it is known which columns are text.
        coded = [str(at) for at, column in enumerate(layout.feature_names) if column in layout.categories]
        extras = {role: column for role, column in roles.items() if column not in table.names}
        table = _open(source, extras, coded, []).renamed(layout.feature_names)
        table.notes.append(f"Its columns were taken, in order, as the features {listed(table.names)}.")
    present = set(table.names)
    if missing := [column for column in layout.feature_names if column not in present]:
        hint = suggest(missing[0], present - set(layout.feature_names))
        raise InputError(
            f"{table.name} lacks the training data's column(s) {listed(missing)}. "
            + (hint if hint.startswith("Did") else f"It has {listed(table.names)}.")
        )
    if "id" in roles and roles["id"] not in table.available:
        table.notes.append(f"There is no id column '{roles.pop('id')}', so rows go by their number.")
    _require(table, list(roles.items()))
    known = {"", *layout.feature_names, *layout.left_out, *roles.values()}
    if unknown := [column for column in table.names if column not in known]:
        if table.is_numbered:
            raise InputError(
                f"{table.name} has {len(unknown)} more column(s) than the training data, and no names to "
                "match them by. Give it the same columns in the same order."
            )
        table.notes.append(f"Left out, since the training data lacks them: {listed(unknown)}.")
    return _gather(table, layout.feature_names, layout.categories, roles, source)


def _holds_only_features(table: Table, layout: Layout) -> bool:
    """Whether numbered columns must be renamed to match. Any width that could shift them is refused."""
    trained, width = {*layout.feature_names, *layout.left_out}, len(table.names)
    if width == len(layout.feature_names):
        return set(table.names) != set(layout.feature_names)
    if width < len(trained) and trained == set(positions(len(trained))):
        raise InputError(
            f"{table.name} has {width} column(s), and no names to match them by. Give it the training file's "
            f"{len(trained)}, or only the {len(layout.feature_names)} feature(s), in the same order."
        )
    return False


def _load_test(source: Source, training: Dataset) -> Dataset:
    test = load_like(replace(source, path=source.test, builtin=None), training.layout)
    if test.target is not None and training.target is not None:
        if training.target.dtype.kind == "U" and test.target.dtype.kind == "i":  # 10 among 09, 10, 11
            spelt = spelt_as_in(test.target.astype(str), training.target)
            test.target = spelt if np.isin(spelt, training.target).any() else test.target
        kinds = [
            "text" if target.dtype.kind in "US" else "numbers" for target in (training.target, test.target)
        ]
        if kinds[0] != kinds[1]:
            raise InputError(
                f"The target '{source.target}' holds {kinds[0]} in {training.name} and {kinds[1]} in "
                f"{test.name}. Write the classes the same way in both."
            )
        if test.target.dtype.kind == "U":
            test.target = spelt_as_in(test.target, training.target)
    if np.array_equal(test.features, training.features, equal_nan=True):
        test.notes.append("Warning: it holds the training rows, so its metrics say nothing about new ones.")
    training.notes += [f"{test.name}: {note}" for note in test.notes]
    return test


def _given(**roles: ColumnName | None) -> dict[str, str]:
    return {role: str(column) for role, column in roles.items() if column is not None}


def _require(table: Table, asked: list[tuple[str, str]]) -> None:
    for key, column in asked:
        if column not in table.available:
            hint = suggest(column, table.available)
            raise InputError(f"`{key}` names '{column}', which {table.name} does not have. {hint}")


def _open(source: Source, roles: dict[str, str], as_text: list[str], others: list[str]) -> Table:
    if source.builtin:
        import sklearn.datasets  # slow to import

        bundled = getattr(sklearn.datasets, f"load_{source.builtin}")()
        target = {"target": np.asarray(bundled.target_names)[bundled.target]}
        return ArrayTable(source.builtin, [str(name) for name in bundled.feature_names], bundled.data, target)
    path = Path(str(source.path))
    if not path.exists():
        siblings = [entry.name for entry in path.parent.glob("*")] if path.parent.is_dir() else []
        hint = suggest(path.name, siblings) if siblings else ""
        hint = hint if hint.startswith("Did") else "Paths in a config are relative to its file."
        raise InputError(f"There is no file {path}. {hint}")
    suffix, decimal = readers.format_of(path), source.decimal or "."
    if suffix in readers.ARRAY_FORMATS:
        matrix, extras = readers.read_arrays(path, list(roles.values()))
        return ArrayTable(path.name, [str(column) for column in range(matrix.shape[1])], matrix, extras)
    if suffix == ".parquet":
        arrow = readers.read_parquet(path)
    else:
        as_text = [*as_text, *(roles[role] for role in ("id", "group", "target") if role in roles)]
        dialect = readers.Dialect(
            source.delimiter, decimal, source.encoding, source.header, source.skip_rows or 0
        )
        arrow = readers.read_text(path, dialect, as_text)
    index = readers.index_columns(arrow)
    arrow, notes = tidy(path.name, arrow, {*roles.values(), *as_text, *others})
    return ColumnTable(path.name, arrow.column_names, arrow, index, decimal=decimal, notes=notes)


def _gather(
    table: Table, names: list[str], categories: Categories, roles: dict[str, str], source: Source
) -> Dataset:
    features = table.features(names, categories)
    if 0 in features.shape:
        missing = "feature columns" if len(features) else "rows"
        advice = [*table.notes, "Check the file and the keys under `data`."]
        raise InputError(f"{table.name} has no {missing}. {' '.join(advice)}")
    declared = set(map(str, source.categorical or []))
    vectors = {role: table.vector(column, role, column in declared) for role, column in roles.items()}
    return Dataset(
        table.name,
        as_table(features),
        names,
        target=vectors.get("target"),
        ids=vectors.get("id"),
        notes=table.notes,
        groups=vectors.get("group"),
        times=vectors.get("time"),
        categories=categories,
        table=table,
    )
