from enum import Enum

import numba
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

from gpudm.association import Baskets, _python_lists
from gpudm.association._shapes import as_baskets
from gpudm.errors import InputError
from tests.support.basket_oracles import contents

_tail = numba.njit(lambda text, size: _read_tail(text, size))
_read_tail = _python_lists._tail

LISTS = [["0", "2"], ["1"], ["0", "1", "2"], ["2"]]
FLAGS = np.array([[1, 0, 1], [0, 1, 0], [1, 1, 1], [0, 0, 1]])


@pytest.mark.parametrize(
    "given",
    [
        LISTS,
        [basket * 2 for basket in LISTS],
        [list(map(int, basket)) for basket in LISTS],
        [["0", 2], [1], [0, "0", 1.0, np.int64(2)], [2, None, np.nan]],
        [[0, "2"], [1], [0, 1, 2], [2]],
        tuple(map(set, LISTS)),
        [[*basket, ""] for basket in LISTS],
        [(*basket, pd.NaT, pd.NA) for basket in LISTS],
        np.array([[*basket, "", ""][:3] for basket in LISTS]),
        pa.array([[*basket, ""] for basket in LISTS]),
        [np.array(basket) for basket in LISTS],
        pd.Series(LISTS),
        pd.DataFrame({"items": LISTS}),
        pd.DataFrame(map(pd.Series, LISTS)),
        pa.chunked_array([LISTS[:1], LISTS[1:]]),
        FLAGS,
        FLAGS > 0,
        np.where(FLAGS, 1, np.nan),
        pd.DataFrame(FLAGS > 0),
        pd.DataFrame(FLAGS).astype(pd.SparseDtype(int, 0)),
        sparse.coo_array(FLAGS * 3),
        sparse.csr_matrix(([1, 0, 1, 1, 1, 1, 1, 1], [0, 1, 2, 1, 0, 1, 2, 2], [0, 3, 4, 7, 8])),
    ],
)
def test_every_shape_gives_the_same_baskets(given):
    assert contents(as_baskets(given)) == LISTS


def test_a_generator_and_a_long_table():
    assert contents(as_baskets(iter(LISTS))) == LISTS
    table = pd.DataFrame({"bill": [7, 5, 7, 7, 9], "what": pd.Categorical(["b", "a", "a", "b", None])})
    assert contents(Baskets.from_long(table, "bill", "what")) == [["a", "b"], ["a"], []]


def test_a_table_gives_attribute_value_items():
    table = pd.DataFrame({"sky": ["sun", None, "NA"], "floor": [1, 2, np.nan], "wet": [True, False, True]})
    table["note"] = ""
    assert contents(as_baskets(table)) == [
        ["floor=1", "sky=sun", "wet=true"],
        ["floor=2", "wet=false"],
        ["sky=NA", "wet=true"],
    ]


def test_names_of_any_length_and_script_stay_apart():
    rng = np.random.default_rng(0)
    names = ["".join(rng.choice(["a", "b", "é", "米", "\x01"], size)) for size in rng.integers(1, 25, 4000)]
    names += ["x" * size for size in range(1, 40)] + ["007", "7", "NA", "None"]
    lists = [names[start::500] + names[:3] for start in range(500)]
    assert contents(as_baskets(lists)) == [sorted(set(basket)) for basket in lists]
    numbers = [[-1, 2**63 - 1], [-(2**63), -1]]
    for lists in (numbers, [*numbers, [2**70]]):
        assert contents(as_baskets(lists)) == [sorted(map(str, basket)) for basket in lists]


def test_text_is_read_the_same_at_any_address():
    memory = np.full(64, 255, np.uint8)
    for size in range(20):
        text = bytes(range(200, 200 + size))
        for start in range(8):
            memory[start : start + size] = list(text)
            tail = _tail(memory.ctypes.data + start, size)
            assert tail == int.from_bytes(text[size & -8 :], "little")


def test_a_subclass_of_str_is_its_text_in_any_container():
    red = Enum("Colour", {"RED": "red"}, type=str).RED
    assert (
        contents(as_baskets([[red], ["red"]]))
        == contents(as_baskets([(red, None), {"red"}]))
        == [["red"]] * 2
    )


def test_the_input_is_left_alone():
    matrix = sparse.csr_array(([2, 2, 0], [0, 0, 1], [0, 3]), shape=(1, 2))
    assert contents(as_baskets(matrix)) == [["0"]]
    assert (list(matrix.data), list(matrix.indices), list(matrix.indptr)) == ([2, 2, 0], [0, 0, 1], [0, 3])


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ("baskets.csv", "read_baskets"),
        (["milk,tea", "tea"], "Basket 0 is 'milk,tea'"),
        ({1: ["tea"]}, "dictionary"),
        ([["\ud800"]], "not valid Unicode"),
        (FLAGS.tolist(), "from_one_hot"),
        ((FLAGS > 0).tolist(), "from_one_hot"),
        (tuple(map(tuple, FLAGS)), "from_one_hot"),
        ([[5, True], [1]], "Basket 0 holds True"),
        ([["tea"], [b"tea"]], "Basket 1 holds b'tea'"),
        ([[["tea", "jam"]]], "as text or as a number"),
        (pd.DataFrame({"a": [1, 0, 1, 0], "b": [True, False, "oops", True]}), "column 'b' holds 'oops'"),
        (pd.DataFrame(FLAGS).assign(who=list("pqrs")), "column 'who' holds 'p'"),
        (FLAGS * 2, "Column '0' holds 2"),
        (pd.DataFrame(FLAGS * 2, columns=list("abc")), "Column 'a' holds 2"),
        (sparse.csr_array(-FLAGS), "holds -1"),
        (pd.DataFrame(FLAGS, columns=list("aab")), "same name"),
        (pd.DataFrame({"order": [1, 1, 2, 3], "item": list("abab")}), "from_long"),
        (pd.DataFrame({"sky": ["sun", "rain"], "heat": [21.5, 9.0]}), "'heat' holds measurements"),
    ],
)
def test_what_could_be_misread_is_refused(given, words):
    with pytest.raises(InputError, match=words):
        as_baskets(given)
