"""The reference data: its tables, and the values that expected.json holds for them."""

import json
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.io import arff, loadmat

_ADULT_COLUMNS = (
    "age workclass fnlwgt education education-num marital-status occupation relationship race sex "
    "capital-gain capital-loss hours-per-week native-country income"
)


class Expected(NamedTuple):
    value: float
    tolerance: float
    at_most: bool

    def check(self, found):
        excess = float(found) - self.value
        assert (excess if self.at_most else abs(excess)) <= self.tolerance, f"{found} is not {self}"


def expected(folder, file, method, metric, **params):
    """The one entry with exactly these parameters, or else the only one that includes them."""
    entries = [
        entry
        for entry in json.loads((folder / "expected.json").read_text(encoding="utf-8"))
        if (entry["file"], entry["method"], entry["metric"]) == (file, method, metric)
        and all(entry["params"].get(name) == value for name, value in params.items())
    ]
    (entry,) = [entry for entry in entries if entry["params"] == params] or entries
    return Expected(entry["value"], entry["tolerance"], entry.get("compare") == "at_most")


def read_elki(path):
    """The numbers, and each row's trailing words as one label."""
    lines = [line.split() for line in path.read_text(encoding="utf-8").splitlines()]
    lines = [words for words in lines if words and not words[0].startswith("#")]
    width = next(at for at, word in enumerate(lines[0]) if word[0].isalpha())
    return np.array([words[:width] for words in lines], float), np.array([" ".join(w[width:]) for w in lines])


def read_outliers(path):
    """A float64 table, and whether each row is an outlier, from an ELKI, npz or mat file."""
    if path.suffix == ".ascii":
        table, labels = read_elki(path)
        return table, labels == "Noise"
    arrays = loadmat(path) if path.suffix == ".mat" else np.load(path)
    return arrays["X"].astype(np.float64), arrays["y"].ravel() == 1


def read_clusters(path):
    """A `.data.gz` table and its labels, in which 0 is noise."""
    return np.loadtxt(path), np.loadtxt(path.with_name(path.name.replace(".data", ".labels0")), np.int64)


def read_letter(folder):
    frame = pd.DataFrame(arff.loadarff(folder / "classes/letter.arff")[0])
    return frame.drop(columns="class").to_numpy(np.float64), frame["class"].to_numpy().astype(str)


def read_adult(path):
    """The complete rows as a data frame, and whether each earns over 50K."""
    frame = pd.read_csv(
        path, names=_ADULT_COLUMNS.split(), skipinitialspace=True, na_values="?", comment="|"
    ).dropna()
    return frame.drop(columns="income"), frame["income"].str.startswith(">").to_numpy(bool)
