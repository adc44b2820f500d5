"""The statistics, and the numbers behind each plot."""

from collections import Counter

import pyarrow as pa

from gpudm.experiment.plan.stages import Stage
from gpudm.experiment.store.finished import FinishedRun
from gpudm.experiment.task import Answers

_FOR_DRAWING = ("color_number",)


def answers(done: FinishedRun[Stage]) -> Answers:
    """An entry that is listed again has its number in its files' names: histogram, histogram_2."""
    tables, seen = {}, Counter[str]()
    for trial in done.run.succeeded:
        seen[model := trial["model"]] += 1
        stem = model if seen[model] == 1 else f"{model}_{seen[model]}"
        for name, table in done.run.findings(trial).items():
            if model == "describe" or name == "_values":
                cells = {
                    key: pa.array(table[key], from_pandas=True) for key in table if key not in _FOR_DRAWING
                }
                tables[stem + name if model == "describe" else stem] = pa.table(cells)
    return Answers(tables, {})
