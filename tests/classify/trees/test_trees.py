import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble, tree

from gpudm.backend.threads import use_threads
from gpudm.classify.trees._arrays import LEAF, MISSING_LEVEL, MULTIWAY, SUBSET, THRESHOLD, joined, single_tree
from gpudm.classify.trees._error_pruning import error_estimate
from gpudm.classify.trees._loops import builder, ranks
from gpudm.classify.trees._loops.walk import summed_values
from gpudm.classify.trees.decision_tree import C45Classifier, DecisionTreeClassifier, ID3Classifier
from gpudm.classify.trees.random_forest import RandomForestClassifier
from gpudm.core.columns import Column
from gpudm.errors import GpudmWarning, InputError
from tests.support import tree_oracles as oracles

LEVELS = (0, 0, 3, 5)
COLUMNS = [
    Column(f"x{at}", "nominal" if count else "interval", tuple("abcde"[:count]))
    for at, count in enumerate(LEVELS)
]
WEATHER = pd.DataFrame(
    {
        "outlook": [{"s": "sunny", "o": "overcast", "r": "rain"}[c] for c in "ssorrrossrsoor"],
        "temperature": [85, 80, 83, 70, 68, 65, 64, 72, 69, 75, 75, 72, 81, 71],
        "humidity": [85, 90, 78, 96, 80, 70, 65, 95, 70, 80, 70, 90, 75, 80],
        "windy": [{"y": "yes", "n": "no"}[c] for c in "nynnnyynnnyyny"],
    }
)
PLAYS = np.array([{"p": "play", "s": "stay"}[c] for c in "sspppspsppppps"])


def mixed(seed, n, n_classes, gaps=0.1):
    rng = np.random.default_rng(seed)
    table = np.c_[rng.normal(size=n), rng.integers(6, size=n), rng.integers(LEVELS[2:], size=(n, 2))]
    labels = ((table[:, 0] > 0) + (table[:, 1] > 3) + table[:, 3] % 2 * table[:, 2]).astype(int) % n_classes
    labels = np.where(rng.random(n) < 0.15, rng.integers(n_classes, size=n), labels)
    table[rng.random(table.shape) < gaps] = np.nan
    return table, labels, rng.uniform(0.5, 3, n)


def numeric(seed, n=1500, n_classes=3):
    rng = np.random.default_rng(seed)
    table = rng.normal(size=(n, 5)).astype(np.float32)
    labels = np.argmax(table[:, :n_classes] + rng.normal(size=(n, n_classes)), axis=1)
    return table.astype(np.float64), labels, rng.uniform(0.5, 3, n)


def branches_of(trees, node, values):
    """The format's own definition; -2 for every branch."""
    operand, codes = trees.operand[node], np.nan_to_num(values).astype(int)
    if trees.kind[node] == THRESHOLD:
        branches = values > operand
    elif trees.kind[node] == SUBSET:
        branches = trees.words[int(operand) + codes // 64] >> codes % 64 & 1
    else:
        branches = np.searchsorted(trees.words[int(operand) :][: trees.branches[node]], codes)
    return np.where(np.isnan(values), trees.missing[node], branches)


def visits(trees, table, weights):
    """Every node, with its rows, their weights, and their branches."""
    stack = [(0, np.arange(len(table)), weights)]
    while stack:
        node, rows, weights = stack.pop()
        branches = branches_of(trees, node, table[rows, trees.column[node]]) if trees.kind[node] else None
        yield node, rows, weights, branches
        for branch in range(trees.branches[node]):
            share = weights[branches == branch].sum() / weights[branches >= 0].sum()
            taken = np.isin(branches, (branch, -2))
            theirs = np.where(branches < 0, share, 1) * weights
            stack.append((int(trees.child[node]) + branch, rows[taken], theirs[taken]))


def check_answers(model, table, labels, weights):
    """Each leaf holds its rows' classes, and a row's answer is the mean of its leaves."""
    expected = np.zeros((len(table), len(model.classes_)))
    for node, rows, theirs, branches in visits(model.trees_, table, weights):
        assert model.trees_.weight[node] == pytest.approx(theirs.sum())
        if branches is None:
            shares = np.bincount(labels[rows], theirs, expected.shape[1]) / theirs.sum()
            expected[rows] += (theirs / weights[rows])[:, None] * shares
    assert_allclose(found := model.predict_proba(table), expected, atol=1e-9)
    assert_array_equal(model.predict(table), found.argmax(axis=1))


@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        (DecisionTreeClassifier(), 2),
        (DecisionTreeClassifier(min_samples_leaf=4), 4),
        (DecisionTreeClassifier(criterion="entropy"), 3),
        (ID3Classifier(), 3),
    ],
)
def test_every_split_is_the_best_there_is(model, n_classes):
    table, labels, weights = mixed(n_classes, 70, n_classes)
    model.with_columns(COLUMNS).fit(table, labels, weights)
    category = "multiway" if isinstance(model, ID3Classifier) else "subset"
    kinds = [category if count else "threshold" for count in LEVELS]
    criterion, least = getattr(model, "criterion", "entropy"), getattr(model, "min_samples_leaf", 1)
    for _, rows, theirs, branches in visits(model.trees_, table, weights):
        if len(set(labels[rows])) == 1:
            assert branches is None
            continue
        best = oracles.least_impurity(table[rows], kinds, labels[rows], theirs, criterion, least)
        ours = None if branches is None else oracles.split_impurity(branches, labels[rows], theirs, criterion)
        assert ours == pytest.approx(best, abs=1e-9)
    check_answers(model, table, labels, weights)


