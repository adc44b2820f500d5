"""Seeded tables on which distance code goes wrong."""

import numpy as np


def _far_groups(rng, n, d, gap, noise):
    return rng.normal(size=(n, d)) * noise + (rng.normal(size=(3, d)) * gap)[rng.integers(3, size=n)]


def _epoch_seconds(rng, n, d):
    table = rng.normal(size=(n, d))
    table[:, 0] = 1.7e9 + rng.uniform(0, 600, n)
    return table


def _one_huge_value(rng, n, d):
    table = rng.normal(size=(n, d))
    table[1, 0] = 1e20
    return table


# name: (dtype, maker)
KINDS = {
    "plain32": (np.float32, lambda rng, n, d: rng.normal(size=(n, d))),
    "plain64": (np.float64, lambda rng, n, d: rng.normal(size=(n, d))),
    "offset": (np.float32, lambda rng, n, d: rng.normal(size=(n, d)) + 1000),
    "far_groups32": (np.float32, lambda rng, n, d: _far_groups(rng, n, d, 100, 0.01)),
    "far_groups64": (np.float64, lambda rng, n, d: _far_groups(rng, n, d, 1e9, 0.01)),
    "epoch_seconds": (np.float64, _epoch_seconds),
    "ties": (np.float32, lambda rng, n, d: rng.integers(3, size=(n, d))),
    "equal_rows": (
        np.float64,
        lambda rng, n, d: rng.normal(size=(n // 8 + 1, d))[rng.integers(n // 8 + 1, size=n)],
    ),
    "heavy_tails": (np.float32, lambda rng, n, d: rng.standard_cauchy((n, d))),
    "one_huge_value": (np.float32, _one_huge_value),
    "tiny32": (np.float32, lambda rng, n, d: rng.normal(size=(n, d)) * 1e-30),
    "huge32": (np.float32, lambda rng, n, d: rng.normal(size=(n, d)) * 1e30),
    "tiny64": (np.float64, lambda rng, n, d: rng.normal(size=(n, d)) * 1e-90),
    "huge64": (np.float64, lambda rng, n, d: rng.normal(size=(n, d)) * 1e90),
    "constant": (np.float32, lambda rng, n, d: np.full((n, d), 7.3)),
}

# One for each way in which the tuned bodies lay a row out.
WIDTHS = [1, 3, 17, 64, 100, 200, 300]


def make_table(kind, n, d, seed=0):
    dtype, maker = KINDS[kind]
    return maker(np.random.default_rng(seed), n, d).astype(dtype)


def with_fill_values(n, d, value, dtype):
    """Most rows hold a no-data marker in their first column."""
    table = make_table("plain64", n, d)
    table[: 3 * n // 5, 0] = value
    return table.astype(dtype)


def with_duplicates():
    """300 ordinary rows, 30 copies of the origin, and one outlier last."""
    return np.vstack([np.random.default_rng(0).normal(size=(300, 2)), np.zeros((30, 2)), [[8.0, 8.0]]])
