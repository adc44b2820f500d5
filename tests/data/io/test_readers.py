import gzip

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from gpudm.data import Source, load
from gpudm.errors import InputError

CLEAN = """id,height,count,member,town,label
007,1.5,3,true,Zürich,yes
010,2.25,,false,Bern,no
011,-4.0,1200,true,Zürich,yes
012,0.5,7,true,Zürich,no
"""
FEATURES = [[1.5, 3, 1, 1], [2.25, np.nan, 0, 0], [-4, 1200, 1, 1], [0.5, 7, 1, 1]]
SEMICOLONS = CLEAN.replace(",", ";")


def read(folder, content, name="table.csv", **keys):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return load(Source(path=str(folder / name), **keys))


def assert_is_clean(dataset):
    assert [name.lower() for name in dataset.feature_names] == ["height", "count", "member", "town"]
    assert_array_equal(dataset.features, FEATURES)
    assert list(dataset.categories.values()) == [["Bern", "Zürich"]]
    assert dataset.ids.tolist() == ["007", "010", "011", "012"]
    assert dataset.target.tolist() == ["yes", "no", "yes", "no"]


def cases(**named):
    return [pytest.param(*case, id=name) for name, case in named.items()]


@pytest.mark.parametrize(
    ("content", "keys"),
    cases(
        clean=(CLEAN, {}),
        windows=("\ufeff" + CLEAN.replace("\n", "\r\n"), {}),
        old_mac=(SEMICOLONS.replace("\n", "\r"), {}),
        tabs=(CLEAN.replace(",", "\t"), {}),
        spaces=(CLEAN.replace(",", " , "), {}),
        capitals=(CLEAN[:34].upper() + CLEAN[34:], {}),
        blank_lines=("\n" + CLEAN.replace("\n010", "\n  \n,,,,,\n010") + ",,\n\n", {}),
        trailing_separator=(CLEAN.replace("\n", ",\n"), {}),
        missing_marks=(CLEAN.replace(",,", ", ?,"), {}),
        other_booleans=(CLEAN.replace("false", " FALSE"), {}),
        totals=(CLEAN + "Total,0.25,1210,,,\n", {}),
        spellings=(CLEAN.replace("3,true,Zürich", "3,true,ZU\u0308RICH."), {}),
        decimal_comma=(SEMICOLONS.replace(".", ","), {}),
        european=(SEMICOLONS.replace(".", ",").replace("1200", "1.200"), {}),
        european_totals=((SEMICOLONS + "Total;0.25;1210;;;\n").replace(".", ","), {}),
        thousands=(CLEAN.replace("1200", '"1,200"'), {}),
        spaces_before_quotes=(
            CLEAN.replace("1200", '"1,200"')
            .replace("Bern,", '"Bern",')
            .replace(",t", ", t")
            .replace(',"', ', "'),
            {},
        ),
        aligned=(CLEAN.replace(",,", ",?,").replace(",", "   ").replace("\n010", "\n# a b c d e\n 010"), {}),
        one_space=(CLEAN.replace(",,", ",?,").replace(",", " "), {"name": "table.data"}),
        bare_title=("Sales, by town\n\n" + SEMICOLONS, {}),
        padded_title=("Sales,,,,,\nMade by,Ann,,,,\n" + CLEAN, {}),
        excel_hint=("sep=;\n" + SEMICOLONS, {}),
        comments=("# made on 1 May\n# " + CLEAN, {}),
        units=(CLEAN.replace("007", ",cm,,,,class\n007"), {}),
        repeated_header=(CLEAN.replace("011", CLEAN[:34] + "011"), {}),
        padded_decimal_comma=(SEMICOLONS.replace(".", ",").replace(";", "\u00a0;"), {"decimal": ","}),
        title=("Sales, by town\n\n" + SEMICOLONS, {"skip_rows": 2}),
        cp1252=(CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
        utf16=(SEMICOLONS.encode("utf-16"), {}),
        gzipped=(gzip.compress(CLEAN.encode()), {"name": "table.csv.gz"}),
    ),
)
def test_a_file_as_people_save_it_gives_the_clean_result(tmp_path, content, keys):
    assert_is_clean(read(tmp_path, content, id="id", target="label", **keys))


def test_parquet_with_a_pandas_index_and_categories(tmp_path):
    (tmp_path / "table.csv").write_text(CLEAN, encoding="utf-8")
    frame = pd.read_csv(tmp_path / "table.csv", dtype={"id": str, "town": "category", "label": "category"})
    frame.set_axis([9, 3, 4, 1]).to_parquet(tmp_path / "table.parquet")
    assert_is_clean(load(Source(path=str(tmp_path / "table.parquet"), id="id", target="label")))


@pytest.mark.parametrize(
    ("content", "words"),
    cases(
        empty=("", "is empty"),
        header_only=(CLEAN[:34], "has no rows"),
        ragged=("id,x,label\n1,2,a,5\n3,4,b,\n", "as many values as the header"),
        short_line=(CLEAN.replace(",Bern", ""), "Expected 6 columns, got 5.. Every"),
        one_year_on_top=("name,2019\n" + "".join(f"n{row},{900 * row}\n" for row in range(6)), "data.header"),
        grouped_by_points=("id\tx\tlabel\n1\t950\ta\n2\t1.200\tb\n", "data.decimal"),
        years_on_top=("2019,2020\n1500,2400\n1800,1700\n", "data.header"),
        repeated_target=("id,x,label,label\n1,2,a,b\n", r"Did you mean 'label \(.\)'"),
        open_quote=(CLEAN.replace(",no\n011", ',"no\n011'), "row 2: a quote is never closed"),
        wrong_totals=(CLEAN + "Total,9,9,,,\n", "marked 'Total'"),
        cp1252=(CLEAN.encode("cp1252"), "data.encoding"),
        late_cp1252=((CLEAN[:34] + "1,1,1,true,a,b\n" * 9000 + CLEAN[34:]).encode("cp1252"), "data.encoding"),
    ),
)
def test_what_is_ambiguous_is_refused_by_its_cause(tmp_path, content, words):
    with pytest.raises(InputError, match=words):
        read(tmp_path, content, id="id", target="label")


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.parquet", "a.csv.gz", "a.xyz"])
def test_a_damaged_file_is_refused(tmp_path, name):
    with pytest.raises(InputError, match=name):
        read(tmp_path, gzip.compress(CLEAN.encode())[:30], name)


def test_a_point_is_no_decimal_sign_beside_decimal_commas(tmp_path):
    assert read(tmp_path, "x;y\n1,5;1.234\n").features.tolist() == [[1.5, 1234]]
    with pytest.raises(InputError, match=r"'1\.234' could have decimals or thousands. Set data.decimal"):
        read(tmp_path, "x;y\n15;1.234\n")


def test_one_column_of_decimal_commas(tmp_path):
    assert read(tmp_path, "x\n1,5\n2,5\n", decimal=",").features.tolist() == [[1.5], [2.5]]


def test_commas_in_names_do_not_outvote_the_delimiter(tmp_path):
    dataset = read(tmp_path, 'size, cm;"a, b, c";z\n1;2;3\n')
    assert dataset.feature_names == ["size, cm", "a, b, c", "z"]


def test_headerless_columns_go_by_number(tmp_path):
    dataset = read(tmp_path, "007,1.5,a\n008,2.5,b\n", id=0, target=2)
    assert (dataset.feature_names, dataset.ids.tolist()) == (["1"], ["007", "008"])


def test_an_unmarked_row_of_totals_is_left_out(tmp_path):
    rows = "".join(f"{x},{x * x}\n" for x in range(20))
    assert len(read(tmp_path, f"x,y\n{rows}190,2470\n").features) == 20
    assert len(read(tmp_path, f"x,y\n{rows}190,2471\n").features) == 21


def test_a_class_is_one_class_in_any_spelling(tmp_path):
    dataset = read(tmp_path, "x,y\n1,Yes\n2,yes\n3,yes\n4,None\n", target="y")
    assert dataset.target.tolist() == ["yes", "yes", "yes", "None"]
    assert "'Yes' as 'yes'" in dataset.notes[0]


def test_short_codes_and_declared_columns_keep_every_spelling(tmp_path):
    dataset = read(
        tmp_path,
        "gene,pair,zip\nAA,AABB,01\nAa,aabb,1\nNA,AABB,01\n",
        types={"pair": "nominal", "zip": "nominal"},
    )
    assert dataset.categories == {"gene": ["AA", "Aa", "NA"], "pair": ["AABB", "aabb"], "zip": ["01", "1"]}
    assert dataset.features.tolist() == [[0, 0, 0], [1, 1, 1], [2, 0, 0]]


def test_many_categories_are_capped_and_free_text_is_left_out(tmp_path):
    rows = "".join(
        f"shop{row // 2 if row % 2 else row % 10},c{row % 1500},remark {row}\n" for row in range(200_000)
    )
    dataset = read(tmp_path, "shop,customer,remark\n" + rows)
    assert dataset.feature_names == ["shop"]
    assert len(np.unique(dataset.features)) == 101
    assert "shop8" in dataset.categories["shop"]
    assert [entry["distinct"] for entry in dataset.audit] == [100_000, 1500, 200_000]
    for words in ("outside the 100 commonest", "nearly all rare", "seldom repeats"):
        assert words in " ".join(dataset.notes)


@pytest.mark.parametrize(
    "text", ["0,1,male\n1,1,female\n0,3,male\n", "a,x\nb,y\na,y\nb,x\na,y\n", "1,?\n2,3\n3,4\n"]
)
def test_a_first_line_that_is_like_the_others_is_data(tmp_path, text):
    assert len(read(tmp_path, text).features) == text.count("\n")


def test_what_the_first_lines_do_not_show_is_still_found(tmp_path):
    start = "zip,size,note\n" + "".join(f"{10000 + 7 * (row % 9)},{row}.5,a\n" for row in range(1000))
    dataset = read(tmp_path, start + '01234,"1,000.25", "b, c"\n')
    assert dataset.rows["zip"][-1].as_py() == "01234"
    assert dataset.features[-1, 1] == 1000.25
    assert dataset.categories["note"] == ["a", "b, c"]
    assert "'big', are missing: data row(s) 1001" in " ".join(read(tmp_path, start + "10000,big,a\n").notes)
