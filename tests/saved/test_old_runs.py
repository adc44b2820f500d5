"""Run folders that earlier versions wrote keep giving their answers."""

import json
from pathlib import Path

import pandas as pd
import pytest

from gpudm.experiment.apply import apply
from gpudm.experiment.apply_store import FORMAT

HERE = Path(__file__).parent
TRIALS = sorted(HERE.glob("format_*/*/trials/*"))


@pytest.mark.parametrize("trial", TRIALS, ids=lambda path: f"{path.parents[2].name}-{path.name}")
def test_a_saved_trial_gives_its_answers(trial, tmp_path):
    run, fixture = trial.parents[1], trial.parents[2]
    apply(run, fixture / "new.csv", tmp_path / "answers.csv", trial.name, device="cpu")
    found, expected = map(pd.read_csv, (tmp_path / "answers.csv", fixture / "answers" / f"{trial.name}.csv"))
    pd.testing.assert_frame_equal(found, expected, rtol=1e-4, atol=0)


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_every_format_has_a_run_whose_best_trial_opens(number, tmp_path):
    fixture = HERE / f"format_{number}"
    best = json.loads((fixture / "classify" / "metrics.json").read_text())["best"]
    assert (
        apply(fixture / "classify", fixture / "new.csv", tmp_path / "answers.csv", device="cpu").trial == best
    )
