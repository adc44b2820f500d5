import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from gpudm.data import Source, dataset_of, load_like
from gpudm.errors import InputError

VECTORS = np.random.default_rng(0).normal(size=(40, 6)).astype(np.float32)


def frame(vectors=VECTORS):
    return pd.DataFrame(
        {"size": np.arange(40) % 7 + 0.5, "embedding": list(vectors), "kind": ["a", "b"] * 20}
    )


@pytest.mark.parametrize("form", ["frame", "parquet", "jsonl"])
def test_lists_are_features_in_their_columns_place(form, tmp_path):
    frame().to_parquet(tmp_path / "t.parquet", row_group_size=16)
    frame().to_json(tmp_path / "t.jsonl", orient="records", lines=True, double_precision=15)
    dataset = dataset_of(frame() if form == "frame" else tmp_path / f"t.{form}")
    expected = np.column_stack([frame()["size"], VECTORS, np.arange(40) % 2])
    np.testing.assert_allclose(dataset.features, expected, atol=1e-14)
    assert dataset.vectors == {"embedding": slice(1, 7)}
    assert [entry["type"] for entry in dataset.audit] == ["interval", "vector", "symmetric_binary"]
    assert dataset.rows.column_names == dataset.without_vectors.feature_names == ["size", "kind"]
    assert np.array_equal(dataset.without_vectors.features, expected[:, [0, 7]])


@pytest.mark.parametrize("kind", [pa.list_(pa.float32(), 6), pa.large_list(pa.float32())])
def test_a_slice_of_any_list_type_stays_float32(kind):
    dataset = dataset_of(pa.table({"embedding": pa.array(VECTORS.tolist(), kind)})[5:])
    assert dataset.features.dtype == np.float32
    assert np.array_equal(dataset.features, VECTORS[5:])
    assert dataset.unit_vectors == []


def test_rounded_unit_vectors_are_known():
    unit = (VECTORS / np.linalg.norm(VECTORS, axis=1, keepdims=True)).astype(np.float16)
    assert dataset_of(frame(unit)).unit_vectors == ["embedding"]


@pytest.mark.parametrize(
    ("odd", "message"),
    [
        ([1.0, 2.0], r"has 2 value\(s\), and the others 6"),
        (None, "is missing"),
        ([1, 2, np.nan, 4, 5, 6.0], "holds nan at position 2"),
        ([1, 2, 3, None, 5, 6.0], "holds nan at position 3"),
        ([np.inf, 2, 3, 4, 5, 6.0], "holds inf at position 0"),
    ],
)
def test_a_bad_vector_is_refused_by_its_row(odd, message):
    lists = VECTORS.tolist()
    lists[17] = odd
    with pytest.raises(InputError, match=f"data row 18, column 'embedding': the vector {message}"):
        dataset_of(pa.table({"embedding": lists, "size": frame()["size"]}))


def test_lists_of_many_lengths_are_left_out():
    dataset = dataset_of(frame([list(range(1 + row % 3)) for row in range(40)]))
    assert dataset.feature_names == ["size", "kind"]
    assert "differ in length: data row 2 has 2" in " ".join(dataset.notes)


def test_new_rows_must_have_the_training_length(tmp_path):
    parquet.write_table(pa.table(frame(VECTORS[:, :4])), tmp_path / "new.parquet")
    with pytest.raises(InputError, match=r"has 4 value\(s\), and the training rows 6"):
        load_like(Source(path=str(tmp_path / "new.parquet")), dataset_of(frame()).layout)


@pytest.mark.parametrize(
    "column",
    [
        VECTORS,
        [row.astype(np.float64) if at % 2 else row for at, row in enumerate(VECTORS)],
        pa.FixedShapeTensorArray.from_numpy_ndarray(VECTORS),
    ],
    ids=["matrix", "mixed precision", "tensor"],
)
def test_other_columns_of_vectors(column):
    assert np.array_equal(dataset_of({"e": column}).features, VECTORS)


@pytest.mark.parametrize("odd", ["rate limit", ["x", *VECTORS[0, 1:].tolist()]])
def test_a_word_among_vectors_is_refused_by_its_row(odd):
    with pytest.raises(InputError, match="data row 2, column 'e': the vector"):
        dataset_of({"e": [VECTORS[0].tolist(), odd, *VECTORS.tolist()]})
