import json
from pathlib import Path
from typing import NamedTuple

import pytest

from gpudm.cli.commands import main
from gpudm.core.registry import METHODS, Method
from tests.experiment import toys


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli(capsys):
    def call(*arguments):
        with pytest.raises(SystemExit) as ended:
            main(list(map(str, arguments)))
        return Outcome(ended.value.code, *capsys.readouterr())

    return call


@pytest.fixture
def run_text(cli):
    """Runs a config's text as job.yaml."""

    def call(text, *options, command="run"):
        Path("job.yaml").write_text(text, encoding="utf-8")
        return cli(command, "job.yaml", *options)

    return call


@pytest.fixture
def written():
    return lambda folder="results/job": json.loads(Path(folder, "metrics.json").read_text())


@pytest.fixture
def calls(monkeypatch):
    """Offers the toy methods to configs, and gives the list in which they log their work."""
    for name, estimator in toys.BY_NAME.items():
        monkeypatch.setitem(METHODS, name, Method(name, estimator.task, estimator))
    toys.CALLS.clear()
    return toys.CALLS
