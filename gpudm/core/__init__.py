"""What every method stands on: the registry, the estimator base, input checks and `Rows`."""

from gpudm.core.estimator import Estimator, Findings, Seed, host_generator
from gpudm.core.registry import register, register_metric
from gpudm.core.rows import ArrayRows, Rows
from gpudm.core.saved_fields import saved

__all__ = [
    "ArrayRows",
    "Estimator",
    "Findings",
    "Rows",
    "Seed",
    "host_generator",
    "register",
    "register_metric",
    "saved",
]
