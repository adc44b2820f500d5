"""From a config's `data:` to baskets. Item names stay the text that the file has."""

import re
import unicodedata
import warnings
from contextlib import nullcontext
from dataclasses import fields, replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import compute

from gpudm.association._shapes import ABSENT, PRESENT, basket_column, is_padded, stray_among_flags
from gpudm.association.baskets import Baskets
from gpudm.data.baskets import basket_lines
from gpudm.data.baskets import signs as signs
from gpudm.data.baskets.filtering import returns_among, rows_that_meet
from gpudm.data.infer.categories import case_twins
from gpudm.data.io.cells import as_strings, matches, name_key
from gpudm.data.io.dialect import SPACE
from gpudm.data.io.files import is_text_file, read_table
from gpudm.data.io.streams import unpacked
from gpudm.data.io.tables import listed
from gpudm.data.source import Source
from gpudm.errors import GpudmWarning, InputError, suggest

_KEYS = (
    *("path", "builtin", "frame", "layout", "basket", "item", "id", "drop", "keep", "missing"),
    *("header", "skip_rows", "delimiter", "sheet", "encoding", "where", "decimal", "date_order"),
)
# Blank lines, comments, Excel's delimiter hint and SPMF's metadata.
_PREAMBLE = re.compile(r"\s*$|# |#$|sep=.$|@CONVERTED_FROM_|@ITEM=")


def read_baskets(path: str | PathLike[str], **keys: Any) -> Baskets:
    """`keys` are those of a config's `data:`, such as basket and item. Each guess comes as a warning."""
    baskets, notes, _ = baskets_of(Source(path=str(path), **keys), counts_rows=False)
    for note in notes:
        warnings.warn(note, GpudmWarning, stacklevel=2)
    return baskets


class ReadBaskets(NamedTuple):
    baskets: Baskets
    notes: list[str]  # of every decision that the user did not ask for
    without_returns: str | None  # the `where` that would leave out returns, if there are some


def baskets_of(source: Source, counts_rows: bool = True) -> ReadBaskets:
    with nullcontext() if source.builtin or source.frame else unpacked(source) as path:
        reader = _Reader(replace(source, path=str(path) if path else None))
        baskets = reader.read()
    sizes = [f"{reader.n_rows:,} rows make {len(baskets):,} baskets."] * bool(counts_rows and reader.n_rows)
    return ReadBaskets(baskets, sizes + reader.notes, reader.without_returns)


