import csv
import errno
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.neighbors import LocalOutlierFactor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from gpudm.core.saving import sealed
from gpudm.data import Source, load
from gpudm.errors import InputError
from gpudm.experiment.apply.answering import apply
from gpudm.experiment.config.catalogue import METHODS
from gpudm.experiment.store.models import ModelStore, model_path
from gpudm.preprocessing import DEFAULT_STEPS, Preparation


def customers(n, seed):
    rng = np.random.default_rng(seed)
    columns = {"age": rng.normal(40, 10, n), "spend": rng.lognormal(5, 1, n), "visits": rng.poisson(2, n)}
    return pd.DataFrame({"customer": [f"{row:04}" for row in range(n)], **columns})


TRAINING, NEW = customers(600, 0), customers(200, 1)


def save(folder, name, training=TRAINING, steps=DEFAULT_STEPS, **params):
    training.to_csv(folder / "training.csv", index=False)
    source = Source(path=str(folder / "training.csv"), id="customer")
    dataset = load(source)
    preparation = Preparation([METHODS[step].estimator() for step in steps], dataset.columns)
    model = METHODS[name].estimator(**params).fit(preparation.fit(dataset.features).features)
    ModelStore(folder / "run", METHODS[name].task, dataset, source).save(f"{name}-1", preparation, model)


def applied(folder, frame, out="out.csv", **options):
    frame.to_csv(folder / "new.csv", index=False)
    notes = apply(folder / "run", folder / "new.csv", folder / out, device="cpu", **options).notes
    read = (
        pd.read_parquet
        if out.endswith("parquet")
        else lambda path: pd.read_csv(path, dtype={"customer": str})
    )
    return read(folder / out), " ".join(notes)


@pytest.fixture
def folder(tmp_path):
    save(tmp_path, "lof")
    return tmp_path


def test_scores_are_those_of_the_whole_pipeline_and_columns_match_by_name(folder):
    answers, notes = applied(folder, NEW[["visits", "customer", "spend", "age"]].assign(note="x"))
    oracle = make_pipeline(StandardScaler(), LocalOutlierFactor(novelty=True, contamination=0.1))
    oracle.fit(TRAINING.iloc[:, 1:].to_numpy())
    assert list(answers) == ["customer", "score", "label", "rank"]
    assert answers.customer.tolist() == NEW.customer.tolist()
    assert_allclose(answers.score, -oracle.score_samples(NEW.iloc[:, 1:].to_numpy()), rtol=1e-8)
    assert_array_equal(answers.label, oracle.predict(NEW.iloc[:, 1:].to_numpy()) == -1)
    assert notes == "Not used by the model, since the training data lacks them: 'note'."


def test_rows_go_by_number_without_the_id_column(tmp_path):
    save(tmp_path, "kmeans", n_clusters=2, random_state=0)
    answers, notes = applied(tmp_path, NEW.drop(columns="customer"))
    assert list(answers) == ["row", "cluster"]
    assert answers.row.tolist() == list(range(1, 201))
    assert "no id column 'customer'" in notes


def test_a_missing_column_is_an_error_and_nothing_is_written(folder):
    with pytest.raises(InputError, match=r"lacks .* 'spend'\. Did you mean 'spent'"):
        applied(folder, NEW.rename(columns={"spend": "spent"}))
    assert not (folder / "out.csv").exists()


def test_unseen_categories_are_reported_and_the_others_keep_their_columns(tmp_path):
    regions = np.array(["EU", "NA", "South"])
    save(tmp_path, "knn_distance", TRAINING.assign(region=regions[TRAINING.index % 3]), n_neighbors=1)
    copies = TRAINING[:3].assign(region=["Mars", "NA", "SOUTH"])
    answers, notes = applied(tmp_path, copies)
    assert (answers.score > 0).tolist() == [True, False, False]
    assert "'region': 1 row(s) hold a category unseen in training or too rare there, such as 'Mars'" in notes
    assert "mix of categories" in applied(tmp_path, NEW.assign(region="EU"))[1]


