import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import ensemble

from gpudm.backend import to_host
from gpudm.outlier import IsolationForest

RNG = np.random.default_rng(0)
TABLE = np.c_[RNG.normal(size=(150, 2)), RNG.poisson(0.3, 150), np.zeros((150, 5))]


def test_many_trees_converge_on_scikit_learns_scores():
    ours = IsolationForest(n_estimators=2000, max_samples=64, random_state=0).fit(TABLE)
    theirs = ensemble.IsolationForest(n_estimators=400, max_samples=64, random_state=0).fit(TABLE)
    differences = ours.decision_scores_ + theirs.score_samples(TABLE)
    assert abs(differences.mean()) < 0.004 and np.abs(differences).max() < 0.03


def path_length(trees, node, row):
    if not trees.branches[node]:
        size = trees.weight[node]
        return size - 1 if size <= 2 else 2 * (np.log(size - 1) + np.euler_gamma) - 2 * (size - 1) / size
    return 1 + path_length(trees, trees.child[node] + int(row[trees.column[node]] > trees.operand[node]), row)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_scores_are_the_papers_on_its_own_trees(engine, dtype):
    table = TABLE.astype(dtype)
    model = IsolationForest(n_estimators=5, random_state=1).fit(engine.put(table))
    paths = [np.mean([path_length(model.trees_, root, row) for root in model.trees_.roots]) for row in table]
    expected = 2 * (np.log(149) + np.euler_gamma) - 2 * 149 / 150
    assert_allclose(to_host(model.decision_scores_), 2 ** (-np.array(paths) / expected), rtol=1e-12)


@pytest.mark.parametrize(("shift", "scale"), [(1.7e9, 1), (0, 1e-200), (0, 1e200)])
def test_units_do_not_matter(shift, scale):
    scores = [
        IsolationForest(random_state=0).fit(one).decision_scores_ for one in (TABLE, TABLE * scale + shift)
    ]
    assert_allclose(*scores, atol=2e-3)


def test_equal_rows_cannot_be_isolated():
    assert_allclose(IsolationForest(random_state=0).fit(np.ones((20, 2))).decision_scores_, 0.5)
