import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp

from gpudm.backend import to_host
from gpudm.backend.threads import use_threads
from gpudm.kernels.column_bounds import ColumnBounds
from gpudm.kernels.dispatch import use_body
from gpudm.kernels.e_step import EStep, Gaussians
from gpudm.kernels.precision import TOLERANCE, current_precision, use_precision
from tests.support.engines import ON_CUDA
from tests.support.tables import make_table

pytestmark = pytest.mark.small_bodies


def mixture_near(table, form, k, width=1.0):
    """Components at some of the rows, about as wide as the gaps between neighbouring rows."""
    rng, (n, d) = np.random.default_rng(1), table.shape
    wide = table[:300].astype(np.float64)
    gaps = np.sort(np.abs(wide[:, None] - wide[:20]).max(axis=2), axis=0)[len(wide) // 8]
    scale = width * (np.median(gaps) or 1.0) / 2
    means = table[rng.choice(n, k, replace=False)] + 0.3 * scale * rng.normal(size=(k, d))
    whiteners = rng.uniform(0.9, 1.1, (k, 1 if form == "spherical" else d))
    if form == "full":
        whiteners = whiteners[:, None] * np.eye(d) + np.tril(rng.normal(size=(k, d, d)), -1) / (2 * d)
    return Gaussians(rng.dirichlet(np.full(k, 5)), means, whiteners / scale, 2.0)


def by_definition(table, gaussians):
    """(n, k) joints, and the error that the contract allows in each."""
    weights, means, whiteners, _ = gaussians
    d = table.shape[1]
    matrices = whiteners if whiteners.ndim == 3 else whiteners[:, None] * np.eye(d)
    squares = np.stack([(((table - m) @ w.T) ** 2).sum(1) for m, w in zip(means, matrices, strict=True)], 1)
    joints = np.log(weights) + np.linalg.slogdet(matrices)[1] - d / 2 * np.log(2 * np.pi) - squares / 2
    return joints, TOLERANCE[current_precision()] * (squares / 2 + d)


def check(engine, table, gaussians, passes=2):
    given = engine.put(table)
    step = EStep(
        Gaussians(*map(engine.put, gaussians[:3]), gaussians.inflation), ColumnBounds.of(given), given.dtype
    )
    joints, allowed = by_definition(table, gaussians)
    densities = logsumexp(joints, axis=1)
    shares = np.exp(joints - joints.max(axis=1, keepdims=True))
    shares /= shares.sum(axis=1, keepdims=True)
    differences = table[:, None] - to_host(step.anchors)
    weighted = differences * shares[:, :, None]
    form = gaussians.whiteners.shape[1:]
    seconds = np.einsum(
        "nki,nkj->kij" if len(form) == 2 else "nki,nki->ki", weighted, differences, optimize=True
    )
    seconds = seconds.mean(axis=1, keepdims=True) if form == (1,) else seconds
    slack = (shares * allowed).sum(axis=1)
    tolerance = 3 * TOLERANCE[current_precision()] * np.sqrt(table.shape[1])
    memo = {}
    for _ in range(passes):  # later ones skip what the labels of the first let them
        total, moments = step.statistics(given, memo)
        assert abs(float(total) - densities.sum()) <= slack.sum()
        for ours, expected in zip(moments, (shares.sum(0), weighted.sum(0), seconds), strict=True):
            assert_allclose(to_host(ours), expected, rtol=tolerance, atol=tolerance * np.abs(expected).max())
    ours, labels = map(to_host, step.scores(given, memo))
    assert (np.abs(ours - densities) <= slack).all()
    assert labels.dtype == np.int32
    assert (joints[np.arange(len(table)), labels] >= joints.max(axis=1) - 2 * slack).all()
    return step, shares


def by_dtype(table):
    return use_precision("float64" if table.dtype == np.float64 else "auto")


def rows_for(engine):
    return 150 if engine.interpreted else 5003 if ON_CUDA else 1100


@pytest.mark.parametrize(
    ("form", "k", "d"),
    [
        *[("full", 1, 1), ("full", 3, 3), ("full", 5, 18), ("full", 2, 64), ("full", 2, 70)],
        *[("diag", 2, 1), ("diag", 5, 7), ("diag", 17, 30), ("diag", 17, 100), ("diag", 3, 130)],
        *[("spherical", 3, 2), ("spherical", 70, 128)],
    ],
)
@pytest.mark.parametrize("kind", ["plain32", "plain64"])
def test_every_shape(kernel_engine, kind, form, k, d):
    if kernel_engine.interpreted and kind == "plain64" and k > 5:
        pytest.skip("slow in the interpreter, and the hard tables cover the float64 screen")
    table = make_table(kind, rows_for(kernel_engine), d)
    with by_dtype(table):
        check(kernel_engine, table, mixture_near(table, form, k), passes=1)


HARD = ["offset", "far_groups32", "far_groups64", "epoch_seconds", "ties", "heavy_tails"]
EXTREME = ["tiny32", "huge32", "tiny64", "huge64", "constant"]


@pytest.mark.parametrize(("form", "k"), [("full", 4), ("diag", 16), ("spherical", 16)])
@pytest.mark.parametrize("kind", HARD + EXTREME)
def test_hard_tables(kernel_engine, kind, form, k):
    table = make_table(kind, 64 if kernel_engine.interpreted else rows_for(kernel_engine), 6)
    with by_dtype(table):
        check(
            kernel_engine, table, mixture_near(table, form, k), passes=1 if kernel_engine.interpreted else 2
        )


@pytest.mark.parametrize(("form", "k"), [("full", 4), ("diag", 4), ("spherical", 16)])
@pytest.mark.parametrize(
    ("offset", "gap", "unit", "in_float32"),
    [(1.7e9, 0, 1e-3, True), (1e3, 15, 1e-6, True), (0, 3e3, 1, False), (0, 0, 1e-90, False)],
)
def test_float64_rows_are_rounded_where_the_bound_allows(
    kernel_engine, form, k, offset, gap, unit, in_float32
):
    table = make_table("plain64", 64 if kernel_engine.interpreted else rows_for(kernel_engine), 6)
    table[::3] += gap
    table = offset + unit * table
    step, _ = check(kernel_engine, table, mixture_near(table, form, k), passes=1)
    assert step.settings.in_float32 == in_float32


@pytest.mark.parametrize("form", ["diag", "spherical"])
def test_a_collapsed_component_among_wide_ones(kernel_engine, form):
    table = make_table("plain32", rows_for(kernel_engine), 20)
    gaussians = mixture_near(table, form, 18, width=2)
    table[:3] = gaussians.means[4] = table[9]
    gaussians.whiteners[4] = 1000
    check(kernel_engine, table, gaussians)


def test_narrow_components_are_screened_on_later_passes_too(kernel_engine):
    rng = np.random.default_rng(0)
    means = 30 * rng.normal(size=(200, 8))
    labels = rng.integers(4 if kernel_engine.interpreted else 200, size=rows_for(kernel_engine))
    table = (means[labels] + rng.normal(size=(len(labels), 8))).astype(np.float32)
    check(kernel_engine, table, Gaussians(np.full(200, 1 / 200), means, np.ones((200, 1)), 1.0))


@pytest.mark.parametrize("form", ["full", "diag"])
@use_precision("float64")
def test_posteriors(engine, form):
    table = make_table("far_groups64", 700, 5)
    step, shares = check(engine, table, mixture_near(table, form, 7))
    assert_allclose(to_host(step.posteriors(engine.put(table))), shares, atol=1e-9)


def test_threads_and_guesses_change_no_score_and_threads_no_moment():
    table = make_table("far_groups32", 20_000, 9)
    step, memo = EStep(mixture_near(table, "full", 12), ColumnBounds.of(table), table.dtype), {}
    with use_body("cpu"):
        assert_array_equal(step.scores(table, memo)[0], step.scores(table, memo)[0])
        with use_threads(1):
            alone = step.statistics(table, memo)[1]
        with use_threads(3):
            assert_array_equal(step.statistics(table, memo)[1].seconds, alone.seconds)
