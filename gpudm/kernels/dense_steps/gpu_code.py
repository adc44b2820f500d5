"""The latent layer of sparse and variational networks, in Triton."""

import triton.language as tl

from gpudm.kernels._triton.launcher import jit


@jit("size", "width", "normal_count", "done")
def through_code(
    code: tl.tensor,
    code_deltas: tl.tensor,
    draws: tl.tensor,
    normals: tl.tensor,
    weights: tl.tensor,
    batches: tl.tensor,
    cursor: tl.tensor,
    losses: tl.tensor,
    size: tl.tensor,
    stride: tl.tensor,
    width: tl.tensor,
    normal_count: tl.tensor,
    done: tl.tensor,
    code_weight: tl.tensor,
    gain: tl.tensor,
    KIND: tl.constexpr,
    LIMIT: tl.constexpr,
    ROWS: tl.constexpr,
    UNITS: tl.constexpr,
) -> None:
    """'draw' samples the code. After the loss, 'undraw' and 'pull' add the code's own loss and deltas."""
    step = tl.load(cursor)
    places = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    rows = tl.load(batches + step * size + places, places < size, 0)
    weight = (1.0 if weights is None else tl.load(weights + rows)) * code_weight / size
    errors = tl.zeros((ROWS, UNITS), tl.float32)
    for first in range(0, width, UNITS):
        units = first + tl.arange(0, UNITS)[None, :]
        inside, at = (places < size) & (units < width), places * stride + units
        value = tl.load(code + at, inside, 0.0)
        if KIND == "pull":
            errors += weight * value
            delta = tl.load(code_deltas + at, inside, 0.0) + tl.where(value > 0, weight * gain, 0.0)
            tl.debug_barrier()  # threads that hold copies of a value must all have read it
            tl.store(code_deltas + at, delta, inside)
        else:
            unclipped = tl.load(code + at + width, inside, 0.0)
            log_variance = tl.minimum(tl.maximum(unclipped, -LIMIT), LIMIT)
            spread, line = tl.exp(log_variance / 2), (rows + done + step) & (normal_count - 1)
            offset, excess = (
                spread * tl.load(normals + line * width + units, inside, 0.0),
                spread * spread - 1,
            )
            if KIND == "draw":
                tl.store(draws + at, value + offset, inside)
            else:
                errors += weight * (value * value + excess - log_variance) / 2
                delta = tl.load(draws + at, inside, 0.0)
                tl.store(code_deltas + at, delta + weight * value, inside)
                by_variance = tl.where(log_variance == unclipped, (delta * offset + weight * excess) / 2, 0.0)
                tl.store(code_deltas + at + width, by_variance, inside)
    if KIND != "draw":
        tl.store(losses + step * tl.num_programs(0) + tl.program_id(0), tl.sum(errors))
