from collections import Counter

import numpy as np
import pandas as pd
import pytest
from matplotlib.cbook import boxplot_stats
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA
from sklearn.neighbors import KernelDensity
from sklearn.preprocessing import minmax_scale, scale

from gpudm import plots
from gpudm.errors import GpudmWarning, InputError
from gpudm.plots.describing import PLOTS
from gpudm.plots.describing.areas import HEIGHT, WIDTH
from tests.plots.test_canvas import texts

NUMBERS = ["heavy", "level", "count"]


def table(n=200, gaps=0.1):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "heavy": rng.standard_t(2, n),
            "level": 1e6 + rng.normal(size=n),
            "count": rng.poisson(2, n).astype(float),
            "town": rng.choice(list("abc"), n, p=[0.2, 0.5, 0.3]),
            "street": rng.choice(list("pqrstu"), n),
        }
    )
    return frame.mask(rng.random(frame.shape) < gaps)


@pytest.mark.parametrize("whis", [0, 1.5, 3])
def test_boxes_as_matplotlib_works_them_out(whis):
    frame = table()
    chart = plots.box_plot.chart(frame, by="town", whis=whis)
    boxes, outliers = pd.DataFrame(chart.values), pd.DataFrame(chart.extra)
    assert len(boxes) == 3 * 4
    for at, box in boxes.iterrows():
        values = frame[box["column"]][frame["town"].fillna("(missing)") == box["group"]].dropna()
        (theirs,) = boxplot_stats(values, whis=whis)
        ours = box[["low_whisker", "q1", "median", "q3", "high_whisker"]].astype(float)
        assert_allclose(ours, [theirs[name] for name in ("whislo", "q1", "med", "q3", "whishi")], rtol=1e-14)
        drawn = outliers["value"][(outliers["column"] == box["column"]) & (outliers["box"] == at % 4)]
        assert_array_equal(drawn, np.sort(theirs["fliers"]))


def test_histograms_as_in_numpy():
    frame = table().assign(constant=3.0)
    figure = plots.histogram(frame, bins=7)
    for axes, name in zip(figure.axes, [*NUMBERS, "constant"], strict=True):
        counts, edges = np.histogram(frame[name].dropna(), 7)
        assert_array_equal(np.nan_to_num(axes.patches[0].get_data().values), counts)
        assert_array_equal(axes.patches[0].get_data().edges, edges)
    for narrow in ([1e20] * 3, [0.3, 0.1 + 0.2, 0.3]):
        assert plots.histogram.chart(narrow).values["count"].sum() == 3


@pytest.mark.parametrize("n", [200, 30_000])
def test_quantile_plot_pairs_each_value_with_its_rank(n):
    frame = table(n)
    values = np.sort(frame["heavy"].dropna())
    fractions, drawn = plots.quantile_plot(frame, "heavy").axes[0].lines[0].get_data()
    ranks = np.searchsorted(values, drawn)
    assert_allclose(fractions, (ranks + 1 - 0.5) / len(values))
    assert (ranks[0], ranks[-1]) == (0, len(values) - 1)
    assert min(len(values), 1000) <= len(drawn) <= 1200


def test_a_scatter_matrix_draws_each_pair_in_its_groups_colours():
    frame = table(gaps=0)
    figure = plots.scatter_plot(frame, color="town")
    legend = figure.legends[0]
    pairs = [["heavy", "level"], ["heavy", "count"], ["level", "count"]]
    for axes, pair in zip(figure.axes, pairs, strict=True):
        points, colours = axes.collections[0].get_offsets(), axes.collections[0].get_facecolors()[:, :3]
        for handle, text in zip(legend.legend_handles, legend.get_texts(), strict=True):
            own = (colours == np.array(list(bytes.fromhex(handle.get_color()[1:]))) / 255).all(axis=1)
            assert sorted(points[own].tolist()) == sorted(
                frame[frame["town"] == text.get_text()][pair].values.tolist()
            )
    assert plots.scatter_plot(frame, NUMBERS).axes[0].name == "3d"


def test_a_sample_keeps_the_extremes_and_the_scale_of_all_rows():
    frame = table(20_000)
    chart = plots.parallel_coordinates.chart(frame, max_rows=100)
    rows, scaled = chart.values["id"][:100], chart.values["scaled"].reshape(3, 100).T
    assert_allclose(scaled, minmax_scale(frame[NUMBERS])[rows], atol=1e-9)
    assert (np.nanmin(scaled[:, 0]), np.nanmax(scaled[:, 0])) == (0, 1)
    assert "A sample of 100 of" in chart.note and "left out" in chart.note


