import csv
from pathlib import Path

import pandas as pd
import pytest
from pyarrow import parquet

import gpudm
from gpudm.association import _eclat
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
    assert "8 frequent itemsets and 4 rules in 10 baskets" in page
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
        (None, "8 frequent itemsets and 12 rules"),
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
