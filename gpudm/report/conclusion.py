"""The result in one sentence, and the reasons to doubt it. The page and the terminal both give them."""

from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

from gpudm.report.blocks import counted
from gpudm.report.run import Run


class Conclusion(NamedTuple):
    headline: str
    doubts: list[str]


def section_of(run: Run) -> object:
    """The task's module in `sections`, or None."""
    module = f"gpudm.report.sections.{run.result['task']}"
    return import_module(module) if find_spec(module) else None


def of_task(run: Run, hook: str, default: Any = ()) -> Any:
    """What the task's section says. It is asked only if a trial succeeded."""
    function = getattr(section_of(run), hook, None) if run.shown else None
    return function(run) if function else default


def conclusion_of(run: Run) -> Conclusion:
    headline = f"Results for {run.data['name']}." if run.shown else "No trial succeeded."
    doubts = []
    try:
        headline = of_task(run, "headline", headline)
        doubts += of_task(run, "doubts")
    except Exception as error:  # silence would read as a clean result
        doubts.append(f"The result could not be checked ({type(error).__name__}: {error!s:.300}).")
    return Conclusion(headline, list(dict.fromkeys([*doubts, *_general_doubts(run)])))


def _general_doubts(run: Run) -> Iterator[str]:
    if not run.result["complete"]:
        yield "The run stopped early. Only its finished trials are shown; repeat it to go on."
    if trial := run.shown:
        if reason := trial.get("degenerate"):
            yield f"This says little, since {reason}. Try other settings."
        yield from trial["warnings"]
        if failed := len(run.trials) - len(run.succeeded):
            yield f"{failed:,} of {counted(len(run.trials), 'trial')} failed; one might have done better."
