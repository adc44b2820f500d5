"""Which spellings name one category, and a column as positions among its categories."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from gpudm.backend import Array
from gpudm.core.columns import UNSEEN, level_codes
from gpudm.data.io.cells import LETTER, TEXT_NA, matches
from gpudm.data.io.tables import Table

MOST_CATEGORIES = 100
_ANSWERS = dict.fromkeys(("y", "yes", "true"), "yes") | dict.fromkeys(("n", "no", "false"), "no")
_TYPESET = str.maketrans("‘’“”–—", "''\"\"--")

# Gives the same text for spellings that name one thing.
Key = Callable[[str], str]


def without_point(word: str) -> str:
    """A column of whole numbers is saved as 1.0 once it has a missing value."""
    return re.sub(r"^(-?\d+)[.,]00?$", r"\1", word)


def without_zeros(word: str) -> str:
    return re.sub(r"^0+(?=\d+$)", "", word)


def word_key(word: str) -> str:
    """The same for spellings that differ by case, spacing, Unicode form, a full stop or `.0`.

    Short codes, such as the genotypes AA and Aa, keep their case.
    """
    plain = without_point(" ".join(unicodedata.normalize("NFKC", word).translate(_TYPESET).split()))
    plain = plain.removesuffix(".") or plain
    return plain.casefold() if len(plain) > 2 or plain.lower() == "no" else plain


def caseless_key(word: str) -> str:
    return word_key(word).casefold()


def inferred_key(table: Table, column: str) -> Key:
    """Short codes keep their case only if it looks deliberate: common, or mixed as in the genotype Aa."""
    cells = table.cells(column)
    short = matches(cells.words, f"[{LETTER}].?|.[{LETTER}]")
    counts = dict(zip(cells.words.filter(short).to_pylist(), cells.counts[short].tolist(), strict=True))
    usual = {word.casefold(): word for word in sorted(counts, key=counts.__getitem__)}
    rarer = [word for word in counts if word not in usual.values() and word.lower() != "no"]
    twins = {*rarer, *(usual[word.casefold()] for word in rarer)}
    is_mixed = any(counts[word] > 1 and word not in (word.lower(), word.upper()) for word in twins)
    if not is_mixed and 5 * sum(map(counts.__getitem__, rarer)) <= len(table):
        return caseless_key
    pair = f"{usual[rarer[0].casefold()]!r} and {rarer[0]!r}"
    table.record(column, f"short codes that differ in case, such as {pair}, were kept apart")
    return word_key


def class_key(word: str) -> str:
    plain = without_zeros(word_key(word))
    return _ANSWERS.get(plain.casefold(), plain)


def group_key(word: str) -> str:
    """Loose, since joining two groups is harmless and splitting one is a leak."""
    return re.sub(r"^\+?0*(\d+)(\.0+)?$", r"\1", caseless_key(word))


def case_twins(words: Sequence[str], key: Key = str.casefold) -> tuple[str, str] | None:
    """Two words that differ only in letter case, or in what else the `key` ignores."""
    seen: dict[str, str] = {}
    return next(
        ((first, word) for word in words if (first := seen.setdefault(key(word), word)) != word), None
    )


def by_frequency(words: Sequence[str], counts: Sequence[int]) -> list[str]:
    total: Counter[str] = Counter()
    for word, count in zip(words, counts, strict=True):
        total[word] += count
    return sorted(total, key=lambda word: (-total[word], word))


def canonical_spellings(table: Table, column: str, key: Key) -> list[str]:
    """Each of the column's distinct words in its commonest spelling."""
    cells, usual = table.cells(column), dict[str, str]()
    words = cells.words.to_pylist()
    spellings = {
        word: usual.setdefault(key(word), word) for word in by_frequency(words, cells.counts.tolist())
    }
    if changed := [word for word, spelling in spellings.items() if word != spelling]:
        table.record(
            column,
            f"{len(changed)} rarer spelling(s) were read as the usual one, "
            f"such as {changed[0]!r:.40} as {spellings[changed[0]]!r:.40}",
        )
    return [spellings[word] for word in words]


def categories_of(table: Table, column: str, key: Key) -> list[str]:
    """The commonest first. A missing value is none."""
    cells = table.cells(column)
    filled = np.flatnonzero(~cells.among(table.marks(TEXT_NA)))
    words = canonical_spellings(table, column, key)
    return by_frequency([words[at] for at in filled], cells.counts[filled].tolist())


def match_spelling(labels: Array, known: Array) -> Array:
    """Text labels in the spelling that the `known` ones use."""
    names, (words, index) = np.unique(known), np.unique(labels, return_inverse=True)
    found = level_codes(words.tolist(), names.tolist(), class_key)
    return np.where(found == UNSEEN, words, names[found])[index]


def category_codes(table: Table, column: str, levels: Sequence[str]) -> Array:
    """For each distinct word: its position in `levels`, NaN for a missing value, else `UNSEEN`."""
    cells = table.cells(column)
    key = word_key if case_twins(levels) else caseless_key
    words = cells.words.to_pylist()  # a spreadsheet may have dropped the zeros of 007
    codes = level_codes(words, levels, lambda word: without_zeros(key(word))).astype(np.float64)
    codes[(codes == UNSEEN) & cells.among(table.marks(TEXT_NA))] = np.nan
    return codes
