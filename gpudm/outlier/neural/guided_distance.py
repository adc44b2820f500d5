"""The default detector, guided by a few known outliers."""

from dataclasses import dataclass
from typing import Any

from gpudm.backend import Array, namespace
from gpudm.core import Rows, Seed, register
from gpudm.core.parameters import Count, NonNegative
from gpudm.outlier.base import LabelledDetector
from gpudm.outlier.distance.sample_distance import SampleDistance
from gpudm.outlier.neural.devnet import DevNet


@register("guided_distance")
@dataclass(eq=False, repr=False, kw_only=True)
class GuidedDistance(LabelledDetector):
    """Rows like the known outliers come first, and rows that are strange in any other way still rise.

    The score is DevNet's plus the inverse hyperbolic sine of SampleDistance's, which keeps one wild value
    from outweighing what the labels say. `fit(X, y)` takes `y` as DevNet does.

    Parameters
    ----------
    distance_weight : float, default=1
        The weight of the second part. DevNet puts about 5 between ordinary rows and known outliers.
    epochs : int, default=50
        As for DevNet.

    Attributes
    ----------
    network_, distance_ : DevNet and SampleDistance
        The fitted parts.
    """

    needs_labels = True

    distance_weight: NonNegative = 1.0
    epochs: Count = 50
    random_state: Seed = None

    def memory_needed(self, n_rows: int, n_features: int) -> int:
        return DevNet().memory_needed(n_rows, n_features)

    def _fit_scores(self, rows: Rows) -> Array:
        # Their own flags are not used, and a given threshold spares them the choice of one.
        network = DevNet(epochs=self.epochs, threshold=0, random_state=self.random_state)
        self.network_ = network.fit(rows, self._given_labels)
        self.distance_ = SampleDistance(threshold=0, random_state=self.random_state).fit(rows)
        return self._summed(self.network_.decision_scores_, self.distance_.decision_scores_)

    def _new_scores(self, rows: Rows) -> Array:
        return self._summed(self.network_.decision_function(rows), self.distance_.decision_function(rows))

    def _summed(self, likeness: Array, distances: Array) -> Array:
        return likeness + self.distance_weight * namespace(distances).asinh(distances)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
