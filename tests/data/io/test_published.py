"""Tables in the shapes that statistics offices, archives and survey tools publish."""

import datetime
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpudm.data import Source, attribute_types, dataset_of, load_like
from gpudm.errors import InputError
from tests.data.io.test_readers import cases, read

RNG = np.random.default_rng(0)
VALUES = (RNG.random((60, 3)) * 900).round(2)
AREAS = [f"Area {chr(65 + at % 26)}{chr(97 + at // 26)}" for at in range(60)]
YEARS, ABC = ["2019", "2020", "2021"], ["a", "b", "c"]


def lines(form):
    return "".join(
        form.format(*row, area=area, at=at) for at, (row, area) in enumerate(zip(VALUES, AREAS, strict=True))
    )


@pytest.mark.parametrize(
    ("text", "names"),
    cases(
        years=("Area,2019,2020,2021\n" + lines("{area},{},{},{}\n"), YEARS),
        only_years=("2019,2020,2021\n" + lines("{},{},{}\n"), YEARS),
        days=(
            "Area,1/22/20,1/23/20,1/24/20\n" + lines("{area},{},{},{}\n"),
            ["1/22/20", "1/23/20", "1/24/20"],
        ),
        world_bank=(
            '\ufeff"Data Source","Indicators",\n\n"Last Updated Date","2024-06-28",\n\n'
            '"Country Name","Indicator","2019","2020","2021","2022",\n'
            + lines('"{area}","GDP","{}","{}","{}","",\n'),
            YEARS,
        ),
        data_bank=(
            "Country,2019,2020,2021,2022\n"
            + lines("{area},{},{},{},..\n")
            + ",,,,\nData from database: Indicators,,,,\n",
            YEARS,
        ),
        eurostat=(
            "unit,geo\\time\t2019 \t2020 \t2021 \n"
            + lines("EUR,{area}\t{} \t{} e\t{} \n").replace(" \n", " p\n", 30).replace("2021 p", "2021"),
            YEARS,
        ),
        details_above=("Exported by,Ann\nOn,2024-01-31\n\na,b,c\n" + lines("{},{},{}\n"), ABC),
        as_wide_details=("By,On,For\nAnn,2024-01-31,Bob\n\na,b,c\n" + lines("{},{},{}\n"), ABC),
        logger=('"TOA5","Mast"\n"a","b","c"\n"V","degC","%"\n"Min","Avg",""\n' + lines("{},{},{}\n"), ABC),
        survey=(
            'a,b,c\nHow often?,"How\nsafe?",Age\n"{""Id"":1}","{""Id"":2}",{}\n' + lines("{},{},{}\n"),
            ABC,
        ),
        orange=("a\tb\tc\nc\tc\tc\n\t\tclass\n" + lines("{}\t{}\t{}\n"), ABC),
        two_levels=(",x,x,y\n,min,max,max\nrow,,,\n" + lines("{at},{},{},{}\n"), ["x min", "x max", "y"]),
        groups=("x,,y\nmin,max,max\n" + lines("{},{},{}\n"), ["min", "x max", "y max"]),
        header_ends_in_delimiter=("a;b;c;\n" + lines("{};{};{}\n"), ABC),
        rows_end_in_delimiter=("a,b,c\n" + lines("{},{},{},\n"), ABC),
        some_end_in_delimiter=("a,b,c\n" + lines("{},{},{}\n").replace("\n", ",\n", 9), ABC),
        aligned_by_tabs=("a\t\tb\tc\n" + lines("{}\t{}\t\t{}\n").replace("\t\t", "\t", 25), ABC),
        a_few_extra_tabs=(lines("{}\t{}\t{}\n").replace("\t", "\t\t", 3), ["0", "1", "2"]),
        spaces_and_a_tab=(lines('{}   {}    {}\t"{area}"\n'), ["0", "1", "2"]),
        title_and_no_header=("|1x3 Cross validator\n" + lines("{}, {}, {}, {area}\n"), ["0", "1", "2"]),
        joined_key=("a,b,a,c\n" + lines("{0},{1},{0},{2}\n"), ABC),
        spacer_columns=("a,,b,,c\n" + lines("{},,{},,{}\n"), ABC),
        short_units=("town a b c\n   cm cm kg\n" + lines("Bern {} {} {}\n"), ABC),
        one_name_twice=("a,b,a\n" + lines("{},{},{}\n") + "a,b,a\n", ["a (1)", "b", "a (2)"]),
        markdown=("```\n| a | b | c |\n|---|--:|---|\n" + lines("| {} | {} | {} |\n") + "```\n", ABC),
        printed_frame=(pd.DataFrame(VALUES, columns=ABC).to_string(), ABC),
    ),
)
def test_the_header_is_found_from_the_columns(tmp_path, text, names):
    dataset = read(tmp_path, text)
    assert dataset.feature_names == names
    assert_array_equal(dataset.features, VALUES)
    assert_array_equal(load_like(Source(path=str(tmp_path / "table.csv")), dataset.layout).features, VALUES)


