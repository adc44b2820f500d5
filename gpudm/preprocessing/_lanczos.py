"""The leading eigenvectors of a sparse table's column products, which are never formed."""

import numpy as np
from scipy import linalg

from gpudm.backend import Array
from gpudm.backend.progress import tracked
from gpudm.backend.threads import parallel_map, spans
from gpudm.errors import InputError
from gpudm.kernels.sparse_rows import product

_BLOCK = 8
# A residual may be this share of its own eigenvalue, or of the largest, which is what rounding leaves.
_TOLERANCE, _ROUNDING = 1e-8, 1e-14
_COLUMNS_IN_TASK = 1024
_MOST_RESTARTS = 1000


def basis_size(count: int) -> int:
    return _BLOCK * (3 * count // _BLOCK + 16)


def leading_axes(table: Array, transposed: Array, count: int) -> Array:
    """(count, d) right singular vectors, by block Lanczos with thick restarts. Both tables are CSR.

    References
    ----------
    .. [1] Wu, Simon. "Thick-Restart Lanczos Method for Large Symmetric Eigenvalue Problems." SIAM Journal
       on Matrix Analysis and Applications, 2000.
    """
    size, generator = basis_size(count), np.random.default_rng(0)
    basis, projected = np.empty((size + _BLOCK, table.shape[1])), np.zeros((size, size))
    basis[:_BLOCK] = _orthonormal(generator.normal(size=(_BLOCK, table.shape[1])), basis[:0], generator)
    kept = 0
    for _ in tracked(range(_MOST_RESTARTS), "restart", may_end_early=True):
        for start in range(kept, size, _BLOCK):
            stop, first = start + _BLOCK, 0 if start == kept else start - _BLOCK
            block = product(transposed, product(table, basis[start:stop].T)).T
            projected[start:stop, first:stop] = block @ basis[first:stop].T
            block = block - projected[start:stop, first:stop] @ basis[first:stop]
            basis[stop : stop + _BLOCK] = _orthonormal(block, basis[:stop], generator)
        values, vectors = np.linalg.eigh(projected)
        values, vectors = values[::-1], vectors[:, ::-1].T
        residuals = np.linalg.norm(vectors[:count, -_BLOCK:] @ (block @ basis[size:].T), axis=1)
        if (residuals <= _TOLERANCE * values[:count] + _ROUNDING * values[0]).all():
            return vectors[:count] @ basis[:size]
        kept = _BLOCK * ((2 * count + size) // (3 * _BLOCK))
        basis[:kept], basis[kept : kept + _BLOCK] = vectors[:kept] @ basis[:size], basis[size:]
        projected = np.diag(np.pad(values[:kept], (0, size - kept)))
    raise InputError("The decomposition does not settle. Change n_components, or put `normalize` first.")


def _without(block: Array, basis: Array) -> Array:
    """Less its projection on the basis. Each thread takes runs of columns."""
    runs, rest = [slice(*span) for span in spans(block.shape[1], _COLUMNS_IN_TASK)], np.empty(block.shape)
    shares = sum(parallel_map(lambda run: basis[:, run] @ block[:, run].T, runs), np.zeros(1)).T
    parallel_map(lambda run: np.subtract(block[:, run], shares @ basis[:, run], out=rest[:, run]), runs)
    return rest


def _orthonormal(block: Array, basis: Array, generator: np.random.Generator) -> Array:
    """Rows that span the block's part outside the basis. Random ones make up for a lack of rank."""
    while True:
        block = linalg.qr(block.T, mode="economic", check_finite=False)[0].T
        block = _without(block, basis)
        lengths, axes = np.linalg.eigh(block @ block.T)
        if lengths[0] > 0.25:  # so little cancelled that one projection was enough
            return (axes / np.sqrt(lengths)).T @ block
        block = axes.T @ block
        is_lost = lengths < 1e-12
        block[is_lost] = generator.normal(size=(is_lost.sum(), block.shape[1]))
