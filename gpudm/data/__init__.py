"""Reading tables."""

from gpudm.data.dataset import Dataset, Layout, Source, load, load_like

__all__ = ["Dataset", "Layout", "Source", "load", "load_like"]
