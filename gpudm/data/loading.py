"""From a config's `data:`, or a table in memory, to a `Dataset`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute

from gpudm.backend import Array
from gpudm.backend.memory import is_spilling, spill_if_large
from gpudm.backend.threads import parallel_map
from gpudm.data import constants, features
from gpudm.data.dataset import Dataset
from gpudm.data.infer.categories import MOST_CATEGORIES, match_spelling
from gpudm.data.infer.inference import LEFT_OUT_TYPES, count_few, infer_type, leave_out_constant
from gpudm.data.infer.numbers import note_sentinels
from gpudm.data.io import files
from gpudm.data.io.cells import ArrowTable, as_strings
from gpudm.data.io.frames import memory_table
from gpudm.data.io.spilling import are_equal
from gpudm.data.io.tables import Table, listed, positions
from gpudm.data.io.text import Requested
from gpudm.data.layout import Layout
from gpudm.data.roles import labelled_rows, read_role
from gpudm.data.source import CODED_TYPES, ColumnName, Source
from gpudm.data.vectors import with_vectors
from gpudm.errors import InputError, suggest

_THREADED_ROWS = 50_000


class NoFeaturesError(InputError):
    def __init__(self, message: str, left_out: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.left_out = left_out


def load(
    source: Source,
    group: ColumnName | None = None,
    time: ColumnName | None = None,
    most_categories: int = MOST_CATEGORIES,
    table: ArrowTable | None = None,
    keeps_unlabelled: bool = False,
) -> Dataset:
    """`group` and `time` name further columns to keep apart. A `table` stands in for the file's content."""
    if source.frame and (source.path or source.builtin):
        raise InputError("`frame` stands in for `path` and `builtin`. Give only one of them.")
    if not source.frame and (source.path is None) == (source.builtin is None):
        raise InputError("Give either `path` (a file) or `builtin` (a bundled table), and not both.")
    if source.where is not None:
        raise InputError(
            "data.where is for baskets. Under `prepare`, `select: {where: ...}` filters a table."
        )
    roles = _roles(source, group=group, time=time)
    wanted, name = _wanted(source, roles), source.name
    opened = (
        files.open_table(source, wanted) if table is None else files.of_arrow(name, table, source, wanted)
    )
    dataset = _infer_dataset(opened, roles, most_categories, keeps_unlabelled)
    if source.test is not None:
        dataset.test = _load_test(source, dataset)
    return dataset


def dataset_of(table: Any, types: Mapping[ColumnName, Any] | None = None, **keys: Any) -> Dataset:
    """A data frame, Arrow table, mapping of columns, 2-D array or file, read as a run would read it.

    `types` and `keys` are those of a config's `data:`.
    """
    source = Source(types=dict(types) if types else None, **keys)
    return load(source.of(Path(table) if isinstance(table, str | PathLike) else memory_table(table)))


def attribute_types(table: Any, overrides: Mapping[ColumnName, Any] | None = None) -> dict[str, str]:
    """Each column's type, in anything that `dataset_of` takes. `overrides` are written as `data.types` is.

    Two values make `symmetric_binary`, other words `nominal` and other numbers `interval`; `ordinal`,
    `ratio` and `asymmetric_binary` must be declared. The rest are `date`, `vector`, `id`, `text`,
    `constant` and `empty`.
    """
    return {entry["name"]: entry["type"] for entry in dataset_of(table, overrides).audit}


def _roles(source: Source, **others: ColumnName | None) -> dict[str, str]:
    """A dropped id would be written beside every answer, so rows then go by their number."""
    roles = {"target": source.target, "id": None if str(source.id) in source.dropped else source.id} | others
    return {role: str(column) for role, column in roles.items() if column is not None}


def _listed_columns(source: Source) -> list[tuple[str, str]]:
    return [(key, str(column)) for key in ("drop", "keep", "types") for column in getattr(source, key) or []]


def _wanted(source: Source, roles: dict[str, str]) -> Requested:
    coded = {
        column for column, (kind, _) in source.declared().items() if kind in (*CODED_TYPES, "id", "text")
    }
    as_text = coded | {column for role, column in roles.items() if role != "time"}
    names = {*roles.values(), *(column for _, column in _listed_columns(source))}
    return Requested(names, as_text, dropped=source.dropped - set(roles.values()))