def test_parallel_lines_cross_a_constant_column_midway():
    lines = plots.parallel_coordinates({"a": [1, 5, 2], "b": [7, 7, 7]}, ["a", "b"]).axes[0].collections[0]
    assert sorted(line[:, 1].tolist() for line in lines.get_segments()) == [[0, 0.5], [0.25, 0.5], [1, 0.5]]


def test_covariances_as_in_numpy_and_over_complete_pairs(engine):
    whole, gappy = table(gaps=0)[NUMBERS].to_numpy(), table()[NUMBERS].assign(constant=0.1)
    assert_allclose(
        plots.covariance_heatmap.chart(engine.put(whole)).values["covariance"], np.cov(whole.T).ravel()
    )
    for name, theirs in ("covariance", gappy.cov()), ("correlation", gappy.corr()):
        chart = plots.covariance_heatmap.chart(gappy, gappy.columns, correlation=name == "correlation")
        assert_allclose(chart.values[name], theirs.to_numpy().ravel(), atol=1e-9)


@pytest.mark.parametrize("standardize", [False, True])
def test_the_landscape_is_the_kernel_density_of_the_principal_plane(standardize):
    frame = table()
    complete = frame[NUMBERS].dropna().to_numpy()
    plane = PCA(2, svd_solver="full").fit_transform(scale(complete) if standardize else complete)
    found = plots.landscape_plot.chart(frame, bandwidth=0.8, standardize=standardize).values
    grid = np.column_stack([found["first"], found["second"]])
    theirs = np.exp(KernelDensity(bandwidth=0.8).fit(plane).score_samples(grid))
    assert_allclose(found["density"], theirs, atol=1e-9)


def test_a_bandwidth_finer_than_the_grid_is_reported():
    with pytest.warns(GpudmWarning, match="too narrow"):
        plots.landscape_plot.chart(table()[NUMBERS] * 1000)


def test_each_column_sets_its_own_feature_of_a_face():
    rows = np.vstack([np.zeros(10), np.eye(10)])
    axes = plots.chernoff_faces(rows).axes[0]
    outlines = np.array([path.vertices for path in axes.collections[0].get_paths()])
    assert_allclose(np.ptp(outlines[:, :, 0], axis=1), 0.56 + 0.34 * rows[:, 0])
    assert_allclose(np.ptp(outlines[:, :, 1], axis=1), 0.64 + 0.26 * rows[:, 5])
    faces = np.hstack([outlines, axes.lines[0].get_xydata().reshape(11, -1, 2)])
    faces -= outlines[:, :24].mean(axis=1, keepdims=True)
    assert len(np.unique(np.nan_to_num(faces).round(6).reshape(11, -1), axis=0)) == 11


def test_stick_figures_stand_at_their_rows_and_turn_by_the_rest():
    rows = np.array([[0, 0, 5, 1], [10, 1, 7, 3], [4, 0.5, 6, 1.5]])
    strokes = np.array(plots.stick_figures(rows).axes[0].collections[0].get_segments())
    hand, neck, hip = strokes[:, 0], strokes[:, 1], strokes[:, 4]
    assert_allclose((neck + hip) / 2, rows[:, :2], atol=1e-12)
    body, arm = (np.degrees(np.arctan2(*(step / [10, 1]).T)) for step in (neck - hip, hand - neck))
    assert_allclose([body, arm - body], [[-45, 45, 0], [150, 30, 120]], atol=1e-9)


def test_the_treemap_is_squarified_at_every_level():
    squarify = pytest.importorskip("squarify")
    frame = table(gaps=0).assign(amount=np.random.default_rng(1).exponential(size=200))
    nodes = pd.DataFrame(plots.treemap.chart(frame, ["town", "street"], "amount").values).set_index("path")
    shape = ["x", "y", "width", "height"]

    def check(sums, prefix, room):
        sums = sums.sort_values(ascending=False)
        theirs = pd.DataFrame(squarify.squarify(squarify.normalize_sizes(sums, *room[2:]), *room))
        assert_allclose(nodes.loc[prefix + sums.index, shape], theirs[["x", "y", "dx", "dy"]], atol=1e-9)

    check(frame.groupby("town")["amount"].sum(), "", (0, 0, WIDTH, HEIGHT))
    for town, rows in frame.groupby("town"):
        check(rows.groupby("street")["amount"].sum(), f"{town} / ", nodes.loc[town, shape].tolist())


