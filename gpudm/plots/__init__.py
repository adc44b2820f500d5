"""Figures. Each function returns a matplotlib figure; matplotlib loads on first use."""

from importlib import import_module
from typing import Any

from gpudm.plots import describing

# The functions of each module. No module shares a name with a function, which it would hide once imported.
_EXPORTS: dict[str, tuple[str, ...]] = {
    "output": ("to_svg",),
    "contours": ("depth_contours",),
    "reachability": ("reachability_plot",),
    "merge_tree": ("dendrogram",),
    "loci": ("loci_plot",),
    **{f"describing.{module}": names for module, names in describing.MODULES.items()},
    "curves": ("both_curves", "calibration_plot", "pr_curve", "roc_curve"),
    "tree": ("importance_plot", "tree_plot"),
    "results": ("cluster_view", "score_histograms", "sweep_plot"),
    "validation": ("stability_plot",),
}
_MODULE_OF = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'gpudm.plots' has no attribute {name!r}")
    return getattr(import_module(f"gpudm.plots.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
