"""A text feature as codes: each value's position among the column's categories."""

import re
import unicodedata
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute

from gpudm.backend import Array

MOST_CATEGORIES = 100
OTHER = -1
_FEW_VALUES = 20
_ANSWERS = dict.fromkeys(("y", "yes", "true"), "yes") | dict.fromkeys(("n", "no", "false"), "no")

# Gives the same text for spellings that name one thing.
Meaning = Callable[[str], str]


def is_free_text(words: Any) -> bool:
    """Names, ids and remarks seldom repeat, so they say nothing about another row."""
    distinct = compute.count_distinct(words).as_py()
    return bool(distinct > max(_FEW_VALUES, compute.sum(compute.not_equal(words, "")).as_py() / 2))


def without_point(word: str) -> str:
    """A column of whole numbers is saved as 1.0 once it has a gap."""
    return re.sub(r"^(-?\d+)[.,]00?$", r"\1", word)


def _meaning(word: str) -> str:
    """The same for spellings that differ by case, spacing, Unicode form, a full stop or `.0`.

    Short codes, such as the genotypes AA and Aa, keep their case.
    """
    plain = without_point(" ".join(unicodedata.normalize("NFKC", word).split()))
    return plain.removesuffix(".").casefold() if len(plain) > 2 or plain.lower() == "no" else plain


def class_meaning(word: str) -> str:
    plain = re.sub(r"^0+(?=\d+$)", "", _meaning(word))
    return _ANSWERS.get(plain.casefold(), plain)


def group_meaning(word: str) -> str:
    """Loose, since joining two groups is harmless and splitting one is a leak."""
    plain = _meaning(word).casefold().removesuffix(".")
    return re.sub(r"^\+?0*(\d+)(\.0+)?$", r"\1", plain)


def case_twins(words: Any) -> tuple[str, str] | None:
    """Two words that differ only in letter case."""
    seen: dict[str, str] = {}
    for word in compute.unique(words).to_pylist():
        if (first := seen.setdefault(word.casefold(), word)) != word:
            return first, word
    return None


def _by_frequency(words: Any) -> list[str]:
    counted = pa.Table.from_struct_array(compute.value_counts(words))
    return list(counted.sort_by([("counts", "descending"), ("values", "ascending")])["values"].to_pylist())


def respelt(column: str, words: Any, meaning: Meaning = _meaning) -> tuple[Any, list[str]]:
    """Each word in its commonest spelling, and a note if that changed any."""
    usual: dict[str, str] = {}
    spellings = {word: usual.setdefault(meaning(word), word) for word in _by_frequency(words)}
    if not (changed := [word for word, spelling in spellings.items() if word != spelling]):
        return words, []
    note = (
        f"Column '{column}': {len(changed)} rarer spelling(s) were read as the usual one, "
        f"such as {changed[0]!r:.40} as {spellings[changed[0]]!r:.40}."
    )
    usual_words = pa.chunked_array([list(spellings.values())])
    return usual_words.take(compute.index_in(words, pa.array(list(spellings)))), [note]


def spelt_as_in(labels: Array, known: Array) -> Array:
    """Text labels in the spelling that the `known` ones use."""
    names = np.unique(known)
    found = codes(pa.array(labels), names.tolist(), class_meaning)
    return np.where(found == OTHER, labels, names[found])


def commonest(words: Any, most: int) -> list[str]:
    """Sorted. An empty cell is a category like any other."""
    return sorted(_by_frequency(words)[:most])


def codes(words: Any, categories: list[str], meaning: Meaning = _meaning) -> Array:
    exact = {word: code for code, word in enumerate(categories)}
    loose = {meaning(word): code for word, code in exact.items()}
    distinct = compute.unique(words)
    found = [exact.get(word, loose.get(meaning(word), OTHER)) for word in distinct.to_pylist()]
    return np.array(found, np.int64)[compute.index_in(words, distinct).to_numpy()]


def describe_others(column: str, words: Any, found: Array, kept: int | None) -> list[str]:
    """`kept` counts the categories, if these are the training rows."""
    if not len(others := np.flatnonzero(found == OTHER)):
        return []
    examples = ", ".join(f"{word!r:.40}" for word in compute.unique(words.take(others))[:3].to_pylist())
    kind = (
        "a category unseen in training or too rare there"
        if kept is None
        else f"a category outside the {kept} commonest (one_hot.max_categories)"
    )
    return [f"Column '{column}': {len(others)} row(s) hold {kind}, such as {examples}; all count as 'other'."]
