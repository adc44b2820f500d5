"""The one order of trials, from best to worst."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

Record = dict[str, Any]


class Standing(NamedTuple):
    """Sorts the best first."""

    has_failed: bool
    is_degenerate: bool
    loss: float

    @property
    def is_ranked(self) -> bool:
        return not (self.has_failed or self.is_degenerate or math.isinf(self.loss))


def standing(record: Record, best_by: Mapping[str, Any] | None) -> Standing:
    """Of a trial, or of a setting's summary over seeds. `best_by` is as metrics.json has it."""
    loss = math.inf
    if best_by and (value := record["metrics"].get(best_by["metric"])) is not None:
        loss = -value if best_by["higher_is_better"] else value
    return Standing(record.get("status") == "failed", bool(record.get("degenerate")), loss)


def best_of(records: Iterable[Record], best_by: Mapping[str, Any] | None) -> Record | None:
    """Among equals, the earlier. None if no record is ranked."""
    ranked = (record for record in records if standing(record, best_by).is_ranked)
    return min(ranked, key=lambda record: standing(record, best_by), default=None)
