"""What the tasks' drafts share. A draft tries the models that suit the table's size on a CPU."""

from gpudm.data import Dataset
from gpudm.experiment.plan.streaming import encoded_width

# Rows x rows x columns. A pass over all pairs of rows then takes seconds.
MOST_PAIR_WORK = 2e11
TARGET_PROMPT = "# target:   # known labels to measure against, never a feature"


def encoded_shape(dataset: Dataset) -> tuple[int, int]:
    """Once categories are encoded."""
    return len(dataset.table), encoded_width(dataset)


def sweep_text(values: list[int], most: int) -> str:
    fitting = [value for value in values if value <= most] or [max(1, most)]
    return f"{{sweep: {fitting}}}" if len(fitting) > 1 else str(fitting[0])