@pytest.mark.parametrize("seed", range(2))
def test_every_c45_split_follows_the_definition(seed):
    table, labels, _ = mixed(seed, 130, 2 + seed)
    model, ones = C45Classifier(confidence=None).with_columns(COLUMNS).fit(table, labels), np.ones(130)
    trees = model.trees_
    assert {THRESHOLD, MULTIWAY} <= set(trees.kind)
    for node, rows, weights, branches in visits(trees, table, ones):
        if branches is not None:
            column, cut = oracles.c45_split(table[rows], LEVELS, labels[rows], weights, 2 + seed)
            assert trees.column[node] == column
            if cut is not None:
                values = table[rows, column]
                middle = (cut + values[values > cut].min()) / 2
                assert trees.operand[node] == table[table[:, column] <= middle, column].max()
    check_answers(model, table, labels, ones)
    pruned = C45Classifier().with_columns(COLUMNS).fit(table, labels)
    assert pruned.get_n_leaves() < model.get_n_leaves()
    check_answers(pruned, table, labels, ones)


def test_c45s_error_estimates():
    estimate = error_estimate(0.25)
    # Quinlan's example, which is exact without errors.
    assert [estimate(n, 0) / n for n in (6, 9, 1)] == pytest.approx([0.206, 0.143, 0.750], abs=5e-4)
    for cases, errors in (16, 1), (100, 7.5), (5.5, 2):
        assert estimate(cases, errors) == pytest.approx(oracles.upper_errors(cases, errors, 0.25))
    assert estimate(10, 0.5) == pytest.approx((estimate(10, 0) + estimate(10, 1)) / 2)


def test_c45_takes_boostings_weights_that_sum_to_one():
    table, labels, _ = mixed(0, 128, 2)
    plain, weighed = (C45Classifier().fit(table, labels, w).rules() for w in (None, np.full(128, 1 / 128)))
    assert plain == weighed and len(plain) > 2


@pytest.mark.parametrize(
    "settings",
    [
        {"max_depth": 5, "min_samples_leaf": 20},
        {"criterion": "entropy", "min_samples_leaf": 0.02, "class_weight": {0: 3}},
        {"min_samples_split": 150, "min_samples_leaf": 10},
        {"min_impurity_decrease": 0.003, "min_weight_fraction_leaf": 0.05},
        {"ccp_alpha": 0.003},
    ],
)
def test_cart_is_scikit_learns_tree(settings):
    (table, labels, weights), new = numeric(0), numeric(1)[0]
    ours, theirs = (
        kind(**settings).fit(table, labels, weights)
        for kind in (DecisionTreeClassifier, tree.DecisionTreeClassifier)
    )
    assert (ours.get_n_leaves(), ours.get_depth()) == (theirs.get_n_leaves(), theirs.get_depth())
    assert_allclose(ours.predict_proba(new), theirs.predict_proba(new), atol=1e-12)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-12)


