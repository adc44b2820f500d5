"""UMAP's gradient steps, with each row gathering its own forces from points that stand still.

In step s, row i is drawn to the point `partners[s, i]`, and pushed from the points `anchors[i] + offsets[s]`,
counted round the end. No row writes to another, so neither threads nor a batch change a bit.

The descent amplifies rounding. So every body uses only operations that IEEE 754 rounds one way, in one order
and unfused, and takes its power by square roots: they all give the same bits.
"""

from typing import NamedTuple

from gpudm.backend import Array
from gpudm.kernels.dispatch import choose_body, run

# umap-learn's, in the units of the layout, where near neighbours end about 0.1 apart.
LONGEST_MOVE = 4.0
SOFTENING = 0.001
LEAST_SQUARE = 1e-12  # of a distance, so that a pair in one place exerts no force
ROOTS = 5
_MOST_TRITON_AXES = 16


class Curve(NamedTuple):
    """Points at distance d are alike by 1 / (1 + a d^2b). `b` is under 2, with ROOTS binary places."""

    a: float
    b: float

    @property
    def digits(self) -> int:
        """Bit ROOTS - i says whether x^b has the i-th repeated square root of x as a factor."""
        return int(self.b * 2**ROOTS)


def layout_steps(
    moving: Array, fixed: Array, partners: Array, anchors: Array, offsets: Array, rate: float, curve: Curve
) -> Array:
    """The (c, m) float32 positions `moving` after some steps among the (c, n) `fixed` ones.

    `partners` is (steps, m), `anchors` is (m,) and `offsets` is (steps, negative samples).
    All three hold int32 numbers under n.
    """
    body = choose_body(moving.T, fixed.T)
    body = "portable" if body == "gpu" and moving.shape[0] > _MOST_TRITON_AXES else body
    return run(__name__, body, "layout_steps", moving, fixed, partners, anchors, offsets, rate, curve)
