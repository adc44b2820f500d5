"""A text feature as codes: each value's position among the column's categories."""

import unicodedata
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute

from gpudm.backend import Array

MOST_CATEGORIES = 50
OTHER = -1
_FEW_VALUES = 20


def is_free_text(words: Any) -> bool:
    """Names, ids and remarks seldom repeat, so they say nothing about another row."""
    distinct = compute.count_distinct(words).as_py()
    return bool(distinct > max(_FEW_VALUES, compute.sum(compute.not_equal(words, "")).as_py() / 2))


def _meaning(word: str) -> str:
    """The same for spellings that differ by case, spacing, Unicode form or a full stop.

    Short codes, such as the genotypes AA and Aa, keep their case.
    """
    plain = " ".join(unicodedata.normalize("NFKC", word).split())
    return plain.removesuffix(".").casefold() if len(plain) > 2 else plain


def _by_frequency(words: Any) -> list[str]:
    counted = pa.Table.from_struct_array(compute.value_counts(words))
    return list(counted.sort_by([("counts", "descending"), ("values", "ascending")])["values"].to_pylist())


def respelt(column: str, words: Any) -> tuple[Any, list[str]]:
    """Each word in its commonest spelling, and a note if that changed any."""
    usual: dict[str, str] = {}
    spellings = {word: usual.setdefault(_meaning(word), word) for word in _by_frequency(words)}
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
    found = codes(pa.array(labels), names.tolist())
    return np.where(found == OTHER, labels, names[found])


def commonest(words: Any) -> list[str]:
    """Sorted. An empty cell is a category like any other."""
    return sorted(_by_frequency(words)[:MOST_CATEGORIES])


def codes(words: Any, categories: list[str]) -> Array:
    exact = {word: code for code, word in enumerate(categories)}
    loose = {_meaning(word): code for word, code in exact.items()}
    distinct = compute.unique(words)
    found = [exact.get(word, loose.get(_meaning(word), OTHER)) for word in distinct.to_pylist()]
    return np.array(found, np.int64)[compute.index_in(words, distinct).to_numpy()]


def describe_others(column: str, words: Any, found: Array, categories: list[str]) -> list[str]:
    if not len(others := np.flatnonzero(found == OTHER)):
        return []
    examples = ", ".join(f"{word!r:.40}" for word in compute.unique(words.take(others))[:3].to_pylist())
    kind = (
        "a category unseen in training"
        if len(categories) < MOST_CATEGORIES
        else f"a category outside the {MOST_CATEGORIES} commonest in training"
    )
    return [f"Column '{column}': {len(others)} row(s) hold {kind}, such as {examples}; all count as 'other'."]
