import numpy as np
import pandas as pd

from gpudm.classify.trees.decision_tree import DecisionTreeClassifier, ID3Classifier
from gpudm.plots import importance_plot, to_svg, tree_plot


def texts(figure):
    return [text.get_text() for text in figure.axes[0].texts]


def test_a_tree_is_drawn_in_the_users_words():
    frame = pd.DataFrame({"<b>$town$": ["Oslo", "Oslo", "Rome"], "age": [1, 2, 1]})
    findings = ID3Classifier().fit(frame, ["cold", "cold", "warm"]).findings()
    figure = tree_plot(findings["tree"])
    assert {"is Oslo", "is Rome", "cold\nn = 2, 100%"} <= set(texts(figure))
    assert "&lt;b&gt;$town$?" in to_svg(figure)
    assert [bar.get_width() for bar in importance_plot(findings["importances"]).axes[0].patches] == [1, 0]


def test_a_large_tree_is_cut_and_a_lone_leaf_is_drawn():
    rng = np.random.default_rng(0)
    table, labels = rng.normal(size=(500, 3)), rng.integers(2, size=500)
    nodes = DecisionTreeClassifier().fit(table, labels).findings()["tree"]
    assert sum("n =" in text for text in texts(tree_plot(nodes, max_leaves=5, max_depth=9))) == 9
    leaf = DecisionTreeClassifier().fit(np.zeros((3, 1)), [0, 1, 1]).findings()["tree"]
    assert texts(tree_plot(leaf)) == ["1\nn = 3, 67%"]