def test_sorting_or_binning_and_the_first_room_change_nothing(monkeypatch):
    table, labels, weights = mixed(0, 3000, 3)
    models = [kind().with_columns(COLUMNS) for kind in (DecisionTreeClassifier, ID3Classifier)]
    before = [model.fit(table, labels, weights).trees_ for model in models]
    monkeypatch.setattr(builder, "_HISTOGRAM_CELLS", 1)
    monkeypatch.setattr(builder, "_FIRST_NODES", 1)
    monkeypatch.setattr(ranks, "_SEARCHED_VALUES", 1)
    np.testing.assert_equal([model.fit(table, labels, weights).trees_ for model in models], before)


def test_a_category_of_many_levels_parts_in_one_split():
    rng = np.random.default_rng(0)
    codes, sides = rng.integers(200, size=(4000, 1)), rng.integers(2, size=200)
    column = Column("town", "nominal", tuple(map(str, range(200))))
    for model in DecisionTreeClassifier(), RandomForestClassifier(n_estimators=3, random_state=0):
        model.with_columns([column]).fit(codes, sides[codes[:, 0]])
        assert model.trees_.n_nodes == 3 * len(model.trees_.roots)
        assert_array_equal(model.predict(np.arange(200)[:, None]), sides)


@pytest.mark.parametrize(
    "values", [1.7e9 + np.arange(8) / 1000, 1e-300 * np.arange(8), 1 + np.arange(8) * 2.0**-52]
)
def test_values_that_float32_cannot_tell_apart(values):
    labels = np.arange(8) % 2
    assert_array_equal(DecisionTreeClassifier().fit(values[:, None], labels).predict(values[:, None]), labels)


def test_a_tree_deeper_than_pythons_stack():
    table, labels = np.arange(1500.0)[:, None], np.arange(1500) % 2
    model = DecisionTreeClassifier().fit(table, labels)
    assert model.get_depth() == 1499 and len(model.rules()) == 1500
    assert_array_equal(model.predict(table), labels)


def test_quinlans_weather_as_rules():
    assert sorted(C45Classifier().fit(WEATHER, PLAYS).rules()) == [
        "IF outlook is overcast THEN play (n = 4, 100% right)",
        "IF outlook is rain AND windy is no THEN play (n = 3, 100% right)",
        "IF outlook is rain AND windy is yes THEN stay (n = 2, 100% right)",
        "IF outlook is sunny AND humidity <= 75 THEN play (n = 2, 100% right)",
        "IF outlook is sunny AND humidity > 75 THEN stay (n = 3, 100% right)",
    ]
    assert DecisionTreeClassifier(max_depth=1).fit(WEATHER, PLAYS).rules() == [
        "IF outlook is not overcast THEN play (n = 10, 50% right)",
        "IF outlook is overcast THEN play (n = 4, 100% right)",
    ]


def test_rules_merge_conditions_and_name_missing_values():
    frame = pd.DataFrame({"age": [1, 2, 5, 6, 9, 10, None, None]})
    assert sorted(DecisionTreeClassifier().fit(frame, list("aabbaacc")).rules()) == [
        "IF age <= 3.5 THEN a (n = 2, 100% right)",
        "IF age > 3.5 and <= 7.5 THEN b (n = 2, 100% right)",
        "IF age > 7.5 THEN a (n = 2, 100% right)",
        "IF age is missing THEN c (n = 2, 100% right)",
    ]
    sizes = pd.DataFrame({"size": pd.Categorical(["S", "M", "L", "XL", None], ["S", "M", "L", "XL"], True)})
    assert DecisionTreeClassifier().fit(sizes, list("aabbb")).rules() == [
        "IF size in {L, XL} or missing THEN b (n = 3, 100% right)",
        "IF size in {S, M} THEN a (n = 2, 100% right)",
    ]
    assert MISSING_LEVEL in ID3Classifier().fit(sizes, list("aabbb")).trees_.words


def test_unseen_and_missing_categories():
    new = WEATHER.iloc[[0, 0]].assign(outlook=["snow", None])
    assert_allclose(ID3Classifier().fit(WEATHER, PLAYS).predict_proba(new), [[9 / 14, 5 / 14]] * 2)
    # A humid, calm day: play if overcast (4 of 14) or rain (5), stay if sunny (5).
    assert_allclose(
        C45Classifier().fit(WEATHER, PLAYS).predict_proba(new.assign(windy="yes"))[:, 0], [9 / 14, 4 / 14]
    )
    assert_allclose(DecisionTreeClassifier(max_depth=1).fit(WEATHER, PLAYS).predict_proba(new), 0.5)


