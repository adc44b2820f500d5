"""One model on one data set with one seed, and the record of what happened to it."""

import os
import re
import sys
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np
from sklearn.utils.validation import has_fit_parameter

from gpudm.backend import Placement
from gpudm.backend.failures import first_line, is_out_of_memory, release_memory, require_live_device
from gpudm.backend.memory import budget, memory_limit, require, spilling
from gpudm.core.sharing import Need, SharedWork
from gpudm.core.streaming import StreamedRows, in_memory
from gpudm.errors import GpudmWarning, InputError
from gpudm.experiment.config.choices import Choice
from gpudm.preprocessing.preparation import Prepared

Record: TypeAlias = dict[str, Any]
Result = TypeVar("Result")

_MOST_WARNINGS = 20
_LESS_MEMORY = "Raise `memory_limit`, or use fewer rows or a smaller model."
# Tiles take their size from the budget. After running out of memory, it is divided by each in turn.
_SHRINKAGES = (4, 16, 64)


def _without_local_paths(text: str) -> str:
    """A run folder gets shared, so its messages do not say where Python, gpudm or the user's home lie."""
    imported_from = [
        str(Path(__file__).parents[2]),
        *filter(os.path.isabs, sys.path),
        sys.prefix,
        sys.base_prefix,
    ]
    short = dict.fromkeys(imported_from, "") | {os.path.expanduser("~"): f"~{os.sep}"}  # noqa: PTH111
    for folder in sorted(short, key=len, reverse=True):
        if prefix := folder.rstrip(os.sep):
            text = re.sub(
                rf"(?<![\w.~/-]){re.escape(prefix + os.sep)}", short[folder].replace("\\", "/"), text
            )
    return re.sub(r'File "(?:[/~]|\w:\\)[^"]*[/\\]', 'File "', text)


@contextmanager
def recording_warnings(into: list[str]) -> Iterator[None]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", GpudmWarning)
        try:
            yield
        finally:
            texts = list(
                dict.fromkeys([*into, *(_without_local_paths(str(warning.message)) for warning in caught)])
            )
            more = ["Further warnings are left out."] if len(texts) > _MOST_WARNINGS else []
            into[:] = texts[:_MOST_WARNINGS] + more


@dataclass(eq=False)
class Trial:
    choice: Choice
    seed: int
    setting: tuple[str, int]  # trials with the same one differ in their seed alone
    record: Record  # its entry in metrics.json
    memory: int = 0  # estimated bytes
    is_fitted: bool = False  # at most the metrics that are taken together are missing
    is_finished: bool = False
    shared_work: list[Need] = field(default_factory=list)

    @property
    def id(self) -> str:
        return str(self.record["id"])

    @property
    def has_failed(self) -> bool:
        return bool(self.record["status"] == "failed")

    def needs(self) -> list[Need]:
        return [] if self.has_failed else self.shared_work

    def reserve(self, place: Placement, n_bytes: int, remedy: str = _LESS_MEMORY, held: int = 0) -> None:
        """Refuse an estimate that is past the budget. Of its bytes, so many are `held` already."""
        self.memory = n_bytes
        require(place, n_bytes, f"{self.choice.label} on {self.record['data']}", remedy, held)

    def fail(self, error: Exception, where: str = "") -> None:
        message = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        self.record |= {
            "status": "failed",
            "metrics": {},
            "error": _without_local_paths(f"Failed{where}. {message}" if where else message),
            "traceback": _without_local_paths("".join(traceback.format_exception(error))),
        }

    def attempt(
        self, step: Callable[[], Result], place: Placement, work: SharedWork | None = None, where: str = ""
    ) -> Result | None:
        """One part of the trial. A failure is recorded and gives None, so that the others can go on."""
        if self.has_failed:
            return None
        start = time.perf_counter()
        try:
            with recording_warnings(self.record["warnings"]):
                return _with_smaller_tiles_if_needed(step, place, work)
        except Exception as error:
            require_live_device(place, self.choice.label)
            self.fail(error, where)
            return None
        finally:
            self.add_seconds("seconds", time.perf_counter() - start)

    def add_seconds(self, key: str, seconds: float) -> None:
        self.record[key] = round(self.record.get(key, 0.0) + seconds, 6)

    def fit(self, place: Placement, rows: Prepared) -> Any:
        start, model = time.perf_counter(), self.choice.build()
        given = {} if rows.labels is None else {"y": rows.labels}
        if rows.members is not None and has_fit_parameter(model, "sample_weight"):
            given["sample_weight"] = np.bincount(rows.members)
        is_streamed = isinstance(rows.features, StreamedRows) and model.can_stream(place)
        features = rows.features if is_streamed else in_memory(rows.features)
        with spilling(is_streamed):
            model = (model.with_columns(rows.columns) if rows.columns else model).fit(features, **given)
        place.synchronize()
        self.add_seconds("fit_seconds", time.perf_counter() - start)
        return model


def _with_smaller_tiles_if_needed(
    step: Callable[[], Result], place: Placement, work: SharedWork | None
) -> Result:
    whole = budget(place)
    for shrinkage in (1, *_SHRINKAGES):
        try:
            with memory_limit(max(1, whole // shrinkage)):
                result = step()
        except Exception as error:
            if shrinkage == 1 and not is_out_of_memory(error):
                raise
            if not (is_out_of_memory(error) or isinstance(error, InputError)):
                raise
            reason = first_line(error)
        else:
            if shrinkage > 1:
                message = f"Memory ran out on {place.device}; it then ran with 1/{shrinkage} of the budget."
                warnings.warn(message, GpudmWarning, stacklevel=2)
            return result
        # Only here, past the handler, has the traceback let go of the failed attempt's arrays.
        if work is not None:
            work.give_up_memory()
        release_memory(place)
    raise InputError(
        f"Memory ran out on {place.device}, also with smaller tiles ({reason}). "
        "Close other programs that use it, or use fewer rows."
    )
