"""Itemsets and rules, from the same Python lists of strings to a finished table."""

import gzip
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from benchmarks.cpu_data import DATA, optional
from benchmarks.harness import Case, Contest

from gpudm.association import Apriori

FILES = {
    "chess": "chess.dat",
    "mushroom": "mushroom.dat",
    "retail": "retail.dat.gz",
    "groceries": "groceries.csv",
}
SUPPORTS = {
    "chess": (0.9, 0.5),
    "mushroom": (0.4, 0.1),
    "retail": (0.01, 0.0005),
    "groceries": (0.01, 0.0005),
    "generated": (0.002,),
}
CONDENSED = {"chess": 0.6, "mushroom": 0.05, "retail": 0.0005}
RULES = {"chess": (0.85, 0.9), "retail": (0.002, 0.3), "groceries": (0.001, 0.25)}
MINERS = ("eclat", "fpgrowth")
# Left out where dense baskets meet a low support, to keep the benchmark short.
SLOWER_MINERS = ("apriori", "relim", "sam")


def _path(name: str) -> Path:
    return Path(DATA, "baskets", FILES[name])


@cache
def baskets(name: str) -> list[list[str]]:
    if name == "generated":  # 200,000 baskets, each of three patterns with some items missing
        rng = np.random.default_rng(0)
        patterns = rng.integers(2000, size=(1000, 6))
        rows = patterns[(1000 * rng.random((200_000, 3)) ** 2).astype(int)].reshape(-1, 18)
        return [[f"product {item}" for item in row[rng.random(18) < 0.7]] for row in rows]
    with (gzip.open if name == "retail" else open)(_path(name), "rt") as lines:
        return [line.strip().split("," if name == "groceries" else None) for line in lines]


def _same_itemsets(everywhere: set[str], ours: Any, theirs: list[Any]) -> bool:
    """pyfim leaves out an itemset whose items are in every basket."""
    listed = {(frozenset(items), count) for items, count in zip(ours["items"], ours["count"], strict=True)}
    differing = listed ^ {(frozenset(items), count) for items, count in theirs}
    return all(items <= everywhere for items, _ in differing)


def itemsets(name: str, support: float, kind: str) -> Contest:
    lists, fim = baskets(name), optional("fim")
    count = Apriori(min_support=support, max_len=1).fit(lists).min_count_
    is_long = name in ("chess", "mushroom") and support < SUPPORTS[name][0]
    miners = MINERS if is_long else MINERS + SLOWER_MINERS
    peers: dict[str, Callable[[], Any]] = {
        f"pyfim {miner}": partial(getattr(fim, miner), lists, target=kind[0].replace("f", "s"), supp=-count)
        for miner in (miners if fim else ())
    }
    return Contest(
        lambda: Apriori(min_support=support, itemsets=kind).fit(lists).itemsets_,
        peers,
        partial(_same_itemsets, set(lists[0]).intersection(*lists)),
    )


def rules(name: str, support: float, confidence: float) -> Contest:
    """mlxtend starts from finished itemsets, and so does gpudm."""
    model = Apriori(min_support=support, min_confidence=confidence).fit(baskets(name))
    found = pd.DataFrame(
        {"support": model.itemsets_["support"], "itemsets": map(frozenset, model.itemsets_["items"])}
    )

    def ours() -> Any:
        model._memo.clear()
        return model.rules_

    def agree(frame: Any, theirs: Any) -> bool:
        pairs = set(
            zip(map(frozenset, frame["antecedent"]), map(frozenset, frame["consequent"]), strict=True)
        )
        return pairs == set(zip(theirs["antecedents"], theirs["consequents"], strict=True))

    patterns = optional("mlxtend.frequent_patterns")
    # A hair lower, or mlxtend loses the rules that lie exactly on the threshold.
    settings = {
        "min_threshold": confidence - 1e-12,
        "return_metrics": ["support", "confidence", "lift", "kulczynski"],
    }
    peers = {"mlxtend": partial(patterns.association_rules, found, **settings)} if patterns else {}
    return Contest(ours, peers, agree)


def cases() -> Iterator[Case]:
    for name, supports in SUPPORTS.items():
        if name in FILES and not _path(name).is_file():
            continue
        for support in supports:
            yield Case(f"itemsets, {name} {support:.2%}", partial(itemsets, name, support, "frequent"), 2)
        for kind in ("closed", "maximal") if name in CONDENSED else ():
            support = CONDENSED[name]
            yield Case(f"{kind} itemsets, {name} {support:.2%}", partial(itemsets, name, support, kind), 2)
        if name in RULES:
            yield Case(f"rules, {name} {RULES[name][0]:.2%}", partial(rules, name, *RULES[name]), 20)
