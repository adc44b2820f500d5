"""The small neural network under the MLP and the neural detectors."""

from gpudm.network.dense import DenseNetwork, Scaling
from gpudm.network.training import Schedule, Training, train

__all__ = ["DenseNetwork", "Scaling", "Schedule", "Training", "train"]