def test_a_column_of_names_is_left_out():
    frame = pd.DataFrame({"name": [f"n{at}" for at in range(60)], "age": np.arange(60)})
    with pytest.warns(GpudmWarning, match="'name' is left out"):
        model = ID3Classifier().fit(frame, frame["age"] > 20)
    assert_array_equal(model.feature_importances_, [0, 1])


def test_bad_input():
    table, labels, _ = mixed(0, 50, 2, gaps=0)
    with pytest.raises(InputError, match="'x2' holds 3"):
        ID3Classifier().with_columns(COLUMNS).fit(table + 1, labels)
    with pytest.raises(InputError, match="max_features is 9"):
        RandomForestClassifier(max_features=9).fit(table, labels)
    with pytest.raises(InputError, match="oob_score is set"):
        RandomForestClassifier(bootstrap=False, oob_score=True).fit(table, labels)
    model = DecisionTreeClassifier().fit(table, labels)
    table[7, 1] = -np.inf
    with pytest.raises(InputError, match="inf at row 7, column 1"):
        model.predict(table)


def test_a_forest_has_the_same_bits_on_any_threads():
    table, labels, weights = mixed(0, 2500, 3)
    results = []
    for threads in 1, 3:
        with use_threads(threads):
            model = RandomForestClassifier(n_estimators=40, random_state=1).with_columns(COLUMNS)
            results.append((model.fit(table, labels, weights).trees_, model.predict_proba(table)))
    np.testing.assert_equal(*results)
    new = mixed(1, 2500, 3)[0]
    shares = model.predict_proba(new)
    assert_allclose(shares, np.mean([summed_values(model.trees_.only(at), new) for at in range(40)], axis=0))
    assert_array_equal(model.predict(new), shares.argmax(axis=1))


@pytest.mark.parametrize("class_weight", [None, {0: 3, 1: 1, 2: 1}])
def test_a_forest_is_as_accurate_as_scikit_learns(class_weight):
    (table, labels, _), (new, truth, _) = numeric(0, 1000), numeric(1, 4000)
    ours, theirs = (
        kind(n_estimators=60, oob_score=True, class_weight=class_weight, random_state=0).fit(table, labels)
        for kind in (RandomForestClassifier, ensemble.RandomForestClassifier)
    )
    assert ours.score(new, truth) == pytest.approx(theirs.score(new, truth), abs=0.015)
    assert ours.oob_score_ == pytest.approx(theirs.oob_score_, abs=0.03)
    assert_allclose(ours.predict_proba(new).mean(axis=0), theirs.predict_proba(new).mean(axis=0), atol=0.015)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=0.02)


def test_the_format_holds_regression_trees():
    def stump(column, cut, output, values):
        fields = {"kind": [THRESHOLD, LEAF, LEAF], "column": [column] * 3, "operand": [cut] * 3}
        fields |= {"child": [1] * 3, "branches": [2] * 3, "missing": [1] * 3, "weight": [2, 1, 1]}
        return single_tree(
            [0, 0], 2, **fields, value_start=[0, 0, 1, 2], value_output=[output] * 2, value=values, words=[]
        )

    trees = joined([stump(0, 0.5, 0, [-3, 4]), stump(1, 2, 0, [10, 20]), stump(1, 0, 1, [0.5, -0.5])])
    assert_array_equal(
        summed_values(trees, np.array([[0, 2], [np.nan, 3], [1, -1]])), [[7, -0.5], [24, -0.5], [14, 0.5]]
    )


@pytest.mark.parametrize("settings", [{}, {"criterion": "entropy", "max_depth": 4}, {"ccp_alpha": 0.005}])
@pytest.mark.parametrize("n_leaves", [2, 7, 20])
def test_a_limit_on_leaves_as_in_scikit_learn(settings, n_leaves):
    table, labels = numeric(0)[:2]
    ours = DecisionTreeClassifier(max_leaf_nodes=n_leaves, **settings).fit(table, labels)
    theirs = tree.DecisionTreeClassifier(max_leaf_nodes=n_leaves, **settings).fit(table, labels)
    assert_allclose(ours.predict_proba(table), theirs.predict_proba(table))


def test_a_forests_trees_keep_to_the_limit_on_leaves():
    table, labels, _ = mixed(0, 300, 3)
    forest = RandomForestClassifier(n_estimators=4, max_leaf_nodes=6, random_state=0).with_columns(COLUMNS)
    assert np.sum(forest.fit(table, labels).trees_.kind == LEAF) == 24 and forest.score(table, labels) > 0.55
