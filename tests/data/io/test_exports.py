"""Customer tables as spreadsheets, R and databases export them."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from gpudm.data import Source, attribute_types, dataset_of, load_like
from gpudm.data.io.summaries import summary_rows
from gpudm.errors import InputError
from tests.data.io.test_readers import cases, read

RNG = np.random.default_rng(0)
AGE, SPEND = RNG.integers(18, 80, 120), RNG.gamma(2, 900, 120).round(2)
HEAD, SUM = "town,age,spend,left\n", SPEND.sum()
LINES = [f"{'AB'[at // 60]}ern,{AGE[at]},{SPEND[at]},{at % 2}\n" for at in range(120)]
BODY = "".join(LINES)
GROUPS = "".join(
    "".join(LINES[at : at + 60]) + f"{at} Total,,{SPEND[at : at + 60].sum()},\n" for at in (0, 60)
)


@pytest.mark.parametrize(
    "text",
    cases(
        unlabelled=(f"{HEAD}{BODY},,{SUM},\n",),
        foreign=(f"{HEAD}{BODY}合计,{AGE.mean()},{SUM},\n",),
        rounded=(f"{HEAD}{BODY}Summe,,{SUM:.0f},\n",),
        on_top=(f"{HEAD}Total,,{SUM},\n{BODY}",),
        averaged=(f"{HEAD}{BODY}Total,,{SUM},\nAverage,{AGE.mean():.1f},,\n",),
        subtotals=(HEAD + GROUPS,),
        grand_total=(f"{HEAD}{GROUPS}Grand Total,,{SUM},\n",),
        source=(f"{HEAD}{BODY}Total,,{SUM},\n,,,\nSource: our accounts,,,\n",),
        database=(f"{HEAD}----,---,-----,----\n{BODY}\n(120 rows affected)\n",),
        no_units=(f"{HEAD}-,,-,-\n{BODY}",),
        group_labels=(f"Place,Person,Money,\n{HEAD}{BODY}",),
        jottings=((HEAD + BODY).replace("\n", ",,\n").replace(",1,,\n", ",1,check,7\n", 1),),
        r_table=(
            '"town" "age" "spend" "left"\n'
            + "".join(f'"{at}" {line}'.replace(",", " ") for at, line in enumerate(LINES)),
        ),
    ),
)
def test_what_surrounds_the_data_is_left_out_with_a_note(tmp_path, text):
    dataset = read(tmp_path, text)
    assert_array_equal(dataset.features.T, [np.arange(120) // 60, AGE, SPEND, np.arange(120) % 2])
    assert any("left out" in note or "skipped" in note for note in dataset.notes)


@pytest.mark.parametrize("last", ["Colgate Total,30,9.5,1", "Average,19,9.5,1", "New Bern,,,"])
def test_a_label_alone_leaves_no_row_out(tmp_path, last):
    assert len(read(tmp_path, f"{HEAD}{BODY}{last}\n").features) == 121


def test_a_phrase_amid_the_rows_is_refused(tmp_path):
    with pytest.raises(InputError, match="columns, got 1"):
        read(tmp_path, f"{HEAD}{BODY}page two\n{BODY}")


def test_only_r_makes_na_a_gap_among_words(tmp_path):
    text = '"x","area"\n1,"EU"\n2,NA\n3,"NA"\n'
    assert_array_equal(read(tmp_path, text).features[:, 1], [0, np.nan, 1])
    assert_array_equal(read(tmp_path, text.replace('"', "")).features[:, 1], [0, 1, 1])


def test_numbers_that_are_no_amounts():
    long = RNG.choice(9_000_000, 120, replace=False) + 1_000_000
    ids = dict.fromkeys(["CUSTOMERID", "Account No", "Kundennummer", "客户编号", "Phone Number"], long) | {
        "shuffled": RNG.permutation(120) + 500,
        "order_id": [f"{number * 1e9:.5E}" for number in long],
        "reach": [f"555-{number}" if number % 3 == 0 else f"555{number}" for number in long],
    }
    codes = {
        "PLZ": 10115 + AGE % 4,
        "job": np.array(["< 1 year", "2 years", "3 years", "10+ years"])[AGE % 4],
    }
    amounts = dict.fromkeys(["salary", "amount_paid", "lines of code"], long)
    amounts |= {"education-num": AGE, "sales to date": AGE * 100 + 30_000, "rank": RNG.permutation(120)}
    for columns, kind in ((ids, "id"), (codes, "nominal"), (amounts, "interval")):
        assert attribute_types(columns | {"x": SPEND}) == dict.fromkeys(columns, kind) | {"x": "interval"}


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ([" $-   ", " $1,200.50 ", " $(3.00)"], [0, 1200.5, -3]),
        ([" -   ", " 1,200.50 ", " (3.00)"], [0, 1200.5, -3]),
        (["kr 1.200,50", "kr 3,00", "#NV"], [1200.5, 3, np.nan]),
        (["1 year", "2 years", "0 years"], [1, 2, 0]),
        ([25570, 25571.5, 25600], [1, 2.5, 31]),
        ([19700102, 19700201, np.nan], [1, 31, np.nan]),
        (["1970-01-02", "1970-01-03", "9999-12-31", "0000-00-00"], [1, 2, np.nan, np.nan]),
    ],
)
def test_values_as_programs_write_them(cells, values):
    dataset = dataset_of({"end date": cells, "x": SPEND[: len(cells)]})
    assert_array_equal(dataset.features[:, 0], values)


def test_a_rare_remark_among_numbers_is_missing_also_in_new_files(tmp_path):
    def with_cells(*words):
        return dataset_of({"x": [*map(str, AGE), *words, "5"], "y": np.arange(121 + len(words)) % 2})

    dataset = with_cells("refused")
    assert_array_equal(dataset.features[:, 0], [*AGE, np.nan, 5])
    assert "'refused', are missing: data row(s) 121" in dataset.notes[0]
    pd.DataFrame({"x": ["Refused", "7"], "y": 1}).to_csv(tmp_path / "new.csv", index=False)
    assert_array_equal(
        load_like(Source(path=str(tmp_path / "new.csv")), dataset.layout).features[:, 0], [np.nan, 7]
    )
    for words in (["4O"], ["####"], ["refused"] * 5):
        assert "are missing: data row(s) 121" in with_cells(*words).notes[0]
    pd.DataFrame({"x": ["ca. 5", "5-6"], "y": 1}).to_csv(tmp_path / "new.csv", index=False)
    with pytest.raises(InputError, match=r"row 1, column 'x': 'ca\. 5' is not a number"):
        load_like(Source(path=str(tmp_path / "new.csv")), dataset.layout)


@pytest.mark.parametrize(("late", "value"), [("", np.nan), ("1,200", 1.2), ("1.200", 1200), ("7 ", 7)])
def test_decimal_commas_beyond_the_first_lines(tmp_path, late, value):
    lines = [f"{amount};{age}\n".replace(".", ",") for amount, age in zip(SPEND, AGE, strict=True)]
    dataset = read(tmp_path, "x;y\n" + "".join(lines * 4) + f"{late};1.000\n")
    assert_array_equal(dataset.features.T, [[*np.tile(SPEND, 4), value], [*np.tile(AGE, 4), 1000]])
    (tmp_path / "new.csv").write_text("x;y\n1,200;3\n")
    assert load_like(Source(path=str(tmp_path / "new.csv")), dataset.layout).features.tolist() == [[1.2, 3]]


@pytest.mark.parametrize("middle", [0, 50])
def test_an_unlabelled_total_is_found_under_a_long_table_of_text(middle):
    values = np.random.default_rng(0).normal(middle, 10, 5000).round(2)
    cells = {"town": ["A"] * len(values) + [""], "spend": [f"{one:.2f}" for one in (*values, values.sum())]}
    assert summary_rows("sales", pa.table(cells)) == [len(values)]
