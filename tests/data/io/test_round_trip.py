"""Whatever the format, each cell read is the cell written, and no row is lost without a word."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import savemat
from sklearn.datasets import dump_svmlight_file

from gpudm.data import Source, dataset_of, load, load_like
from gpudm.errors import InputError

WORDS = ["0", "3+", "São Paulo", "a, b", 'say "hi"', "two\nlines", "it's", "x;y", "日本", "NA"]
MARK = -999.9


def random_frame(rng):
    n = int(rng.integers(40, 500))
    frame = pd.DataFrame(
        {
            "size": (rng.normal(size=n) * 10.0 ** rng.integers(-1, 7)).round(5),
            "count": rng.integers(-50, 2000, n).astype(float),
            "kind": rng.choice(rng.permutation(WORDS)[:6], n),
            "day": np.datetime64("2000-01-01") + rng.integers(0, 9000, n).astype("timedelta64[D]"),
        }
    )
    frame = frame.mask(rng.random(frame.shape) < rng.choice([0, 0.1]))
    frame["depth"] = np.where(rng.random(n) < 0.1, MARK, rng.random(n).round(4))
    frame.loc[rng.integers(1, n - 1, rng.integers(3))] = None
    return frame[rng.permutation(frame.columns)]


def with_text_dates(frame):
    return frame.assign(day=frame.day.dt.strftime("%Y-%m-%d"))


def write_arff(frame, path):
    def cell(value):
        escaped = re.sub(r"(['\\])", r"\\\1", str(value)).replace("\n", " ")
        return "?" if pd.isna(value) else f"'{escaped}'" if isinstance(value, str) else escaped

    head = "".join(f"@attribute {name} {'string' if name in ('kind', 'day') else 'real'}\n" for name in frame)
    rows = "".join(",".join(map(cell, row)) + "\n" for row in with_text_dates(frame).to_numpy())
    path.write_text(f"@relation t\n{head}@data\n{rows}", encoding="utf-8")


def write_parts(frame, path):
    path.mkdir()
    for part in range(3):
        frame[part * 200 : (part + 1) * 200].to_parquet(path / f"{part}.parquet")


def csv(**options):
    return lambda frame, path: frame.to_csv(path, **{"index": False} | options)


def json(orient, **options):
    return lambda frame, path: frame.to_json(path, orient=orient, date_format="iso", **options)


WRITERS = {
    **dict.fromkeys(["t.csv", "t.csv.gz", "t.csv.bz2", "t.csv.xz", "t.csv.zip"], csv()),
    "indexed.csv": csv(index=True),
    "quoted.csv": csv(quoting=1, lineterminator="\r\n", encoding="utf-8-sig"),
    "european.csv": csv(sep=";", decimal=",", date_format="%d.%m.%Y"),
    "unicode.txt": csv(sep="\t", encoding="utf-16"),
    **{f"{orient}.json": json(orient) for orient in ("columns", "index", "records", "split", "table")},
    "t.jsonl": json("records", lines=True),
    "t.xml": lambda frame, path: frame.to_xml(path, index=False, parser="etree"),
    "t.xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "t.parquet": pd.DataFrame.to_parquet,
    "single.parquet": lambda frame, path: frame.astype({"depth": "f4"}).to_parquet(path),
    "parts": write_parts,
    "t.feather": pd.DataFrame.to_feather,
    "t.orc": pd.DataFrame.to_orc,
    "t.dta": lambda frame, path: frame.to_stata(path, version=118, write_index=False),
    "t.arff": write_arff,
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_table_comes_back_as_written(tmp_path, name):
    for seed in range(2):
        frame = random_frame(np.random.default_rng([seed, *name.encode()]))
        WRITERS[name](frame, path := tmp_path / f"{seed}{name}")
        dataset = dataset_of(path, missing=[MARK])
        left_out = sum(map(int, re.findall(r"(\d+) empty row", " ".join(dataset.notes))))
        assert len(dataset.features) + left_out == len(frame)

        written = frame.iloc[dataset.row_numbers - 1]
        found = dict(zip(dataset.feature_names, dataset.features.T, strict=True))
        assert sorted(found) == sorted(frame)
        assert_array_equal([found["size"], found["count"]], written[["size", "count"]].T)
        assert_allclose(found["depth"], written.depth.replace(MARK, np.nan), rtol=1e-7)
        assert_array_equal(found["day"], (written.day - pd.Timestamp(0)).dt.days)
        levels = [level.replace("\n", " ") for level in dataset.categories["kind"]]
        words = ["" if np.isnan(code) else levels[int(code)] for code in found["kind"]]
        assert words == written.kind.fillna("").str.replace("\n", " ").tolist()
        again = load_like(Source(path=str(path), missing=[MARK]), dataset.layout)
        assert_array_equal(again.features, dataset.features)


ARRAY_WRITERS = {
    "t.npy": lambda X, path: np.save(path, X),
    "t.npz": lambda X, path: np.savez(path, X=X),
    "t.mat": lambda X, path: savemat(path, {"X": X}),
    "t.txt": lambda X, path: np.savetxt(path, X),
    "t.svm": lambda X, path: dump_svmlight_file(X, np.zeros(len(X)), str(path)),
}


@pytest.mark.parametrize("name", ARRAY_WRITERS)
def test_an_array_comes_back_as_written(tmp_path, name):
    rng = np.random.default_rng(list(name.encode()))
    X = rng.normal(size=(60, 4)).round(6) * (rng.random((60, 4)) < 0.8)
    ARRAY_WRITERS[name](X, tmp_path / name)
    assert_array_equal(dataset_of(tmp_path / name).features, X)


@pytest.mark.parametrize(
    "cells",
    [
        {600: '"unfinished', 900: '"quoted"'},
        {600: '"unfinished', 601: '"quoted"'},
        {5: '"', 700: '"'},
        {600: '"unfinished', 900: '12"'},
        {998: '"unfinished'},
    ],
)
@pytest.mark.parametrize("form", ["{},{},{}\n", "{2},{0},{1}\n"])
def test_an_open_quote_swallows_no_rows(tmp_path, cells, form):
    rows = "".join(form.format(at % 11 + 0.5, at % 7, cells.get(at, "ok")) for at in range(1000))
    (tmp_path / "t.csv").write_text(form.format("a", "b", "note") + rows)
    with pytest.raises(InputError, match=f"row {min(cells) + 1}: a quote is never closed"):
        dataset_of(tmp_path / "t.csv", drop=["note"])


def test_parquet_parts_keep_their_order_of_levels_and_partitions_their_type(tmp_path):
    for day, levels in (("2024-01-01", ["mid", "high"]), ("2024-01-02", ["low", "mid", "high"])):
        (folder := tmp_path / f"day={day}" / f"shop=0{day[-1]}" / "year=2024").mkdir(parents=True)
        pain = pd.Categorical(levels[:2] * 3, levels, ordered=True)
        pd.DataFrame({"pain": pain, "year": 2024}).to_parquet(folder / "0.parquet")
    dataset = dataset_of(tmp_path)
    assert dataset.categories == {"pain": ["low", "mid", "high"], "shop": ["01", "02"]}
    assert dataset.dates == ["day"]


@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "t.xlsx"])
def test_a_dropped_column_is_not_kept_and_costs_no_row(tmp_path, name):
    frame = pd.DataFrame({"x": [1.5, None, 3.5], "y": [4, None, 7], "SSN": ["s-1", "s-2", "s-3"]})
    WRITERS[name](frame, path := tmp_path / name)
    dataset = load(Source(path=str(path), test=str(path), drop=["ssn"], id="ssn"))
    for one in (dataset, dataset.test):
        assert (one.rows.column_names, len(one.rows), one.ids) == (["x", "y"], 3, None)
        assert "s-" not in str([one.table.columns, one.audit, one.notes])


def test_departures_from_constant_columns_are_counted(tmp_path):
    layout = dataset_of({"x": [1, 2, 4], "shells": [0] * 3, "rate": [0.1] * 3, "kind": ["tcp"] * 3}).layout
    (tmp_path / "t.csv").write_text("x,shells,rate,kind\n1,0,0.1,TCP\n1,5,0.1,udp\n1,,?,\n1,0,0.2,tcp\n")
    dataset = load_like(Source(path=str(tmp_path / "t.csv")), layout)
    found = {column: rows.tolist() for column, rows in dataset.departures.items()}
    assert found == {"shells": [1], "rate": [3], "kind": [1]}
    assert "'kind': always 'tcp' in training, but not in 1 row(s): data row(s) 2" in " ".join(dataset.notes)
