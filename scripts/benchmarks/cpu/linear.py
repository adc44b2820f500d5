"""Logistic regression and the linear SVM: default fits, beside peers that reach the same objective."""

from collections.abc import Iterator
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from benchmarks.cpu_data import DATA, optional
from benchmarks.harness import Case, Contest
from scipy import sparse, special
from scipy.io import arff
from sklearn import datasets, linear_model, preprocessing, svm

from gpudm.classify.linear.linear_svm import LinearSVC
from gpudm.classify.linear.logistic_regression import LogisticRegression

SAME_OBJECTIVE = 1e-4
FILES = {"a9a": "a9a.gz", "letter": "letter.arff"}


def _file(name: str) -> Path:
    return Path(DATA, "classes", FILES[name])


@lru_cache(maxsize=1)
def labelled(name: str, dtype: str, k: int) -> tuple[Any, np.ndarray]:
    """Generated labels follow a noisy linear rule. 'factors' has correlated columns; 'words' is tf-idf."""
    if name == "a9a":
        rows, labels = datasets.load_svmlight_file(_file(name))
        rows = sparse.csr_matrix((rows.data, rows.indices.astype(np.int32), rows.indptr.astype(np.int32)))
        return rows if dtype == "sparse" else rows.toarray().astype(dtype), (labels > 0).astype(int)
    if name == "letter":
        records = arff.loadarff(_file(name))[0]
        rows = np.column_stack([records[column] for column in records.dtype.names[:-1]]).astype(float)
        return preprocessing.scale(rows).astype(dtype), np.unique(records["class"], return_inverse=True)[1]
    kind, shape = name.split()
    (n, d), rng = map(int, shape.split("x")), np.random.default_rng(0)
    if kind == "words":
        words = (d ** rng.random(n * 80)).astype(np.int32) - 1  # Zipf's law
        rows = sparse.csr_matrix((np.ones(n * 80), (np.arange(n * 80, dtype=np.int32) // 80, words)), (n, d))
        rows = preprocessing.normalize(rows @ sparse.diags(np.log((1 + n) / (1 + rows.getnnz(axis=0)))))
        rows.sort_indices()
    else:
        rows = rng.standard_normal((n, d), dtype)
        if kind == "factors":
            rows += rng.standard_normal((n, d // 4), dtype) @ rng.standard_normal((d // 4, d), dtype)
            rows /= rows.std(axis=0)
    scores = rows @ rng.standard_normal((d, k), np.float32)
    return rows, np.argmax(2 * preprocessing.scale(scores.astype(float)) + rng.gumbel(size=(n, k)), axis=1)


def objective(model: Any, rows: Any, labels: np.ndarray) -> float:
    """In float64, by one rule for everyone."""
    coefficients, intercepts = np.asarray(model.coef_, float), np.asarray(model.intercept_, float)
    scores = rows @ coefficients.T + intercepts
    own = labels[:, None] == np.arange(labels.max() + 1)
    if loss := getattr(model, "loss", None):
        shortfalls = np.maximum(0, 1 - np.where(own[:, -len(intercepts) :], scores, -scores))
        penalty = (np.sum(coefficients**2) + intercepts @ intercepts) / 2
        return float(model.C * np.sum(shortfalls if loss == "hinge" else shortfalls**2) + penalty)
    scores = scores if len(intercepts) > 1 else np.column_stack([0 * scores, scores])
    penalty = model.l1_ratio * np.abs(coefficients).sum() + (1 - model.l1_ratio) * np.sum(coefficients**2) / 2
    return float(penalty - model.C * special.log_softmax(scores, axis=1)[own].sum())


def contest(data: tuple[str, str, int], ours: Any, peers: dict[str, Any]) -> Contest:
    rows, labels = labelled(*data)

    def agree(mine: Any, theirs: Any) -> bool:
        return abs(objective(theirs, rows, labels) / objective(mine, rows, labels) - 1) < SAME_OBJECTIVE

    fits = {name: partial(peer.fit, rows, labels) for name, peer in peers.items()}
    return Contest(partial(ours.fit, rows, labels), fits, agree)


def logistic(data: tuple[str, str, int], solvers: dict[str, float], **problem: float) -> Contest:
    """`solvers` gives each peer the loosest power of ten, as its tolerance, that reaches the objective."""
    peers = {
        solver: linear_model.LogisticRegression(solver=solver, tol=tol, max_iter=10_000, **problem)
        for solver, tol in solvers.items()
        if solver != "intelex"
    }
    if "liblinear" in peers:  # so that its penalty on the intercept vanishes
        peers["liblinear"].intercept_scaling = 10
    if "intelex" in solvers and (intel := optional("sklearnex.linear_model")):
        peers["intelex"] = intel.LogisticRegression(tol=solvers["intelex"], max_iter=10_000, **problem)
    return contest(data, LogisticRegression(**problem), peers)


def support_vectors(data: tuple[str, str, int], loss: str, tolerances: dict[str, float]) -> Contest:
    peers = {
        f"liblinear {form}": svm.LinearSVC(
            loss=loss, dual=form == "dual", tol=tol, random_state=0, max_iter=100_000
        )
        for form, tol in tolerances.items()
    }
    return contest(data, LinearSVC(loss=loss), peers)


def cases() -> Iterator[Case]:
    wide = {"lbfgs": 1e-4, "intelex": 1e-4, "newton-cg": 1e-4}
    narrow = wide | {"newton-cholesky": 1e-4}
    slow_descent = {"lbfgs": 1e-5, "intelex": 1e-5}
    a9a, dense_a9a, letter = ("a9a", "sparse", 2), ("a9a", "float64", 2), ("letter", "float64", 26)
    long, words = ("factors 1000000x64", "float32", 2), ("words 50000x100000", "sparse", 2)
    regressions = [
        (dense_a9a, narrow | {"lbfgs": 1e-5}, {}),
        (a9a, narrow | slow_descent | {"liblinear": 1e-4}, {}),
        (a9a, {"liblinear": 1e-4}, {"l1_ratio": 1.0}),
        (letter, narrow, {}),
        (("factors 2000x16", "float64", 2), narrow, {}),
        (("noise 1000000x64", "float32", 2), narrow, {}),
        (("noise 1000000x64", "float64", 2), narrow, {}),
        (long, narrow, {}),
        (("factors 50000x256", "float32", 10), wide, {}),
        (("factors 10000x2000", "float32", 2), {"lbfgs": 1e-5, "intelex": 1e-4, "newton-cg": 1e-5}, {}),
        (words, slow_descent | {"newton-cg": 1e-5, "liblinear": 1e-4}, {}),
        (words, {"liblinear": 1e-3}, {"l1_ratio": 1.0}),
    ]
    machines = [
        (a9a, "squared_hinge", {"primal": 1e-3}),
        (a9a, "hinge", {"dual": 1e-1}),
        (letter, "squared_hinge", {"primal": 1e-3}),
        (("factors 200000x64", "float64", 2), "squared_hinge", {"primal": 1e-3}),
        (words, "squared_hinge", {"primal": 1e-3, "dual": 1e-1}),
        (words, "hinge", {"dual": 1e-3}),
    ]

    def named(method: str, data: tuple[str, str, int]) -> str | None:
        missing = data[0] in FILES and not _file(data[0]).is_file()
        return None if missing else f"{method}, {data[0]} {data[1]}, {data[2]} classes"

    for data, solvers, problem in regressions:
        if name := named("logistic regression, L1" if problem else "logistic regression", data):
            yield Case(name, partial(logistic, data, solvers, **problem), 3)
    for data, loss, tolerances in machines:
        if name := named(f"linear SVM, {loss.replace('_', ' ')}", data):
            yield Case(name, partial(support_vectors, data, loss, tolerances), 2)
