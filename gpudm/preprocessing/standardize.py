"""Z-scores."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from annotated_types import Gt

from gpudm.backend import Array, namespace, to_host
from gpudm.backend.ops import as_float64
from gpudm.core import Rows, register, saved
from gpudm.core.columns import Column, vector_spans
from gpudm.core.moments import mean_and_scale, rounding_noise
from gpudm.core.sparse_tables import with_values
from gpudm.preprocessing.base import InvertibleStep, to_device_of

_SAMPLE_ROWS = 2000
_POWER_STEPS = 30


@register("standardize")
@saved(has_noise="_has_noise", vector_variances="_vector_variances")
@dataclass(eq=False, repr=False, kw_only=True)
class StandardScaler(InvertibleStep):
    """Give each column mean 0 and variance 1, in any units. A constant column becomes 0.

    In a run, the columns of `one_hot` stay 0 and 1 unless `columns` names them: scaled, a rare category
    would outweigh every measurement. A vector, too, keeps its shape unless it is named. Alone it passes
    unchanged; beside other columns it is scaled as a whole, until its strongest direction varies as much as
    one column, as in multiple factor analysis.

    Parameters
    ----------
    with_mean, with_std : bool, default=True
        Whether to centre, and whether to scale. Sparse rows stay sparse unless they are centred.
    vector_weight : float, default=1
        The standard deviation that a vector's strongest direction gets.

    Attributes
    ----------
    mean_, scale_ : (d,) float64 arrays
        The columns' means and standard deviations.
    noise_ : (d,) float64 array
        The range of each column that varies by rounding alone.
    """

    keeps_sparse = True

    with_mean: bool = True
    with_std: bool = True
    vector_weight: Annotated[float, Gt(0)] = 1.0

    def _choose(self) -> list[int]:
        if self.columns is None and slice(0, len(self.columns_)) in vector_spans(self.columns_).values():
            return []
        chosen = super()._choose()
        return [
            at for at in chosen if self.columns is not None or self.columns_[at].kind != "asymmetric_binary"
        ]

    def _fit(self, rows: Rows, y: Any) -> None:
        self.mean_, self.scale_ = mean_and_scale(rows)
        self.noise_ = rounding_noise(rows)
        self._has_noise = bool(to_host(self.noise_).any())
        if spans := self._vector_spans():
            chosen = np.unique(np.linspace(0, rows.shape[0] - 1, _SAMPLE_ROWS).astype(np.int64))
            sample = to_host(rows.take(rows.place.put(chosen))) - to_host(self.mean_)
            scales = to_host(self.scale_).copy()
            for span in spans.values():
                scales[span] = (_strongest_spread(sample[:, span]) or 1.0) / self.vector_weight
            self._vector_variances = [
                float(np.mean((sample[:, span] / scales[span]) ** 2) * (span.stop - span.start))
                for span in spans.values()
            ]
            self.scale_ = rows.place.put(scales)

    def _vector_spans(self) -> dict[str, slice]:
        return vector_spans(self._chosen_columns) if self.columns is None and self.with_std else {}

    def notes(self) -> list[str]:
        return [
            f"The vector '{name}' is scaled as a whole, and weighs as much as "
            f"{self._vector_variances[at]:.3g} standardised column(s). `standardize: {{vector_weight: 2}}` "
            "doubles its distances."
            for at, name in enumerate(self._vector_spans())
        ]

    def _made(self) -> list[Column]:
        shifts = (to_host(self.mean_) * self.with_mean).tolist()
        scales = (to_host(self.scale_) ** self.with_std).tolist()
        return [
            Column(
                one.name,
                "vector" if one.vector else "interval",
                shift=one.shift + one.scale * shift,
                scale=one.scale * scale,
            )
            for one, shift, scale in zip(self._chosen_columns, shifts, scales, strict=True)
        ]

    def _transform(self, tile: Array) -> Array:
        mean, tile = to_device_of(self.mean_, tile), as_float64(tile)
        if self._has_noise:  # left in, it would look like a real column of tiny units to whatever scales next
            tile = namespace(tile).where(abs(tile - mean) <= to_device_of(self.noise_, tile), mean, tile)
        centred = tile - (mean if self.with_mean else 0.0)
        centred /= to_device_of(self.scale_, tile) if self.with_std else 1.0
        return centred

    def _transform_sparse(self, table: Array) -> Array | None:
        if self.with_mean or self._has_noise:
            return None
        return with_values(table, table.data / to_host(self.scale_)[table.indices] ** self.with_std)

    def _inverse_transform(self, tile: Array) -> Array:
        scaled = tile * (to_device_of(self.scale_, tile) if self.with_std else 1.0)
        return scaled + (to_device_of(self.mean_, tile) if self.with_mean else 0.0)


def _strongest_spread(centred: Array) -> float:
    """The standard deviation along the first principal axis, by power iteration."""
    if not (unit := float(abs(centred).max())):
        return 0.0
    centred = centred / unit
    direction = centred[np.argmax(np.vecdot(centred, centred))]
    for _ in range(_POWER_STEPS):
        scores = centred @ (direction / np.linalg.norm(direction))
        direction = scores @ centred
    return unit * float(np.sqrt(np.mean(scores**2)))
