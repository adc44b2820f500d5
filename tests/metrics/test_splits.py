import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import StratifiedKFold, TimeSeriesSplit, cross_val_score

from gpudm.errors import GpudmWarning, InputError
from gpudm.metrics import bootstrap, cross_validation, holdout, leave_one_out
from gpudm.metrics.splits import PROTOCOLS, _seeds, protocol_parameters

TRUTH = np.repeat(["a", "b", "c"], [60, 20, 20])
GROUP = np.random.default_rng(0).integers(25, size=100)
every_protocol = pytest.mark.parametrize("protocol", PROTOCOLS.values(), ids=list(PROTOCOLS))


def as_lists(splits):
    return [(train.tolist(), test.tolist()) for train, test in splits]


@every_protocol
@pytest.mark.parametrize("group", [None, GROUP], ids=["rows", "groups"])
def test_the_sides_cover_everything_and_share_nothing(protocol, group):
    unit = np.arange(100) if group is None else group
    for train, test in protocol(TRUTH, group=group, random_state=1):
        assert len(test)
        assert set(unit[train]).isdisjoint(unit[test])
        assert {*train, *test} == set(range(100))


@every_protocol
def test_every_pass_and_the_same_seed_give_the_same_splits(protocol):
    unseeded = protocol(TRUTH)
    assert as_lists(unseeded) == as_lists(unseeded)
    assert as_lists(protocol(TRUTH, random_state=2**40)) == as_lists(protocol(TRUTH, random_state=2**40))
    assert unseeded.pooled == (protocol is leave_one_out)


def test_strata_keep_the_class_shares():
    for splits, counts in [
        (cross_validation(TRUTH), [12, 4, 4]),
        (holdout(TRUTH, n_repeats=3), [15, 5, 5]),
    ]:
        for _, test in splits:
            assert np.unique_counts(TRUTH[test]).counts.tolist() == counts


@pytest.mark.filterwarnings("ignore:The (class|least populated class)")
@pytest.mark.parametrize("n_splits", [2, 3, 7, 256, 300])
def test_stratified_folds_are_scikit_learns(n_splits):
    for seed, n_classes in enumerate([1, 2, 5, 300]):
        rng = np.random.default_rng(seed)
        truth = rng.permutation(np.r_[rng.integers(n_classes, size=900), np.zeros(300, int), 999])
        theirs = StratifiedKFold(n_splits, shuffle=True, random_state=_seeds(seed, 1)[0])
        ours = cross_validation(truth, n_splits=n_splits, random_state=seed)
        assert as_lists(ours) == as_lists(theirs.split(truth, truth))


def test_folds_are_shuffled_and_test_each_row_once():
    tests = [test for _, test in cross_validation(TRUTH, stratify=False, random_state=0)]
    assert sorted(np.concat(tests)) == list(range(100))
    assert all(len(set(TRUTH[test])) > 1 for test in tests)


def test_the_share_is_a_decimal_fraction():
    assert len(holdout(TRUTH, test_size=0.07)[0][1]) == 7


def test_a_bootstrap_draws_n_rows_and_leaves_out_about_a_third():
    splits = list(bootstrap(TRUTH, random_state=0))
    assert {len(train) for train, _ in splits} == {100}
    assert np.mean([len(test) for _, test in splits]) == pytest.approx(100 * 0.99**100, abs=1)


def test_by_time_as_scikit_learn_on_rows_in_any_order():
    time = np.random.default_rng(0).permutation(100)
    ours = cross_validation(TRUTH, time=np.datetime64("2024-01-01") + time)
    for found, expected in zip(ours, TimeSeriesSplit().split(time), strict=True):
        for side, moments in zip(found, expected, strict=True):
            assert_array_equal(np.sort(time[side]), moments)


@pytest.mark.parametrize("protocol", [holdout, cross_validation])
def test_no_moment_lies_on_both_sides(protocol):
    for train, test in protocol(TRUTH, time=GROUP):
        assert GROUP[train].max() < GROUP[test].min()


def test_scikit_learn_takes_them_as_cv():
    scores = cross_val_score(DummyClassifier(), np.zeros((100, 1)), TRUTH, cv=cross_validation(TRUTH))
    assert scores.tolist() == [0.6] * 5


def test_a_class_too_small_for_the_folds_is_named():
    with pytest.warns(GpudmWarning, match="'rare' has only 2"):
        cross_validation(["common"] * 20 + ["rare"] * 2)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: holdout(["a"] * 9 + ["b"]), "'b' has only 1"),
        (lambda: holdout(TRUTH, test_size=0.01), "1 row.s. for 3 classes"),
        (lambda: holdout(TRUTH, test_size=0.999), "none of the 100 rows"),
        (lambda: holdout(TRUTH, test_size=20), "test_size is 20"),
        (lambda: holdout(TRUTH, time=GROUP, n_repeats=2), "one split"),
        (lambda: cross_validation(TRUTH, group=GROUP % 3), "3 groups are too few"),
        (lambda: cross_validation(np.arange(100)), "No class has 5 rows"),
        (lambda: cross_validation(TRUTH, time=GROUP % 3), "3 distinct times"),
        (lambda: cross_validation(TRUTH, time=GROUP.astype(str)), "holds text"),
        (lambda: cross_validation(TRUTH, time=GROUP, group=GROUP), "not both"),
        (lambda: bootstrap(TRUTH, time=GROUP), "future"),
        (lambda: bootstrap(TRUTH, group=GROUP * 0), "two or more groups"),
        (lambda: leave_one_out(TRUTH, group=GROUP[:5]), "5 values for 100 rows"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(InputError, match=words):
        call()


def test_a_config_sets_only_a_protocols_own_settings():
    defaults = {name: parameter.default for name, parameter in protocol_parameters("holdout").items()}
    assert defaults == {"test_size": 0.25, "n_repeats": 1, "stratify": True}
