"""What a run says about missing values, and joins that would leak."""

from pathlib import Path

import pytest

import gpudm
from gpudm.errors import InputError
from gpudm.experiment.apply.answering import apply


def run(models, **keys):
    rows = (f"r{row},{row % 2},{'' if row == 3 else row}\n" for row in range(30))
    Path("table.csv").write_text("id,kind,a\n" + "".join(rows))
    data = {"path": "table.csv", "id": "id", "target": "kind"}
    return gpudm.run({"task": "classify", "data": data, "models": models} | keys, "out")


def about_gaps(notes):
    return [note for note in notes if "missing value" in note]


def test_gaps_are_called_filled_only_for_the_models_that_had_them_filled():
    result = run(["gaussian_nb", "knn"])
    assert about_gaps(result["data"]["notes"]) == ["Column 'a': 1 missing value(s) were filled in for knn."]
    for trial, count in zip(result["trials"], (0, 1), strict=True):
        assert len(about_gaps(apply("out", "table.csv", "new.csv", trial["id"]).notes)) == count
    assert not about_gaps(run(["knn"], prepare=["drop_missing", "impute"])["data"]["notes"])


def test_a_join_that_repeats_labelled_rows_needs_a_group():
    Path("orders.csv").write_text("id,b\n" + "".join(f"r{row % 30},{row}\n" for row in range(90)))
    prepare = [{"integrate": {"sources": ["orders.csv"], "on": "id"}}]
    with pytest.raises(InputError, match="repeats 30 labelled row"):
        run(["knn"], prepare=prepare)
    assert run(["knn"], prepare=prepare, validate={"group": "id"})["data"]["rows"] == 90
