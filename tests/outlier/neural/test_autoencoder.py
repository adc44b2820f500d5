import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, rel_entr
from sklearn.metrics import roc_auc_score

from gpudm.backend import to_host
from gpudm.backend.memory import memory_limit
from gpudm.core import ArrayRows
from gpudm.errors import GpudmWarning, InputError
from gpudm.outlier.neural.autoencoder import Autoencoder
from tests.support.reference import read_outliers
from tests.support.tables import KINDS, make_table

brief = pytest.mark.filterwarnings("ignore:The network has learnt nothing")


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


def near_a_plane(n, strays):
    """The first rows leave the plane, but are no further from the mean than the others."""
    rng = np.random.default_rng(0)
    table = rng.normal(size=(n, 2)) @ rng.normal(size=(2, 10)) + 0.05 * rng.normal(size=(n, 10))
    table[:strays] = table.std(axis=0) * rng.choice([-0.9, 0.9], size=(strays, 10))
    return table


def outputs_of(model, values):
    rest, widths = model.network_.parameters.astype(np.float64), model.network_.widths
    for depth, width in enumerate(widths[1:]):
        values = np.maximum(values, 0) if depth else values
        weights, bias, rest = np.split(rest, np.cumsum([values.shape[1] * width, width]))
        values = values @ weights.reshape(-1, width) + bias
    return values


@brief
def test_errors_are_squared_differences_of_standardised_columns(engine):
    table = normal(100, 4) * [1, 10, 100, 0.01] + 5
    model = Autoencoder([8, 3], epoch_num=2, random_state=0).fit(engine.put(table))
    assert model.network_.widths == (4, 8, 3, 8, 4)
    scaled = (table - table.mean(axis=0)) / table.std(axis=0)
    expected = (outputs_of(model, scaled) - scaled) ** 2
    assert_allclose(to_host(model.column_errors(engine.put(table))), expected, rtol=1e-8)
    assert_allclose(to_host(model.decision_scores_), expected.sum(axis=1), rtol=1e-10)


@brief
def test_bce_is_cross_entropy_beyond_that_of_a_perfect_copy(engine):
    table = np.column_stack([normal(100, 3) > 0, 50 * normal(100)])
    model = Autoencoder(loss="bce", epoch_num=2, random_state=0).fit(engine.put(table))
    scaled = (table - table.min(axis=0)) / np.ptp(table, axis=0)
    copy, errors = expit(outputs_of(model, scaled)), to_host(model.column_errors(engine.put(table)))
    assert_allclose(errors[:, :3], -np.log(np.where(scaled, copy, 1 - copy))[:, :3], rtol=1e-10)
    assert_allclose(errors, rel_entr(scaled, copy) + rel_entr(1 - scaled, 1 - copy), atol=1e-12)


@pytest.mark.filterwarnings("error::gpudm.errors.GpudmWarning")
@pytest.mark.parametrize("loss", ["mse", "bce"])
@pytest.mark.parametrize("n", [20, 33, 300, 6000])
def test_the_defaults_flag_rows_that_break_the_pattern(n, loss):
    strays = 1 + n // 100
    assert Autoencoder(loss=loss, random_state=0).fit(near_a_plane(n, strays)).labels_[:strays].all()


@pytest.mark.parametrize("loss", ["mse", "bce"])
@pytest.mark.parametrize("n", [20, 50])
def test_a_gross_outlier_among_few_rows_is_not_learnt(n, loss):
    for seed in range(5):
        table = np.random.default_rng(seed).normal(size=(n, 5))
        table[0] = 6
        assert Autoencoder(loss=loss, random_state=seed).fit(table).decision_scores_.argmax() == 0


@pytest.mark.parametrize("loss", ["mse", "bce"])
def test_further_new_values_score_higher_and_name_their_column(loss):
    table = near_a_plane(200, 0)
    model = Autoencoder(loss=loss, random_state=0).fit(table)
    for sign in (1, -1):
        new = np.tile(table[0], (4, 1))
        new[:, 3] = sign * np.array([50, 1e4, 1e30, 1e300])
        scores = [model.decision_function(row[None])[0] for row in new]
        assert np.isfinite(scores).all()
        assert np.all(np.diff([model.decision_scores_.max(), *scores]) > 0)
        assert_array_equal(model.column_errors(new[:3]).argmax(axis=1), 3)


