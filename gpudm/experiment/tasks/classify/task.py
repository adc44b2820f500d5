"""`task: classify`."""

from gpudm.experiment.task import Task


class Classify(Task):
    """Its metric inputs differ from fold to fold: see `folds.py`."""

    name = "classify"
    main_metric = "accuracy"
    is_supervised = True