def _is_target_declared(source: Source) -> bool:
    declared = source.declared().get(str(source.target))
    return declared is not None and declared.type in CODED_TYPES


def _keep_usable_rows(table: Table, roles: dict[str, str], keeps_unlabelled: bool = False) -> Array | None:
    """Returns which rows have a target, if any stayed without one."""
    if not len(table):
        raise InputError(f"{table.name} has no rows. Check the file and the keys under `data`.")
    if "target" not in roles:
        return None
    return labelled_rows(table, roles["target"], _is_target_declared(table.source), keeps_unlabelled)


def _target_of(table: Table, column: str, labelled: Array | None) -> Array:
    if labelled is not None:
        table = replace(table, columns={column: table[column]}, matrix=None)
        table.keep_rows(np.flatnonzero(labelled))
    return read_role(table, "target", column, _is_target_declared(table.source))


def _each(table: Table, function: Any, columns: list[str]) -> dict[str, Any]:
    """Arrow works on a long column without the GIL. The first column's refusal wins, as it does in turn."""

    def guarded(column: str) -> Any:
        try:
            return function(column)
        except InputError as error:
            return error

    results = (
        parallel_map(guarded, columns)
        if len(table) > _THREADED_ROWS and not is_spilling()
        else map(function, columns)
    )
    found = dict(zip(columns, results, strict=True))
    for result in found.values():
        if isinstance(result, InputError):
            raise result
    return found


def _infer_dataset(table: Table, roles: dict[str, str], most: int, keeps_unlabelled: bool = False) -> Dataset:
    source, declared = table.source, table.source.declared()
    table.require([*roles.items(), *_listed_columns(source)])
    labelled = _keep_usable_rows(table, roles, keeps_unlabelled)
    kept, aside = set(map(str, source.keep or [])), source.dropped | set(roles.values())
    inferred = _each(
        table,
        lambda column: infer_type(table, column, declared.get(column), column in kept, most),
        [column for column in table.names if column not in aside],
    )
    used = [column for column, one in inferred.items() if one.type not in LEFT_OUT_TYPES]
    draft = Layout(
        used,
        {column: list(inferred[column].levels) for column in used if inferred[column].levels},
        [],
        {column: inferred[column].type for column in used},
        {
            column: {"is_declared": True}
            for column in used
            if column in declared and not inferred[column].levels
        },
        vectors={column: inferred[column].width for column in used if inferred[column].width},
    )
    read = _read_features(table, draft)
    for column in read:
        if table.matrix is None and column not in declared and column not in draft.categories:
            if (count := count_few(read[column])) < 2 <= len(table) and column not in kept:
                inferred[column] = leave_out_constant(table, column)
            elif count == 2 and inferred[column].type == "interval":
                inferred[column] = inferred[column]._replace(type="symmetric_binary")
    types = {column: one.type for column, one in inferred.items()}
    unused = {column: kind for column, kind in types.items() if kind in LEFT_OUT_TYPES}
    layout = Layout(
        [column for column in used if column not in unused],
        draft.categories,
        sorted({*unused, *aside.intersection(table.names)}),
        {column: kind for column, kind in types.items() if kind not in ("interval", *LEFT_OUT_TYPES)},
        {column: draft.spellings[column] for column in used if column in draft.spellings},
        vectors=draft.vectors,
    )
    for column in (column for column, kind in unused.items() if kind == "constant"):
        if levels := inferred[column].levels:
            layout.constants[column] = levels[0]
        elif draft.kinds[column] == "interval" and (value := compute.max(read[column]).as_py()) is not None:
            layout.constants.update({column: float(value)} if np.isfinite(value) else {})
    dataset = _gather(table, layout, read, roles, labelled)
    dataset.unused = unused
    layout.constants.update(constants.constant_features(dataset.features, layout))
    return dataset


def _read_features(table: Table, layout: Layout) -> dict[str, Any]:
    names = layout.without_vectors.feature_names
    touched = [column for column in names if not features.is_untouched(table, layout, column)]
    return _each(table, lambda column: features.read_feature(table, column, layout), touched)


