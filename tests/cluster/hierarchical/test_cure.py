from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist

from gpudm.cluster import CURE
from gpudm.core.sharing import share_work


def scattered(rows, count, shrink):
    centroid = rows.mean(axis=0)
    chosen = []
    for _ in range(min(count, len(np.unique(rows, axis=0)))):
        chosen.append(rows[cdist(rows, chosen or [centroid]).min(axis=1).argmax()])
    return np.array(chosen) + shrink * (centroid - chosen)


def brute(table, count, shrink):
    """The linkage matrix, from the definition."""
    members, merges = {row: [row] for row in range(len(table))}, []
    points = {row: table[[row]] for row in members}
    while len(members) > 1:
        gap, one, other = min((cdist(points[a], points[b]).min(), a, b) for a, b in combinations(members, 2))
        new = len(table) + len(merges)
        members[new] = members.pop(one) + members.pop(other)
        points[new] = scattered(table[members[new]], count, shrink)
        merges.append([one, other, gap, len(members[new])])
    return np.array(merges)


@pytest.mark.parametrize(("d", "count", "shrink", "copies"), [(2, 5, 0.3, 0), (6, 2, 0.7, 0), (3, 3, 0.2, 9)])
def test_every_merge_follows_the_definition(d, count, shrink, copies):
    table = np.random.default_rng(d).normal(size=(45, d))
    table = np.vstack([table, table[:copies]])
    model = CURE(3, n_representatives=count, shrink=shrink).fit(table)
    assert_allclose(model.tree_.linkage()[:, 2:], brute(table, count, shrink)[:, 2:], atol=1e-12)
    for cluster in range(3):
        ours = model.representatives_[model.representative_labels_ == cluster]
        assert_allclose(
            np.sort(ours, 0), np.sort(scattered(table[model.labels_ == cluster], count, shrink), 0)
        )


@pytest.mark.parametrize(("count", "shrink", "linkage"), [(500, 0, "single"), (4, 1, "centroid")])
def test_its_extremes_are_single_and_centroid_linkage(count, shrink, linkage):
    table = np.random.default_rng(0).normal(size=(500, 3)) + 1.7e9
    tree = CURE(n_representatives=count, shrink=shrink).fit(table).tree_
    assert_allclose(tree.linkage(), hierarchy.linkage(table - 1.7e9, linkage), rtol=1e-9)


def test_unsampled_rows_join_the_nearest_representative():
    table = np.random.default_rng(0).normal(size=(400, 2))
    model = CURE(4, sample_size=60, random_state=1).fit(table)
    sample = np.unique(model.findings()["merges"]["row"])
    assert_array_equal(model.labels_[sample], CURE(4).fit_predict(table[sample]))
    nearest = model.representative_labels_[cdist(table, model.representatives_).argmin(axis=1)]
    assert_array_equal(np.delete(model.labels_, sample), np.delete(nearest, sample))
    assert_array_equal(model.predict(table), nearest)

    others = [CURE(4, sample_size=60, random_state=seed) for seed in (2, 1)]
    with share_work(others):
        assert [np.array_equal(other.fit_predict(table), model.labels_) for other in others] == [False, True]
