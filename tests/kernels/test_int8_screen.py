"""The 8-bit screen's bounds, and the searches that rest on them, against float64 brute force."""

import math
import re

import llvmlite.binding as llvm
import numpy as np
import pytest
from llvmlite import ir
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from gpudm.backend.threads import use_threads
from gpudm.kernels._numba import int8_dot, int8_screen
from gpudm.kernels._numba.panels import read_only
from gpudm.kernels.column_bounds import ColumnBounds
from gpudm.kernels.k_nearest import coded, cpu, scan
from gpudm.kernels.nearest_centre import MAY_COPY
from gpudm.kernels.nearest_centre import cpu as centres_cpu
from gpudm.kernels.nearest_centre.coded import nearest_by_codes
from gpudm.kernels.radius_search import cpu as radius_cpu
from gpudm.kernels.seed_distances import CHUNK
from gpudm.kernels.seed_distances import cpu as seeding_cpu
from tests.support import oracles
from tests.support.tables import KINDS, make_table

needs_instructions = pytest.mark.skipif(int8_dot.INSTRUCTIONS is None, reason="no 8-bit dot products here")
HARD_KINDS = [*KINDS, "huge_column", "huge_row", "full_codes"]


def hard_table(kind, n, d, seed=0):
    table = make_table(kind if kind in KINDS else "plain32", n, d, seed)
    if kind == "huge_column":
        table[:, d // 2] *= 1e6
    if kind == "huge_row":
        table[n // 2] *= 1e6
    if kind == "full_codes":  # every product as large as it can be, and all of one sign
        table[:] = np.sign(table[:, :1]) * (np.arange(n) % 3)[:, None]
    return table


def check_bounds(table):
    bounds = ColumnBounds.of(table)
    shift = int8_screen.coding_frame(table, bounds)
    codes = int8_screen.encode(table, shift)
    lower, upper = int8_screen.all_bounds(codes, codes)
    scaled = table.astype(np.float64) * shift[-1]
    squares = cdist(scaled, scaled, "sqeuclidean")
    assert np.all(lower < squares)
    assert np.all(squares < upper)
    return lower, squares, upper


def check_nearest(references, k, queries=None):
    own = np.arange(len(references)) if queries is None else None
    queries = references if queries is None else queries
    found = scan.nearest_by_scan(
        coded.coded_pair(queries, references, ColumnBounds.of(references), {}), own, k
    )
    expected = oracles.nearest(cdist(queries, references), k, own)
    assert_allclose(found[0], expected[0], rtol=1e-12, atol=0)
    assert_array_equal(found[1], expected[1])
    return found


@needs_instructions
@pytest.mark.parametrize("kind", HARD_KINDS)
@pytest.mark.parametrize("d", [17, 100, 1030])
def test_bounds_hold(kind, d):
    check_bounds(hard_table(kind, 70, d))


@needs_instructions
def test_bounds_hold_where_rounding_errors_line_up():
    """Cauchy-Schwarz is tight here: each row's error is parallel to the other rows."""
    levels = int8_dot.INSTRUCTIONS.levels
    rows = np.repeat(levels - 1 + np.array([[0.499], [-0.499]]), 512, axis=1)
    rows[:, 0] = levels
    lower, squares, upper = check_bounds(np.vstack([np.zeros((5, 512)), rows, -rows]))
    assert np.min(((squares - lower) / (upper - lower))[5:, 5:]) < 0.01


@needs_instructions
def test_bounds_are_within_a_few_percent_on_plain_rows():
    lower, squares, upper = check_bounds(make_table("plain32", 300, 384))
    assert np.max(upper - lower) < 0.1 * np.mean(squares)


@needs_instructions
@pytest.mark.parametrize("kind", HARD_KINDS)
def test_nearest_on_hard_tables(kind):
    check_nearest(hard_table(kind, 1100, 40), 6)


@needs_instructions
@pytest.mark.parametrize("seed", range(10))
def test_nearest_on_random_shapes(seed):
    rng = np.random.default_rng(seed)
    n, d, k = int(rng.integers(300, 1500)), int(rng.integers(17, 300)), int(2 ** rng.uniform(0, 8))
    table = hard_table(rng.choice(HARD_KINDS), n, d, seed)
    check_nearest(table, k)
    check_nearest(table[40:], k, queries=table[: rng.integers(1, 300)])


@needs_instructions
@pytest.mark.parametrize("stretch", [1e-9, 1, 1e3])
def test_nearest_of_new_rows_in_another_precision(stretch):
    check_nearest(make_table("plain32", 700, 33), 6, queries=make_table("plain64", 77, 33, seed=1) * stretch)


@needs_instructions
def test_threads_and_the_length_of_lists_change_no_bit(monkeypatch):
    table = make_table("equal_rows", 3300, 24)
    with use_threads(1):
        expected = check_nearest(table, 20)
    monkeypatch.setattr(scan, "budget", lambda _: 0)
    monkeypatch.setattr(int8_screen, "_TASK_PRODUCTS", 1)
    with use_threads(5):
        assert_array_equal(check_nearest(table, 20), expected)


@pytest.mark.parametrize(("n_bytes", "length"), [(1 << 32, 768), (64 * 20_000 * 100, 100)])
def test_lists_grow_with_k_as_far_as_the_budget_allows(n_bytes, length, monkeypatch):
    monkeypatch.setattr(scan, "budget", lambda _: n_bytes)
    assert scan._list_length(20_000, 384, 256) == length


@needs_instructions
@pytest.mark.parametrize(
    ("kind", "uses_tree"),
    [
        ("plain32", False),
        ("huge_row", False),
        ("far_groups32", True),
        ("huge_column", True),
        ("one_huge_value", False),
    ],
)
def test_the_tree_is_kept_where_it_skips_more_or_sees_better(kind, uses_tree):
    table, memo = hard_table(kind, 4000, 64), {}
    distances, _ = cpu.k_nearest(table[:50], table, None, 5, 2, ColumnBounds.of(table), memo)
    assert ("tree" in memo) == uses_tree
    assert_allclose(distances, np.sort(cdist(table[:50], table))[:, :5], rtol=1e-12, atol=0)


def radii_between(distances, shares):
    """Each is a distance that occurs, raised past the oracle's own rounding."""
    return [float(r) * (1 + 1e-13) for r in np.quantile(distances, shares, method="lower")]


@needs_instructions
@pytest.mark.parametrize("kind", HARD_KINDS)
def test_radius_searches_on_hard_tables(kind, monkeypatch):
    monkeypatch.setattr(radius_cpu, "scan_pays", lambda *_, **__: True)
    table, rng = hard_table(kind, 1100, 40), np.random.default_rng(0)
    distances, search = cdist(table, table), (2, ColumnBounds.of(table), {})
    radii = [0.0, *radii_between(distances, [0.002, 0.3]), math.inf]
    within = distances[:, :, None] <= radii
    for weights in (None, rng.integers(5, size=(1100, 1)) * 1.0, rng.integers(5, size=(1100, 4)) * 1.0):
        expected = np.sum(within if weights is None else within * weights, axis=1)
        assert_array_equal(radius_cpu.counts(table, table, radii, weights, math.inf, *search), expected)
        found = radius_cpu.counts(table[5:300], table, radii, weights, 7.0, *search)
        assert_array_equal(np.minimum(found, 7), np.minimum(expected[5:300], 7))

    members = rng.random(1100) < 0.97
    for radius in radii[1:3]:
        reachable = (distances <= radius) & members
        labels = connected_components(reachable & members[:, None])[1]
        lowest = np.unique(labels, return_index=True)[1][labels]
        assert_array_equal(radius_cpu.components(table, table, radius, members, *search), lowest)
        nearest = np.where(reachable.any(axis=1), np.where(reachable, distances, np.inf).argmin(axis=1), -1)
        assert_array_equal(radius_cpu.nearest_member(table, table, radius, members, *search), nearest)


@needs_instructions
def test_threads_change_no_bit_of_weighted_counts(monkeypatch):
    monkeypatch.setattr(int8_screen, "_TASK_PRODUCTS", 1)
    table, weights, found = make_table("plain32", 4200, 100), np.random.default_rng(0).random((4200, 1)), []
    for threads in (1, 5):
        with use_threads(threads):
            memo = {}
            found.append(
                radius_cpu.counts(table, table, [11.0], weights, math.inf, 2, ColumnBounds.of(table), memo)
            )
            assert "tree" not in memo
    assert_array_equal(*found)


@needs_instructions
@pytest.mark.parametrize("kind", HARD_KINDS)
@pytest.mark.parametrize("k", [1, 9, 70])
def test_nearest_centres_stay_right_as_they_drift_and_jump(kind, k):
    table, rng = read_only(hard_table(kind, 1100, 50)), np.random.default_rng(0)
    centres, memo = table[np.arange(k) % 60].astype(np.float64), {MAY_COPY: True}  # some are equal
    for step in (0, 1e-7, 1e-3, 0.02, 0.5, 0.02, 0, 0.9):
        towards = table[rng.integers(1100, size=k)] - centres
        centres = read_only(centres + step * towards * (rng.random((k, 1)) < 0.5))
        labels = nearest_by_codes(table, centres, ColumnBounds.of(table), memo)
        squares = cdist(table, centres, "sqeuclidean")
        assert_allclose(squares[np.arange(1100), labels], squares.min(axis=1), rtol=1e-14, atol=0)
        first_equal = np.argmax(np.all(centres[:, None] == centres, axis=2), axis=1)
        assert_array_equal(labels, first_equal[labels])


@needs_instructions
def test_nearest_centres_of_rows_at_every_distance_from_a_boundary():
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(6, 100))
    normal = (centres[0] - centres[1]) / np.linalg.norm(centres[0] - centres[1])
    along = rng.normal(size=(5000, 100)) * 0.2
    across = rng.choice([-1, 1], 5000) * 10 ** rng.uniform(-10, 0, 5000) - along @ normal
    table = read_only(centres[:2].mean(axis=0) + along + across[:, None] * normal)
    labels = nearest_by_codes(
        table, read_only(centres), ColumnBounds.of(table).covering(ColumnBounds.of(centres)), {}
    )
    assert_array_equal(labels, cdist(table, centres).argmin(axis=1))


@needs_instructions
@pytest.mark.parametrize("may_copy", [True, False])
def test_codes_are_kept_only_where_allowed_and_given_up_where_too_coarse(may_copy):
    table, memo = make_table("far_groups32", 600, 400), {MAY_COPY: may_copy}
    for _ in range(2):
        assert "last" not in memo
        labels = centres_cpu.nearest_centre(
            table, table[:320].astype(np.float64), ColumnBounds.of(table), memo
        )
        assert_array_equal(labels, cdist(table, table[:320]).argmin(axis=1))
    assert "last" in memo
    assert ("codes" in memo) == ("leads" in memo) == may_copy


@needs_instructions
@pytest.mark.parametrize("kind", HARD_KINDS)
def test_seeding_steps_on_hard_tables(kind):
    table, memo, weights = hard_table(kind, 700, 200), {MAY_COPY: True}, np.arange(2.0 * CHUNK)
    closest = np.where(np.arange(2 * CHUNK) < 700, np.inf, 0)
    for start, count in ((0, 1), (10, 7), (330, 35), (3, 4)):
        candidates = table[start : start + count].astype(np.float64)
        lowered, sums = seeding_cpu.seed_distances(
            table, candidates, closest, weights, ColumnBounds.of(table), memo
        )
        expected = np.minimum(np.pad(cdist(candidates, table, "sqeuclidean"), [(0, 0), (0, 324)]), closest)
        assert_allclose(lowered, expected, rtol=1e-12, atol=0)
        assert_allclose(sums, np.sum((expected * weights).reshape(count, 2, CHUNK), axis=2), rtol=1e-12)
        closest = lowered[-1]
    assert "codes" in memo


@pytest.mark.parametrize(
    ("triple", "features", "lanes", "instruction"),
    [
        ("aarch64-linux-gnu", "+neon,+dotprod", 16, r"sdot\s+v"),
        ("x86_64-linux-gnu", "+avx2", 16, r"vpmaddubsw\s.*ymm"),
        ("x86_64-linux-gnu", "+avx2,+avxvnni", 16, r"\{vex\}\s+vpdpbusd\s.*ymm"),
        ("x86_64-linux-gnu", "+avx2,+avx512bw", 32, r"vpmaddubsw\s.*zmm"),
        ("x86_64-linux-gnu", "+avx2,+avx512bw,+avx512vnni", 32, r"vpdpbusd\s.*zmm"),
    ],
)
def test_the_tile_compiles_for_each_processor(triple, features, lanes, instruction):
    instructions, rows = int8_dot.instructions_for(features.split(",")), lanes // 4
    word, vector = ir.IntType(32), ir.VectorType(ir.FloatType(), lanes)
    kinds = [vector.as_pointer(), ir.IntType(64), word, *[word.as_pointer()] * (1 + rows)]
    function = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), kinds), "tile")
    builder, (out, steps, start, panel, *pointers) = (
        ir.IRBuilder(function.append_basic_block()),
        function.args,
    )
    for at, sums in enumerate(
        int8_dot.emit_tile(builder, instructions, lanes, panel, pointers, [start] * rows, steps)
    ):
        builder.store(sums, builder.gep(out, [word(at)]))
    builder.ret_void()

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    module = llvm.parse_assembly(str(function.module))
    module.triple = triple
    module.verify()
    assembly = llvm.Target.from_triple(triple).create_target_machine(features=features).emit_assembly(module)
    registers = 4 * lanes // instructions.register_bytes
    assert len(re.findall(instruction, assembly)) == rows * registers * int8_dot.STEP_WORDS


def test_a_processor_without_dot_products_keeps_float32():
    assert int8_dot.instructions_for(["+sse4.2", "+avx", "-avx2", "+neon"]) is None