@pytest.mark.parametrize("loss", ["mse", "bce"])
def test_a_nudge_to_a_constant_column_does_not_outrank_a_far_row(loss):
    table = normal(200, 5)
    table[:, 4] = 3
    model = Autoencoder(loss=loss, epoch_num=10, random_state=0).fit(table)
    plain, nudged, far = model.decision_function([[0, 0, 0, 0, 3], [0, 0, 0, 0, 3.001], [50, 0, 0, 0, 3]])
    assert nudged == pytest.approx(plain, abs=0.01)
    assert far > model.decision_scores_.max() > nudged


@brief
@pytest.mark.parametrize(("n", "size", "used"), [(1, 32, 1), (20, 32, 20), (33, 32, 17), (20, 1, 1)])
def test_any_batch_size_trains(engine, n, size, used):
    model = Autoencoder(batch_size=size, epoch_num=4, random_state=0).fit(engine.put(normal(n, 5)))
    assert model.batch_size_ == used
    assert len(model.loss_curve_) == 4
    assert np.isfinite(to_host(model.decision_scores_)).all()


@pytest.mark.parametrize("loss", ["mse", "bce"])
@pytest.mark.parametrize(("n", "epochs", "lr"), [(200, 3, 1e6), (20, 1, 1e6), (200, 1, 1e300)])
def test_divergence_is_an_error_even_in_the_last_step(engine, loss, n, epochs, lr):
    model = Autoencoder(loss=loss, lr=lr, epoch_num=epochs, random_state=0)
    with pytest.raises(InputError, match=r"diverged.*Lower lr from 1e\+"):
        model.fit(engine.put(normal(n, 5)))
    assert not hasattr(model, "decision_scores_")


def test_a_network_that_learnt_nothing_says_so():
    with pytest.warns(GpudmWarning, match="learnt nothing.*epoch_num.*lr from 1e-12"):
        Autoencoder(lr=1e-12, epoch_num=2, random_state=0).fit(normal(200, 5))


@brief
@pytest.mark.parametrize("loss", ["mse", "bce"])
@pytest.mark.parametrize("kind", KINDS)
def test_scores_are_finite_on_awkward_tables(kind, loss):
    model = Autoencoder(loss=loss, epoch_num=3, random_state=0).fit(make_table(kind, 100, 3))
    assert np.isfinite(model.decision_scores_).all()


@pytest.mark.parametrize(("factor", "shift"), [(1e-200, 0), (1e200, 0), (1, 1.7e9)])
def test_units_and_offsets_change_nothing(factor, shift):
    table = np.round(near_a_plane(100, 2) * 1024) / 1024
    plain, moved = (
        Autoencoder(epoch_num=10, random_state=0).fit(rows).decision_scores_
        for rows in (table, table * factor + shift)
    )
    assert_allclose(moved, plain, rtol=1e-3)


def test_rows_in_blocks_give_the_same_scores():
    table = near_a_plane(100, 2)
    whole, blocks = (
        Autoencoder(epoch_num=10, random_state=0).fit(rows).decision_scores_
        for rows in (table, ArrayRows(table, block_rows=17))
    )
    assert_allclose(blocks, whole, rtol=1e-5)


def test_what_cannot_be_trained_is_refused():
    with pytest.raises(InputError, match="hidden_neuron_list is empty"):
        Autoencoder([]).fit(normal(20, 2))
    with memory_limit(10**9), pytest.raises(InputError, match="narrower layers"):
        Autoencoder([10**6, 10**6]).fit(normal(20, 2))


def test_shuttle_is_ranked_as_well_as_by_pyod(reference_data):
    table, is_outlier = read_outliers(reference_data / "outliers/shuttle.npz")
    scores = Autoencoder(random_state=0).fit(table).decision_scores_
    assert roc_auc_score(is_outlier, scores) == pytest.approx(0.994, abs=0.01)  # PyOD 3.6.10's defaults
