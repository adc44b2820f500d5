"""Linear losses on the Array API, and on SciPy for sparse blocks."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from gpudm.backend import Array, namespace, placement_of
from gpudm.backend.memory import map_tiles, tile_rows
from gpudm.backend.ops import arange, as_float64, contiguous
from gpudm.backend.threads import parallel_map, spans
from gpudm.kernels.linear_loss import Loss, Planes, Units

# Each task holds one result, which may be a large matrix.
_MOST_TASKS = 32
_RESULT_BYTES = 1 << 27
# A product of fewer rows spends its time on writing the result.
_GRAM_ROWS = 512


def add_tiles(part: Callable[[slice], Array], block: Array, width: int, gram: bool = False) -> Array:
    """The sum of `part(rows)` over tiles of `width` float64 columns, grouped alike at any thread count."""
    place = placement_of(block)
    tiles = spans(block.shape[0], tile_rows(place, 16 * width, _GRAM_ROWS if gram else 1))
    tasks = min(_MOST_TASKS, max(2, _RESULT_BYTES // (8 * width * (width if gram else 1))))

    def add(task: tuple[int, int]) -> Array:
        total = part(slice(*tiles[task[0]]))
        for tile in tiles[task[0] + 1 : task[1]]:
            total += part(slice(*tile))
        return total

    if place.backend != "numpy":
        return add((0, len(tiles)))
    first, *others = parallel_map(add, spans(len(tiles), -(-len(tiles) // tasks)))
    return sum(others, first)


def _centred(tile: Array, origin: Array) -> Array:
    if sparse.issparse(tile):
        return sparse.csr_array((tile.data - origin[tile.indices], tile.indices, tile.indptr), tile.shape)
    return as_float64(tile) - placement_of(tile).put(origin)


def _design(tile: Array, units: Units) -> Array:
    """A dense tile in `units`, with the intercept's column."""
    place = placement_of(tile)
    scaled = _centred(tile.toarray() if sparse.issparse(tile) else tile, units.origin) * place.put(
        units.scale
    )
    return place.xp.concat([scaled, place.xp.ones_like(scaled[:, :1])], axis=1)


def _scores(centred: Array, planes: Planes) -> Array:
    coefficients = placement_of(centred).put(planes.coefficients)
    return centred @ coefficients[:, :-1].T + coefficients[:, -1]


def _softmax(scores: Array) -> tuple[Array, Array]:
    """Probabilities and their logarithms."""
    xp = namespace(scores)
    below_top = scores - xp.max(scores, axis=1, keepdims=True)
    odds = xp.exp(below_top)
    total = xp.sum(odds, axis=1, keepdims=True)
    return odds / total, below_top - xp.log(total)


def losses(scores: Array, codes: Array, loss: Loss) -> tuple[Array, Array]:
    """Each row's loss, and its (n, k) slopes by the scores."""
    xp = namespace(scores)
    if scores.shape[1] > 1:
        own = as_float64(arange(scores.shape[1], codes)[:, None] == codes).T
        probabilities, logarithms = _softmax(scores)
        others = probabilities * (1 - own)  # their sum is 1 - p, without the cancellation
        return -xp.sum(own * logarithms, axis=1), others - own * xp.sum(others, axis=1, keepdims=True)
    signs = 2 * as_float64(codes) - 1
    margins = signs * scores[:, 0]
    if loss.width:
        pulls = xp.clip((1 - margins) / loss.width, 0.0, loss.cap)
        values = pulls * (1 - margins - loss.width / 2 * pulls)
    else:
        small = xp.exp(-xp.abs(margins))
        pulls = xp.where(margins > 0, small, 1.0) / (1 + small)
        values = xp.log1p(small) - xp.where(margins > 0, 0.0, margins)
    return values, (-signs * pulls)[:, None]


def curvatures(scores: Array, codes: Array, weights: Array | None, loss: Loss) -> Array:
    """Each row's weighted second derivative; for a softmax, its mean over the directions that matter."""
    xp = namespace(scores)
    if scores.shape[1] > 1:
        probabilities = _softmax(scores)[0]
        bends = xp.sum(probabilities * (1 - probabilities), axis=1) / (scores.shape[1] - 1)
    elif loss.width:
        shortfalls = 1 - (2 * as_float64(codes) - 1) * scores[:, 0]
        bends = as_float64((shortfalls > 0) & (shortfalls <= loss.cap * loss.width)) / loss.width
    else:
        small = xp.exp(-xp.abs(scores[:, 0]))
        bends = small / (1 + small) ** 2
    return bends if weights is None else bends * weights


