"""Rounding bounds: what lets a low-precision screen prove an exact answer."""

FLOAT16 = 2.0**-11
FLOAT32 = 2.0**-24
FLOAT64 = 2.0**-53

# Screens scale values to under 2**exponent. Float32 squares then stay finite for any width of table,
# and keep a range of 1e30 above underflow.
FLOAT32_TOP_EXPONENT = 40
FLOAT16_TOP_EXPONENT = 14
# More than all that a float32 sum of powers can lose to underflow.
FLOAT32_UNDERFLOW = 2.0**-110
# By dtype: the top exponent, the underflow, and a finite value above every score.
SCREEN_RANGES = {
    "float32": (FLOAT32_TOP_EXPONENT, FLOAT32_UNDERFLOW, 1e38),
    "float64": (400, 2.0**-1000, 1e308),
}


def dot_error(d: int, unit: float) -> float:
    """g such that |q|² + |r|² - 2 q·r is within g (|q| + |r|)² of |q - r|².

    It covers shifting and rounding q and r, and summing d products in any order.
    """
    return (2 * d + 8) * unit


def tensor_core_error(d: int) -> float:
    """g such that a tensor-core product of float16 rows is within g |q| |r| of the true one.

    The products are exact. From compute capability 8.0 each is truncated 24 bits or more below the
    largest addend, and the running sum is truncated to float32 once in 8 products or fewer.
    """
    return 1.5 * d * FLOAT32
