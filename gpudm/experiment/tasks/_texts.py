"""Explain results on vectors by the user's text column, since coordinates tell a reader nothing."""

from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute
from scipy import sparse

from gpudm.backend import Array
from gpudm.backend.threads import spans
from gpudm.core.rows import sample_of
from gpudm.core.sparse_tables import densified, unit_rows
from gpudm.data import Dataset
from gpudm.data.io.spilling import taken
from gpudm.kernels.nearest_centre import squares_to_own_centre
from gpudm.neighbors import NeighborGraph
from gpudm.preprocessing import Normalizer

_MOST_WORDS, _MOST_TYPICAL = 6, 3
_READ_ROWS, _READ_CELLS, _LEAST_READ = 50_000, 1 << 24, 20  # in all, and of each cluster
_READ_CHARACTERS, _SHOWN_CHARACTERS = 1000, 100
_LEAST_LIFT = 1.5  # how many times commoner a word is in its cluster than outside
_SEARCHED_NEIGHBORS = 5
# Near-duplicates lie within these shares of the usual distances: to any row, and to the 5th nearest.
_OF_ANY_PAIR, _OF_NEIGHBORS = 0.05, 0.25
_LEAST_WIDTH = 16  # shorter vectors are places or readings, whose angle says little
_MOST_PAIR_CELLS = 1e13  # rows x rows x values: about half a minute on two cores


def _vectors(dataset: Dataset, rows: Array | slice = slice(None)) -> Array:
    """Of the longest vector column."""
    span = max(dataset.vectors.values(), key=lambda span: span.stop - span.start)
    return dataset.features[rows] if dataset.is_sparse else dataset.features[rows, span]


def _unit(vectors: Array) -> Array:
    return unit_rows(vectors) if sparse.issparse(vectors) else Normalizer().fit_transform(vectors)


def _texts(dataset: Dataset, rows: Array, length: int) -> Any:
    cells = taken(dataset.table[str(dataset.text_column)], rows).fill_null("")
    return compute.utf8_slice_codeunits(cells, 0, length).combine_chunks()


def _row_names(dataset: Dataset, rows: Array) -> list[str]:
    """The start of each row's text; else its id or number."""
    if dataset.text_column:
        texts = _texts(dataset, rows, _SHOWN_CHARACTERS + 1).to_pylist()
        return [
            " ".join(text[:_SHOWN_CHARACTERS].split()) + "…" * (len(text) > _SHOWN_CHARACTERS)
            for text in texts
        ]
    if "id" in dataset.roles:
        return list(map(str, taken(dataset.table[dataset.roles["id"]], rows).to_pylist()))
    return [f"row {number}" for number in dataset.row_numbers[rows]]


