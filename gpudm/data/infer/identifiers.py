"""Whole numbers that are no amounts: ids, codes and dates, known by their column's name or their spread."""

import re
from typing import Any

import numpy as np
import pyarrow as pa

from gpudm.data.io.cells import Cells, is_numeric, matches

WHOLE = r"\d+(\.0)?|\d(\.\d+)?[eE]\+[1-9]\d"  # a spreadsheet shortens long numbers
_FEW_ROWS = 36  # among so few, a measurement can count up by chance
_SOME_ROWS, _MANY_ROWS = 100, 100_000
_UNLIKELY_REPEATS = 20  # expected among as many measurements, where none is found
_THING = "customer|cust|client|user|member|account|acct|order|invoice|product|store|employee|patient|kunden"
_CODE = re.compile(
    rf"(.* )?(({_THING})?id|(?<!of )code|sku|zip ?(code)?|post(al)?code|pincode|plz|postleitzahl|cep)( \d)?"
    r"|id .*|code postal|c[oó]digo .*|.*(编号|编码|邮编|番号)"
)
_PERHAPS_CODE = re.compile(
    rf"(.* )?({_THING}|no|nr|num|number|key|ref|card|ssn|mobile|tel|fax|contact)( \d)?"
    r"|.*(phone|tel[eé]fon|nummer|#|号|电话|手机).*|n[uú]m[eé]ro .*"
)
_DATE = re.compile(r"(.* )?(?<!to )(date|dob|fecha)( .*)?|.*(birthdate|datum|日期)")
_MEASURE = re.compile(r".*(time|date|epoch|second|rank).*|ts?")


def _words_of(name: str) -> str:
    """`customer id` for CustomerID and customer_id."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[^\W\d])(?=\d)", " ", name)
    return " ".join(re.findall(r"[^\W_]+|#", spaced)).lower()


def has_telling_name(name: str) -> bool:
    return any(pattern.fullmatch(_words_of(name)) for pattern in (_CODE, _PERHAPS_CODE, _DATE))


def is_named_code(name: str, cells: Cells, filled: Any) -> bool:
    """`Order number` may count or name orders, so its numbers must also be long and of one length."""
    if _CODE.fullmatch(words := _words_of(name)):
        return True
    if not _PERHAPS_CODE.fullmatch(words) or not matches(cells.words, r".*\d.*")[filled].all():
        return False
    lengths = (r"\d{4}", r"\d{5}", r"\d{6}", r"[-+()./ ]*(\d[-()./ ]*){7,}|.*[eE]\+[1-9]\d")
    shapes = (*(rf"{length}(\.0)?" for length in lengths), r"\d{1,3} ?[a-f]")
    shares = [cells.share(matches(cells.words, shape), filled) for shape in shapes]
    return max(shares) >= 0.9 or shares[-1] >= 0.02


def is_named_date(name: str, cells: Cells, filled: Any) -> bool:
    """As 20240131, or as a spreadsheet's count of days from 1927 to 2064."""
    shapes = (r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(\.0)?", r"[1-5]\d{4}(\.\d+)?")
    return bool(_DATE.fullmatch(_words_of(name)) and filled.any()) and any(
        matches(cells.words, shape)[filled].all() for shape in shapes
    )


def numbers_the_rows(name: str, values: Any) -> bool:
    """Whether it counts up by one, or lies so dense that measurements would repeat, and never does."""
    if not is_numeric(values) or values.null_count or len(values) <= _FEW_ROWS:
        return False

    def first(count: int) -> Any:
        return values[:count].cast(pa.float64(), safe=False).to_numpy()

    start = first(_FEW_ROWS)
    if not np.isfinite(start).all() or (start % 1).any() or len(set(start)) < _FEW_ROWS:
        return False
    if all((np.diff(first(count)) == 1).all() for count in (_FEW_ROWS, len(values))):
        return True
    steps = np.diff(np.sort(first(_MANY_ROWS)))
    if name in ("index", "level_0"):  # from pandas' reset_index
        return bool(steps.min() >= 1)
    is_dense = len(steps) >= max(_SOME_ROWS, np.sqrt(2 * _UNLIKELY_REPEATS * steps.sum()))
    return bool(is_dense and steps.min() == 1 and not _MEASURE.fullmatch(_words_of(name)))