def _gather(
    table: Table, layout: Layout, read: dict[str, Any], roles: dict[str, str], labelled: Array | None = None
) -> Dataset:
    if not layout.feature_names:
        advice = [*table.all_notes(), "Check the file and the keys under `data`."]
        raise NoFeaturesError(f"{table.name} has no feature columns. {' '.join(advice)}", list(table.actions))
    vectors = {
        role: spill_if_large(
            _target_of(table, column, labelled) if role == "target" else read_role(table, role, column)
        )
        for role, column in roles.items()
        if role != "id"
    }
    if "id" in roles:
        as_strings(table.place(roles["id"]), table[roles["id"]][:1])  # refuses lists
    pa.default_memory_pool().release_unused()  # what parsing took
    matrix = with_vectors(table, layout, read)
    features.hold_once(table, layout, read, matrix)
    pa.default_memory_pool().release_unused()
    dataset = Dataset(
        matrix,
        layout,
        table,
        [],
        roles,
        target=vectors.get("target"),
        labelled=labelled,
        groups=vectors.get("group"),
        times=vectors.get("time"),
        is_mapped=is_spilling(),
    )
    if names := (plain := dataset.without_vectors).feature_names:
        note_sentinels(table, [name * (layout.type_of(name) == "interval") for name in names], plain.features)
    for name, width in () if table.is_new else layout.vectors.items():
        by_cosine = " and unit length, so its nearest rows are those by cosine" * (
            name in dataset.unit_vectors
        )
        table.record(name, f"read as a vector of {width:,} values{by_cosine}")
    dataset.notes += table.all_notes()
    return dataset


def load_like(source: Source, layout: Layout) -> Dataset:
    """New rows, read by the training file's decisions. Columns match by name; the id may be absent."""
    roles = _roles(source)
    trained = {*layout.feature_names, *layout.left_out}
    as_text = {*layout.categories, *roles.values()}
    wanted = Requested({*trained, *roles.values()}, as_text, dropped=source.dropped)
    table = files.open_table(source, wanted, is_new=True)
    if table.is_numbered and _holds_only_features(table, layout):
        # Read again, now that it is known which columns are text.
        coded = {str(at) for at, column in enumerate(layout.feature_names) if column in layout.categories}
        table = files.open_table(source, Requested(set(roles.values()), coded))
        table.rename(layout.feature_names)
        table.notes.append(f"Its columns were taken, in order, as the features {listed(table.names)}.")
    if missing := [column for column in layout.feature_names if column not in table.columns]:
        hint = suggest(missing[0], set(table.names) - set(layout.feature_names))
        raise InputError(
            f"{table.name} lacks the training data's column(s) {listed(missing)}. "
            + (hint if hint.startswith("Did") else f"It has {listed(table.names)}.")
        )
    if "id" in roles and roles["id"] not in table.columns:
        table.notes.append(f"There is no id column '{roles.pop('id')}', so rows go by their number.")
    table.require(list(roles.items()))
    if unknown := [column for column in table.names if column and column not in wanted.names]:
        if table.is_numbered:
            raise InputError(
                f"{table.name} has {len(unknown)} more column(s) than the training data, and no names to "
                "match them by. Give it the same columns in the same order."
            )
        table.notes.append(f"Not used by the model, since the training data lacks them: {listed(unknown)}.")
    _keep_usable_rows(table, roles)
    table.is_new = True
    departures = constants.departures(table, layout.constants)
    dataset = _gather(table, layout, _read_features(table, layout), roles)
    dataset.departures = departures
    return dataset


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
    assert source.test is not None
    test = load_like(source.of(source.test), training.layout)
    if test.target is not None and training.target is not None:
        if training.target.dtype.kind in "OU" and test.target.dtype.kind == "i":  # 10 among 09, 10, 11
            spelt = match_spelling(test.target.astype(str), training.target)
            test.target = spelt if np.isin(spelt, training.target).any() else test.target
        kinds = [
            "text" if target.dtype.kind in "OUS" else "numbers" for target in (training.target, test.target)
        ]
        if kinds[0] != kinds[1]:
            raise InputError(
                f"The target '{source.target}' holds {kinds[0]} in {training.name} and {kinds[1]} in "
                f"{test.name}. Write the classes the same way in both."
            )
        if test.target.dtype.kind in "OU":
            test.target = match_spelling(test.target, training.target)
    if are_equal(test.features, training.features):
        test.notes.append("Warning: it holds the training rows, so its metrics say nothing about new ones.")
    training.notes += [f"{test.name}: {note}" for note in test.notes if note not in training.notes]
    return test
