"""Numbers as people write them: 1.234,5 and 1 234.5, $5 and 5 kg, (12) and −12."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute

from gpudm.backend import Array
from gpudm.data.io.cells import LETTER, NUMERIC_NA, Cells, as_mask, is_text, looks_grouped, matches
from gpudm.data.io.tables import MOST_STRAYS, Table

_CURRENCY = (
    r"[A-Z]{0,2}\p{Sc}|(?:kr|Rs|Rp)\.?"
    "|EUR|USD|GBP|CHF|JPY|CNY|INR|AUD|CAD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|BRL|MXN|ZAR|SGD|HKD|RMB|KRW|AED"
)
_SHAPE = (
    rf"^(?P<open>[-+(]?) ?(?P<before>{_CURRENCY}|) *(?P<sign>[-+]?)"
    r"(?P<digits>[.,]?\d(?:[\d.,'’ ]*\d)?[.,]?)(?P<power>(?:[eE][-+]?\d+)?)"
    rf" ?(?:(?P<after>{_CURRENCY})|(?P<unit>%|°?[{LETTER}][{LETTER}/]{{0,9}}[23]?|°)|)(?P<close>[-)]?)$"
)
_DIGITS = {
    ".": r"(\d*|[1-9]\d{0,2}([, '’]\d{3})+|[1-9]\d?(,\d\d)+,\d{3})(\.\d*)?",
    ",": r"(\d*|[1-9]\d{0,2}([. '’]\d{3})+)(,\d*)?",
}
_PLURAL = r"([a-z]{2})s$"
_WORDS = {"inf": np.inf, "+inf": np.inf, "infinity": np.inf, "-inf": -np.inf, "-infinity": -np.inf}
_TRUTHS = {"true": 1.0, "false": 0.0}
_FOOTNOTE = r"(\d) ?(\*+|†|\[\w{1,3}\]|\([a-z]{1,3}\)| [bdepu]{1,3})$"
_FLAG = r"(\d) [b-fiprsuz]{1,3}$"  # Eurostat's; without bare numbers beside them, they may be units
_SAMPLE_CELLS = 1 << 18


class ParsedNumbers:
    """Distinct words, taken apart as numbers. Arrays have one entry for each word."""

    def __init__(self, cells: Cells, na_values: list[str]) -> None:
        self.cells = cells
        self.filled = ~cells.among(na_values)
        text = compute.replace_substring_regex(compute.utf8_normalize(cells.words, "NFKC"), "[−–]", "-")
        text = compute.replace_substring_regex(text, _FOOTNOTE, r"\1")
        if matches(cells.words, r"-?[\d.]*\d").any():
            text = compute.replace_substring_regex(text, _FLAG, r"\1")
        # A spreadsheet's accounting format shows zero as a dash, and puts the currency before the bracket.
        text = compute.replace_substring_regex(text, rf"^({_CURRENCY}) *-$|^- *({_CURRENCY})$", r"\1\2 0")
        text = compute.replace_substring_regex(text, rf"^({_CURRENCY}) *\( *", r"(\1")
        found = compute.extract_regex(text, _SHAPE)
        self._parts = {
            part.name: values.fill_null("") for part, values in zip(found.type, found.flatten(), strict=True)
        }
        is_paired = self._is("open", "(") == self._is("close", ")")
        shaped = as_mask(found.is_valid()) & self.filled & is_paired
        self._fits = {mark: shaped & matches(self._parts["digits"], _DIGITS[mark]) for mark in _DIGITS}
        self.is_like_number = self._fits["."] | self._fits[","]
        currencies = compute.if_else(self._is("before", ""), self._parts["after"], self._parts["before"])
        self.currency = self._commonest(currencies, self.is_like_number & ~matches(currencies, ""))
        self.unit = self._commonest(self._parts["unit"], self.is_like_number)
        units = compute.replace_substring_regex(self._parts["unit"], _PLURAL, r"\1")
        self._is_usual = as_mask(compute.is_in(currencies, pa.array(["", self.currency])))
        self._is_usual &= as_mask(compute.equal(units, _singular(self.unit)))
        is_switch = (cells.among([*_TRUTHS, "0", "1"]) | ~self.filled).all()
        self._named = _WORDS | _TRUTHS if is_switch else _WORDS

    def _is(self, part: str, text: str) -> Array:
        return as_mask(compute.equal(self._parts[part], text))

    def _commonest(self, labels: Any, among: Array) -> str:
        coded = labels.dictionary_encode()
        rows = np.bincount(coded.indices.to_numpy(), self.cells.counts * among)
        return str(coded.dictionary[rows.argmax()].as_py()) if among.any() else ""

    @property
    def decimal(self) -> str | None:
        """The decimal sign that most words demand, if any do."""
        point, comma = self._fits["."], self._fits[","]
        points, commas = self.cells.counts[point & ~comma].sum(), self.cells.counts[comma & ~point].sum()
        return None if points == commas == 0 else "." if points >= commas else ","

    def with_either_meaning(self, sign: str) -> Array:
        """Words such as 1,200, in which the `sign` could mark decimals or thousands."""
        return (
            self._fits["."] & self._fits[","] & as_mask(compute.match_substring(self._parts["digits"], sign))
        )

    def _readable(self, decimal: str | None) -> Array:
        return (self._fits[decimal] if decimal else self.is_like_number) & self._is_usual

    def odd(self, decimal: str | None = None) -> Array:
        """Neither missing values nor numbers in the column's usual unit."""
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
    parsed = ParsedNumbers(cells, table.marks(NUMERIC_NA))
    decimal = (
        table.source.decimal or parsed.decimal or _decimal_from_elsewhere(table, column, parsed, spelling)
    )
    unit = f"{parsed.currency} {parsed.unit}".strip()
    usual = spelling.setdefault("unit", unit)
    # A currency sign alone may be mere formatting.
    if _singular(unit) not in ("", _singular(usual)) and (usual or parsed.unit):
        trained = f"'{usual}'" if usual else "no unit"
        problem = f"is in '{unit}', and the training data had {trained}. Write both alike."
        raise table.refusal(column, parsed.is_like_number, problem)
    if (odd := parsed.odd(decimal)).any():
        wrong = odd & ~parsed.odd()
        if cells.share(wrong, parsed.filled) > MOST_STRAYS and not spelling.get("is_declared"):
            problem = f"is not a number with the decimal sign '{decimal}'. Check it, and data.decimal."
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
    values = parsed.values(decimal or ".")[cells.index]
    if cells.among(["-"]).any() and (zeros := matches(table[column], " -   ")).any():
        values[zeros] = 0
        table.record(column, "the accounting format's dash was read as 0")
    return values


