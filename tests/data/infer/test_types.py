"""What a column is taken for, and what its cells are then worth."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from gpudm.core.columns import UNSEEN, Column
from gpudm.data import Layout, Source, attribute_types, dataset_of, load, load_like
from gpudm.errors import InputError


def read(cells, kind=None, **keys):
    return dataset_of({"x": cells.split("|")}, kind and {"x": kind}, **keys)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ("1,234.5|12|1,000,000", [1234.5, 12, 1e6]),
        ("1.234,5|12|1.000", [1234.5, 12, 1000]),
        ("1 234,5|1\u202f000|,5", [1234.5, 1000, 0.5]),
        ("1'234.50|12,34,567|1e3", [1234.5, 1234567, 1000]),
        ("$5|-$1,200.50|(7)|$-2|9", [5, -1200.5, -7, -2, 9]),
        ("5,5 €|−3 €|4-", [5.5, -3, -4]),
        ("12%|7.5 %|１２%", [12, 7.5, 12]),
        ("36 months|60 months|NA|-|#DIV/0!", [36, 60, np.nan, np.nan, np.nan]),
        ("TRUE|false|?", [1, 0, np.nan]),
    ],
)
def test_numbers_as_people_write_them(cells, values):
    dataset = read(cells)
    assert_array_equal(dataset.features[:, 0], values)
    assert dataset.rows["x"].to_pylist() == cells.split("|")


@pytest.mark.parametrize(
    ("thousands", "decimal"), [(",", "."), (".", ","), (" ", ","), ("'", "."), ("", ",")]
)
def test_any_amount_survives_its_formatting(thousands, decimal):
    rng = np.random.default_rng(0)
    amounts = (rng.normal(size=200) * 10 ** rng.uniform(0, 9, 200)).round(2)
    cells = [f"{amount:,.2f}".translate({44: thousands, 46: decimal}) for amount in amounts]
    assert_array_equal(read("|".join(cells)).features[:, 0], amounts)


@pytest.mark.parametrize(
    "cells",
    [
        "2024-02-13|2024-03-04",
        "13/02/2024|04/03/2024",
        "2/13/24|3/4/24",
        "13.02.2024|4.3.2024",
        "Feb 13, 2024|Monday, March 4th, 2024",
        "13-Feb-24|2024/03/04",
        "2024年2月13日|2024年3月4日",
        "2024-02-13T02:00:00+02:00|2024-03-04 00:00",
        "02/13/2024 12:00 AM|03/04/2024 12:00 AM",
    ],
)
def test_dates_become_days(cells):
    dataset = read(cells + "|n/a|" + cells)
    days = (np.array(["2024-02-13", "2024-03-04"], "datetime64[D]")).astype(int).tolist()
    assert_array_equal(dataset.features[:, 0], [*days, np.nan, *days])
    assert dataset.dates == ["x"]


@pytest.mark.parametrize(
    ("cells", "words", "keys", "values"),
    [
        ("1,200|950", "'1,200' could have .* data.decimal", {"decimal": ","}, [1.2, 950]),
        (
            "1.5|2.5|4.5|3,5",
            "row 4.*'3,5' is not a number with",
            {"kind": "interval"},
            [1.5, 2.5, 4.5, np.nan],
        ),
        ("01/02/1970|02/01/1970", "data.date_order", {"date_order": "mdy"}, [1, 31]),
        ("13/01/1970|01/14/1970", "'01/14/1970' is no date", {"kind": "nominal"}, [1, 0]),
    ],
)
def test_what_is_ambiguous_is_refused_until_a_key_settles_it(cells, words, keys, values):
    with pytest.raises(InputError, match=words):
        read(cells)
    assert_array_equal(read(cells, **keys).features[:, 0], values)


@pytest.mark.parametrize(
    ("cells", "keys", "values"),
    [
        ("1|2|ca. 3", {"missing": ["CA. 3"]}, [1, 2, np.nan]),
        ("2 kg|3 kg|500 g", {"kind": "ratio"}, [2, 3, np.nan]),
        ("$2|$3|€4", {"kind": "interval"}, [2, 3, np.nan]),
        ("1970-01-02|1970-01-03|1970-02-31", {"kind": "date"}, [1, 2, np.nan]),
    ],
)
def test_what_is_not_clearly_numbers_is_categories_until_a_key_settles_it(cells, keys, values):
    assert read(cells).categories["x"] == sorted(cells.split("|"))
    assert_array_equal(read(cells, **keys).features[:, 0], values)


def test_attribute_types():
    rng = np.random.default_rng(0)
    order = rng.permutation(60)
    columns = {
        "id": [f"{number:04}" for number in order],
        "symmetric_binary": order % 2 * 5,
        "nominal": np.array(["EU", "NA", "US"])[order % 3],
        "interval": order,
        "date": pd.Timestamp("2024-01-01") + pd.to_timedelta(order, "D"),
        "text": [f"remark number {number}" for number in order],
        "constant": np.where(order % 2, 3, np.nan),
        "empty": ["?"] * 60,
        "ordinal": pd.Categorical.from_codes(order % 3, ["low", "mid", "high"], ordered=True),
    }
    frame = pd.DataFrame({f"c{at}": values for at, values in enumerate(columns.values())})
    assert list(attribute_types(frame).values()) == list(columns)
    assert attribute_types(frame, {"c3": "ratio"})["c3"] == "ratio"
    assert dataset_of(frame).feature_names == ["c1", "c2", "c3", "c4", "c8"]
    assert dataset_of(frame, keep=["c0", "c6"]).feature_names == ["c0", "c1", "c2", "c3", "c4", "c6", "c8"]
    entry = json.loads(json.dumps(dataset_of(frame).audit))[6]
    assert (entry["role"], entry["missing"], entry["distinct"]) == ("left out", 30, 1)


@pytest.mark.parametrize(
    ("name", "cells"),
    [("children", ["0", "1", "2", "3+"]), ("code", ["01", "02", "10"]), ("storeId", [4, 9, 7])],
)
def test_numbers_become_categories_only_with_a_note(name, cells):
    dataset = dataset_of({name: cells * 5})
    assert dataset.categories[name] == sorted(map(str, cells))
    assert "read as categories, " in dataset.notes[0]


@pytest.mark.parametrize(
    ("cells", "declared", "column", "values"),
    [
        (
            "High|low|?",
            {"ordinal": ["low", "mid", "high"]},
            ("ordinal", ("low", "mid", "high")),
            [2, 0, np.nan],
        ),
        ("10|9|10.0", "ordinal", ("ordinal", ("9", "10")), [1, 0, 1]),
        ("yes|yes|no", "asymmetric_binary", ("asymmetric_binary", ("no", "yes")), [1, 1, 0]),
        ("well|ill|well", "asymmetric_binary", ("asymmetric_binary", ("well", "ill")), [0, 1, 0]),
        ("1|0|0", "asymmetric_binary", ("asymmetric_binary", ()), [1, 0, 0]),
        ("19700102|19700201", "date", ("interval", ()), [1, 31]),
        ("007|010", "interval", ("interval", ()), [7, 10]),
    ],
)
def test_declared_types(cells, declared, column, values):
    dataset = read(cells, declared)
    assert dataset.columns == [Column("x", *column)]
    assert_array_equal(dataset.features[:, 0], values)


@pytest.mark.parametrize(
    ("declared", "words"),
    [
        ("nomnal", "Did you mean 'nominal'"),
        ("ordinal", "order is unknown"),
        ({"ordinal": ["a", "b"]}, "row 3.*'c' is not among"),
        ({"ordinal": "a"}, "List two or more"),
        ("symmetric_binary", "has 3 values"),
        ("date", "'a' is not a date"),
    ],
)
def test_a_type_that_does_not_fit_is_refused(declared, words):
    with pytest.raises(InputError, match=words):
        read("a|b|c", declared)


def test_new_rows_are_read_by_the_training_files_decisions(tmp_path):
    def source(text, **keys):
        (tmp_path / "t.csv").write_text("day;price;town;size\n" + text)
        return Source(path=str(tmp_path / "t.csv"), **keys)

    training = source(
        "13/01/1970;1,5 kg;Bern;S\n14/01/1970;2 kg;Oslo;L\n", types={"size": {"ordinal": ["S", "L"]}}
    )
    layout = Layout.from_json(json.loads(json.dumps(load(training).layout.to_json())))
    new = load_like(source("02/01/1970;1.200 kg;Rome;XL\n"), layout)
    assert_array_equal(new.features, [[1, 1200, UNSEEN, np.nan]])
    with pytest.raises(InputError, match="'3 lb' is in 'lb'"):
        load_like(source("02/01/1970;3 lb;Bern;S\n"), layout)


@pytest.mark.parametrize(
    ("cells", "levels"), [("EU|NA|" * 5 + "eu", ["EU", "NA"]), ("AA|" * 20 + "Aa|Aa|aa", ["AA", "Aa", "aa"])]
)
def test_the_case_of_a_short_code_counts_only_if_it_looks_deliberate(cells, levels):
    dataset = read(cells)
    assert dataset.categories["x"] == levels
    assert UNSEEN not in dataset.features


def test_a_unit_that_the_training_file_lacked_is_refused(tmp_path):
    (tmp_path / "t.csv").write_text("x\n12%\n")
    with pytest.raises(InputError, match="the training data had no unit"):
        load_like(Source(path=str(tmp_path / "t.csv")), dataset_of({"x": [0.1, 0.2]}).layout)
