import csv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pyarrow import parquet

import gpudm
from gpudm.association import _eclat
from gpudm.cli.draft import draft_config
from gpudm.data.baskets import read_baskets
from gpudm.errors import InputError
from tests.support import basket_oracles as oracles

BASKETS = [["<b>tea</b>", "=1+1", "jam, red"]] * 6 + [["<b>tea</b>", "=1+1"]] * 2 + [["jam, red"], ["soap"]]
JOB = "task: rules\ndata: {path: baskets.csv}\n"


@pytest.fixture(autouse=True)
def basket_file(in_own_folder):
    with Path("baskets.csv").open("w", newline="") as file:
        csv.writer(file).writerows(BASKETS)


def test_a_sweep_mines_once_and_writes_its_tables_and_page(run_text, written, cli, monkeypatch):
    calls, search = [], _eclat.search
    monkeypatch.setattr(_eclat, "search", lambda *given: calls.append(1) or search(*given))
    job = (
        JOB
        + "models: [{apriori: {min_support: {sweep: [0.8, 0.1, 0.9]}, min_lift: 1.1, prune_redundant: true}}]"
    )
    assert run_text(job).code == 0
    result = written()
    assert len(calls) == 1
    assert (result["data"]["rows"], result["data"]["features"]) == (10, 4)
    counts = [len(oracles.itemsets(BASKETS, count)) for count in (8, 1, 9)]
    assert [trial["metrics"]["n_itemsets"] for trial in result["trials"]] == counts
    best = result["trials"][1]
    assert result["best"] == best["id"]
    assert best["rules_removed"] == {"min_lift": 6, "prune_redundant": 2}
    rules = parquet.read_table("results/job/tables/rules.parquet").to_pydict()
    assert len(rules["lift"]) == best["metrics"]["n_rules"] == 4
    assert ["<b>tea</b>"] in rules["antecedent"]
    assert len(pd.read_parquet("results/job/tables/itemsets.parquet")) == counts[1]
    texts = pd.read_csv("results/job/tables/rules.csv")
    assert '<b>tea</b>, "jam, red"' in list(texts["consequent"])
    assert not any(text.startswith("=") for text in texts["antecedent"])
    filters = pd.read_csv("results/job/tables/rule_filters.csv").values.tolist()
    assert filters == [["min_confidence", 0, 12], ["min_lift", 6, 6], ["prune_redundant", 2, 4]]
    page = Path("results/job/report.html").read_text(encoding="utf-8")
    assert (
        "No rule found in 10 baskets is stronger" in page and "The 4 rules listed could all be chance" in page
    )
    assert "a shorter rule that is as confident" in page
    assert "&lt;b&gt;tea" in page
    assert "<b>tea" not in page

    assert run_text(job).code == 0
    assert len(calls) == 1
    refusal = cli("apply", "results/job", "baskets.csv", "--out", "new.csv")
    assert (refusal.code, "no model for new rows" in refusal.err) == (2, True)


@pytest.mark.parametrize(
    ("models", "words"),
    [
        (None, "The 12 rules listed"),
        (["maximal_itemsets", "closed_itemsets"], "2 maximal itemsets in 10 baskets"),
        ([{"association_rules": {"min_support": 1}}], "No item is that frequent"),
    ],
)
@pytest.mark.filterwarnings("error::gpudm.errors.GpudmWarning")
def test_other_results_have_a_page(models, words):
    gpudm.run(
        {"task": "rules", "data": {"path": "baskets.csv"}} | ({"models": models} if models else {}), "out"
    )
    assert words in Path("out/report.html").read_text(encoding="utf-8")


def test_too_low_a_support_fails_its_own_trial_with_advice(run_text, written):
    with Path("baskets.csv").open("a") as file:
        file.write(",".join(f"rare{item}" for item in range(40)))
    assert run_text(JOB + "models: [{apriori: {min_count: {sweep: [1, 2]}}}]").code == 1
    low, high = written()["trials"]
    assert "min_count: 2 (7 itemsets, 12 rules), or max_len: " in low["error"]
    assert high["metrics"] == {"n_rules": 12, "n_itemsets": 7}


