"""Every method and command once. CI runs this file on the oldest versions that pyproject.toml allows."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from gpudm import cluster
from gpudm.classify import BaggingClassifier
from gpudm.cli.commands import main
from gpudm.kernels.dispatch import use_body
from tests.contracts.test_contract import NAMES, apply, build, sample

pytestmark = pytest.mark.filterwarnings("ignore::gpudm.errors.GpudmWarning")


def answer(name):
    table, classes = sample(name)
    return apply(build(name).fit(table, classes), table)


def command(*arguments):
    with pytest.raises(SystemExit) as ended:
        main(list(map(str, arguments)))
    assert ended.value.code == 0


@pytest.mark.parametrize("name", NAMES)
def test_a_method_answers_for_every_row(name):
    assert len(answer(name)) == len(sample(name)[0])


@pytest.mark.parametrize("name", ["kmeans", "lof", "logistic_regression"])
def test_compiled_kernels_agree_with_the_portable_ones(name):
    expected = answer(name)
    with use_body("cpu"):
        assert_allclose(answer(name), expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("member", ["logistic_regression", "knn"])
def test_bagging_takes_weights(member):
    table, classes = sample("bagging")
    model = BaggingClassifier(member, random_state=0).fit(table, classes, sample_weight=1 + classes)
    assert model.score(table, classes) > 0.9


def test_sparse_distances():
    graph = sparse.csr_array(([1.0, 1.0], ([0, 2], [1, 3])), (4, 4))
    assert cluster.DBSCAN(1, min_samples=2, metric="precomputed").fit(graph).labels_.tolist() == [0, 0, 1, 1]


@pytest.mark.figures
@pytest.mark.parametrize(
    ("task", "suffix"),
    [("cluster", "csv"), ("outliers", "parquet"), ("classify", "csv"), ("describe", "csv")],
)
def test_from_a_file_to_new_answers(task, suffix, tmp_path, capsys):
    rng, path, config = np.random.default_rng(0), tmp_path / f"table.{suffix}", tmp_path / "job.yaml"
    frame = pd.DataFrame(rng.normal(size=(200, 3)).round(3), columns=list("abc")).assign(
        shop=rng.choice(["north", "south", None], 200),
        day=pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(99, size=200), "D"),
        label=lambda frame: np.where(frame.a > 1, "yes", "no"),
    )
    getattr(frame, f"to_{suffix}")(path, index=False)
    command("init", path, "--task", task, "--target", "label")
    config.write_text(capsys.readouterr().out)
    command("check", config)
    command("run", config, "--out", tmp_path / "run")
    assert (tmp_path / "run" / "report.html").is_file()
    if task != "describe":
        command("apply", tmp_path / "run", path, "--out", tmp_path / "answers.csv")
        assert len(pd.read_csv(tmp_path / "answers.csv")) == len(frame)


@pytest.mark.figures
def test_rules(tmp_path):
    command("run", Path(__file__).parents[1] / "configs" / "rules_shop.yaml", "--out", tmp_path)
    assert list(tmp_path.glob("tables/*.csv"))


@pytest.mark.parametrize("arguments", [["--help"], ["list"], ["list", "lof"], ["schema"], ["doctor"]])
def test_a_command_prints(arguments, capsys):
    command(*arguments)
    assert capsys.readouterr().out
