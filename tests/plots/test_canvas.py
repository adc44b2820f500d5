import subprocess
import sys
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest

from gpudm.plots import canvas, to_svg

AWKWARD = ["$5 to $10", r"$\frac{", r"a\$b", "_hidden", "价格 (元)", "<script>&\"'", "1.23456"]


def texts(svg):
    return [node.text for node in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")]


def test_users_text_reaches_the_page_as_typed():
    figure, axes = canvas.new_figure()
    axes.set_yticks(range(len(AWKWARD)), [canvas.label(text) for text in AWKWARD])
    canvas.legend(axes, canvas.swatches(canvas.PALETTE[: len(AWKWARD)]), AWKWARD, "$a$")
    canvas.title(axes, "bell\x07 and\nbreak")
    svg = to_svg(figure)
    shown = texts(svg)
    assert all(shown.count(text) == 2 for text in AWKWARD)
    assert {"$a$", "bell and break"} <= set(shown)
    assert "<script" not in svg and "<style" not in svg


@pytest.mark.parametrize(
    ("text", "short"), [("a" * 500 + "_17", "aaaaaaa…a_17"), ("价" * 9, "价价价…价价"), ("x" * 12, "x" * 12)]
)
def test_long_labels_lose_their_middle(text, short):
    assert canvas.label(text, 12) == short


def test_svg_is_small_repeatable_and_leaves_settings_alone():
    def draw():
        figure, axes = canvas.new_figure()
        axes.scatter(*np.random.default_rng(0).normal(size=(2, 20_000)), s=2)
        return to_svg(figure)

    before = matplotlib.rcParams["svg.fonttype"]
    svg = draw()
    assert svg == draw()
    assert len(svg) < 200_000
    assert matplotlib.rcParams["svg.fonttype"] == before


def test_the_package_loads_without_matplotlib():
    code = "import sys, gpudm.plots; assert 'matplotlib' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