def test_gaps_take_the_training_mean_and_are_reported(folder):
    with_gap, notes = applied(folder, NEW.assign(age=np.nan))
    assert_allclose(with_gap.score, applied(folder, NEW.assign(age=TRAINING.age.mean()))[0].score)
    assert "'age': 200 missing" in notes


def test_a_gap_that_nothing_fills_is_named(tmp_path):
    save(tmp_path, "lof", steps=[])
    with pytest.raises(InputError, match="csv, data row 1, column 'spend'"):
        applied(tmp_path, NEW.assign(spend=np.nan))


@pytest.mark.parametrize(
    ("new", "column"),
    [
        (NEW.assign(spend=NEW.spend / 100), "spend"),
        (NEW.assign(age=NEW.age + 15), "age"),
        (NEW.assign(age=NEW.age * 12)[:1], "age"),
        (NEW.assign(visits=0), "visits"),
    ],
)
def test_large_drift_is_reported_for_that_column_alone(folder, new, column):
    notes = applied(folder, new)[1]
    assert f"'{column}' has drifted" in notes
    assert notes.count("drifted") == 1


def test_chance_and_a_few_outliers_are_no_drift(folder):
    for rows in (1, 3, 10, 50, 5000):
        assert applied(folder, customers(rows, rows))[1] == ""
    assert applied(folder, NEW.assign(age=np.where(NEW.index < 5, 1e5 * NEW.age, NEW.age)))[1] == ""


def test_scoring_the_training_rows_again_is_pointed_out(folder):
    assert "look like the training rows" in applied(folder, TRAINING)[1]


def test_ids_stay_text_in_a_spreadsheet_and_exact_in_parquet(folder):
    ids = ["=1+1", "@SUM(A1)", "+A1", "-A1", "-12", 'a,"b"\n=c', "北京"]
    new = NEW[:7].assign(customer=ids)
    assert "formula" in applied(folder, new)[1]
    with (folder / "out.csv").open(encoding="utf-8", newline="") as file:
        assert [row[0] for row in csv.reader(file)][1:] == [f"'{text}" for text in ids[:4]] + ids[4:]
    assert applied(folder, new, out="out.parquet")[0].customer.tolist() == ids


def test_the_best_trial_is_the_default(folder):
    save(folder, "knn_distance")
    with pytest.raises(InputError, match=r"--trial\. Choose from: knn_distance-1, lof-1"):
        applied(folder, NEW)
    (folder / "run" / "metrics.json").write_text('{"complete": true, "best": "lof-1", "trials": []}')
    assert applied(folder, NEW)[0].equals(applied(folder, NEW, trial="lof-1")[0])
    with pytest.raises(InputError, match="Did you mean 'lof-1'"):
        applied(folder, NEW, trial="lof-2")


@pytest.mark.parametrize(("out", "words"), [("new.csv", "the data itself"), ("out.json", "ends in .csv")])
def test_bad_destinations(folder, out, words):
    with pytest.raises(InputError, match=words):
        applied(folder, NEW, out=out)
    assert len(pd.read_csv(folder / "new.csv").columns) == 4


def test_a_full_disk_leaves_the_earlier_answers(folder, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    applied(folder, NEW)
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(InputError, match="No space left"):
        applied(folder, NEW[:5])
    assert len(pd.read_csv(folder / "out.csv")) == 200


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda saved: json.dumps(saved | {"format": 99}), "newer format"),
        (lambda saved: json.dumps(sealed(saved | {"model": 1})), "no model of its task"),
        (lambda saved: json.dumps(saved).replace('"threshold_": ', '"threshold_": 1'), "has changed"),
        (lambda saved: json.dumps(saved)[:-50], "not a whole gpudm model"),
        (lambda saved: "[" * 100_000, "not a whole gpudm model"),
    ],
)
def test_a_model_file_that_cannot_be_used(folder, change, words):
    path = model_path(folder / "run", "lof-1")
    path.write_text(change(json.loads(path.read_text())))
    with pytest.raises(InputError, match=words):
        applied(folder, NEW)


def test_a_model_names_no_path(folder):
    assert folder.name not in model_path(folder / "run", "lof-1").read_text()
