"""Targets, groups, categories and row indexes, as people really save them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from gpudm.data import Source, load, load_like
from gpudm.errors import InputError


def column(folder, cells, group=None, **keys):
    (folder / "t.csv").write_text("x;y\n" + "".join(f"{row}.5;{cell}\n" for row, cell in enumerate(cells)))
    return load(Source(path=str(folder / "t.csv"), **keys), group)


def test_a_group_is_one_group_in_any_spelling(tmp_path):
    dataset = column(tmp_path, ["Acme1", "ACME1", "7", "7.0", "007", "b2", "B2", "70"], group="y")
    assert pd.factorize(dataset.groups)[0].tolist() == [0, 0, 1, 1, 1, 2, 2, 3]
    assert "4 rarer spelling(s)" in dataset.notes[0]


@pytest.mark.parametrize("odd", ["NA", "nan", "NULL", "aa"])
def test_an_ambiguous_class_is_refused_unless_declared(tmp_path, odd):
    with pytest.raises(InputError, match=f"'{odd}'.*data.types"):
        column(tmp_path, ["Aa", "b", odd], target="y")
    assert column(tmp_path, ["Aa", "b", odd], target="y", types={"y": "nominal"}).target.tolist() == [
        "Aa",
        "b",
        odd,
    ]


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        ("No No no Yes", ["No", "No", "No", "Yes"]),
        ("Y Y y N N n yes", list("YYYNNNY")),
        ("none unknown", ["none", "unknown"]),
        ("01 02 10", ["01", "02", "10"]),
        ("+1 -1 0", [1, -1, 0]),
        ("1.0 2 0.0", [1, 2, 0]),
        ("TRUE false 1", [True, False, True]),
    ],
)
def test_classes_are_read_as_meant(tmp_path, cells, classes):
    assert column(tmp_path, cells.split(), target="y").target.tolist() == classes


def test_a_whole_number_is_one_category_with_or_without_its_point(tmp_path):
    training = column(tmp_path, ["1.0", "1.0", "1", "2.0"], types={"y": "nominal"})
    assert training.features[:, 1].tolist() == [0, 0, 0, 1]
    (tmp_path / "new.csv").write_text("x,y\n0,2\n0,1\n")
    assert load_like(Source(path=str(tmp_path / "new.csv")), training.layout).features[:, 1].tolist() == [
        1,
        0,
    ]


def test_row_indexes_are_left_out_unless_kept(tmp_path):
    shuffled, path = np.random.default_rng(0).permutation(50), tmp_path / "t.parquet"
    frame = pd.DataFrame({"key": shuffled, "Unnamed: 0": shuffled, "id": range(1, 51), "rank": shuffled})
    frame.set_index("key").to_parquet(path)
    dataset = load(Source(path=str(path)))
    assert dataset.feature_names == ["rank"]
    assert "'Unnamed: 0', 'id', 'key': left out as a row index" in dataset.notes[0]
    assert load(Source(path=str(path), keep=["id"])).feature_names == ["id", "rank"]


def test_columns_without_names_never_shift(tmp_path):
    def read(text, layout=None, **keys):
        (tmp_path / "t.csv").write_text(text)
        source = Source(path=str(tmp_path / "t.csv"), header=False, **keys)
        return load_like(source, layout) if layout else load(source)

    layout = read("0,5,01,9\n1,6,02,9\n", target=0, drop=[3], types={2: "nominal"}).layout
    assert_array_equal(read("0,7,02,9\n", layout).features, [[7, 1]])
    assert_array_equal(read("7,02\n", layout).features, [[7, 1]])
    with pytest.raises(InputError, match="training file's 4, or only the 2"):
        read("7,02,9\n", layout)


@pytest.mark.parametrize(
    ("cells", "keys"),
    [
        ("a ? b n/a", {}),
        ("1 NA 0 nan", {}),
        ("a NA b NA", {"missing": ["NA"]}),
        ("1 -9 0 -9", {"missing": [-9]}),
    ],
)
def test_rows_without_a_target_are_left_out_and_named(tmp_path, cells, keys):
    dataset = column(tmp_path, cells.split(), target="y", **keys)
    assert list(map(str, dataset.target)) == cells.split()[::2]
    assert dataset.features.tolist() == [[0.5], [2.5]]
    assert dataset.row_numbers.tolist() == [1, 3]
    assert dataset.rows["y"].to_pylist() == cells.split()[::2]
    assert "data row(s) 2, 4" in dataset.notes[0]


def test_taken_rows_stay_aligned(tmp_path):
    whole = column(tmp_path, ["a", "", "b", "c"], target="y")
    part = whole.take(np.array([2, 0]))
    assert (part.features.tolist(), part.target.tolist()) == ([[3.5], [0.5]], ["c", "a"])
    assert (part.row_numbers.tolist(), part.rows["x"].to_pylist()) == ([4, 1], [3.5, 0.5])
    assert len(whole.rows) == 3
