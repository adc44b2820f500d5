"""Reading tables."""

from gpudm.data.dataset import Dataset, Source, load

__all__ = ["Dataset", "Source", "load"]
