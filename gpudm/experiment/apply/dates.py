"""Let time pass: to a detector, next month's rows must not be strange for their dates alone."""

import numpy as np

from gpudm.data import Dataset
from gpudm.experiment.apply.drift import Profile

_LATE = 0.9  # the quantile that stands for a file's present, which a mistyped year cannot move


def move_dates_back(dataset: Dataset, profile: Profile) -> list[str]:
    """Move each row that is later than the training rows to their median day. Returns the columns moved.

    All of a row's dates move alike, so that ages and the times between them stay as they are.
    """
    names = [name for name in dataset.layout.feature_names if name not in dataset.layout.vectors]
    trained = {name: profile.marks[names.index(name)] for name in dataset.dates if name in names}
    trained = {name: marks for name, marks in trained.items() if marks[-1] > 1}  # a time alone has no day
    if not trained:
        return []
    clock = max(trained, key=lambda name: np.quantile(trained[name], _LATE))
    marks, dates = trained[clock], dataset.features[:, dataset.layout.spans[clock].start]
    latest = min(marks[-1], 2 * marks[-2] - np.median(marks))  # the very last may be a stray
    if np.isnan(dates).all():
        return []
    middle, now = np.nanquantile(dates, [0.5, _LATE], method="lower")
    if now <= latest:
        return []
    # A date far beyond the file's own stays that far out. Whole days keep the time of day.
    dates = np.minimum(np.nan_to_num(dates, nan=middle), 2 * now - middle)
    days = np.where(dates > latest, np.round(dates - np.median(marks)), 0)
    dataset.features = np.require(dataset.features, requirements="W")
    for name in trained:
        dataset.features[:, dataset.layout.spans[name].start] -= days
        dataset.days_moved[name] = days
    return list(trained)
