import gzip

import numpy as np
import pandas as pd
import pytest

from gpudm.data import Source
from gpudm.data.baskets.reading import baskets_of, read_baskets
from gpudm.errors import GpudmWarning, InputError
from tests.support.basket_oracles import contents

# Names that other readers turn into missing values or merge.
BASKETS = [["007", "NA", "whole milk"], ["7"], ["None", "whole milk"], ["007", "7"]] * 5
NAMES = sorted(set().union(*BASKETS))


def lines(delimiter=",", item="{}", line="{}\n", width=0):
    rows = ([item.format(name) for name in basket] + [""] * (width - len(basket)) for basket in BASKETS)
    return "".join(line.format(delimiter.join(row)) for row in rows)


def flags(yes, no, start=""):
    rows = (",".join(yes if name in basket else no for name in NAMES) for basket in BASKETS)
    return "".join(f"{start.format(at)}{row}\n" for at, row in enumerate(rows))


def long(row="{},{}\n"):
    return "".join(row.format(at, name) for at, basket in enumerate(BASKETS) for name in basket)


@pytest.fixture
def read(tmp_path):
    def call(text, name="baskets.csv", **keys):
        content = text.encode(keys.get("encoding", "utf-8")) if isinstance(text, str) else text
        (tmp_path / name).write_bytes(content)
        baskets, notes, _ = baskets_of(Source(path=str(tmp_path / name), **keys))
        return contents(baskets), " ".join(notes)

    return call


FILES = {
    "plain": (lines(), {}),
    "semicolons, Windows": ("\ufeffsep=;\r\n" + lines(";", line="{}\r\n"), {}),
    "tabs, UTF-16": (lines("\t"), {"encoding": "utf-16"}),
    "gzip": (gzip.compress(lines().encode()), {"name": "baskets.txt.gz"}),
    "spaces after commas, blank lines": (lines(", ", line="{} \n\n"), {}),
    "quoted": (lines(", ", '"{}"'), {}),
    "quoted between spaces": (lines(" ", '"{}"'), {"name": "baskets.dat"}),
    "repeated": (lines(item="{0},{0}"), {}),
    "padded": (lines(width=4) + ",,,\n", {}),
    "padded with a word": (lines(line="{},nan\n"), {"missing": ["nan"]}),
    "padded, with a header": ("Item 1,Item 2,Item 3\n" + lines(width=3), {}),
    "padded by pandas": (pd.DataFrame(map(pd.Series, BASKETS)).to_csv(), {}),
    "a heading": ("Items\n" + lines(), {}),
    "a title": ("Sales in May\n\n" + lines(), {"skip_rows": 1}),
    "SPMF's metadata": ("@CONVERTED_FROM_TEXT\n@ITEM=7=tea\n" + lines(), {}),
    "any header": ("bought\n" + lines(), {"header": True}),
    "one spreadsheet column": (lines(line='"{}"\n'), {}),
    "printed lists": ("".join(f"{basket}\n" for basket in BASKETS), {}),
    "an id first": (lines(line="T1,{}\n"), {"id": 0}),
    "lists in a column": ("when,Bought\n" + lines(line='May,"{}"\n'), {"item": "bought"}),
    "lists beside ids": (pd.DataFrame({"items": map(", ".join, BASKETS)}).to_csv(), {}),
    "long": ("who,what\n" + long() + "0,NA\n", {"basket": "Who", "item": "what"}),
    "long, by its names": ("Shop export\n\nOrder ID;Product;Qty\n" + long("{};{};1\n"), {}),
    "an index first": ("".join(f"{at},{line}\n" for at, line in enumerate(lines().splitlines())), {}),
    "a name first": ("".join(f"T{at},{line}\n" for at, line in enumerate(lines().splitlines())), {}),
    "a date first": (lines(line="2024-01-31,{}\n"), {}),
    "long, under headings": ("Transaction,Item\n" + long(), {}),
    "a count first": ("".join(f"{len(one)},{','.join(one)}\n" for one in BASKETS), {}),
    "a count, padded": (
        "Item(s),Item 1,Item 2,Item 3\n"
        + "".join(
            f"{len(one)},{line}\n" for one, line in zip(BASKETS, lines(width=3).splitlines(), strict=True)
        ),
        {},
    ),
    "invoices": ("InvoiceNo,Description,StockCode,Quantity\n" + long("C{},{},85123A,2\n"), {}),
    "orders of anything": ("Order,Town,Dish\n" + long("{},Bern,{}\n"), {}),
    "a basket of two columns": (
        "who,when,what\n"
        + "".join(f"{at // 4},{at % 4},{name}\n" for at, one in enumerate(BASKETS) for name in one),
        {"basket": ["who", "when"], "item": "what"},
    ),
    "long, no header": (long(), {"basket": 0, "item": 1, "header": False}),
    "one-hot": (",".join(NAMES) + "\n" + flags("1", "0"), {"header": True}),
    "one-hot by pandas": (",".join(["", *NAMES]) + "\n" + flags("True", "False", "{},"), {"header": True}),
    "quantities": (",".join(NAMES) + "\n" + flags("2", ""), {"layout": "one_hot", "header": True}),
}


@pytest.mark.parametrize("kind", FILES)
def test_every_way_to_save_them_gives_the_same_baskets(read, kind):
    text, keys = FILES[kind]
    assert read(text, **keys)[0] == BASKETS