def test_check_finds_a_mistyped_item(cli):
    Path("job.yaml").write_text(JOB + "models: [{apriori: {consequent_has: [soup]}}]")
    checked = cli("check", "job.yaml")
    assert checked.code
    assert "Did you mean 'soap'" in " ".join((checked.out + checked.err).split())


@pytest.fixture
def order_lines():
    """Sparse baskets with one true rule, and returns that would make another."""
    rng = np.random.default_rng(0)
    rows = [(order, f"g{item}", 1) for order in range(2000) for item in rng.choice(150, 2, replace=False)]
    rows += [(order, "printer", 1) for order in range(60)] + [(order, "ink", 2) for order in range(40, 110)]
    rows += [(order, item, -1) for order in range(2000, 2030) for item in ("vase", "glue")]
    lines = pd.DataFrame(rows, columns=["order_id", "item", "Order Qty"]).sort_values("order_id")
    lines["day"] = np.where(lines.order_id < 500, "21-07-2015", "03-01-2016")
    lines.to_csv("lines.csv", index=False)
    return lines


def test_the_draft_finds_a_rare_rule_and_leaves_out_returns(order_lines, run_text):
    done = run_text(draft_config("lines.csv", "rules"))
    rules = pd.read_csv("results/job/tables/rules.csv")
    assert rules[["antecedent", "consequent"]].values.tolist() == [["printer", "ink"], ["ink", "printer"]]
    assert "2 rules in 2,000 baskets are unlikely to be chance" in done.out and "Caution" not in done.out
    page = Path("results/job/report.html").read_text(encoding="utf-8")
    assert "Of the 60 baskets with “printer”, 33.3% also hold “ink”, against 3.5% of all." in page


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ("min_support: 0.03", "No two items share 61 baskets"),
        ("min_support: 0.009, min_lift: 99", "min_lift: 99 removed the last 2"),
    ],
)
def test_the_advice_for_an_empty_result_finds_rules(order_lines, run_text, written, params, cause):
    job = "task: rules\ndata: {path: lines.csv}\nmodels: [{apriori: SETTINGS}]"
    out = run_text(job.replace("SETTINGS", f"{{{params}}}")).out
    assert cause in out and "set data.where to: `Order Qty` > 0" in out
    run_text(job.replace("SETTINGS", out.split("These settings find 4 rule(s): ")[1].splitlines()[0]))
    assert written()["trials"][0]["metrics"]["n_rules"] == 4


@pytest.mark.filterwarnings("ignore::gpudm.errors.GpudmWarning")
@pytest.mark.parametrize("path", ["lines.csv", "lines.parquet"])
def test_rows_are_filtered_by_numbers_dates_and_text(order_lines, path):
    order_lines.to_parquet("lines.parquet", index=False)
    where = "`Order Qty` > 0 and day >= '2016-01-01' and item not in ['g1', 'g2']"
    baskets = read_baskets(path, basket="order_id", item="item", where=where)
    kept = order_lines[order_lines.order_id.between(500, 1999) & ~order_lines.item.isin(["g1", "g2"])]
    assert dict(zip(baskets.names, baskets.counts, strict=True)) == kept.item.value_counts().to_dict()
    assert len(baskets) == kept.order_id.nunique()


@pytest.mark.parametrize(
    ("path", "where", "words"),
    [
        ("lines.csv", "itme == 'ink'", "Did you mean 'item'"),
        ("lines.csv", "order_id < 0", "No row"),
        ("lines.csv", "item > 3", "which fails"),
        ("baskets.csv", "a > 0", "one basket a line"),
    ],
)
@pytest.mark.filterwarnings("ignore::gpudm.errors.GpudmWarning")
def test_a_filter_that_cannot_apply_is_refused(order_lines, path, where, words):
    with pytest.raises(InputError, match=words):
        read_baskets(path, where=where)
