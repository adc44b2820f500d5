"""The rules, how far to trust them, what each filter removed, and the itemsets."""

from collections.abc import Iterator
from typing import Any

from gpudm.association.rules import USUAL_P_VALUE
from gpudm.report.blocks import Block, Cell, Items, Section, TableBlock, Text, counted, percent, shown
from gpudm.report.run import Run

ROW_NAME = "basket"
_MOST_RULES = 1000
_MOST_IN_WORDS = 5
_FEW_BASKETS = 5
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
    "max_p_value": "a pattern that chance could give",
}


def _table(run: Run, name: str) -> Any:
    """None if the trial asked for no rules."""
    return run.findings(run.best_per_model[0], [name]).get(name)


def _count(run: Run, metric: str) -> int:
    return int(run.best_per_model[0]["metrics"][metric])


def _asks_for_rules(run: Run) -> bool:
    return run.best_per_model[0]["params"]["min_confidence"] is not None


def _n_significant(run: Run) -> int | None:
    """None for a run of format 1, which tested no rule."""
    return run.best_per_model[0].get("n_significant")


def headline(run: Run) -> str:
    baskets, total, sound = counted(run.data["rows"], "basket"), _count(run, "n_rules"), _n_significant(run)
    if not _asks_for_rules(run):
        kind = f"{run.best_per_model[0]['params']['itemsets']} itemset"
        return f"{counted(_count(run, 'n_itemsets'), kind)} in {baskets}."
    if not total:
        return f"No rule in {baskets} meets these settings."
    if sound is None:
        return f"{counted(total, 'rule')} in {baskets}."
    if not sound:
        return f"No rule found in {baskets} is stronger than chance could make it."
    among = f", of {total:,} found," if sound < total else ""
    return (
        f"{counted(sound, 'rule')} in {baskets}{among} {'is' if sound == 1 else 'are'} unlikely to be chance."
    )


def doubts(run: Run) -> Iterator[str]:
    total, min_count = _count(run, "n_rules"), run.best_per_model[0]["min_count"]
    if where := run.facts.get("without_returns"):
        yield f"Returns are counted as purchases. To leave them out, set data.where to: {where}"
    if not _count(run, "n_itemsets"):
        yield f"No item is that frequent: none is in {counted(min_count, 'basket')}."
    elif _asks_for_rules(run) and not total:
        yield _why_no_rules(run)
    if advice := run.facts.get("advice"):
        yield advice
    elif not _count(run, "n_itemsets"):
        yield "Lower min_support, or min_count."
    if total and _n_significant(run) == 0:
        yield (
            f"The {counted(total, 'rule')} listed could all be chance, given how many were tried. "
            "More baskets, or broader items such as product groups, would show more."
        )
    if total and min_count < _FEW_BASKETS and (few := int((_table(run, "rules")["count"] < 3).sum())):
        yield f"{few:,} of the listed rules rest on one or two baskets. Set min_count to {_FEW_BASKETS}."


def _why_no_rules(run: Run) -> str:
    trial, filters = run.best_per_model[0], _table(run, "rule_filters")
    if trial["params"]["max_len"] == 1:
        return "A rule needs two items. Raise max_len."
    if not (removed := filters["removed"]).any():
        return f"No two items share {counted(trial['min_count'], 'basket')}."
    last = removed.nonzero()[0][-1]
    name = filters["filter"][last]
    return f"{name}: {shown(trial['params'][name])} removed the last {counted(int(removed[last]), 'rule')}."


def answer(run: Run) -> Iterator[Block]:
    if not _asks_for_rules(run):
        yield from _itemsets(run)
    elif total := _count(run, "n_rules"):
        rules, sound = _table(run, "rules"), _n_significant(run)
        if sound:
            yield Text("The strongest evidence, for different items:", "lead")
            yield Items(list(_in_words(rules)))
        order = "The least likely by chance come first." if _is_by_chance(run) else "By lift."
        caption = (
            f"{order} Confidence is the share of the baskets with 'if' that hold 'then', and lift is how "
            f"many times the usual share that is. {_where_all_are('rules', total, len(rules['count']))}"
        )
        if "p_value" in rules:
            caption += f" A p_value over {USUAL_P_VALUE} could be chance; it allows for all the rules tried."
        yield TableBlock(_rule_columns(rules), caption, bars=["confidence", "lift"], most_rows=_MOST_RULES)


