"""ROC, precision-recall and calibration curves."""

from collections.abc import Mapping
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gpudm.metrics import ranking
from gpudm.plots import canvas

Curves = Mapping[str, tuple[Any, Any]]  # x and y by name


def roc_curve(truth: Any, scores: Any, *, pos_label: Any = None) -> Figure:
    """The true positive rate against the false. `scores` may be a dictionary of several, by name."""
    figure, axes = canvas.new_figure(4.6, 4.2)
    curves = {
        f"{name}AUC {ranking.roc_auc(truth, own, pos_label=pos_label):.3f}": (
            ranking.roc_curve(truth, own, pos_label=pos_label)[:2]
        )
        for name, own in _by_name(scores).items()
    }
    canvas.legend(axes, _draw_roc(axes, curves), curves, loc="lower right")
    return figure


def pr_curve(truth: Any, scores: Any, *, pos_label: Any = None) -> Figure:
    """Precision against recall, in the steps whose area is the average precision. `scores` as above."""
    figure, axes = canvas.new_figure(4.6, 4.2)
    curves = {}
    for name, own in _by_name(scores).items():
        precision, recall, _ = ranking.pr_curve(truth, own, pos_label=pos_label)
        area = ranking.average_precision(truth, own, pos_label=pos_label)
        curves[f"{name}AP {area:.3f}"] = recall, precision
    canvas.legend(axes, _draw_pr(axes, curves), curves, loc="lower left")
    return figure


def both_curves(curves: Mapping[str, Curves]) -> Figure:
    """Side by side, from each name's points under "roc" and "pr"."""
    figure, (left, right) = canvas.new_panels(2, 2, 4.8, 3.4)
    handles = _draw_roc(left, {name: pair["roc"] for name, pair in curves.items()})
    _draw_pr(right, {name: pair["pr"] for name, pair in curves.items()})
    canvas.legend(right, handles, curves)
    return figure


def calibration_plot(predicted: Any, observed: Any) -> Figure:
    """For groups of rows, the share in which an event happened against its mean predicted probability."""
    figure, axes = canvas.new_figure(4.6, 3.6)
    top = min(1.0, 1.1 * max(*predicted, *observed)) or 1.0
    axes.plot([0, top], [0, top], ":", color=canvas.GREY, linewidth=1)
    axes.plot(predicted, observed, "o-", color=canvas.colour(0), linewidth=1.4, markersize=4)
    axes.set(xlabel="predicted probability", ylabel="observed share")
    return figure


def _by_name(scores: Any) -> dict[str, Any]:
    return {f"{name}: ": own for name, own in scores.items()} if isinstance(scores, Mapping) else {"": scores}


def _draw_roc(axes: Axes, curves: Curves) -> list[Any]:
    axes.plot([0, 1], [0, 1], ":", color=canvas.GREY, linewidth=1)
    axes.set(xlabel="false positive rate", ylabel="true positive rate")
    return _draw(axes, curves, "default")


def _draw_pr(axes: Axes, curves: Curves) -> list[Any]:
    axes.set(xlabel="recall", ylabel="precision")
    return _draw(axes, curves, "steps-post")


def _draw(axes: Axes, curves: Curves, drawstyle: str) -> list[Any]:
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    return [
        axes.plot(*points, color=canvas.colour(at), drawstyle=drawstyle, linewidth=1.4)[0]
        for at, points in enumerate(curves.values())
    ]