def linear_scores(block: Array, planes: Planes) -> Array:
    def score(tile: Array) -> Array:
        return _scores(_centred(tile, planes.origin), planes)

    return score(block) if sparse.issparse(block) else map_tiles(score, block)


def linear_loss(block: Array, planes: Planes, codes: Array, weights: Array | None, loss: Loss) -> Array:
    xp = namespace(block)

    def sums(tile: Array, codes: Array, weights: Array | None) -> Array:
        centred = _centred(tile, planes.origin)
        values, slopes = losses(_scores(centred, planes), codes, loss)
        if weights is not None:
            values, slopes = values * weights, slopes * weights[:, None]
        gradient = xp.concat([slopes.T @ centred, xp.sum(slopes, axis=0)[:, None]], axis=1)
        return xp.concat([xp.reshape(gradient, (-1,)), xp.sum(values, keepdims=True)])

    if sparse.issparse(block):
        return sums(block, codes, weights)
    return add_tiles(
        lambda rows: sums(block[rows, :], codes[rows], None if weights is None else weights[rows]),
        block,
        sum(planes.coefficients.shape),
    )


def gram(rooted: Array, diagonal: bool) -> Array:
    """Of rows that carry the roots of their curvatures."""
    if not diagonal:
        return rooted.T @ rooted
    xp = namespace(rooted)
    return xp.stack([rooted[:, -1] @ rooted, xp.sum(rooted * rooted, axis=0)])


def linear_hessian(
    block: Array,
    planes: Planes,
    codes: Array,
    weights: Array | None,
    loss: Loss,
    units: Units,
    diagonal: bool,
) -> Array:
    roots = namespace(block).sqrt(curvatures(linear_scores(block, planes), codes, weights, loss))[:, None]
    if sparse.issparse(block) and diagonal:
        rooted = sparse.csr_array(_centred(block, units.origin) * units.scale * roots)
        sums = np.stack([roots[:, 0] @ rooted, (rooted * rooted).sum(axis=0)])
        return np.column_stack([sums, np.full(2, np.sum(roots * roots))])
    return add_tiles(
        lambda rows: gram(_design(block[rows, :], units) * roots[rows, :], diagonal),
        block,
        block.shape[1] + 1,
        gram=not diagonal,
    )


def softmax_hessian(block: Array, planes: Planes, weights: Array | None, units: Units) -> Array:
    place, (k, width) = placement_of(block), planes.coefficients.shape
    xp, coefficients = place.xp, place.put(planes.coefficients)
    origin, scale = (place.put(part)[:, None] for part in (planes.origin, units.scale))

    def products(rows: slice) -> Array:
        tile = block[rows, :].toarray() if sparse.issparse(block) else block[rows, :]
        centred = as_float64(contiguous(tile.T)) - origin
        scores = coefficients[:, :-1] @ centred + coefficients[:, -1:]
        design = xp.concat([centred * scale, xp.ones_like(centred[:1, :])])
        return class_products(design, scores, None if weights is None else weights[rows])

    return softmax_blocks(add_tiles(products, block, k * width, gram=True), k)


def class_products(design: Array, scores: Array, weights: Array | None) -> Array:
    """Σ (p ⊗ x)(p ⊗ x)ᵀ. Rows lie on their side, since array code is slow along short ones."""
    xp = namespace(design)
    odds = xp.exp(scores - xp.max(scores, axis=0))
    odds *= (1.0 if weights is None else xp.sqrt(weights)) / xp.sum(odds, axis=0)
    spread = xp.reshape(odds[:, None, :] * design[None, :, :], (-1, design.shape[1]))
    return spread @ spread.T


def softmax_blocks(products: Array, k: int) -> Array:
    """A class's own block is the sum of its blocks with the others. As p - p², it would cancel near p = 1."""
    place, width = placement_of(products), products.shape[0] // k
    xp, same = place.xp, place.put(np.eye(k)[:, None, :, None])
    between = xp.reshape(products, (k, width, k, width)) * (1 - same)
    return xp.reshape(same * xp.sum(between, axis=2, keepdims=True) - between, (k * width, k * width))
