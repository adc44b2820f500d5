import csv
import io
from importlib import import_module
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from sklearn import metrics

from gpudm import plots
from gpudm.report.blocks import TableBlock, percent, shown, told_apart
from gpudm.report.findings import VIEWS
from gpudm.report.spreadsheet import write_csv

pytestmark = pytest.mark.filterwarnings("error::gpudm.errors.GpudmWarning")
MARKUP, DOLLARS, CHINESE = '<img src="x"></td>{{ 1 }}', r"$\frac{ to $9", "客户 =1+1"
SWEEPS = {
    "cluster": {"kmeans": {"n_clusters": {"sweep": [2, 3, 999]}}},
    "outliers": {"lof": {"n_neighbors": {"sweep": [5, 20, 999]}}},
    "classify": {"knn": {"n_neighbors": {"sweep": [1, 9, 999]}}},
}


@pytest.mark.figures
@pytest.mark.parametrize(
    ("task", "own_sections", "n_figures"),
    [
        ("cluster", ["Cluster profiles"], 2),
        ("outliers", ["Scores", "ROC and precision-recall"], 3),
        ("classify", ["What it relies on", "Calibration", "ROC and precision-recall"], 3),
    ],
)
def test_the_page_is_whole_and_offline_and_text_stays_text(run, shop, page, task, own_sections, n_figures):
    noisy = np.where(shop.left == "yes", MARKUP, np.where(shop.index % 5, DOLLARS, CHINESE))
    shop = shop.assign(left=noisy, code="=" + shop.code).drop(columns="region")
    shop.rename(columns={"income": DOLLARS, "age": MARKUP}).to_csv("shop.csv", index=False)
    run(task, SWEEPS[task], data={"path": "shop.csv", "id": "code", "target": "left", "positive": MARKUP})
    shown = page()
    last = ["What was tried", "Warnings and failures", "Data audit", "Device and time"]
    assert shown.by_tag["h2"] == ["Answer", *own_sections, *last]
    assert shown.text.index("1 of 3 trials failed") < shown.text.index("=999: ")
    tags = [tag for tag, _ in shown.tags]
    assert (tags.count("svg"), tags.count("script"), tags.count("img")) == (n_figures, 1, 0)
    links = [value for _, own in shown.tags for key, value in own.items() if key.endswith(("href", "src"))]
    assert all(link.startswith(("#", "data:")) for link in links)
    assert {MARKUP, DOLLARS} <= set(shown.by_tag["td"])
    in_figures = {"cluster": {MARKUP, DOLLARS}, "classify": {MARKUP, DOLLARS, CHINESE}}.get(task, set())
    assert in_figures <= set(shown.by_tag["text"])
    for path in Path("run").rglob("*.csv"):
        cells = [cell for row in csv.reader(io.StringIO(path.read_text(encoding="utf-8"))) for cell in row]
        assert not [cell for cell in cells if cell.startswith("=")]


@pytest.mark.parametrize("task", ["cluster", "outliers"])
@pytest.mark.parametrize("text", ["a\n1\n2\n9\n", "a,b,c\n1,x,\n1,x,2\n1,y,\n5,z,3\n"])
def test_the_smallest_tables_get_a_whole_page(run, page, task, text):
    Path("t.csv").write_text(text)
    model = {"kmeans": {"n_clusters": 2}} if task == "cluster" else {"knn_distance": {"n_neighbors": 1}}
    run(task, model, data={"path": "t.csv"})
    assert "In full, beside this page" in page().text


def test_a_degenerate_result_is_not_passed_off_as_an_answer(run, page):
    assert run("cluster", {"kmeans": {"n_clusters": 1}}, seed=[0, 1])["best"] is None
    assert "This says little, since it found one cluster" in " ".join(page().by_tag["li"])


def test_the_page_says_how_far_the_best_figures_flatter(run, page):
    knn = {"knn": {"n_neighbors": {"sweep": [1, 9]}}}
    summaries = run("classify", knn, seed=[0, 1], validate={"n_splits": 2})["across_seeds"]
    assert (
        f"Over 2 seeds, roc_auc is {max(one['metrics']['roc_auc'] for one in summaries):.4f}" in page().text
    )
    assert "lean high" in page().text
    nested = run("classify", knn, validate={"n_splits": 2, "nested": True})["data"]["nested"]
    assert (
        f"gives roc_auc {nested['metrics']['roc_auc']:.4f}" in page().text and "lean high" not in page().text
    )


