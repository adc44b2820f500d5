"""The one small neural network."""

from gpudm.network.dense import DenseNetwork, Scaling
from gpudm.network.training import Schedule, Training, train

__all__ = ["DenseNetwork", "Scaling", "Schedule", "Training", "train"]
