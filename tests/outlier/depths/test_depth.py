import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.path import Path as Polygon
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import ConvexHull

from gpudm.errors import InputError
from gpudm.outlier.depths.hull_depth import HullDepth
from gpudm.outlier.depths.tukey_depth import FDC, IsoDepth
from gpudm.plots.contours import depth_contours

DDALPHA = json.loads((Path(__file__).parents[2] / "oracles/depth.json").read_text(encoding="utf-8"))
every_depth = pytest.mark.parametrize("detector", [HullDepth, IsoDepth, FDC])


def depths(model, table):
    return -model.fit(table).decision_scores_


def peeled(table):
    points, of_row = np.unique(table, axis=0, return_inverse=True)
    layers, left = np.zeros(len(points)), np.arange(len(points))
    while (
        len(left) > table.shape[1] and np.linalg.matrix_rank(points[left] - points[left[0]]) == table.shape[1]
    ):
        layers[left[ConvexHull(points[left]).vertices]] = layers.max() + 1
        left = np.flatnonzero(layers == 0)
    return layers[of_row]  # 0 for a flat remainder


@pytest.mark.parametrize("name", DDALPHA)
def test_tukey_depth_is_ddalphas(name):
    table, expected, new, among_others = map(np.array, DDALPHA[name].values())
    for model, deepest in (IsoDepth(), 999), (FDC(n_contours=4), 5), (FDC(n_contours=1), 2):
        assert_array_equal(depths(model, table), np.minimum(expected, deepest))
        assert_array_equal(model.labels_, expected == 1)
        assert_array_equal(-model.decision_function(new), np.minimum(among_others + 1, deepest))


@pytest.mark.parametrize("d", [2, 3])
@pytest.mark.parametrize("kind", ["normal", "skewed", "grid"])
def test_layers_are_scipys(kind, d):
    table = np.random.default_rng(d).normal(size=(900, d))
    table = {"normal": table, "skewed": np.exp(2 * table), "grid": np.rint(3 * table)}[kind]
    found, expected = depths(model := HullDepth(max_depth=2), table), peeled(table)
    assert_array_equal(found[expected > 0], expected[expected > 0])
    assert np.all(found[expected == 0] > expected.max())
    assert_array_equal(model.labels_, found <= 2)


@pytest.mark.parametrize("d", [1, 2, 3])
def test_a_new_row_gets_the_layer_that_it_would_have(d):
    table = np.rint(4 * np.random.default_rng(0).normal(size=(100, d)))
    table, new = table[:80], np.r_[table[78:], table[:1] + 0.5, table[:1] + 99]
    expected = [depths(HullDepth(), np.r_[table, [row]])[-1] for row in new]
    assert_array_equal(-HullDepth().fit(table).decision_function(new), expected)


@every_depth
def test_decimals_in_any_units_keep_their_collinear_rows(detector):
    table = np.array(DDALPHA["grid"]["table"], float)
    expected = depths(detector(), table)
    for moved in (
        table / 10 + 1.7e9,
        (table / 10 + 5).astype(np.float32),
        table * [1e-200, 1e-190],
        table / 3,
    ):
        assert_array_equal(depths(detector(), moved), expected)


@every_depth
def test_rows_on_a_line_and_at_a_point(detector):
    values = np.sort(np.random.default_rng(0).normal(size=9))
    for other in (0.3 * values + 7, np.full(9, 0.1)):
        for table in (np.c_[values, other], np.c_[other, values]):
            assert_array_equal(depths(model := detector(), table), [1, 2, 3, 4, 5, 4, 3, 2, 1])
            assert_array_equal(model.predict(table[4] + [[0, 0], [0.01, 0.01]]), [0, 1])
    assert len(set(depths(detector(), np.ones((9, 2))))) == 1


@every_depth
def test_a_vast_row_leaves_the_others_their_depths(detector):
    table = np.array(DDALPHA["smooth"]["table"])
    far, vast = (depths(detector(), np.r_[table, [[size, 2 * size]]]) for size in (1e7, 1e20))
    assert_array_equal(vast, far)


@pytest.mark.parametrize("name", DDALPHA)
def test_a_contour_holds_the_points_of_its_depth(name):
    table = np.array(DDALPHA[name]["table"])
    probes = np.random.default_rng(0).normal(size=(3000, 2)) * 1.5 * table.std()
    model = IsoDepth().fit(table)
    among_rows = -model.decision_function(probes) - 1
    found = model.contours([1, 2, 5, 30, 55, 140, 999])
    assert list(found) == [1, 2, 5, 30, 55]
    for depth, corners in found.items():
        assert_array_equal(Polygon(corners).contains_points(probes), among_rows >= depth)
    areas = [ConvexHull(one[5]).volume for one in (FDC().fit(table).contours(), found)]
    assert_allclose(*areas)


@pytest.mark.parametrize("detector", [IsoDepth, FDC])
def test_the_plot_is_in_the_columns_own_names_and_units(detector):
    frame = pd.DataFrame(np.array(DDALPHA["smooth"]["table"]) + 100, columns=["depth", "$x$"])
    model = detector().fit(frame)
    axes = depth_contours(model).axes[0]
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("depth", r"\$x\$")
    assert_allclose(axes.lines[0].get_xydata().max(axis=0), frame.max())
    assert len(axes.collections[-1].get_offsets()) == model.labels_.sum()
    with pytest.raises(InputError, match="fitted"):
        depth_contours(detector())