def _is_by_chance(run: Run) -> bool:
    return bool(run.best_per_model[0]["params"].get("rank_by") == "p_value")


def _in_words(rules: Any) -> Iterator[str]:
    named: set[str] = set()
    told = 0
    for at in (rules["p_value"][:_MOST_RULES] <= USUAL_P_VALUE).nonzero()[0]:
        rule = {name: values[at].item() for name, values in rules.items()}
        items = {*rule["antecedent"].split(", "), *rule["consequent"].split(", ")}
        if told < _MOST_IN_WORDS and named.isdisjoint(items):
            named, told = named | items, told + 1
            holders = round(rule["count"] / rule["confidence"])
            yield (
                f"Of the {holders:,} baskets with “{rule['antecedent']}”, {percent(rule['confidence'])} also "
                f"hold “{rule['consequent']}”, against {percent(rule['consequent_support'])} of all."
            )


def _rule_columns(rules: Any) -> dict[str, Any]:
    table = {"if": rules["antecedent"], "then": rules["consequent"], "baskets": rules["count"]}
    table |= {"confidence": _shares(rules["confidence"]), "lift": _rounded(rules["lift"])}
    if "p_value" in rules:
        p_values = rules["p_value"][:_MOST_RULES].tolist()
        table["p_value"] = [Cell(p, "<0.001" if p < 0.001 else f"{p:.3f}") for p in p_values]
    table["support"] = _shares(rules["support"])
    if "leverage" in rules:
        table |= {"leverage": _shares(rules["leverage"]), "conviction": _rounded(rules["conviction"])}
    return table


def _shares(values: Any) -> list[Cell]:
    return [
        Cell(share, percent(share) if share >= 0.01 else f"{100 * share:.2g}%")
        for share in values[:_MOST_RULES].tolist()
    ]


def _rounded(values: Any) -> list[Cell]:
    return [
        Cell(value, f"{value:,.2f}".replace("inf", "∞").replace("nan", ""))
        for value in values[:_MOST_RULES].tolist()
    ]


def _where_all_are(name: str, total: int, listed: int) -> str:
    if listed == total:
        return f"tables/{name}.csv has them all."
    return f"tables/{name}.csv has the first {listed:,}, and tables/{name}.parquet all {total:,}."


def _itemsets(run: Run) -> Iterator[Block]:
    if total := _count(run, "n_itemsets"):
        found, lengths = _table(run, "itemsets"), run.best_per_model[0]["itemsets_by_length"]
        table = {"items": found["items"], "baskets": found["count"], "support": _shares(found["support"])}
        sizes = ", ".join(
            f"{count:,} of {counted(at, 'item')}" for at, count in enumerate(lengths, 1) if count
        )
        caption = f"The commonest first. There are {sizes}. "
        caption += _where_all_are("itemsets", total, len(found["count"]))
        yield TableBlock(table, caption, bars=["support"])


def _filters(run: Run) -> Iterator[Block]:
    trial, filters = run.best_per_model[0], _table(run, "rule_filters")
    names, possible = (
        filters["filter"].tolist(),
        counted(int(filters["removed"][0] + filters["left"][0]), "rule"),
    )
    among = f" Of {len(run.trials):,} trials, this is the first by {run.selection_metric}."
    yield Text(
        f"Of {counted(run.data['features'], 'item')}, the sets that {trial['min_count']:,} or more baskets "
        f"hold allow {possible}. These filters then applied in turn.{among * (len(run.trials) > 1)}"
    )
    yield TableBlock(
        {
            "filter": names,
            "setting": [trial["params"][name] for name in names],
            "removed": filters["removed"],
            "left": filters["left"],
            "removes rules with": [_REMOVES[name] for name in names],
        }
    )


def details(run: Run) -> Iterator[Section]:
    if _asks_for_rules(run):
        yield Section("Itemsets", _itemsets(run))
        yield Section("How the rules were chosen", _filters(run))
