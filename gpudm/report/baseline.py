"""Whether a classifier does enough better than always answering the commonest class."""

from collections.abc import Iterator
from typing import Any

from gpudm.report.ranking import Record

_LEAST_GAIN, _LEAST_GAIN_IN_LOSS = 0.1, 0.01  # shares of the way from the baseline to a perfect score
_LEAST_RECALL = 0.2


def about_result(
    trial: Record, baseline: Record, best_by: dict[str, Any], is_binary: bool, who: str = "The best model"
) -> Iterator[str]:
    """`best_by` is the metric that chose the best trial."""
    values, recall = trial["metrics"], trial["metrics"].get("recall")
    name, sign = best_by["metric"], 1 if best_by["higher_is_better"] else -1
    if values.get("roc_auc") is not None:  # the others move with the threshold and the classes' shares
        name, sign = "roc_auc", 1
    value, usual = values.get(name), baseline.get("metrics", {}).get(name)
    if value is None or usual is None:
        return
    least = _LEAST_GAIN * (1 - usual) if sign > 0 else _LEAST_GAIN_IN_LOSS * usual
    if sign * (value - usual) <= max(least, trial.get("metrics_std", {}).get(name) or 0):
        verdict = "barely beats" if sign * (value - usual) > 0 else "does not beat"
        yield (
            f"{who} {verdict} the baseline of always answering the commonest class: {name} is "
            f"{value:.3f} against {usual:.3f}. The columns may say little about the target, or the rows "
            "be too few."
        )
    elif is_binary and "threshold" not in trial and recall is not None and recall < _LEAST_RECALL:
        yield (
            f"{who} finds only {recall:.0%} of the positive rows. Add `threshold: f1` to tune the "
            "score from which it calls a row positive."
        )
