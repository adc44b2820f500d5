"""Choose how much of the Hessian a linear fit computes, by the table's shape.

Costs are nominal seconds worked out from sizes, never measured, so a second run takes the same steps.
"""

from typing import NamedTuple

from gpudm.classify.linear._objective import Form, Objective
from gpudm.core.rows import SparseRows

LARGEST_MATRIX = 5000
# A sample needs this many rows for each parameter, and more where few values are stored.
_ROWS_PER_PARAMETER = 16
_WARM_ROWS_PER_PARAMETER = 64
_WARM_SHARE = 32
_GPU_SPEED = 100
_CALL = {False: 6e-5, True: 1.5e-4}  # by whether it goes to a GPU
_NEGLIGIBLE = 1e-3
_LONGEST_ROUND = 40


class Round(NamedTuple):
    """One Hessian, and the quasi-Newton steps that follow it."""

    form: Form
    rows: int
    seconds: float
    steps: int  # as many as pay for the Hessian
    exact: bool  # the whole Hessian, so that earlier steps have nothing to add


class Costs:
    def __init__(self, objective: Objective) -> None:
        rows = objective.rows
        self._objective, self._n = objective, rows.shape[0]
        self._sparse = isinstance(rows, SparseRows)
        self._entries = 1 + (rows.whole().nnz / self._n if self._sparse else rows.shape[1])
        self._call, self._speed = _CALL[rows.place.is_gpu], _GPU_SPEED if rows.place.is_gpu else 1
        self.step = self._pass(self._n)
        self.negligible = self.step < _NEGLIGIBLE and self._n * self._entries < 1e6

    def _pass(self, rows: int) -> float:
        k, width = self._objective.shape
        per_row = self._entries * (6e-10 * k if self._sparse else 7e-11 + 4e-11 * k) + 2e-9 * k
        return self._call + rows * per_row / self._speed + 2e-8 * k * width

    def _round(self, form: Form, spent: float) -> Round:
        k, width = self._objective.shape
        size = {"diagonal": 0, "block": width, "softmax": k * width}[form]
        entries = size if form == "softmax" else self._entries
        products = entries * entries * (2e-10 if self._sparse and form == "block" else 1.2e-11) if size else 0
        per_row = (2e-8 + 1.5e-9 * entries + products) / self._speed
        least = _ROWS_PER_PARAMETER * max(size, 256) * width / self._entries
        rows = int(max(least, (self.step + (spent if size else 0)) / 3 / per_row))
        # Few rows of a sharp hinge have any curvature, so a sample would miss them, and the rest cost little.
        active = min(1.0, 2 * self._objective.loss.width) or 1.0
        rows = self._n if 2 * rows > self._n or active < 1 else rows
        seconds = 3 * self._call + rows * per_row * active + size**3 * 1e-11 + size**2 * 8e-9
        steps = min(_LONGEST_ROUND, round(seconds / self.step))
        return Round(
            form,
            rows,
            seconds,
            max(steps, 1) if self._is_whole(form) else _LONGEST_ROUND // 2,
            self._is_whole(form),
        )

    def _is_whole(self, form: Form) -> bool:
        return form == ("block" if self._objective.k == 1 else "softmax")

    def next_round(self, spent: float) -> Round:
        """The fullest Hessian that costs little beside a few steps and the work so far."""
        objective = self._objective
        k, width = objective.shape
        # Quasi-Newton steps do badly at a kink, so there the whole Hessian is worth much more.
        kinked = objective.has_lasso or objective.loss.cap == 1
        allowances: list[tuple[Form, int, float]] = [("block", width, 30 * self.step + 10 * _NEGLIGIBLE)]
        if k > 1:
            whole: tuple[Form, int, float] = ("softmax", k * width, 4 * self.step + _NEGLIGIBLE)
            allowances = [whole] if objective.has_lasso else [whole, *allowances]
        for form, size, allowance in allowances:
            planned = self._round(form, spent)
            if size <= LARGEST_MATRIX and planned.seconds <= allowance * (10 if kinked else 1) + spent / 2:
                return planned
        return self._round("diagonal", spent)

    def warm_rows(self) -> int:
        """The size of a sample whose fit would save full passes, or 0."""
        k, width = self._objective.shape
        rows = int(max(self._n / _WARM_SHARE, _WARM_ROWS_PER_PARAMETER * k * width * width / self._entries))
        return rows if 6 * self._pass(rows) < self.step else 0
