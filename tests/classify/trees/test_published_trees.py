"""Trees, naive Bayes and information gain on the reference data."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.io import arff
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from gpudm.classify.bayes.naive_bayes import CategoricalNB, GaussianNB
from gpudm.classify.trees.decision_tree import C45Classifier, DecisionTreeClassifier
from gpudm.metrics.impurity import information_gain
from tests.support.reference import expected, read_adult, read_letter

TITANIC, VOTE, MUSHROOMS = "classes/titanic.csv", "classes/vote.arff", "classes/mushrooms.csv"


@cache
def read(path):
    """A question mark stays a value."""
    if path.suffix == ".arff":
        return pd.DataFrame(arff.loadarff(path)[0]).map(bytes.decode)
    return pd.read_csv(path, sep=";" if "wine" in path.name else ",")


@pytest.mark.parametrize(
    ("file", "attribute", "target"),
    [(TITANIC, "Sex", "Survived"), (VOTE, "physician-fee-freeze", "Class"), (MUSHROOMS, "odor", "type")],
)
def test_information_gain(reference_data, file, attribute, target):
    frame = read(reference_data / file)
    gain = information_gain(frame[attribute], frame[target])
    expected(reference_data, file, "information_gain", "bits").check(gain)


@pytest.mark.parametrize(
    ("file", "target", "dropped"),
    [(TITANIC, "Survived", ["PassengerId", "Name", "Ticket", "Cabin"]), (VOTE, "Class", [])],
)
def test_cart(reference_data, file, target, dropped):
    frame = read(reference_data / file).drop(columns=dropped)
    labels, folds = frame.pop(target), PredefinedSplit(np.arange(len(frame)) % 10)
    answers = cross_val_predict(DecisionTreeClassifier(max_depth=4), frame, labels, cv=folds)
    expected(reference_data, file, "cart", "accuracy").check(np.mean(answers == labels))


def test_c45_on_the_votes(reference_data):
    frame = read(reference_data / VOTE).replace("?", None)
    model = C45Classifier().fit(frame.drop(columns="Class"), frame["Class"])
    nodes = model.findings()["tree"]
    assert (nodes["tests"][0], nodes["branch"][1]) == ("physician-fee-freeze", "is n")
    assert (nodes["tests"][1], nodes["prediction"][1]) == ("", "democrat")
    metric = "weight_in_root_branch_physician-fee-freeze=n"
    expected(reference_data, VOTE, "c4.5", metric).check(nodes["weight"][1])


def test_c45_is_wekas_tree(reference_data):
    """Leaves that hold rows, and right training rows, of Weka 3.6.14's J48."""
    votes = read(reference_data / VOTE).replace("?", None)
    titanic = read(reference_data / TITANIC).drop(columns=["PassengerId", "Name", "Ticket", "Cabin"])
    letters = (part[:8000] for part in read_letter(reference_data))
    for table, labels, wekas in [
        (votes.drop(columns="Class"), votes["Class"], (6, 423)),
        (titanic.drop(columns="Survived"), titanic["Survived"], (23, 771)),
        (*letters, (685, 7573)),
    ]:
        model = C45Classifier().fit(table, labels)
        assert (model.get_n_leaves(), np.sum(model.predict(table) == labels)) == wekas


@pytest.mark.parametrize(("method", "model"), [("c4.5", C45Classifier()), ("naive_bayes", CategoricalNB())])
def test_adult(reference_data, method, model):
    train, test = (read_adult(reference_data / f"classes/adult-{part}.csv.gz") for part in ("train", "test"))
    error = 1 - model.fit(*train).score(*test)
    expected(reference_data, "classes/adult-train.csv.gz", method, "error_rate").check(error)


def test_letter(reference_data):
    table, labels = read_letter(reference_data)
    for method, model in ("c4.5", C45Classifier()), ("gaussian_naive_bayes", GaussianNB()):
        error = 1 - model.fit(table[:16000], labels[:16000]).score(table[16000:], labels[16000:])
        expected(reference_data, "classes/letter.arff", method, "error_rate").check(error)


@pytest.mark.parametrize(
    ("file", "target", "model", "method", "metric"),
    [
        (MUSHROOMS, "type", CategoricalNB(), "naive_bayes", "n_correct_on_training_data"),
        (
            "classes/winequality-white.csv",
            "quality",
            GaussianNB(),
            "gaussian_naive_bayes",
            "accuracy_on_training_data",
        ),
    ],
)
def test_naive_bayes_on_its_training_rows(reference_data, file, target, model, method, metric):
    frame = read(reference_data / file)
    table, labels = frame.drop(columns=target), frame[target]
    right = model.fit(table, labels).predict(table) == labels
    expected(reference_data, file, method, metric).check(
        right.sum() if "n_correct" in metric else right.mean()
    )