class _Reader:
    def __init__(self, source: Source) -> None:
        for key in fields(source):
            if key.name not in _KEYS and getattr(source, key.name) != key.default:
                hint = " To mine rules for one column, set consequent_only." * (key.name == "target")
                raise InputError(f"Baskets have no use for data.{key.name}. Remove it.{hint}")
        self.source, self.notes = source, list[str]()
        self.n_rows = 0  # of a long table
        self.without_returns: str | None = None
        self._kept: Any = None  # the rows that meet `where`
        self.name, self._is_text = source.name, source.path is not None and is_text_file(Path(source.path))

    def read(self) -> Baskets:
        source = self.source
        if (source.basket is not None or source.layout == "long") and None in (source.basket, source.item):
            raise InputError("A long table needs both data.basket and data.item. Name their columns.")
        implied = "lines" if source.basket is None else "long"
        if source.item is not None and source.layout not in (None, implied):
            raise InputError(f"data.item does not go with `layout: {source.layout}`. Remove one of them.")
        if source.basket is not None:
            baskets = self._long()
        elif self._is_text and source.item is None and source.layout in (None, "lines"):
            baskets = self._text()
        else:
            baskets = self._table()
        if not len(baskets.codes):
            raise InputError(f"{self.name} holds no items. Check how it was saved, and data.skip_rows.")
        if source.where is not None and self._kept is None:
            raise InputError(
                f"data.where compares columns, and {self.name} has one basket a line. Remove it."
            )
        if self._kept is not None:
            self.notes.append(f"data.where left out {np.count_nonzero(~self._kept):,} row(s).")
        if twins := case_twins(baskets.names, lambda name: name_key(name).removesuffix(".")):
            self.notes.append(f"{twins[0]!r:.40} and {twins[1]!r:.40} look alike, but count as two items.")
        return baskets

    def _settle(self, note: str | None = None, **keys: Any) -> None:
        self.notes += [f"{note} data.layout changes that."] if note and not self.source.layout else []
        self.source = replace(self.source, **keys)

    def _filtered(self, table: Any) -> Any:
        if self.source.where is None:
            return table
        if self._kept is None:
            self._kept = rows_that_meet(self.source, self.source.where)
        return table.filter(self._kept)

    def _named(self, words: Any) -> Any:
        """Null where a cell names no item. Spellings that look the same become one."""
        if not compute.all(compute.string_is_ascii(words)).as_py():
            distinct = words.unique()
            plain = [
                word and unicodedata.normalize("NFC", word).replace("\xa0", " ")
                for word in distinct.to_pylist()
            ]
            words = pa.array(plain, words.type).take(compute.index_in(words, distinct))
        marks = pa.array(["", *map(str, self.source.missing or ())], words.type)
        return compute.if_else(compute.is_in(words, marks), None, words)

    def _long(self) -> Baskets:
        given, item = self.source.basket, str(self.source.item)
        keys = list(map(str, given if isinstance(given, list) else [given]))
        if item in keys or not keys:
            raise InputError(f"data.basket must name columns other than the item's, '{item}'. Correct it.")
        table, basket = self._filtered(read_table(self.source, [*keys, item])), "' or '".join(keys)
        if self.source.where is None and (returns := returns_among(table)):
            count, self.without_returns = returns
            self.notes.append(f"{count:,} row(s) have a negative quantity, and count as purchases.")
        parts = [self._named(table[key]).cast(pa.string()) for key in keys]
        columns = {basket: compute.binary_join_element_wise(*parts, "\0"), item: self._named(table[item])}
        self.n_rows = len(table)
        if count := columns[item].null_count:
            self.notes.append(f"{count:,} row(s) have no '{item}', and add nothing to their baskets.")
        return Baskets.from_long(columns, basket, item)

    def _text(self) -> Baskets:
        source, lines = self.source, basket_lines.read_lines(self.source)
        while len(lines) and _PREAMBLE.match(lines[0].as_py()):
            lines = lines[1:]
        lines = lines.filter(compute.invert(compute.starts_with(lines, "```")))  # Markdown's fence
        is_blank = [not line.strip(" \t,;|") for line in lines[:40].to_pylist()]
        may_be_spaces = not {".csv", ".tsv"} & set(Path(self.name.lower()).suffixes)
        if not source.delimiter:
            lines = basket_lines.unwrapped(lines)
        delimiter = source.delimiter or basket_lines.delimiter_of(lines, may_be_spaces)
        top = basket_lines.first_records(lines, delimiter)
        if not source.layout and signs.is_table(self.name, top, source.header):
            if source.header is None:
                self._settle(header=not set(top[0]) <= {"0", "1"})
            return self._table()
        if source.header or (source.header is None and top and signs.is_heading(top[0])):
            if not source.header:
                self.notes.append(f"The first line, from {top[0][0]!r:.40} on, is a header.")
            lines = lines[1:]
        lists = basket_lines.split(lines, delimiter, self.name)
        if source.id is not None:
            if str(source.id) != "0" and not (top and name_key(str(source.id)) == name_key(top[0][0])):
                raise InputError("With one basket a line, data.id can only be the first field. Set it to 0.")
            lists = compute.list_slice(lists, 1)
        elif signs.counts_items(top[1:], 0) or (not source.layout and signs.names_lines(top[1:])):
            self._settle("The first field names the lines or counts their items, and was left out.")
            lists = compute.list_slice(lists, 1)
        baskets = self._of_lists(lists, "line")
        if delimiter == SPACE and not source.delimiter and not all(map(str.isdigit, baskets.names)):
            self.notes.append("Items were split at spaces; data.delimiter changes that.")
        has_gap = is_blank.count(True) == 1 and any(is_blank[:5])
        if source.header is None and len(baskets) > 2 and signs.starts_with_title(baskets, has_gap):
            first = baskets.names[baskets.codes[0]]
            raise InputError(
                f"The first basket of {self.name}, from {first!r:.40} on, is unlike the rest. If it is a "
                "title or a header, set data.skip_rows to the number of lines above the baskets. If it is a "
                "basket, set data.header to false."
            )
        return baskets

    def _of_lists(self, lists: Any, unit: str) -> Baskets:
        """One that names no item is a blank line or row, not a basket."""
        if self.source.keep or self.source.drop:
            raise InputError(
                "data.keep and data.drop choose columns, and these baskets are lists. Remove them."
            )
        lists = lists.combine_chunks() if isinstance(lists, pa.ChunkedArray) else lists
        lengths = np.asarray(compute.list_value_length(lists).fill_null(0))
        cells = compute.list_flatten(lists).dictionary_encode()
        items = self._named(as_strings(self.name, cells.dictionary)).dictionary_encode()
        codes = np.append(items.indices.fill_null(-1), -1)[np.asarray(cells.indices.fill_null(-1))]
        offsets = np.append(0, np.cumsum(codes >= 0))[np.append(0, lengths.cumsum())]
        if blank := np.count_nonzero(np.diff(offsets) == 0):
            self.notes.append(f"{blank:,} {unit}(s) without items were left out.")
            offsets = np.unique(offsets)
        return Baskets.from_codes(offsets, codes[codes >= 0], items.dictionary.to_pylist())

    def _table(self) -> Baskets:
        source = self.source
        given = (source.id, source.item, *(source.drop or ()), *(source.keep or ()))
        wanted = [str(column) for column in given if column is not None]
        table = self._filtered(read_table(source, as_text=self._is_text))
        by_key = {name_key(column): column for column in table.column_names}
        for column in wanted:
            if name_key(column) not in by_key:
                raise InputError(
                    f"{self.name} has no column '{column}'. {suggest(column, table.column_names)}"
                )
        kept = [source.item] if source.item is not None else source.keep
        left_out = {name_key(str(one)) for one in (source.id, *(source.drop or ())) if one is not None}
        keys = [name_key(str(column)) for column in kept] if kept else by_key
        columns = {by_key[key]: table[by_key[key]] for key in keys if key not in left_out}
        nested = [name for name, column in columns.items() if pa.types.is_nested(column.type)]
        if len(nested) == 1:
            self._settle(
                f"Each row's '{nested[0]}' was read as a basket." * (len(columns) > 1), layout="lines"
            )
            return self._of_lists(columns[nested[0]], "row")
        columns = {name: self._named(as_strings(name, column)) for name, column in columns.items()}
        if not columns or not table.num_rows:
            raise InputError(f"{self.name} has no rows or no columns to mine. Check data.keep and data.drop.")
        if not source.layout and source.item is None and (found := signs.order_line_columns(columns)):
            basket, item = found
            note = f"Each row was read as an item ('{item}') of a basket ({listed(basket)})."
            self.notes.append(f"{note} data.basket and data.item change that.")
            self._settle(basket=basket, item=item)
            return self._long()
        if source.item is None and not source.keep:
            columns = self._without_counts(columns)
        layout = source.layout or ("lines" if source.item is not None else self._layout_of(columns))
        self._settle(layout=layout)
        if layout == "one_hot":
            return Baskets.from_one_hot(
                pa.table({name: self._flags(name, one) for name, one in columns.items()})
            )
        if layout == "table":
            varied = {name: values for name, one in columns.items() if len(values := one.unique()) > 20}
            if names := [
                name for name, one in varied.items() if matches(one.drop_null(), r"[-+]?[\d.,]+").all()
            ]:
                self.notes.append(
                    f"Each number in {listed(names)} is an item of its own; ranges would make rules."
                )
            return Baskets.from_table(columns)
        if len(columns) == 1:
            cells = basket_lines.unwrapped(next(iter(columns.values())).fill_null("").combine_chunks())
            delimiter = basket_lines.delimiter_of(cells, may_be_spaces=False)
            return self._of_lists(basket_lines.split(cells, delimiter, self.name), "row")
        rows = zip(*(column.to_pylist() for column in columns.values()), strict=True)
        return self._of_lists(pa.array(rows, pa.list_(pa.string())), "row")

    def _without_counts(self, columns: dict[str, Any]) -> dict[str, Any]:
        """Nor a first column that differs in every row."""
        names, first = list(columns), next(iter(columns.values()))
        is_named = name_key(names[0]) in ("", "id", "unnamed:0") or signs.BASKET_NAME.fullmatch(
            name_key(names[0])
        )
        if (
            len(names) > 1
            and len(first.unique()) == len(first)
            and (is_named or len(first) >= signs.LEAST_TABLE_ROWS)
        ):
            self.notes.append(f"Column '{names.pop(0)}' differs in every row, and was left out.")
        for at in (0, -1):
            rows = list(
                map(
                    list, zip(*(columns[name][:100].fill_null("").to_pylist() for name in names), strict=True)
                )
            )
            if len(names) > 2 and signs.counts_items(rows, at):
                self.notes.append(f"Column '{names.pop(at)}' counts each row's items, and was left out.")
        return {name: columns[name] for name in names}

    def _layout_of(self, columns: dict[str, Any]) -> str:
        if all(signs.flag_words(column) <= PRESENT | ABSENT for column in columns.values()):
            self._settle("Each column was read as an item that a row has or lacks.")
            return "one_hot"
        is_numbered = all(map(str.isdigit, columns))
        if len(columns) == 1 or signs.is_heading(list(columns)) or (is_numbered and is_padded(columns)):
            self._settle("Each row was read as a list of items.")
            return "lines"
        if stray := stray_among_flags(columns):
            raise InputError(
                f"{self.name} looks one-hot, but {stray}. Correct that, or list the value under data.missing "
                "or the column under data.drop. Or set data.layout: one_hot for quantities, table for "
                "categories."
            )
        if name := basket_column(columns):
            raise InputError(
                f"{self.name} may be a long table in which '{name}' numbers the baskets. If so, set "
                f"data.basket and data.item to some of its columns ({listed(list(columns))}). If each row is "
                "a basket of attributes, set data.layout to table; if one column lists it, set data.item."
            )
        self._settle("Each cell was read as an item 'column=value'.")
        return "table"

    def _flags(self, name: str, column: Any) -> Any:
        """A quantity above zero counts as present."""
        words = signs.flag_words(column)
        for word in sorted(words - PRESENT - ABSENT):
            if not re.fullmatch(r"\d+([.,]\d*)?", word):
                raise InputError(
                    f"{self.name}: column '{name}' holds {word!r:.40}, so it is not one-hot. List it under "
                    "data.drop, or set data.layout to table."
                )
        present = [word for word in words if word in PRESENT or re.search("[1-9]", word)]
        return compute.is_in(compute.utf8_lower(column), pa.array(present, column.type))