def _decimal_from_elsewhere(
    table: Table, column: str, parsed: ParsedNumbers, spelling: dict[str, Any]
) -> str | None:
    """For a column that does not show its decimal sign. None if it makes no difference."""
    points, commas = parsed.with_either_meaning("."), parsed.with_either_meaning(",")
    if not (points | commas).any():
        return None
    shown = {sign for other in table.names if (sign := _decimal_shown(table, other))}
    if len(shown) == 1:
        return shown.pop()
    if "decimal" in spelling:
        return str(spelling["decimal"])
    is_grouped = looks_grouped([word.replace(",", ".") for word in parsed.cells.words[:1000].to_pylist()])
    if is_grouped and not shown and (points | commas).sum() >= 10:
        return "," if points.any() else "."
    if not (shown or commas.any() or is_grouped or table.delimiter == ";"):
        return "."
    raise table.refusal(
        column, points | commas, "could have decimals or thousands. Set data.decimal to '.' or ','."
    )


def _decimal_shown(table: Table, column: str) -> str | None:
    if not is_text(table[column]):
        return table.decimal if table.delimiter and pa.types.is_floating(table[column].type) else None
    parsed = ParsedNumbers(table.sample(column), table.marks(NUMERIC_NA))
    return None if parsed.odd(parsed.decimal).any() else parsed.decimal


def note_sentinels(table: Table, names: list[str], features: Array) -> None:
    """Point out a number that recurs far from all the others, as -200 and 9999 do where they mean missing."""
    step = 1 + len(features) // max(200, _SAMPLE_CELLS // len(names))
    for name, values in zip(names, features[::step].T, strict=True):
        ordered = np.sort(values[np.isfinite(values)]) / 2  # so that differences cannot overflow
        for end in {end for end in (*ordered[:1], *ordered[-1:]) if name and (abs(end) > 4 or end == -0.5)}:
            rest = ordered[ordered != end]
            if not 10 <= len(rest) <= len(ordered) - 3 or np.count_nonzero(np.diff(rest)) < 2:
                continue
            if min(abs(end - rest[[0, -1]])) > rest[-1] - rest[0] or end < -4 < 0 <= rest[0]:
                advice = f"If it marks a missing value, set `missing: [{2 * end:.7g}]` under data"
                table.record(name, f"{2 * end:.7g} recurs far from the other values. {advice}")
