import numpy as np
import pandas as pd
import pytest

import gpudm
from gpudm.cli.draft import draft_config
from gpudm.data import attribute_types
from gpudm.errors import InputError
from gpudm.experiment.config.yaml_text import read_yaml

AWKWARD = [
    "no",
    "1e3",
    "a: b # c",
    "x\nseed: 5",
    "y\u2028device: cuda",
    "\x1b[31m",
    "价格 $",
    "*a",
    "null",
    "010",
]


@pytest.fixture
def customers(tmp_path):
    """Two groups, in a file as a European spreadsheet saves it."""
    rng, group = np.random.default_rng(0), np.arange(60) % 2
    frame = pd.DataFrame(
        {
            "customer": [f"{number:05}" for number in rng.permutation(60)],
            "since": (
                pd.Timestamp("2020-01-01") + pd.to_timedelta(900 * group + rng.integers(0, 90, 60), "D")
            ).strftime("%d.%m.%Y"),
            "spend": [f"{amount:.2f} €".replace(".", ",") for amount in rng.normal(100 + 900 * group, 20)],
            "region": np.array(["NA", "EU"])[group],
            "visits": np.where(rng.random(60) < 0.05, "n/a", 20 * group + rng.integers(0, 4, 60)),
            "remark": [f"call number {number}" for number in range(60)],
            "kind": np.array(["small", "large"])[group],
        }
    )
    path = tmp_path / "our files" / "customers: #1.csv"
    path.parent.mkdir()
    path.write_text("Customers\n\n" + frame.to_csv(sep=";", index=False), encoding="utf-8-sig")
    return path


def run(text, folder):
    (folder / "elsewhere").mkdir(exist_ok=True)
    (config := folder / "elsewhere" / "job.yaml").write_text(text, encoding="utf-8")
    result = gpudm.run(config, out=folder / "out")
    assert {trial["status"] for trial in result["trials"]} == {"ok"}
    return result, next((trial for trial in result["trials"] if trial["id"] == result["best"]), None)


def test_a_drafted_clustering_finds_the_groups(customers, tmp_path, monkeypatch):
    monkeypatch.chdir(customers.parent)
    text = draft_config(customers.name, "cluster", target="kind")
    assert read_yaml(text, "").values["data"] == {"path": str(customers), "target": "kind", "id": "customer"}
    assert run(text, tmp_path)[1]["metrics"]["ari"] == 1


def test_a_drafted_classification_lacks_only_its_target(customers, tmp_path):
    text = draft_config(customers, "classify")
    with pytest.raises(InputError, match=r"data\.target"):
        run(text, tmp_path)
    assert run(text.replace("target: ", "target: kind"), tmp_path)[1]["metrics"]["accuracy"] == 1


@pytest.mark.parametrize("task", ["cluster", "outliers"])
def test_a_draft_suits_a_tiny_table(tmp_path, task):
    (tmp_path / "t.csv").write_text("x,y\n1,2\n2,1\n9,8\n8,9.5\n5,5\n")
    assert run(draft_config(tmp_path / "t.csv", task), tmp_path)[0]["data"]["rows"] == 5


def test_names_stay_text_in_keys_and_comments(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(9, len(AWKWARD))), columns=AWKWARD)
    frame.to_parquet(path := tmp_path / "t.parquet")
    for name in AWKWARD:
        text = draft_config(path, "cluster", id=name)
        values = read_yaml(text, "").values
        assert (list(values), values["data"]) == (
            ["task", "data", "models", "metrics"],
            {"path": str(path), "id": name},
        )
        assert all(line.isprintable() for line in text.split("\n"))
    uncommented = draft_config(path, "cluster").replace("# types:", "types:").replace("  #   ", "    ")
    assert read_yaml(uncommented, "").values["data"]["types"] == attribute_types(path)


@pytest.mark.parametrize(
    ("task", "keys", "words"),
    [
        ("clusters", {}, "'cluster'"),
        ("cluster", {"decimals": ","}, "'decimal'"),
        ("cluster", {"id": "custmer"}, "'customer'"),
    ],
)
def test_a_slip_is_named(customers, task, keys, words):
    with pytest.raises(InputError, match=f"Did you mean {words}"):
        draft_config(customers, task, **keys)


def test_drafted_rules_find_a_habit(tmp_path):
    (tmp_path / "till.csv").write_text("bread,butter\nmilk\nbread,butter,jam\ntea,milk\n" * 10)
    assert (
        run(draft_config(tmp_path / "till.csv", "rules"), tmp_path)[0]["trials"][0]["metrics"]["n_rules"] > 0
    )


def test_a_drafted_description_runs(customers, tmp_path):
    assert "describe" in [
        trial["model"] for trial in run(draft_config(customers, "describe"), tmp_path)[0]["trials"]
    ]


def test_a_rare_flag_does_not_become_a_cluster(tmp_path):
    rng, group = np.random.default_rng(0), np.arange(300) % 2
    rows = (
        f"{x + 4 * g:.3f},{int(at < 3)}\n"
        for at, (x, g) in enumerate(zip(rng.normal(size=300), group, strict=True))
    )
    (tmp_path / "t.csv").write_text("x,complained\n" + "".join(rows))
    (tmp_path / "job.yaml").write_text(draft_config(tmp_path / "t.csv", "cluster"))
    result = gpudm.run(tmp_path / "job.yaml", tmp_path / "run")
    assert next(one for one in result["trials"] if one["id"] == result["best"])["params"]["n_clusters"] == 2


def test_a_file_of_only_comments_can_be_described(tmp_path):
    (tmp_path / "t.csv").write_text("comment\n" + "".join(f"remark on w{at}\n" for at in range(30)))
    (tmp_path / "job.yaml").write_text(draft_config(tmp_path / "t.csv", "describe"))
    (statistics, *_) = gpudm.run(tmp_path / "job.yaml", tmp_path / "run")["trials"]
    assert (
        statistics["status"] == "ok" and "30" in (tmp_path / "run/tables/describe_categories.csv").read_text()
    )