def test_many_categories_are_gathered_and_none_is_lost():
    codes = np.random.default_rng(0).zipf(1.3, 50_000).astype(str).astype(object)
    codes[:70] = None
    data, counts = {"code": codes}, Counter(codes[70:])
    pie = plots.pie_chart.chart(data, "code", max_slices=4).values
    assert pie["value"].tolist() == ["1", "2", "3", f"({len(counts) - 3:,} others)", "(missing)"]
    assert pie["count"][[0, 4]].tolist() == [counts["1"], 70] and pie["count"].sum() == 50_000
    areas = plots.treemap.chart(data, "code").values
    assert len(areas["value"]) <= 61
    assert_allclose(areas["width"] * areas["height"] / (WIDTH * HEIGHT), areas["value"] / 50_000)
    assert areas["value"].sum() == 50_000


def test_slices_turn_by_frequency():
    frame = table(gaps=0)
    wedges = plots.pie_chart(frame, "town").axes[0].patches
    angles = [wedge.theta2 - wedge.theta1 for wedge in wedges]
    assert_allclose(angles, 360 * frame["town"].value_counts(normalize=True), atol=1e-3)


def test_tags_grow_with_their_counts_and_do_not_overlap():
    lines = [f"The WWW, the {'w' * (at % 9 + 4)} n{at}" for at in range(30)]
    counts = Counter(word for line in lines for word in line.lower().replace(",", "").split())
    figure = plots.tag_cloud({"text": lines})
    tags = [text for text in figure.texts if text.get_text() in counts]
    sizes = {tag.get_text(): tag.get_fontsize() for tag in tags}
    assert sizes == pytest.approx({word: 8 + 32 * count / 60 for word, count in counts.items()})
    boxes = [tag.get_window_extent() for tag in tags]
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)


def test_a_long_line_keeps_its_spikes_order_and_gaps():
    values = np.sin(np.arange(100_000) / 5000)
    values[[777, 54_321]], values[20_000:30_000] = [9, -9], np.nan
    times = np.random.default_rng(0).permutation(100_000)
    found = plots.line_plot.chart({"t": times, "v": values[times]}, x="t").values
    assert len(found["x"]) <= 1200 and (np.diff(found["x"]) > 0).all()
    assert_array_equal(found["value"], values[found["x"].astype(int)])
    assert {777, 54_321} <= set(found["x"]) and np.isnan(found["value"]).any()


@pytest.mark.parametrize("name", PLOTS)
def test_users_text_stays_text_in_every_plot(name):
    frame = table(40)[[*NUMBERS, "town"]].rename(columns={"heavy": "$x^$ <价>", "level": "_" + "long" * 99})
    frame["town"] = frame["town"].map({"a": "$x^$ <价>", "b": "_low", "c": "long" * 99})
    options = dict.fromkeys({"color", "by"} & set(getattr(plots, name).options), "town")
    shown = texts(plots.to_svg(getattr(plots, name)(frame, **options)))
    assert name == "landscape_plot" or any("$x^$ <价>" in text for text in shown)
    assert "_low" in shown or not options
    assert max(map(len, shown)) < 120


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("histogram", {"columns": "town"}, "holds categories"),
        ("histogram", {"bins": 0}, "bins is 0"),
        ("box_plot", {"columns": ["haevy"]}, "Did you mean 'heavy'"),
        ("scatter_plot", {"columns": ["heavy"]}, "takes 2 to 10"),
        ("scatter_plot", {"columns": NUMBERS[:2], "kind": "3d"}, "three columns"),
        ("treemap", {"value": "heavy"}, "from 0 up"),
    ],
)
def test_refusals(name, options, message):
    with pytest.raises(InputError, match=message):
        getattr(plots, name)(table(), **options)


def test_stability_bars():
    axes = plots.stability_plot({"cluster": [0, 1], "size": [5, 1200], "mean": [0.9, 0.4]}).axes[0]
    assert [bar.get_width() for bar in axes.patches] == [0.9, 0.4]
    assert axes.get_yticklabels()[1].get_text() == "1 (1,200 rows)"