def test_a_members_visit_is_a_basket_and_rows_are_counted_apart(read):
    rows = (f"{at % 50},2024-01-0{1 + at // 50},{name}\n" for at in range(100) for name in ("jam", "tea"))
    baskets, notes = read("Member_number,Date,itemDescription\n" + "".join(rows))
    assert baskets == [["jam", "tea"]] * 100
    assert "200 rows make 100 baskets" in notes


def test_a_few_named_baskets_that_list_their_items(read):
    assert read('TID,Items\nT1,"a,b"\nT2,"b,c"\nT3,"a,c"\n')[0] == [["a", "b"], ["b", "c"], ["a", "c"]]


def test_numbers_between_spaces(read):
    for name in ("baskets.dat", "baskets.csv"):
        assert read("1 2  3 \n 2 3 4\n03 3\n", name) == ([["1", "2", "3"], ["2", "3", "4"], ["03", "3"]], "")


def test_spellings_that_look_the_same_are_one_item(read):
    assert read("caf\u00e9 noir,a\ncafe\u0301\u00a0noir\n")[0] == [["a", "café noir"], ["café noir"]]


def test_a_varied_attribute_is_not_taken_for_a_basket_number(read):
    rows = (f"{at % 50},{at % 2}x,{at % 3}y,{at % 5}z,{at % 7}w\n" for at in range(200))
    assert read("age,a,b,c,d\n" + "".join(rows))[0][0] == ["a=0x", "age=0", "b=0y", "c=0z", "d=0w"]


def test_a_table_of_categories(read):
    text = "name,sky,wind,day\n" + "".join(f"n{at},sun,NA,mon\nm{at},rain,,mon\n" for at in range(8))
    baskets, notes = read(text, drop=["day"])
    assert baskets == [["sky=sun", "wind=NA"], ["sky=rain"]] * 8
    assert "'column=value'" in notes
    assert "'name' differs in every row" in notes


def test_the_remedies_for_a_doubtful_file_work(read):
    assert read("caviar\n" + lines(), header=False)[0] == [["caviar"], *BASKETS]
    text = "a,b,c,d,e\n" + flags("1", "0") + "1,n/a,0,0,1\n"
    assert read(text, missing=["n/a"])[0][-1] == ["a", "e"]
    assert "b=n/a" in read(text, layout="table")[0][-1]


def test_parquet_and_arrays(tmp_path):
    pd.DataFrame({"id": range(20), "items": BASKETS}).to_parquet(tmp_path / "lists.parquet")
    assert contents(read_baskets(tmp_path / "lists.parquet", item="items")) == BASKETS
    np.save(tmp_path / "flags.npy", np.array([[1.0, 0, 1], [0, 0, 0]]))
    with pytest.warns(GpudmWarning, match="has or lacks"):
        assert contents(read_baskets(tmp_path / "flags.npy")) == [["0", "2"], []]


def test_what_was_guessed_or_looks_odd_is_noted(read):
    assert read(lines())[1] == ""
    assert "1 line(s) without items" in read("a,b\n\na\n")[1]
    assert "look alike" in read("Tea,jam\ntea\n")[1]
    assert "split at spaces" in read("tea jam\ntea\n", "baskets.txt")[1]
    assert "an item ('item') of a basket ('order')" in read("order,item\n" + long())[1]


@pytest.mark.parametrize(
    ("text", "keys", "words"),
    [
        ("", {}, "holds no items"),
        ('a,b\n"c,d\na\n', {}, "quote is not closed on the line '\"c,d'"),
        ('a,b\na\n"c,d', {}, "quote is not closed"),
        ("café,b\n".encode("cp1252"), {}, "data.encoding"),
        ("a,b\n".encode("utf-16-le"), {}, "data.encoding"),
        ("who,what\n" + long(), {}, "may be a long table in which 'who'"),
        (long(), {}, "table without a header"),
        ("a,b\nc,d\nc,d\n", {}, "could be a basket or the names"),
        ("who,what\n1,a\n,b\n", {"basket": "who", "item": "what"}, "'who' is empty in data row 2"),
        ("who,what\n1,a\n2,b,c\n3,a\n", {"basket": "who", "item": "what"}, "as many values"),
        ("who,what,what\n1,a,b\n", {"basket": "who", "item": "what"}, r"'what \(.\)'"),
        ("who,what\n1,a\n", {"basket": "who", "item": "wat"}, "Did you mean 'what'"),
        ("who,what\n1,a\n", {"basket": "who"}, "both data.basket and data.item"),
        ("a,b\n1,some\n1,0\n", {"layout": "one_hot"}, "'b' holds 'some'"),
        ("Sales in May\n" + lines(), {}, "'Sales in May' on, is unlike the rest"),
        ("Sales in May\n\na,b\na\n", {}, "data.skip_rows"),
        ("Week 2\n1 2 3\n2 3\n1 3\n", {}, "'Week' on, is unlike the rest"),
        ("a,b,c,d,e\n" + flags("1", "0") + "1,n/a,0,0,1\n", {}, "column 'b' holds 'n/a'"),
        ("a,b,c,d,e\n" + flags("yes", "no") + "no,no,yse,no,no\n", {}, "column 'c' holds 'yse'"),
        ("shop,a,b,c,d,e\n" + flags("1", "0", "north,"), {}, "column 'shop' holds 'north'"),
        (lines(), {"target": "a"}, "consequent_only"),
    ],
)
def test_refusals_name_the_cause(read, text, keys, words):
    with pytest.raises(InputError, match=words):
        read(text, **keys)
