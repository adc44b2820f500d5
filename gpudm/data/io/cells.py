"""A column as its distinct words, so that each is looked at once, and the words that mark a missing value."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
import pyarrow as pa
from pyarrow import compute

from gpudm.backend import Array
from gpudm.backend.memory import map_tiles
from gpudm.errors import InputError

ArrowTable: TypeAlias = Any

LETTER = r"a-zA-Z\x{b5}\x{ba}\x{c0}-\x{1fff}\x{3040}-\x{d7ff}"  # \pL takes milliseconds to compile
_SHEET_ERRORS = ("#n/a", "#nv", "#n/d", "#n/b", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!")
ALWAYS_NA = ("", "?", "n/a", *_SHEET_ERRORS)
TEXT_NA = (*ALWAYS_NA, "nan", "null", "<na>", r"\n")
# These mark a missing value among numbers, but can be a region, an answer or a sign among words.
NUMERIC_NA = (
    *TEXT_NA,
    *("na", "n.a.", "k.a.", "n.d.", "n/d", "nat", "none", "missing", "unknown", "(blank)", "(null)"),
    *("-", "--", "–", "—", ".", "0000-00-00", "0000-00-00 00:00:00"),
)
_MOST_FIXED_WIDTH, _MOST_FIXED_CHARACTERS = 8, 1 << 21


class Cells(NamedTuple):
    words: Any  # an Arrow array of trimmed text
    index: Array  # of each row's word
    counts: Array  # of each word's rows

    @classmethod
    def of(cls, text: Any) -> Self:
        coded = compute.dictionary_encode(text).combine_chunks()
        index = coded.indices.to_numpy()
        return cls(_trimmed(coded.dictionary), index, np.bincount(index, minlength=len(coded.dictionary)))

    def among(self, marks: Sequence[str]) -> Array:
        """For each word, whether it is one of the `marks`, which are in lower case."""
        lowered = compute.utf8_lower(self.words)
        return as_mask(compute.is_in(lowered, pa.array(marks, lowered.type)))

    def spread(self, labels: Sequence[str]) -> Array:
        """Each row's label, given each word's. NumPy's own text would give every row the longest's width."""
        longest = max(map(len, labels), default=0)
        is_wide = longest > _MOST_FIXED_WIDTH and longest * len(self.index) > _MOST_FIXED_CHARACTERS
        return map_tiles(np.array(labels, object if is_wide else str).take, self.index, bytes_per_row=64)

    def word_at(self, row: int) -> str:
        return str(self.words[self.index[row]].as_py())

    def share(self, marked: Array, among: Array) -> float:
        """Of the rows whose word is `among` some, the share whose word is also `marked`."""
        return float(self.counts[marked & among].sum() / max(1, self.counts[among].sum()))

    def examples(self, marked: Array) -> str:
        return ", ".join(f"{word!r:.40}" for word in self.words.filter(marked)[:3].to_pylist())


def name_key(name: str) -> str:
    """The same for `Order ID`, `order_id` and `OrderId`."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name)).casefold()


def as_mask(flags: Any) -> Array:
    return flags.fill_null(False).to_numpy(zero_copy_only=False)


def matches(words: Any, pattern: str) -> Array:
    return as_mask(compute.match_substring_regex(words, f"^(?:{pattern})$"))


def looks_grouped(words: Collection[str]) -> bool:
    """As 950 beside 1.200: a writer of decimals would have padded the one or trimmed the other."""
    return any(map(str.isdigit, words)) and any(re.fullmatch(r"[1-9]\d{0,2}\.\d\d0", word) for word in words)


def _trimmed(text: Any) -> Any:
    return compute.utf8_trim(compute.utf8_trim_whitespace(text), " \0\u200b\ufeff")


def as_strings(place: str, values: Any, trim: bool = True) -> Any:
    """As text, with nulls empty."""
    try:
        text = values if is_text(values) else values.cast(pa.string())
    except pa.ArrowException:
        raise InputError(f"{place} holds {values.type}. Convert it to text or numbers.") from None
    text = text.fill_null("") if text.null_count else text
    return _trimmed(text) if trim else text


def is_text(column: Any) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def is_numeric(column: Any) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    return any(test(column.type) for test in tests)


def is_blank(column: Any) -> Any:
    if is_text(column):
        return compute.equal(compute.utf8_trim_whitespace(column), "").fill_null(True)
    return compute.is_null(column, nan_is_null=True)
