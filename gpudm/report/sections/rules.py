"""The rules, what each filter removed, and the itemsets."""

from collections.abc import Iterator
from typing import Any

from gpudm.report.blocks import Block, Cards, Cell, Grid, Section, Text, counted, shown
from gpudm.report.run import Run

_MOST_RULES = 1000
_MEASURES = ("lift", "kulczynski", "all_confidence", "max_confidence", "rule_cosine")
_REMOVES = {
    "consequent_only": "another item in the consequent",
    "max_consequent": "a longer consequent",
    "min_confidence": "less confidence",
    "min_lift": "less lift",
    "min_antecedent": "a shorter antecedent",
    "max_antecedent": "a longer antecedent",
    "antecedent_only": "another item in the antecedent",
    "antecedent_has": "none of these in the antecedent",
    "consequent_has": "none of these in the consequent",
    "prune_redundant": "a shorter rule that is as confident",
}


def _shares(values: Any) -> list[Cell]:
    return [Cell(share, f"{shown(100 * share)}%") for share in values.tolist()]


def _where_all_are(name: str, total: int, listed: int) -> str:
    leading = f"the first {listed:,}" if listed < total else "them all"
    return f"tables/{name}.csv has {leading}, and tables/{name}.parquet all {total:,}, with lists of items."


def answer(run: Run) -> Iterator[Block]:
    if (trial := run.shown) is None:
        return
    found, params = run.findings(trial), trial["params"]
    counts = {name: int(count) for name, count in trial["metrics"].items()}
    what = counted(counts["n_itemsets"], f"{params['itemsets']} itemset")
    what += f" and {counted(counts['n_rules'], 'rule')}" if "rules" in found else ""
    among = (
        f" It is the first of {len(run.trials):,} trials by {run.selection_metric}."
        if len(run.trials) > 1
        else ""
    )
    yield Text(f"{run.label(trial)} found {what} in {counted(run.data['rows'], 'basket')}.{among}", "lead")
    yield Cards({"items": run.data["features"], "least baskets for an itemset": trial["min_count"]})
    if not counts["n_itemsets"]:
        yield Text("No item is that frequent. Lower min_support.")
    if "rules" not in found:
        yield from _itemsets(run)
        return
    rules, filters = found["rules"], found["rule_filters"]
    if counts["n_rules"]:
        table = {"if": rules["antecedent"], "then": rules["consequent"], "baskets": rules["count"]}
        table |= {name: _shares(rules[name][:_MOST_RULES]) for name in ("support", "confidence")}
        table |= {name: rules[name] for name in _MEASURES}
        caption = (
            "By lift: how many times likelier the consequent is in these baskets than in all. The last four "
            "measures ignore baskets with neither side. "
        )
        caption += _where_all_are("rules", counts["n_rules"], len(rules["count"]))
        yield Grid(table, caption, bars=["confidence", "lift"], most_rows=_MOST_RULES)
    names = filters["filter"].tolist()
    table = {
        "filter": names,
        "setting": [params[name] for name in names],
        "removes rules with": [_REMOVES[name] for name in names],
        "removed": filters["removed"],
        "left": filters["left"],
    }
    possible = counted(int(filters["removed"][0] + filters["left"][0]), "rule")
    yield Grid(
        table, f"What each filter removed, in turn, of the {possible} that the frequent itemsets allow."
    )


def _itemsets(run: Run) -> Iterator[Block]:
    if (trial := run.shown) and (total := int(trial["metrics"]["n_itemsets"])):
        found, lengths = run.findings(trial, ["itemsets"])["itemsets"], trial["itemsets_by_length"]
        table = {"items": found["items"], "baskets": found["count"], "support": _shares(found["support"])}
        caption = f"The commonest first. {_where_all_are('itemsets', total, len(found['count']))}"
        yield Grid(table, caption, bars=["support"])
        yield Grid({"length": range(1, len(lengths) + 1), "itemsets": lengths}, bars=["itemsets"])


def details(run: Run) -> Iterator[Section]:
    if run.shown and run.shown["params"]["min_confidence"] is not None:
        yield Section("Itemsets", list(_itemsets(run)))
