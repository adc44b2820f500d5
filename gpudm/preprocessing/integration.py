"""Data integration: join or stack several tables."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple

from annotated_types import MinLen

from gpudm.core import Estimator, register
from gpudm.core.parameters import check_value
from gpudm.errors import InputError, suggest

How = Literal["outer", "inner", "left", "right"]
_ORDER, _THEIRS = "\0order", "\0theirs"
_REPORTED = ("column", "kept", "rejected", "source")


class Integrated(NamedTuple):
    table: Any
    conflicts: Any  # a data frame: the keys, `column`, `kept`, `rejected`, and the `source` of that, from 0
    n_duplicates: int


@register("integrate")
@dataclass(eq=False, repr=False, kw_only=True)
class Integration(Estimator):
    """Join further files to `data` on keys, or stack them under it. From Python, call `integrate`.

    It comes first under `prepare`; if alone, the default steps follow. A test file, like new rows for
    `gpudm apply`, must already have the joined columns.

    Parameters
    ----------
    sources : list
        Paths, or mappings of `path` and any of `header`, `skip_rows`, `delimiter`, `encoding`, `sheet`,
        `missing` and `drop`, as under `data`.
    on : str or list of str, optional
        The key columns to join on. Without them the files are stacked.
    how : str, default='outer'
        The kind of join, which decides what becomes of rows without a match.
    rename : dict, optional
        New names for columns, so that the files agree.
    """

    task = "prepare"
    needs_classes = False

    sources: Annotated[list[str | dict[str, Any]], MinLen(1)]
    on: str | list[str] | None = None
    how: How = "outer"
    rename: dict[str, str] | None = None


def keys_of(on: str | Sequence[str] | None) -> list[str]:
    return [on] if isinstance(on, str) else list(on or ())


def integrate(
    sources: Sequence[Any],
    on: str | Sequence[str] | None = None,
    how: How = "outer",
    rename: Mapping[str, str] | None = None,
) -> Integrated:
    """Rename the columns of data frames, join them on keys or else stack them, and drop repeated rows.

    Where sources disagree the first known value wins. Rows keep the order of their sources.
    Unlike in pandas, a missing key matches nothing, and keys that repeat on both sides are refused.
    """
    import pandas as pd

    check_value("how", how, How)
    keys, rename = keys_of(on), dict(rename or {})
    frames = [pd.DataFrame(source) for source in sources]
    known = {str(name) for frame in frames for name in frame.columns}
    for name in set(map(str, rename)) - known:
        raise InputError(f"`rename` names '{name}', which no source has. {suggest(name, known)}")
    frames = [frame.rename(columns=rename) for frame in frames]
    for number, frame in enumerate(frames, 1):
        for name in frame.columns[frame.columns.duplicated()]:
            raise InputError(f"Source {number} has two columns called '{name}'. Check `rename`.")
        for key in set(keys) - set(frame.columns):
            hint = suggest(key, map(str, frame.columns))
            raise InputError(f"Source {number} lacks the key '{key}'; `rename` can supply it. {hint}")
    if not keys:
        _refuse_near_names(frames)
    frames = frames if keys else [pd.concat(frames, ignore_index=True)]
    table, *others = distinct = [without_repeats(frame, keys) for frame in frames]
    conflicts: list[Any] = []
    for number, other in enumerate(others, 1):
        table = _settled(_joined(table, other, keys, how, number), keys, number, conflicts)
    none = pd.DataFrame(columns=[*map(_in_report, keys), *_REPORTED])
    return Integrated(
        table.reset_index(drop=True),
        pd.concat(conflicts, ignore_index=True) if conflicts else none,
        sum(map(len, frames)) - sum(map(len, distinct)),
    )


def without_repeats(frame: Any, keys: list[str]) -> Any:
    """As `drop_duplicates`, but only the rows that share their keys, or first column, are compared whole."""
    repeats = frame.duplicated(keys or frame.columns[:1], keep=False).to_numpy(copy=True)
    repeats[repeats] = frame[repeats].duplicated()
    return frame[~repeats]


def _in_report(key: str) -> str:
    return f"{key} (key)" if key in _REPORTED else key


def _refuse_near_names(frames: list[Any]) -> None:
    """Stacked, 'Age' and 'age' would be two columns, each half empty."""
    spellings: dict[str, Any] = {}
    for name in (name for frame in frames for name in frame.columns):
        other = spellings.setdefault(re.sub(r"[\s_]", "", str(name).lower()), name)
        if not any(name in frame and other in frame for frame in frames):
            raise InputError(
                f"One source has the column '{other}' and another '{name}'. Make them one with `rename`."
            )


def _joined(table: Any, other: Any, keys: list[str], how: How, number: int) -> Any:
    import pandas as pd

    keyed = other[keys].notna().all(axis=1)
    ours, theirs = table[keys].dropna(), other.loc[keyed, keys]
    try:
        repeated = (
            ours[ours.duplicated()].drop_duplicates().merge(theirs[theirs.duplicated()].drop_duplicates())
        )
        joined = table.assign(**{_ORDER: range(len(table))}).merge(
            other[keyed], how, keys, suffixes=("", _THEIRS)
        )
    except ValueError as error:
        raise InputError(f"The keys of source {number + 1} are of another type. {error}") from None
    if len(repeated):
        raise InputError(
            f"The key {repeated.iloc[0].tolist()} repeats both in source {number + 1} and before it, so its "
            "rows cannot be paired. Add a column to `on`."
        )
    if len(ours) and len(theirs) and not _any_match(ours, theirs):
        raise InputError(
            f"No key of source {number + 1}, such as {theirs.iloc[0].tolist()}, matches one before it, such "
            f"as {ours.iloc[0].tolist()}. Spell them alike, or leave out `on` to stack the sources."
        )
    if how in ("outer", "right") and not keyed.all():
        joined = pd.concat([joined, other[~keyed]], ignore_index=True)
    return joined.sort_values(_ORDER, kind="stable").drop(columns=_ORDER)


def _any_match(ours: Any, theirs: Any) -> bool:
    """A few rows usually settle it."""
    return any(len(ours.merge(some.drop_duplicates())) for some in (theirs[:100], theirs))


def _settled(joined: Any, keys: list[str], number: int, conflicts: list[Any]) -> Any:
    import pandas as pd

    for twin in [name for name in joined.columns if str(name).endswith(_THEIRS)]:
        name = twin.removesuffix(_THEIRS)
        ours, theirs = joined[name], joined.pop(twin)
        differ = ours.notna() & theirs.notna() & (ours.astype(object) != theirs.astype(object))
        numbers = [pd.to_numeric(cells[differ], errors="coerce").astype(float) for cells in (ours, theirs)]
        rows = differ.index[differ][(numbers[0] != numbers[1]).to_numpy()]  # 1 and 1.0 agree, also as text
        if len(rows):
            found = dict(zip(_REPORTED, (name, ours[rows], theirs[rows], number), strict=True))
            conflicts.append(joined.loc[rows, keys].rename(columns=_in_report).assign(**found))
        if isinstance(ours.dtype, pd.CategoricalDtype) and ours.dtype != theirs.dtype:
            ours, theirs = ours.astype(object), theirs.astype(object)
        joined[name] = ours.where(ours.notna(), theirs)
    return joined
