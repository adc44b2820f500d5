"""Numbers as people write them: 1.234,5 and 1 234.5, $5 and 5 kg, (12) and −12."""

import re
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute

from gpudm.backend import Array
from gpudm.data.io.cells import NUMBER_GAPS, Cells, as_marks, is_text, looks_grouped, matches
from gpudm.data.io.tables import MOST_STRAYS, Table

_CURRENCY = (
    r"[A-Z]{0,2}\p{Sc}|(?:kr|Rs|Rp)\.?"
    "|EUR|USD|GBP|CHF|JPY|CNY|INR|AUD|CAD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|BRL|MXN|ZAR|SGD|HKD|RMB|KRW|AED"
)
_SHAPE = (
    rf"^(?P<open>[-+(]?) ?(?P<before>{_CURRENCY}|) *(?P<sign>[-+]?)"
    r"(?P<digits>[.,]?\d(?:[\d.,'’ ]*\d)?[.,]?)(?P<power>(?:[eE][-+]?\d+)?)"
    rf" ?(?:(?P<after>{_CURRENCY})|(?P<unit>%|°?\pL[\pL/]{{0,9}}[23]?|°)|)(?P<close>[-)]?)$"
)
_DIGITS = {
    ".": r"(\d*|[1-9]\d{0,2}([, '’]\d{3})+|[1-9]\d?(,\d\d)+,\d{3})(\.\d*)?",
    ",": r"(\d*|[1-9]\d{0,2}([. '’]\d{3})+)(,\d*)?",
}
_PLURAL = r"([a-z]{2})s$"
_WORDS = {"inf": np.inf, "+inf": np.inf, "infinity": np.inf, "-inf": -np.inf, "-infinity": -np.inf}
_TRUTHS = {"true": 1.0, "false": 0.0}
_FOOTNOTE = r"(\d) ?(\*+|†|\[\w{1,3}\]|\(\pL{1,3}\)| [bdepu]{1,3})$"  # the last are Eurostat's flags
_SAMPLE_CELLS = 1 << 18


class Written:
    """Distinct words, taken apart as numbers. Arrays have one entry for each word."""

    def __init__(self, cells: Cells, gap_marks: list[str]) -> None:
        self.cells = cells
        self.filled = ~cells.among(gap_marks)
        text = compute.replace_substring_regex(compute.utf8_normalize(cells.words, "NFKC"), "[−–]", "-")
        text = compute.replace_substring_regex(text, _FOOTNOTE, r"\1")
        # A spreadsheet's accounting format shows zero as a dash, and puts the currency before the bracket.
        text = compute.replace_substring_regex(text, rf"^({_CURRENCY}) *-$|^- *({_CURRENCY})$", r"\1\2 0")
        text = compute.replace_substring_regex(text, rf"^({_CURRENCY}) *\( *", r"(\1")
        found = compute.extract_regex(text, _SHAPE)
        self._parts = {
            part.name: values.fill_null("") for part, values in zip(found.type, found.flatten(), strict=True)
        }
        is_paired = self._is("open", "(") == self._is("close", ")")
        shaped = as_marks(found.is_valid()) & self.filled & is_paired
        self._fits = {mark: shaped & matches(self._parts["digits"], _DIGITS[mark]) for mark in _DIGITS}
        self.is_like_number = self._fits["."] | self._fits[","]
        is_switch = (cells.among([*_TRUTHS, "0", "1"]) | ~self.filled).all()
        self._named = _WORDS | _TRUTHS if is_switch else _WORDS

    def _is(self, part: str, text: str) -> Array:
        return as_marks(compute.equal(self._parts[part], text))

    def _commonest(self, labels: Any, among: Array) -> str:
        coded = labels.dictionary_encode()
        rows = np.bincount(coded.indices.to_numpy(), self.cells.counts * among)
        return str(coded.dictionary[rows.argmax()].as_py()) if among.any() else ""

    @cached_property
    def _currencies(self) -> Any:
        return compute.if_else(self._is("before", ""), self._parts["after"], self._parts["before"])

    @cached_property
    def currency(self) -> str:
        return self._commonest(self._currencies, self.is_like_number & ~matches(self._currencies, ""))

    @cached_property
    def unit(self) -> str:
        return self._commonest(self._parts["unit"], self.is_like_number)

    @cached_property
    def _units(self) -> Any:
        return compute.replace_substring_regex(self._parts["unit"], _PLURAL, r"\1")

    @property
    def decimal(self) -> str | None:
        """The decimal sign that most words demand, if any do."""
        point, comma = self._fits["."], self._fits[","]
        points, commas = self.cells.counts[point & ~comma].sum(), self.cells.counts[comma & ~point].sum()
        return None if points == commas == 0 else "." if points >= commas else ","

    def with_either_meaning(self, sign: str) -> Array:
        """Words such as 1,200, in which the `sign` could mark decimals or thousands."""
        return (
            self._fits["."] & self._fits[","] & as_marks(compute.match_substring(self._parts["digits"], sign))
        )

    def _readable(self, decimal: str | None) -> Array:
        in_currency = as_marks(compute.is_in(self._currencies, pa.array(["", self.currency])))
        fits = self._fits[decimal] if decimal else self.is_like_number
        return fits & in_currency & as_marks(compute.equal(self._units, _singular(self.unit)))

    def odd(self, decimal: str | None = None) -> Array:
        """Neither gaps nor numbers in the column's usual unit."""
        return self.filled & ~self._readable(decimal) & ~self.cells.among(list(self._named))

    def values(self, decimal: str) -> Array:
        readable = self._readable(decimal)
        digits = compute.replace_substring_regex(
            self._parts["digits"].filter(readable), rf"[^\d{decimal}]", ""
        )
        digits, power = compute.replace_substring(digits, ",", "."), self._parts["power"].filter(readable)
        values = np.full(len(readable), np.nan)
        joined = compute.binary_join_element_wise(digits, power, pa.scalar("", digits.type))
        values[readable] = joined.cast(pa.float64()).to_numpy()
        is_negative = self._is("open", "-") | self._is("sign", "-") | ~self._is("close", "")
        values[is_negative] *= -1
        for word, value in self._named.items():
            values[self.cells.among([word]) & self.filled] = value
        return values


