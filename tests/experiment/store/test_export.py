"""`gpudm export`: one model, which gives the run's answers and holds nothing of other trials."""

import numpy as np
import pandas as pd
import pytest

import gpudm
from gpudm.cli.commands import main
from gpudm.errors import InputError
from gpudm.experiment.apply.answering import apply
from gpudm.experiment.store.export import export

SECRET = 987654.321


def run_on(folder, table, model):
    table.to_csv(folder / "rows.csv", index=False)
    config = {"task": "outliers", "data": str(folder / "rows.csv"), "prepare": [], "models": [model]}
    return gpudm.run(config, out=folder / "run")["trials"][0]["id"]


def holds_secret(folder):
    forms = (np.float64(SECRET).tobytes(), str(SECRET).encode())
    return any(form in path.read_bytes() for path in folder.rglob("*") if path.is_file() for form in forms)


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    return pd.DataFrame({"a": rng.normal(size=400), "b": rng.normal(size=400)})


def test_an_export_answers_as_the_run_does_without_the_values_of_earlier_data(tmp_path, table):
    earlier = run_on(tmp_path, table.assign(a=[SECRET, *table["a"][1:]]), "lof")
    run_on(tmp_path, table, "lof")
    main_arguments = ["export", str(tmp_path / "run"), "--out", str(tmp_path / "new" / "model")]
    with pytest.raises(SystemExit, match="0"):
        main(main_arguments)
    assert holds_secret(tmp_path / "run") and not holds_secret(tmp_path / "new")
    assert [path.name for path in (tmp_path / "new").iterdir()] == ["model"]
    for name in ("run", "new/model"):
        apply(tmp_path / name, tmp_path / "rows.csv", tmp_path / f"{name}.csv")
    assert (tmp_path / "run.csv").read_text() == (tmp_path / "new/model.csv").read_text()
    assert export(tmp_path / "run", tmp_path / "earlier", earlier) == earlier
    assert holds_secret(tmp_path / "earlier")


def test_a_folder_with_files_is_left_alone(tmp_path, table):
    run_on(tmp_path, table, "zscore")
    before = set(tmp_path.rglob("*"))
    with pytest.raises(InputError, match="holds files"):
        export(tmp_path / "run", tmp_path / "run")
    with pytest.raises(InputError, match="cannot be written"):
        export(tmp_path / "run", tmp_path / "rows.csv")
    assert set(tmp_path.rglob("*")) == before


def test_a_damaged_model_or_one_without_new_rows_is_not_exported(tmp_path, table):
    run_on(tmp_path, table, "lof")
    for path in (tmp_path / "run" / "arrays").iterdir():
        path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(InputError, match="missing or damaged"):
        export(tmp_path / "run", tmp_path / "model")
    run_on(tmp_path, table, "rof")
    with pytest.raises(InputError, match="cannot be applied"):
        export(tmp_path / "run", tmp_path / "model")
    assert not (tmp_path / "model").exists()
