"""Run folders that earlier versions wrote keep giving their answers."""

import hashlib
import re
import subprocess
import sys
import tarfile
import warnings
from pathlib import Path

import pandas as pd
import pytest

import gpudm
from gpudm.experiment.apply.answering import apply
from gpudm.experiment.store.models import load_model
from gpudm.report import write_report
from gpudm.report.run import FORMAT
from tests.contracts.test_contract import NAMES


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
        pd.testing.assert_frame_equal(found[expected.columns], expected, rtol=1e-4, atol=1e-9, obj=path.stem)


@pytest.mark.parametrize("run", ["cluster", "outliers", "classify", "rules", "describe"])
def test_a_saved_run_gives_its_report(fixture, run):
    page = write_report(fixture / run).read_text(encoding="utf-8")
    assert "training.csv" in page and "The report lacks" not in page


@pytest.mark.parametrize("fixture", [1], indirect=True)
def test_a_classifier_of_format_1_below_its_baseline_is_doubted(fixture):
    assert "does not beat the baseline" in write_report(fixture / "steps").read_text(encoding="utf-8")


def test_a_new_process_knows_every_saved_class():
    """Loading imports nothing, so a saved class must not lie in a module that is imported on demand."""
    root = Path(gpudm.__file__).parent
    declaring = {
        ".".join(path.relative_to(root.parent).with_suffix("").parts).removesuffix(".__init__")
        for path in root.rglob("*.py")
        if re.search(r'^@saved\(\s*"', path.read_text(encoding="utf-8"), re.MULTILINE)
    }
    command = [sys.executable, "-c", "import sys, gpudm.experiment.apply.answering; print(*sys.modules)"]
    assert declaring and declaring <= set(subprocess.check_output(command, text=True).split())


def test_every_method_is_in_the_current_formats_runs():
    with tarfile.open(Path(__file__).with_name(f"format_{FORMAT}.tar.xz")) as archive:
        text = b"".join(archive.extractfile(one).read() for one in archive if one.name.endswith("model.json"))
    assert [name for name in NAMES if f'"class":"{name}"'.encode() not in text] == []


def test_format_1_is_as_it_was_released():
    archive = Path(__file__).with_name("format_1.tar.xz").read_bytes()
    assert hashlib.sha256(archive).hexdigest().startswith("3b53ec7ad7010ac6bb9845267b53f429")


def test_a_saved_run_opens_in_python_and_carries_no_column_that_may_have_been_dropped(fixture):
    result, new = gpudm.load(fixture / "cluster"), pd.read_csv(fixture / "new.csv")
    assert len(result.tables["clusters"]) == result["data"]["rows"]
    trial = next((fixture / "answers" / "cluster").glob("kmeans-*"))
    with warnings.catch_warnings(action="ignore"):
        answers = result.apply(fixture / "new.csv", trial.stem, with_columns=True)
    assert list(answers["cluster"]) == list(pd.read_csv(trial)["cluster"])
    saved = load_model(result.folder, trial.stem)
    withheld = saved.layout.left_out if saved.source.drop is None else saved.source.drop
    assert set(answers) - {"cluster"} == set(new) - set(withheld) | {saved.source.id}
