"""Seeded damage to bytes, to text and to nested values."""

import copy
import re

NUMBERS = [0, 1, -1, 2, 3, 7, 39, 40, 41, 0.0, 0.5, 1.0, -0.5, 0.999999999, 1e-9, 1e-300, 5e-324]
HUGE = [10**6, 2**31, 10**12, 2**63 - 1, 2**64, 10**400, 1e30, 1e308]
OTHERS = [
    *(None, True, False, float("nan"), float("inf"), "", " ", "x", "a", "kind", "auto", "1", "é", "[/b]"),
    *("\0", "\ud800", "\n", "a" * 300, "..", [], [[]], [None], [0], [1, 1], [2, 1], [-1, 0.5], ["a", "a"]),
    *(["a", "kind"], [[1, 2], [3]], [[0, 1]], {}, {"a": 1}, {1: None}, {"a": {"b": []}}, {"sweep": [1, 2]}),
    *({"sweep": {"from": 1, "to": 10**400}}, {"sweep": {"from": 0, "to": 1e308, "step": 5e-324}}),
]
ODD = [*NUMBERS, *HUGE, *OTHERS]

PIECES = [
    *"\0\n\r\t ,;|:\"'\\#%@?{}[]()<>&*!-+./=$€é٣²\ufeff\u2028\xa0",
    *(
        "\r\n",
        '""',
        "NaN",
        "inf",
        "null",
        "1e999",
        "1e-999",
        "9" * 30,
        "9" * 5000,
        "-0",
        "1,234.5",
        "1.234,5",
    ),
    *("0000-00-00", "9999-12-31", "0001-01-01", "31/02/2020", "2020-01-01T25:61", "+99:99", "12:30", "Z"),
    *(
        "!!binary ",
        "!!set ",
        "!!timestamp ",
        "!!bool ",
        "!!int ",
        "!!float ",
        "!!pairs ",
        "&a ",
        "*a",
        "<<: ",
    ),
    *("---\n", '"\\ud800"', "\\u0000", "[" * 2000, " " * 5000, "," * 500, "sep=", "@data", "99999999999:1"),
]


def damaged_text(text, rng):
    for _ in range(rng.choice([1, 1, 2, 4])):
        words = re.split(r"([\s,;:]+)", text)
        lines, at = text.splitlines(keepends=True) or [""], rng.randrange(len(text) + 1)
        word, line, piece = rng.randrange(len(words)), rng.randrange(len(lines)), rng.choice(PIECES)
        text = rng.choice(
            [
                text[:at],
                text[:at] + piece + text[at:],
                text[:at] + text[at + rng.randrange(1, 9) :],
                text.replace(text[at : at + 1] or "\n", piece[:40]),
                "".join([*words[:word], piece, *words[word + 1 :]]),
                "".join([*words[:word], piece, *words[word:]]),
                "".join([*lines[:line], rng.choice(lines), *lines[line + 1 :]]),
                "".join(lines[: rng.randrange(4)]),
            ]
        )[:100_000]
    return text


def damaged_bytes(content, rng):
    content = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 8])):
        # Formats keep their structure at one end.
        ends = [rng.randrange(200), len(content) - rng.randrange(400), rng.randrange(len(content) + 1)]
        at = max(0, rng.choice(ends))
        match rng.randrange(8):
            case 0:
                del content[at:]
            case 1:
                del content[at : at + rng.randrange(1, 9)]
            case 2:
                content[at : at + 4] = rng.choice([b"\xff\xff\xff\x7f", b"\0\0\0\0", b"9999"])
            case _:
                content[at : at + 1] = rng.randbytes(1)
    return bytes(content)


def damaged_tree(tree, rng, values=ODD):
    """One value, at any depth, is replaced or removed."""
    tree = holder = copy.deepcopy(tree)
    while True:
        key = rng.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        if not (isinstance(holder[key], dict | list) and holder[key] and rng.random() < 0.8):
            break
        holder = holder[key]
    if rng.random() < 0.15:
        del holder[key]
    else:
        holder[key] = copy.deepcopy(rng.choice(values))
    return tree
