"""The step `integrate`, which works on files rather than on features."""

from collections.abc import Iterator
from dataclasses import fields
from typing import Any

import numpy as np
import pyarrow as pa

from gpudm.data import Source, read_table
from gpudm.data.infer.numbers import ParsedNumbers
from gpudm.data.io.cells import ALWAYS_NA, NUMERIC_NA, ArrowTable, Cells
from gpudm.data.io.tables import listed
from gpudm.errors import InputError
from gpudm.experiment.config.resolve import Joining
from gpudm.preprocessing.integration import Integrated, integrate, keys_of, without_repeats

# The other keys of `data` act on the joined table.
_OWN_KEYS = ("path", "builtin", "header", "skip_rows", "delimiter", "encoding", "sheet", "missing", "drop")


def joined_table(source: Source, joining: Joining, splits_rows: bool = False) -> tuple[ArrowTable, list[str]]:
    """As the files spell it, so that its columns are then typed like one file's; and what to report.

    `splits_rows` says that validation will deal out single rows, not groups.
    """
    sources, params = (source, *joining.sources), joining.step.params
    names = [one.name for one in sources]
    frames = [_frame(source, []), *(_further_frame(one, source) for one in joining.sources)]
    result = integrate(frames, params["on"], params["how"], params["rename"])
    frames, keys = [frame.rename(columns=params["rename"] or {}) for frame in frames], keys_of(params["on"])
    if keys and splits_rows:
        _refuse_copied_classes(result.table, frames, keys, str(source.target))
    sizes = ", ".join(f"{len(frame):,}" for frame in frames)
    notes = [
        f"integrate made {len(result.table):,} rows from sources of {sizes}.",
        *_absences(names, frames, keys, result.table),
        *_losses(result, source.dropped),
    ]
    return pa.Table.from_pandas(result.table, preserve_index=False), notes


def _further_frame(one: Source, main: Source) -> Any:
    for field in fields(Source):
        if field.name not in (*_OWN_KEYS, "frame") and getattr(one, field.name) not in (
            None,
            getattr(main, field.name),
        ):
            raise InputError(f"`{field.name}` acts on the joined table. Move it from `sources` to `data`.")
    return _frame(one, list(map(str, one.drop or ())))


def _frame(source: Source, dropped: list[str]) -> Any:
    """Text, with the file's own missing-value marks as nulls, so that they give way and match no key."""
    table, columns = read_table(source, dropped, as_text=True).drop_columns(dropped), {}
    own = [str(mark).strip().lower() for mark in source.missing or ()]
    for name in table.column_names:
        cells = Cells.of(table[name])
        is_missing = cells.among([*ALWAYS_NA, *own])
        if (is_missing != cells.among([*NUMERIC_NA, *own])).any():  # only then is parsing every word of use
            parsed = ParsedNumbers(cells, [*NUMERIC_NA, *own])
            is_missing = ~parsed.filled if parsed.filled.any() and not parsed.odd().any() else is_missing
        columns[name] = cells.words.take(pa.array(cells.index, mask=is_missing[cells.index]))
    return pa.table(columns).to_pandas()


def _refuse_copied_classes(joined: Any, frames: list[Any], keys: list[str], target: str) -> None:
    repeated = joined.loc[joined.duplicated(keys), keys].dropna()
    for frame in (frame for frame in frames if target in frame):
        single = without_repeats(frame, keys)[keys].drop_duplicates(keep=False)
        if len(copied := single.merge(repeated.drop_duplicates())):
            raise InputError(
                f"integrate repeats {len(copied):,} labelled row(s), such as that of the key "
                f"{copied.iloc[0].tolist()}, so a model would be measured on rows that it has seen. "
                f"Keep them together with `validate: {{group: {keys[0]}}}`."
            )


def _absences(names: list[str], frames: list[Any], keys: list[str], joined: Any) -> Iterator[str]:
    """Missing values that the step itself made."""
    for name, frame in zip(names, frames, strict=True):
        if keys:
            known = frame[keys].dropna().drop_duplicates()
            if count := len(joined) - len(joined[keys].merge(known)):
                yield f"{count:,} of the joined rows have no match in {name}."
        elif lacking := [column for column in joined.columns if column not in frame]:
            yield f"{name} lacks the column(s) {listed(lacking)}, so its rows have missing values there."


def _losses(result: Integrated, dropped: frozenset[str]) -> Iterator[str]:
    if result.n_duplicates:
        yield f"integrate dropped {result.n_duplicates:,} repeated row(s)."
    for column, found in result.conflicts.groupby("column", sort=False):
        *key, _, kept, rejected, _ = np.asarray(found.iloc[0]).tolist()
        example = f", as for {', '.join(map(str, key)):.60}: {kept!r:.40} over {rejected!r:.40}"
        if column not in dropped:
            shown = example * dropped.isdisjoint(found.columns[: len(key)])
            yield f"Column '{column}': the sources disagree {len(found):,} time(s), and the first won{shown}."
