"""A detector that learns from the target is never measured on labels that it saw."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from gpudm.outlier.neural.devnet import DevNet

DEVNET = "{devnet: {epochs: 8, batch_size: 64, lr: 0.02, top_n: 25}}"


def config(models=DEVNET, target=", target: y", prepare="[standardize]"):
    return f"task: outliers\ndata: {{path: t.csv{target}}}\nprepare: {prepare}\nmodels: [{models}]\n"


def write(shift, anomalies=120):
    """So many columns that a network can learn any labels by heart."""
    table, labels = np.random.default_rng(0).normal(size=(400, 100)), np.arange(400) < anomalies
    table[labels] += shift
    pd.DataFrame(table.round(3)).add_prefix("x").assign(y=labels.astype(int)).to_csv("t.csv", index=False)
    return table, labels


@pytest.mark.parametrize(
    "text",
    [
        config(),
        config(prepare="[{cluster_reduction: {n_clusters: 300}}]"),
        config(f"{{embedding_detector: {{embedder: pca, detector: {DEVNET}}}}}"),
    ],
    ids=["alone", "merged rows", "nested"],
)
def test_random_labels_give_chance(run_text, written, text):
    table, labels = write(shift=0)
    seen = DevNet(epochs=8, batch_size=64, lr=0.02, random_state=0).fit(table, labels).decision_scores_
    assert roc_auc_score(labels, seen) > 0.99
    assert run_text(text).code == 0
    (trial,) = written()["trials"]
    assert trial["metrics"]["roc_auc"] == pytest.approx(0.5, abs=0.1)  # three standard errors
    assert trial["scores_held_out"]
    assert 25 <= trial["metrics"]["n_flagged"] <= (25 if "cluster" not in text else 125)


def test_duplicates_of_a_row_do_not_reveal_its_label(run_text, written):
    write(shift=0)
    pd.concat([pd.read_csv("t.csv")] * 3).to_csv("t.csv", index=False)
    assert run_text(config()).code == 0
    assert written()["trials"][0]["metrics"]["roc_auc"] == pytest.approx(0.5, abs=0.1)


def test_rows_of_a_group_do_not_reveal_its_label(run_text, written):
    write(shift=0)
    once = pd.read_csv("t.csv").copy().assign(customer=range(400))
    pd.concat([once, once.assign(x0=once.x0 + 0.01)]).to_csv("t.csv", index=False)
    assert run_text(config() + "validate: {group: customer}").code == 0
    assert written()["trials"][0]["metrics"]["roc_auc"] == pytest.approx(0.5, abs=0.1)
    assert written()["data"]["features"] == 100


def test_folds_of_a_streamed_table(run_text, written):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(40_000, 50)).astype(np.float32))
    table.add_prefix("x").assign(y=(table[0] > 2).astype(int)).to_parquet("t.parquet")
    assert run_text(config().replace("t.csv", "t.parquet") + "memory_limit: 30MB").code == 0
    assert "streamed" in written()["data"]["notes"][0]
    assert written()["trials"][0]["metrics"]["roc_auc"] > 0.95


def test_real_labels_are_learnt_and_the_saved_model_saw_all_rows(run_text, written, cli):
    _, labels = write(shift=0.3)
    assert run_text(config()).code == 0
    assert 0.85 < written()["trials"][0]["metrics"]["roc_auc"] < 0.99
    assert cli("apply", "results/job", "t.csv", "--out", "new.csv").code == 0
    assert roc_auc_score(labels, pd.read_csv("new.csv")["score"]) > 0.99


@pytest.mark.parametrize(
    ("text", "anomalies", "message"),
    [
        (config(target=""), 9, "there is no target"),
        (config("{embedding_detector: {detector: devnet}}", target=""), 9, "there is no target"),
        (config("{contextual: {context: x0, detector: devnet}}"), 9, "gets no labels"),
        (config(), 1, "1 of the 400 training rows"),
        (config("{conv_autoencoder: {input_shape: [28, 28]}}"), 9, "holds 784 values"),
    ],
)
def test_check_refuses_and_names_an_alternative(run_text, text, anomalies, message):
    write(0, anomalies)
    outcome = run_text(text, command="check")
    said = " ".join(outcome.err.split())
    assert outcome.code == 2
    assert message in said
    assert "use autoencoder" in said or "zscore" in said