@pytest.mark.parametrize("first", ["Ann,refused,3,4", "Ann,,,", "Ann,NA,NA,NA", "Ann,..,..,.."])
def test_an_odd_first_row_is_still_data(tmp_path, first):
    text = f"area,a,b,c\n{first}\n" + lines("{area},{},{},{}\n") + "Bob,..,..,..\n"
    assert len(read(tmp_path, text).features) == 62


@pytest.mark.parametrize("first", ["Ann,***,***,***", "Ann,<0.5,<0.5,<1"])
def test_a_first_row_of_marks_is_no_row_of_units(tmp_path, first):
    assert len(read(tmp_path, f"area,a,b,c\n{first}\n" + lines("{area},{},{},{}\n")).features) == 61


def test_a_token_does_not_make_the_first_row_a_header(tmp_path):
    rows = lines("{area},{},{}\n")
    assert len(read(tmp_path, "Ann,..,450.5\n" + rows).features) == 61
    with pytest.raises(InputError, match="could be data or names"):
        read(tmp_path, "Ann,tbd,450.5\n" + rows)


def test_flags_after_numbers():
    flags = np.resize(["", " f", " bep", "", " s", " i"], 60)
    cells = [f"{value}{flag}" for value, flag in zip(VALUES[:, 0], flags, strict=True)]
    assert_array_equal(dataset_of({"x": [*cells, ": c"]}).features[:, 0], [*VALUES[:, 0], np.nan])


