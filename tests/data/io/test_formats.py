import datetime
import gzip
import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.io import savemat

from gpudm.backend.memory import memory_limit
from gpudm.data import Source, load, read_table
from gpudm.errors import InputError

FRAME = pd.DataFrame(
    {
        "id": ["007", "010", "011"],
        "size": [1.125, np.nan, 3.0],
        "town": ["São Paulo", "Bern", None],
        "day": [datetime.datetime(1970, 1, day, 12) for day in (1, 2, 31)],
        "label": ["a", "b", "a"],
    }
)
ARFF = """% towns
@RELATION towns
@attribute id string
@attribute size real
@attribute 'town' {'São Paulo', Bern}
@attribute day date "yyyy-MM-dd HH:mm:ss"
@attribute label{a,b}
@DATA
007, 1.125, 'São Paulo', '1970-01-01 12:00:00', a
% a remark
010,?,Bern,'1970-01-02 12:00:00',b
011,3,?,'1970-01-31 12:00:00',a
"""


def write_sheets(path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame().to_excel(book, sheet_name="Cover")
        FRAME.to_excel(book, sheet_name="Towns", index=False, startrow=2, startcol=1)
        book.sheets["Towns"]["B1"] = "Our towns"
        FRAME[:2].to_excel(book, sheet_name="2024", index=False)


def write_folder(path):
    path.mkdir()
    FRAME[:2].to_parquet(path / "0.parquet")
    FRAME[2:].to_parquet(path / "1.parquet")
    (path / "_SUCCESS").touch()


WRITERS = {
    "t.tsv.gz": lambda path: FRAME.to_csv(path, sep="\t", index=False),
    "t.jsonl": lambda path: FRAME.to_json(path, orient="records", lines=True, date_format="iso"),
    "t.xlsx": write_sheets,
    "parts": write_folder,
    "t.arff": lambda path: path.write_text(ARFF, encoding="utf-8"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_table(tmp_path, name):
    WRITERS[name](tmp_path / name)
    dataset = load(Source(path=str(tmp_path / name), id="id", target="label"))
    assert_array_equal(dataset.features, [[1.125, 1, 0.5], [np.nan, 0, 1.5], [3, np.nan, 30.5]])
    assert dataset.categories == {"town": ["Bern", "São Paulo"]}
    assert (dataset.ids.tolist(), dataset.target.tolist()) == (["007", "010", "011"], ["a", "b", "a"])
    assert dataset.rows.column_names == list(FRAME.columns)


def test_a_sheet_goes_by_name(tmp_path):
    write_sheets(path := tmp_path / "t.xlsx")
    assert "'Towns' was read" in " ".join(load(Source(path=str(path))).notes)
    assert len(load(Source(path=str(path), sheet=2024)).features) == 2
    with pytest.raises(InputError, match="Did you mean 'Towns'"):
        load(Source(path=str(path), sheet="town"))


@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array])
def test_matlab(tmp_path, form):
    savemat(tmp_path / "t.mat", {"X": form(np.eye(3)), "y": [[0.0], [np.nan], [1.0]]})
    dataset = load(Source(path=str(tmp_path / "t.mat"), target="y"))
    assert_array_equal(dataset.features, np.eye(3)[::2])
    assert dataset.rows["y"].to_pylist() == dataset.target.tolist() == [0, 1]


def test_an_array_can_have_categories(tmp_path):
    np.save(tmp_path / "t.npy", np.array([[0.5, 7], [1.5, 30]], np.float32))
    dataset = load(Source(path=str(tmp_path / "t.npy"), types={1: "ordinal"}))
    assert dataset.features.dtype == np.float32
    assert (dataset.features.tolist(), dataset.categories) == ([[0.5, 0], [1.5, 1]], {"1": ["7", "30"]})


@pytest.mark.parametrize(("test", "row"), [("-1 2:5\n", [0, 5, 0]), ("-1 3:1 9:4\n", [0, 0, 1])])
def test_a_libsvm_test_file_takes_the_training_width(tmp_path, test, row):
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"+1 1:0.1 3:2 \n-1 2:1\n"))
    (tmp_path / "a.t").write_text(test)
    dataset = load(Source(path=str(tmp_path / "a.gz"), test=str(tmp_path / "a.t"), target="y"))
    assert (dataset.features.tolist(), dataset.target.tolist()) == ([[0.1, 0, 2], [0, 1, 0]], [1, -1])
    assert dataset.test.features.tolist() == [row]


def test_a_sparse_file_too_wide_to_be_dense_is_refused(tmp_path):
    (tmp_path / "a.svm").write_text("1 1:1\n0 900000000:1\n")
    with memory_limit(10**9), pytest.raises(InputError, match="900,000,001 columns"):
        load(Source(path=str(tmp_path / "a.svm")))


def test_nested_json_is_flattened_and_lists_are_left_out(tmp_path):
    (tmp_path / "t.jsonl").write_text('{"a": {"b": 1}, "tags": [1]}\n{"a": {"b": 4}, "tags": []}\n')
    dataset = load(Source(path=str(tmp_path / "t.jsonl")))
    assert [(entry["name"], entry["role"]) for entry in dataset.audit] == [
        ("a.b", "feature"),
        ("tags", "left out"),
    ]


@pytest.mark.parametrize("name", ["a.xlsx", "a.mat", "a.jsonl", "a.arff", "a.zip"])
@pytest.mark.parametrize("content", [b"", b"PK\x03\x04 and no more"])
def test_a_damaged_file_is_refused(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=name):
        load(Source(path=str(tmp_path / name)))


def test_a_table_can_be_had_as_typed(tmp_path):
    (tmp_path / "t.csv").write_text(text := "a,b\n007,NA\n1.50,3\n")
    expected = pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False).to_dict("list")
    assert read_table(Source(path=str(tmp_path / "t.csv")), as_text=True).to_pydict() == expected


@pytest.mark.parametrize(
    "text",
    ['{"a": 1}\n{"a": NaN}\n\n{"a": "n/a"}\n{"a": 2.5}\n', '[{"a": 1}, {"a": "?"}, {"a": "-"}, {"a": 2.5}]'],
)
def test_json_with_marks_among_its_numbers(tmp_path, text):
    (tmp_path / "t.json").write_text(text.replace("{", '{"b": "x", '))
    assert_array_equal(load(Source(path=str(tmp_path / "t.json"))).features[:, 0], [1, np.nan, np.nan, 2.5])
