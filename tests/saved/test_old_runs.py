"""Run folders that earlier versions wrote keep giving their answers."""

import re
import subprocess
import sys
import tarfile
from pathlib import Path

import pandas as pd
import pytest

from gpudm.experiment.apply import apply
from gpudm.experiment.apply_store import FORMAT
from gpudm.report import write_report


@pytest.fixture(scope="module", params=range(1, FORMAT + 1))
def fixture(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    with tarfile.open(Path(__file__).with_name(f"format_{request.param}.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.mark.parametrize("run", ["cluster", "outliers", "classify", "steps"])
def test_saved_trials_give_their_answers(fixture, run, tmp_path):
    answers = sorted((fixture / "answers" / run).iterdir())
    assert answers
    for path in answers:
        apply(fixture / run, fixture / "new.csv", tmp_path / path.name, path.stem, device="cpu")
        found, expected = map(pd.read_csv, (tmp_path / path.name, path))
        pd.testing.assert_frame_equal(found, expected, rtol=1e-4, atol=1e-9, obj=path.stem)


@pytest.mark.parametrize("run", ["cluster", "outliers", "classify", "rules", "describe"])
def test_a_saved_run_gives_its_report(fixture, run):
    page = write_report(fixture / run).read_text(encoding="utf-8")
    assert "training.csv" in page and "The report lacks" not in page


def test_a_new_process_knows_every_saved_class(fixture):
    """Loading imports nothing, so a saved class must not lie in a module that is imported on demand."""
    texts = (path.read_text(encoding="utf-8") for path in fixture.rglob("model.json"))
    saved = {module for text in texts for module in re.findall(r'"class":"([\w.]+)\.\w+"', text)}
    command = [sys.executable, "-c", "import sys, gpudm.experiment.apply; print(*sys.modules)"]
    assert saved and saved <= set(subprocess.check_output(command, text=True).split())