def test_merged_cells_and_hidden_sheets(tmp_path):
    index = pd.MultiIndex.from_product([["North", "South"], ["x", "y", "z"] * 10], names=["region", "line"])
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame(VALUES).to_excel(book, sheet_name="Old")
        pd.DataFrame(VALUES, index, ABC).to_excel(book, sheet_name="New", startrow=2, startcol=1)
        book.sheets["Old"].sheet_state, book.book.active = "hidden", 1
    dataset = dataset_of(tmp_path / "t.xlsx")
    assert dataset.feature_names == ["region", "line", *ABC]
    assert_array_equal(dataset.features, np.c_[np.arange(60) // 30, np.arange(60) % 3, VALUES])


@pytest.mark.parametrize("token", ["..", "***", ".a", "tbd", "<0.5", "not reported"])
@pytest.mark.parametrize("share", [0.05, 0.9])
def test_recurring_tokens_are_missing_at_any_share(token, share):
    is_missing = np.arange(60) * 37 % 60 < 60 * share
    days = np.datetime64("1970-01-01") + 400 * np.arange(60)
    columns = {"x": VALUES[:, 0], "day": days}
    dataset = dataset_of(
        {name: np.where(is_missing, token, one.astype(str)) for name, one in columns.items()}
    )
    assert_array_equal(dataset.features.T, np.where(is_missing, np.nan, [VALUES[:, 0], days.astype(int)]))
    assert repr(token) in dataset.notes[0]


def test_a_token_among_few_numbers_is_missing_too():
    assert_array_equal(
        dataset_of({"stars": [*"12345", "Pending"] * 9}).features[:6, 0], [1, 2, 3, 4, 5, np.nan]
    )


def test_a_remark_under_two_columns(tmp_path):
    assert_array_equal(read(tmp_path, "a,b\n" + lines("{},{}\n") + "Source: us,\n").features, VALUES[:, :2])


def test_what_is_not_clearly_numbers_or_dates_refuses_nothing():
    some = RNG.integers(1, 900, 240)
    few = {
        "persons": ["2", "4", "more"],
        "card": [*"23456789JQKA"],
        "season": [f"{year}-{year % 100 + 1:02}" for year in range(2005, 2020)],
        "band": ["1-2 days", "3-5 days", "10+ days"],
        "ages": ["10-19", "20-29", "30-39"],
        "period": ["1990-1999", "2000-2009", "2010-2015"],
        "version": ["1.2.10", "1.3.11", "2.10.12"],
        "month": ["May", "June", "July"],
        "ratio": ["4:3", "16:9", "21:9"],
        "model": ["2020 S", "2019 M", "2021 L"],
    }
    many = {
        "weight": [f"{one} {'kg' if one % 2 else 'g'}" for one in some],
        "length": [f"{at} min" if at % 3 else f"{at % 36} Seasons" for at in range(240)],
        "followers": [f"{at} K" if at % 80 else "1.2 M" for at in range(240)],
        "title": [f"May {1900 + at} report" for at in range(240)],
    }
    found = attribute_types({name: np.resize(cells, 240) for name, cells in few.items()} | many)
    assert found == dict.fromkeys(few, "nominal") | dict.fromkeys(many, "text")


def test_a_far_number_that_recurs_is_pointed_out():
    x, is_marked = VALUES[:, 0], np.arange(60) % 7 == 0
    marked = {"low": np.where(is_marked, -200, x), "high": np.where(is_marked, 9999, x)}
    plain = {"zeros": np.where(is_marked, 0, x + 2000), "capped": x.clip(max=700), "once": np.r_[1e6, x[1:]]}
    notes = dataset_of(marked | plain).notes
    assert len(notes) == 2
    assert "missing: [-200]" in notes[0] and "missing: [9999]" in notes[1]


def distinct(numbers):
    return RNG.permutation(np.unique(np.asarray(numbers, np.int64)))[:300]


@pytest.mark.parametrize(
    ("name", "numbers", "as_first", "as_last"),
    [
        ("CLIENTNUM", distinct(RNG.integers(7e8, 8e8, 400)), "id", "id"),
        ("holder", distinct(RNG.integers(1e5, 1e6, 400)), "id", "interval"),
        (
            "case",
            distinct(np.cumsum(RNG.integers(1, 300, 400)) + 85 * 10 ** RNG.integers(4, 8, 400)),
            "id",
            "interval",
        ),
        ("price", distinct(RNG.integers(1e5, 1e6, 400)), "interval", "interval"),
        ("price", distinct(RNG.integers(100, 999, 900)), "interval", "interval"),
        ("ask", distinct(RNG.lognormal(12, 0.5, 400)), "interval", "interval"),
        ("ask", distinct(RNG.integers(1e5, 1e6, 400)) + 0.5, "interval", "interval"),
        ("ask", distinct(RNG.integers(1e5, 1e6, 400)) * 1000, "interval", "interval"),
        ("people", distinct(RNG.lognormal(15, 2.5, 400)), "interval", "interval"),
        ("worth", distinct(RNG.lognormal(22, 0.4, 400)), "interval", "interval"),
        ("worth", distinct(RNG.lognormal(26.5, 0.4, 400)), "interval", "interval"),
        ("house", np.resize(distinct(RNG.integers(1e9, 1e10, 290)), 300), "id", "id"),
        ("year", np.arange(1725, 2025), "interval", "interval"),
        ("volume", np.arange(300) ** 3, "interval", "interval"),
        ("created_at", distinct(RNG.integers(9e8, 1e9, 400)), "interval", "interval"),
        ("day", 20240101 + np.arange(300) % 30, "date", "date"),
        ("seen", distinct(RNG.integers(1.6e9, 1.7e9, 400)), "interval", "interval"),
        ("employed", np.cumsum(RNG.integers(1, 9999, 300)) + 130_000_000, "id", "interval"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_number_that_identifies_a_row_is_no_measurement(name, numbers, as_first, as_last):
    other = {"age": np.arange(300) % 40}
    assert attribute_types({name: numbers} | other)[name] == as_first
    assert attribute_types(other | {name: numbers})[name] == as_last


def test_amounts_that_repeat_by_chance_are_no_ids():
    assert attribute_types({"ask": RNG.integers(1e5, 1e6, 9000), "x": RNG.random(9000)})["ask"] == "interval"


def test_coordinates_without_names_are_no_ids():
    points = np.c_[distinct(RNG.integers(1e5, 1e6, 400)), distinct(RNG.integers(1e5, 1e6, 400))]
    assert set(attribute_types(points).values()) == {"interval"}


@pytest.mark.parametrize(
    ("form", "hours"),
    [
        ("%Y%m%d", 0),
        ("%Y%m%dT060000", 6),
        ("%Y/%m/%d 9:00:00 AM GMT+8", 1),
        ("%Y/%m/%d 9:00:00 PM GMT-5:30", 26.5),
        ("%a %b %d %Y 09:00:00 GMT+0200 (Central European Summer Time)", 7),
        ("%a %b %d 06:00:00 +0000 %Y", 6),
        ("%a %b %d 06:00:00 PDT %Y", 6),
        ("%a, %d %b %Y 06:00:00 GMT", 6),
        ("%d%b%Y", 0),
        ("%d%b%Y:06:00:00", 6),
        ("%d/%b/%Y:06:00:00 +0200", 4),
        ("%Y%m%d060000", 6),
        ("%Y%m%d 06:00:00", 6),
        ("%d-%b-%y", 0),
        ("%a %d/%m/%Y", 0),
        ("06:00 %d.%m.%Y", 6),
    ],
)
def test_dates_in_the_spellings_of_many_tools(form, hours):
    days = 12_000 + 37 * np.arange(60)
    dataset = dataset_of({"x": pd.to_datetime(days, unit="D").strftime(form)})
    assert dataset.dates == ["x"]
    assert_allclose(dataset.features[:, 0], days + hours / 24, rtol=1e-12)


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%m/%d/%Y"])
def test_the_first_of_each_month_shows_the_order(form):
    months = pd.date_range("2020-01-01", periods=30, freq="MS")
    assert_array_equal(
        dataset_of({"x": months.strftime(form)}).features[:, 0], (months - pd.Timestamp(0)).days
    )


@pytest.mark.parametrize(
    "spell",
    [
        lambda s: str(datetime.timedelta(seconds=60 * s)),
        lambda s: str(pd.Timedelta(minutes=s)),
        lambda s: pd.Timedelta(minutes=s).isoformat(),
        lambda s: f"{s // 60}h {s % 60}m",
        lambda s: f"{s // 60} hrs {s % 60} mins",
        lambda s: f"{s // 60}:{s % 60:02}:00",
    ],
)
def test_durations_become_days(spell):
    minutes = RNG.integers(30, 4000, 60)
    dataset = dataset_of({"x": list(map(spell, minutes.tolist()))})
    assert dataset.audit[0]["type"] == "duration"
    assert_allclose(dataset.features[:, 0], minutes / 1440)


def test_a_new_file_keeps_the_meaning_of_two_fields(tmp_path):
    dataset = dataset_of({"lap": ["45:10", "1:02:10", "19:30"]})
    assert_allclose(dataset.features[:, 0] * 86_400, [2710, 3730, 1170])
    (tmp_path / "t.csv").write_text("lap\n19:30\n")
    assert_allclose(load_like(Source(path=str(tmp_path / "t.csv")), dataset.layout).features * 86_400, 1170)


def test_many_grouped_numbers_show_that_the_comma_groups():
    numbers = [950, *range(1200, 9000, 410)]
    assert dataset_of({"x": [f"{one:,}" for one in numbers]}).features[:, 0].tolist() == numbers


def test_an_open_document_sheet(tmp_path):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    rows = (f"<table:table-row>{(2 * cell).format(*row)}</table:table-row>" for row in ("ab", "12", "35"))
    with zipfile.ZipFile(tmp_path / "t.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="S">{"".join(rows)}</table:table>')
    assert dataset_of(tmp_path / "t.ods").features.tolist() == [[1, 2], [3, 5]]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_byte_order_mark_states_the_encoding(tmp_path, encoding):
    assert read(tmp_path, "\ufeffé,b\n1,2\n3,4\n".encode(encoding)).feature_names == ["é", "b"]


def test_the_only_table_in_a_file_needs_no_name(tmp_path):
    np.savez(tmp_path / "t.npz", VALUES)
    assert_array_equal(dataset_of(tmp_path / "t.npz").features, VALUES)
    dataset = read(tmp_path, '{"meta": {"n": 2}, "results": [{"a": 1}, {"a": 5}]}', "t.json")
    assert dataset.features.tolist() == [[1], [5]]


def test_sparse_arff(tmp_path):
    head = "@relation r\n@attribute a real\n@attribute 'b c' {'no way',yes}\n@data\n"
    dataset = read(tmp_path, head + "{0 3, 1 yes}\n{}\n{1 'no way'}\n", "t.arff")
    assert dataset.features.tolist() == [[3, 1], [0, 0], [0, 0]]
    assert dataset.categories == {"b c": ["no way", "yes"]}


def test_a_zip_of_several_files_asks_which(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        for name in ("train.csv", "test.csv", "__MACOSX/._train.csv"):
            archive.writestr(name, f"{name}\n1\n2\n")
    with pytest.raises(InputError, match=r"data.sheet to one of \['train.csv', 'test.csv'\]"):
        dataset_of(tmp_path / "t.zip")
    assert dataset_of(tmp_path / "t.zip", sheet="test.csv").feature_names == ["test.csv"]


@pytest.mark.parametrize("name", ["t.sav", "t.rds", "t.pkl", "t.csv"])
def test_an_unread_format_is_named_as_such(tmp_path, name):
    with pytest.raises(InputError, match="a format that gpudm does not read"):
        read(tmp_path, b"$FL2" + b"\x02\0\0\0\xda\x01" * 20, name)