@pytest.mark.parametrize(
    "view", [view for view in VIEWS.values() if view.figure], ids=lambda view: view.title
)
def test_every_view_names_a_figure(view):
    module, _, function = view.figure.partition(":")
    assert callable(getattr(import_module(f"gpudm.plots.{module}"), function))


@pytest.mark.figures
def test_a_models_findings_are_drawn(run, page):
    run("cluster", {"agnes": {"n_clusters": 3}})
    assert "Dendrogram" in page().by_tag["h2"] and "height of merge" in page().by_tag["text"]


def test_a_grid_is_cut_and_says_so():
    grid = TableBlock(pa.table({f"c{at}": np.arange(600) for at in range(41)}), bars=["c0"])
    rows = list(grid.rows)
    assert len(rows) == 500 and rows[-1][0].bar == 1
    assert grid.omissions == "The first 500 of 600 rows and 40 of 41 columns are shown."


def test_a_phone_gets_cards_only_where_text_would_hide_the_numbers():
    numbers = {name: [1.5] for name in "abc"}
    wordy = TableBlock({"if": ["a rather long name of an item"], **numbers})
    assert wordy.stacks and wordy.styles == ["words", "n", "n", "n"]
    assert not TableBlock({"if": ["tea"], **numbers}).stacks


def test_a_description_leads_with_its_missing_values(run, shop, page):
    shop.assign(age=shop.age.where(shop.index % 2 == 0), income=1.0 * shop.index**2 % 97)[
        ["age", "income"]
    ].to_csv("t.csv", index=False)
    run("describe", "describe", data={"path": "t.csv"})
    assert page().by_tag["h1"] == ["150 rows of 2 columns; values are missing in 1 column."]
    assert "Many values are missing in age (5" in page().by_tag["li"][0]


def test_numbers_keep_the_digits_that_matter():
    values = [0.123456, 1999.6, 1234567.8, 2**60, 1e-9, np.nan]
    assert list(map(shown, values)) == ["0.1235", "2000", "1,234,568", f"{2**60:,}", "1e-09", ""]
    assert told_apart([40.71281, 40.71934]) == ["40.7128", "40.7193"]
    assert list(map(percent, [0, 1e-5, 0.99999, 1])) == ["0.0%", "<0.1%", ">99.9%", "100.0%"]


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string(), pa.dictionary(pa.int8(), pa.string())])
def test_no_cell_is_a_formula_whatever_its_type(kind):
    risky, safe = ["=1+1", " @x", "-2+3", "+cmd", "\tx", "＝1"], ["-1.5", "-1.234,5", "-1e-5", "a=b", "007"]
    cells = risky + safe
    table = pa.table({"=name": pa.array(cells).cast(kind), "items": [[cell, "x"] for cell in cells]})
    file = io.BytesIO()
    assert write_csv(table, file)
    header, *rows = csv.reader(io.StringIO(file.getvalue().decode("utf-8-sig")))
    assert header == ["'=name", "items"] and rows[0][1] == "'=1+1, x"
    assert [row[0] for row in rows] == [f"'{cell}" for cell in risky] + safe


@pytest.mark.parametrize("columns", [{"城市": [1]}, {"town": ["Bern", None, "北京"]}, {"items": [["é"]]}])
def test_text_beyond_ascii_is_marked_as_utf8_for_excel(columns):
    write_csv(pa.table(columns), file := io.BytesIO())
    assert file.getvalue().startswith(b'\xef\xbb\xbf"')


def test_a_table_written_in_parts_has_one_header_and_its_order():
    file = io.BytesIO()
    assert not write_csv(pa.table({"n": np.arange(600_000)}), file)
    assert file.getvalue().split() == [b'"n"', *(b"%d" % n for n in range(600_000))]


def test_curves_from_python():
    rng = np.random.default_rng(0)
    truth = rng.choice(["a", "b"], 200)
    scores = (rng.normal(size=200) + (truth == "a")).round(1)
    roc = plots.roc_curve(truth, {"$mine$": scores}, pos_label="a").axes[0]
    expected = metrics.roc_curve(truth, scores, pos_label="a", drop_intermediate=False)[:2]
    assert_array_equal(roc.lines[-1].get_data(), expected)
    assert f"$mine$: AUC {metrics.auc(*expected):.3f}" in plots.to_svg(roc.figure)
    precision, recall, _ = metrics.precision_recall_curve(truth, scores, pos_label="a")
    assert_array_equal(
        plots.pr_curve(truth, scores, pos_label="a").axes[0].lines[0].get_data(), [recall, precision]
    )
