"""Detectors whose `metric` is any proximity."""

from dataclasses import dataclass

from gpudm.outlier.base import Detector
from gpudm.proximity import ProximityEstimator


@dataclass(eq=False, repr=False, kw_only=True)
class ProximityDetector(Detector, ProximityEstimator):
    def check_shape(self, n_rows: int, n_features: int) -> None:
        Detector.check_shape(self, n_rows, n_features)
        ProximityEstimator.check_shape(self, n_rows, n_features)
