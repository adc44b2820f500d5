"""Let time pass: to a detector, next month's rows must not be strange for their dates alone."""

import numpy as np

from gpudm.data import Dataset
from gpudm.experiment.apply.drift import Profile

_LATE = 0.9  # the quantile that stands for a file's present, which a mistyped year cannot move


def move_dates_back(dataset: Dataset, profile: Profile) -> list[str]:
    """If a file runs past the training dates, move all its dates back alike. Returns the columns moved.

    Ages and the times between a row's dates then stay as they are.
    """
    names = [name for name in dataset.layout.feature_names if name not in dataset.layout.vectors]
    trained = {name: profile.marks[names.index(name)] for name in dataset.dates if name in names}
    trained = {name: marks for name, marks in trained.items() if marks[-1] > 1}  # a time alone has no day
    if not trained:
        return []
    present = {name: np.quantile(marks, _LATE) for name, marks in trained.items()}
    clock = max(present, key=present.__getitem__)
    marks, dates = trained[clock], dataset.features[:, dataset.layout.spans[clock].start]
    now = np.quantile(np.fmax(dates, marks[0]), _LATE, method="lower")
    latest = min(marks[-1], 2 * marks[-2] - np.median(marks))  # the very last may be a stray
    if now <= latest:
        return []
    dataset.days_moved = round(float(now - present[clock]))  # whole days keep the time of day
    dataset.features = np.require(dataset.features, requirements="W")
    for name in trained:
        dataset.features[:, dataset.layout.spans[name]] -= dataset.days_moved
    return list(trained) if dataset.days_moved else []