def cluster_words(dataset: Dataset, codes: Array, k: int) -> dict[str, list[str]]:
    """Columns that describe each cluster, from a sample of its rows."""
    if not dataset.vectors:
        return {}
    n_read = _READ_ROWS if dataset.is_sparse else min(_READ_ROWS, _READ_CELLS // len(dataset.columns))
    sizes = np.bincount(codes, minlength=k)
    chances = np.maximum(n_read / len(codes), _LEAST_READ / sizes)
    rows = np.flatnonzero(np.random.default_rng(0).random(len(codes)) < chances[codes])
    codes, vectors = codes[rows], _vectors(dataset, rows)
    members = sparse.csr_array((np.ones(len(rows)), (codes, np.arange(len(rows)))), (k, len(rows)))
    columns = {}
    if dataset.text_column:
        columns["distinctive_words"] = _distinctive(
            members, *_words_in(_texts(dataset, rows, _READ_CHARACTERS))
        )
    elif dataset.is_sparse:  # the user's vocabulary can name these
        columns["distinctive_columns"] = _distinctive(members, vectors != 0, np.arange(vectors.shape[1]))
    centres = densified(members @ vectors) / members.sum(axis=1)[:, None]
    squares = squares_to_own_centre(vectors.astype(np.float64, copy=False), centres, codes.astype(np.int32))
    order = np.lexsort((squares, codes))
    nearest = (part[:_LEAST_READ] for part in np.split(rows[order], np.cumsum(np.bincount(codes))[:-1]))
    names = (dict.fromkeys(_row_names(dataset, part)) for part in nearest)
    return columns | {"typical_rows": [" | ".join(list(own)[:_MOST_TYPICAL]) for own in names]}


def _words_in(texts: Any) -> tuple[Array, Array]:
    """Which words each text holds, and the words."""
    lists = compute.split_pattern_regex(compute.utf8_lower(texts), r"[^\pL\pM\pN'’]+")
    coded = lists.flatten().dictionary_encode()
    words = np.array([word.strip("'’")[:40] for word in coded.dictionary.to_pylist()], object)
    rows, columns = compute.list_parent_indices(lists).to_numpy(), coded.indices.to_numpy()
    is_word = np.array([len(word) > 1 for word in words])[columns]
    return sparse.csr_array((is_word, (rows, columns)), (len(texts), len(words))), words


def _distinctive(members: Array, holds: Array, words: Array) -> list[str]:
    """By a word's share of the cluster's rows, times the log of its lift. It needs no list of stop words."""
    counts, sizes = sparse.csr_array(members @ holds.astype(np.float64)), members.sum(axis=1)
    totals, found = counts.sum(axis=0), []
    for size, start, stop in zip(sizes, counts.indptr, counts.indptr[1:], strict=False):
        own, count = counts.indices[start:stop], counts.data[start:stop]
        lift = count / size / ((totals[own] - count + 1) / (sizes.sum() - size + 1))
        is_telling = (lift >= _LEAST_LIFT) & (count >= min(2, size))
        scores = count[is_telling] * np.log(lift[is_telling]) ** 2
        found.append(
            ", ".join(map(str, words[own[is_telling][np.argsort(-scores, stable=True)[:_MOST_WORDS]]]))
        )
    return found


def nearest_rows(dataset: Dataset, rows: Array) -> dict[str, Any]:
    """Columns that give each of a few rows its nearest other by cosine, which shows how far it strays."""
    queries, n_rows = _unit(_vectors(dataset, rows)), len(dataset.table)
    nearest, cosines = np.zeros(len(rows), np.intp), np.full(len(rows), -np.inf)
    for start, stop in spans(n_rows, max(1, (1 << 22) // max(len(rows), _stored_width(dataset)))):
        tile = densified(queries @ _unit(_vectors(dataset, slice(start, stop))).T)
        tile[rows[:, None] == np.arange(start, stop)] = -np.inf
        is_nearer = tile.max(axis=1) > cosines
        nearest[is_nearer], cosines[is_nearer] = (
            start + tile[is_nearer].argmax(axis=1),
            tile[is_nearer].max(axis=1),
        )
    return {"nearest_row": pa.array(_row_names(dataset, nearest)), "cosine_to_it": pa.array(cosines.round(3))}


def _stored_width(dataset: Dataset) -> int:
    return int(dataset.features.size // len(dataset.table)) + 1


def can_compare_pairs(dataset: Dataset) -> bool:
    return (
        not dataset.is_mapped
        and len(dataset.table) ** 2 * max(200, _stored_width(dataset)) <= _MOST_PAIR_CELLS
    )


def near_duplicates(dataset: Dataset) -> Any:
    """Each row that has a near-duplicate, beside the closest. The closest pairs come first. Or None."""
    vectors, n_rows = _vectors(dataset), len(dataset.table)
    if vectors.shape[1] < _LEAST_WIDTH or n_rows <= _SEARCHED_NEIGHBORS:
        return None
    graph = NeighborGraph(vectors, _SEARCHED_NEIGHBORS, metric="cosine")
    distances, others = (part[:, 0] for part in graph.row_neighbors())
    # Both scales, since some models give any two texts a cosine of 0.8.
    sample = _unit(vectors[sample_of(n_rows, 500)])
    limit = _OF_ANY_PAIR * np.median(1 - densified(sample @ sample.T))
    limit = min(limit, _OF_NEIGHBORS * np.median(graph.distances[:, -1])) if graph.n_nodes > 1 else 0
    rows = np.flatnonzero(distances <= max(limit, 0))
    pairs, first = np.unique(np.sort([rows, others[rows]], axis=0), axis=1, return_index=True)
    order = np.argsort(distances[rows[first]], stable=True)
    columns = {"cosine": (1 - distances[rows[first][order]]).round(4)}
    for prefix, side in zip(("", "other_"), pairs[:, order], strict=True):
        columns[f"{prefix}row"] = dataset.row_numbers[side]
        for name, column in {"id": dataset.roles.get("id"), "text": dataset.text_column}.items():
            if column:
                columns[f"{prefix}{name}"] = taken(dataset.table[column], side)
    return pa.table(columns)
