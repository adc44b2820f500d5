"""Users' text steers no terminal, and a run folder names no place on this machine."""

import io
import logging
import re
import sys
import warnings
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

import gpudm
from gpudm.cli.commands import main
from gpudm.cli.display import showing_progress
from gpudm.cli.escaping import escaping_output
from gpudm.cluster import KMeans
from gpudm.errors import GpudmWarning, InputError

STEERING = "\x1b]0;title\x07\x1b[31;8m\x9b2J\u202e"
RAW = re.compile("\x1b]|\x07|\x1b\\[31;8m|\x9b|\u202e")


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    columns = {"x": rng.normal(size=60), f"c{STEERING}": rng.choice(["a", f"b{STEERING}"], 60)}
    pd.DataFrame(columns).to_csv(path := f"t{STEERING}.csv", index=False)
    return path


@pytest.mark.skipif(sys.platform == "win32", reason="No file has such a name there.")
@pytest.mark.parametrize("is_terminal", ["0", "1"])
def test_no_command_passes_on_an_escape_sequence(table, capsys, monkeypatch, is_terminal):
    monkeypatch.setenv("TTY_COMPATIBLE", is_terminal)

    def shown(*arguments):
        with pytest.raises(SystemExit):
            main(list(arguments))
        text = "".join(capsys.readouterr())
        assert "]0;title" in text
        assert not RAW.search(text)
        return text

    config = yaml.safe_load(shown("init", table, "--task", "cluster"))
    assert config["data"]["path"].endswith(table)
    Path("job.yaml").write_text(yaml.dump(config | {"models": ["kmeans"]}))
    shown("check", "job.yaml")
    shown("run", "job.yaml")
    shown("run", "job.yaml", "--set", "data.target=c")
    shown("apply", "results/job", table, "--out", f"{STEERING}.csv")


def test_whatever_is_printed_beside_the_progress_bar_is_escaped(capsys, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    with escaping_output(), showing_progress():
        print(STEERING)
        logging.lastResort.handle(logging.makeLogRecord({"msg": STEERING}))
    text = "".join(capsys.readouterr())
    assert text.count("\\x1b[31;8m") == 2
    assert not RAW.search(text)


def test_a_draft_can_be_captured_as_text(table):
    with redirect_stdout(io.StringIO()) as captured, pytest.raises(SystemExit, match="0"):
        main(["init", table, "--task", "outliers"])
    assert yaml.safe_load(captured.getvalue())["task"] == "outliers"
    assert not RAW.search(captured.getvalue())


def test_errors_and_warnings_are_escaped_in_python_too():
    assert not RAW.search(f"{InputError(STEERING)} {GpudmWarning(STEERING)}")


def test_a_run_folder_holds_no_install_path(tmp_path, monkeypatch):
    def fail(*_, **__):
        warnings.warn(f"Cannot read {np.__file__}.", stacklevel=1)
        raise OSError(2, "No such file", gpudm.__file__)

    monkeypatch.setattr(KMeans, "fit", fail)
    monkeypatch.chdir(tmp_path)
    np.save("rows.npy", np.random.default_rng(0).normal(size=(60, 2)))
    failed, _ = gpudm.run({"task": "cluster", "data": "rows.npy", "models": ["kmeans", "gmm"]}, "run")[
        "trials"
    ]
    assert f'File "{Path("gpudm/experiment/trial.py")}"' in failed["traceback"]
    for path in Path("run").rglob("*.*"):
        for folder in (Path(gpudm.__file__).parents[1], Path(np.__file__).parents[1], tmp_path):
            # The resolved config must lead to the data.
            is_needed = (folder, path.name) == (tmp_path, "config.resolved.yaml")
            assert is_needed or str(folder).encode() not in path.read_bytes(), path
