"""The guides' commands and the core methods' examples run as printed, and give the answers described."""

import re
import runpy
import shlex
import sys
from pathlib import Path

import pandas as pd
import pytest
import yaml

import gpudm
from tests.experiment.conftest import cli, in_own_folder  # noqa: F401

GUIDES = Path(__file__).parents[1] / "docs/guides"


def fenced(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.S)


@pytest.fixture
def make_examples(monkeypatch):
    def call(folder):
        monkeypatch.setattr(sys, "argv", ["examples", folder])
        runpy.run_module("gpudm.examples", run_name="__main__")

    return call


@pytest.fixture
def follow(cli, make_examples, monkeypatch):  # noqa: F811
    """Runs a guide's shell blocks, and returns what they print."""

    def call(guide):
        text = (GUIDES / guide).read_text(encoding="utf-8")
        printed = ""
        for command in "".join(fenced(text, "sh")).splitlines():
            match shlex.split(command, comments=True):
                case ["python", "-m", "gpudm.examples", folder]:
                    make_examples(folder)
                case ["cd", folder]:
                    monkeypatch.chdir(folder)
                case ["gpudm", *arguments]:
                    is_redirected = ">" in arguments
                    outcome = cli(*(arguments[:-2] if is_redirected else arguments))
                    assert outcome.code == 0, outcome.err
                    if is_redirected:
                        Path(arguments[-1]).write_text(outcome.out, encoding="utf-8")
                    else:
                        printed += outcome.out
                case _:
                    pytest.fail(f"unknown command: {command}")
        for sample in fenced(text, "text"):
            assert any(path.read_text().startswith(sample) for path in Path().glob("*.csv"))
        return printed

    return call


def table(run, name):
    return pd.read_csv(f"results/{run}/tables/{name}.csv")


def test_segments(follow):
    assert "4 distinct groups" in follow("segments.md")
    profiles = table("segments", "cluster_profiles")
    assert sorted(profiles["share"]) == pytest.approx([0.05, 0.2, 0.3, 0.45], abs=0.02)
    assert profiles["stability"].min() > 0.6
    is_wholesale = pd.read_csv("new_customers.csv")["spend"] > 12_000
    wholesale = profiles["cluster"][profiles["median spend"].idxmax()]
    assert (pd.read_csv("segments.csv")["cluster"] == wholesale).tolist() == is_wholesale.tolist()


def test_outliers(follow):
    follow("outliers.md")
    flagged = table("outliers", "outliers").query("flagged == 1")
    assert sorted(flagged["row"]) == [row for row in range(2000) if row % 400 in (31, 71)]
    assert [reason.split()[0] for reason in flagged["unusual_in"]] == ["amount"] * 5 + ["city"] * 5
    assert pd.read_csv("scores.csv").query("label == 1")["payment"].tolist() == ["P2031", "P2071"]


def test_a_rare_class(follow):
    follow("rare-class.md")
    assert set(table("fraud", "column_importance")["column"][:3]) == {
        "policy_months",
        "amount",
        "police_report",
    }
    assert table("fraud", "lift")["share_found"][0] > 0.5
    ranked = pd.read_csv("ranked.csv").sort_values("probability 1")
    assert ranked["prediction"].is_monotonic_increasing
    assert 0.02 < ranked["prediction"].mean() < 0.12


def test_baskets(follow):
    follow("baskets.md")
    rules = table("baskets", "rules").set_index(["antecedent", "consequent"])
    pairs = [("beer", "crisps"), ("cereal", "milk"), ("pasta", "sauce")]
    assert sorted(tuple(sorted(rule)) for rule in rules.index) == sorted(pairs * 2)
    assert round(rules["confidence"]["pasta", "sauce"], 2) == 0.69


def test_embeddings(follow):
    printed = follow("embeddings.md")
    assert "6 distinct groups" in printed
    assert "None of the 1,000 rows stands out" in printed
    words = table("topics", "cluster_profiles").set_index("cluster")["distinctive_words"]
    routed = pd.read_csv("topics.csv")
    assert len(routed) == 200
    assert all(row.text.split()[-1] in words[row.cluster] for row in routed.itertuples())
    assert sorted(table("odd", "near_duplicates")["other_row"]) == [996, 997, 998, 999, 1000]


def test_the_examples_overwrite_nothing(make_examples):
    Path("mine").mkdir()
    Path("mine/customers.csv").write_text("kept")
    with pytest.raises(SystemExit, match="2"):
        make_examples("mine")
    assert Path("mine/customers.csv").read_text() == "kept"


def blocks_of(page, language):
    return fenced((GUIDES.parent / "methods" / page).read_text(encoding="utf-8"), language)


def trials_of(page, example=0):
    result = gpudm.run(yaml.safe_load(blocks_of(page, "yaml")[example]))
    return result["trials"], next(trial for trial in result["trials"] if trial["id"] == result["best"])


@pytest.mark.parametrize("page", ["logistic-regression.md", "neighbor-scores.md", "neural-outliers.md"])
def test_a_methods_example_prints_what_its_last_comment_says(page, capsys):
    (code,) = blocks_of(page, "python")
    exec(code, {})
    assert capsys.readouterr().out == code.rpartition("# ")[2]


def test_the_k_means_example():
    _, best = trials_of("kmeans.md")
    assert best["params"]["n_clusters"] == 3
    assert best["metrics"]["ari"] > 0.8


@pytest.mark.parametrize(
    ("page", "example", "metric", "digits", "stated"),
    [
        ("kmeans.md", 1, "ari", 1, [0.9, 0.8, 0.6]),
        ("logistic-regression.md", 0, "roc_auc", 2, [0.99, 0.99, 0.99]),
        ("neighbor-scores.md", 0, "roc_auc", 2, [0.54, 0.83]),
        ("svm.md", 0, "accuracy", 2, [0.98, 0.98, 0.96]),
    ],
)
def test_a_methods_config_gives_the_figures_that_its_page_states(page, example, metric, digits, stated):
    trials, _ = trials_of(page, example)
    assert [round(trial["metrics"][metric], digits) for trial in trials] == stated