def _singular(unit: str) -> str:
    return re.sub(_PLURAL, r"\1", unit)


def read_numbers(table: Table, column: str, spelling: dict[str, Any]) -> Array:
    """A text column. `spelling` is how the training file wrote it, and is filled in if this is that file."""
    cells = table.cells(column)
    written = Written(cells, table.marks(NUMBER_GAPS))
    decimal = (
        table.source.decimal or written.decimal or _decimal_from_elsewhere(table, column, written, spelling)
    )
    unit = f"{written.currency} {written.unit}".strip()
    usual = spelling.setdefault("unit", unit)
    if _singular(unit) not in ("", _singular(usual)) and (
        usual or written.unit
    ):  # a currency sign may be mere formatting
        trained = f"'{usual}'" if usual else "no unit"
        problem = f"is in '{unit}', and the training data had {trained}. Write both alike."
        raise table.refusal(column, written.is_like_number, problem)
    if (odd := written.odd(decimal)).any():
        if (
            (wrong := odd & ~written.odd()).any()
            and cells.share(wrong, written.filled) > MOST_STRAYS
            and not spelling.get("is_declared")
        ):
            problem = (
                f"is not a number with the decimal sign '{decimal}'. Write all alike, and check data.decimal."
            )
            raise table.refusal(column, wrong, problem)
        table.take_for_missing(column, odd, spelling, "number")
    if decimal and matches(cells.words, r".*\d[.,]\d.*").any():
        spelling.setdefault("decimal", decimal)
        if decimal == ",":
            table.record(column, "read with decimal commas")
        elif matches(cells.words, r".*\d,\d.*").any():
            table.record(column, "commas were read as thousands separators")
    if unit:
        table.record(column, f"read as numbers in '{unit}'")
    values = written.values(decimal or ".")[cells.index]
    if cells.among(["-"]).any() and (zeros := matches(table[column], " -   ")).any():
        values[zeros] = 0
        table.record(column, "the accounting format's dash was read as 0")
    return values


def _decimal_from_elsewhere(
    table: Table, column: str, written: Written, spelling: dict[str, Any]
) -> str | None:
    """For a column that does not show its decimal sign. None if it makes no difference."""
    points, commas = written.with_either_meaning("."), written.with_either_meaning(",")
    if not (points | commas).any():
        return None
    shown = {sign for other in table.names if (sign := _decimal_shown(table, other))}
    if len(shown) == 1:
        return shown.pop()
    if "decimal" in spelling:
        return str(spelling["decimal"])
    words = written.cells.words[:1000].to_pylist()
    if (
        not shown
        and (points | commas).sum() >= 10
        and looks_grouped([word.replace(",", ".") for word in words])
    ):
        return "," if points.any() else "."
    may_group = table.delimiter == ";" or looks_grouped(words)
    if not (shown or commas.any() or may_group):
        return "."
    raise table.refusal(
        column, points | commas, "could have decimals or thousands. Set data.decimal to '.' or ','."
    )


def _decimal_shown(table: Table, column: str) -> str | None:
    if not is_text(table[column]):
        return table.decimal if table.delimiter and pa.types.is_floating(table[column].type) else None
    written = Written(table.sample(column), table.marks(NUMBER_GAPS))
    return None if written.odd(written.decimal).any() else written.decimal


def note_sentinels(table: Table, names: list[str], features: Array) -> None:
    """Point out a number that recurs far from all the others, as -200 and 9999 do where they mean missing."""
    sample = np.array(
        features[:: 1 + len(features) // max(200, _SAMPLE_CELLS // len(names))].T, np.float64, order="C"
    )
    sample.sort(axis=1)
    for name, ordered in zip(names, sample, strict=True):
        ordered = ordered[np.isfinite(ordered)]
        for value in {end for end in (*ordered[:1], *ordered[-1:]) if name and (abs(end) >= 9 or end == -1)}:
            rest = ordered[ordered != value]
            if (
                len(ordered) - len(rest) >= 3
                and len(rest) >= 10
                and np.count_nonzero(rest[1:] != rest[:-1]) > 1
            ):
                distance = min(abs(value / 2 - rest[[0, -1]] / 2))
                if distance > rest[-1] / 2 - rest[0] / 2 or (value <= -9 and rest[0] >= 0):
                    advice = f"If it marks a missing value, set `missing: [{value:.7g}]` under data"
                    table.record(name, f"{value:.7g} recurs far from the other values. {advice}")
