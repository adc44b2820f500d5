"""A run folder as the page reads it."""

import json
from collections import defaultdict
from collections.abc import Container, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpudm.errors import InputError
from gpudm.report.ranking import Record as Record
from gpudm.report.ranking import Standing, standing

METRICS = "metrics.json"
FACTS = "report.json"
FINDINGS = "findings.npz"  # in a trial's folder; each array is named table/column
FORMAT = 2


class Setting(NamedTuple):
    """The trials that differ in their seed alone."""

    summary: Record  # of the seeds, or the one trial
    trials: list[Record]


@dataclass(frozen=True)
class Run:
    """A run's results on one of its data sets."""

    folder: Path
    result: Record  # metrics.json
    facts: Record  # report.json; empty after Ctrl-C
    data: Record
    asked: str | None = None  # the id of a trial to show in place of the best

    @cached_property
    def trials(self) -> list[Record]:
        name = self.data["name"]
        return [trial for trial in self.result["trials"] if trial.get("data", name) == name]

    @property
    def best(self) -> Record | None:
        best = self.data.get("best", self.result["best"])
        return next((trial for trial in self.trials if trial["id"] == best), None)

    @property
    def selection_metric(self) -> str | None:
        """The metric that picks the best trial."""
        return (self.result.get("best_by") or {}).get("metric")

    @cached_property
    def succeeded(self) -> list[Record]:
        return [trial for trial in self.trials if trial["status"] == "ok"]

    @cached_property
    def settings(self) -> list[Setting]:
        """In the config's order."""
        summary_of = {
            one: summary for summary in self.result.get("across_seeds", []) for one in summary["trials"]
        }
        groups: dict[str, list[Record]] = defaultdict(list)
        for trial in self.trials:
            groups[summary_of.get(trial["id"], {"trials": [trial["id"]]})["trials"][0]].append(trial)
        return [Setting(summary_of.get(first, trials[0]), trials) for first, trials in groups.items()]

    def standing(self, record: Record) -> Standing:
        return standing(record, self.result.get("best_by"))

    @cached_property
    def ranked(self) -> list[Setting]:
        """The best setting leads, by whatever rule its task chose it."""
        best = self.best
        settings = sorted(self.settings, key=lambda one: (best not in one.trials, self.standing(one.summary)))
        return [Setting(summary, sorted(trials, key=self.standing)) for summary, trials in settings]

    @cached_property
    def best_per_model(self) -> list[Record]:
        """Each model's best trial, from the best on. Where nothing says which is best, its first."""
        first: dict[str, Record] = {}
        asked = (trial for trial in self.trials if trial["id"] == self.asked)
        for trial in (*asked, self.best, *(setting.trials[0] for setting in self.ranked)):
            if trial and trial["status"] == "ok":
                first.setdefault(trial["model"], trial)
        return list(first.values())

    @property
    def shown(self) -> Record | None:
        """The trial whose answers the tables and the page give."""
        return next(iter(self.best_per_model), None)

    def label(self, trial: Record) -> str:
        return str(self.facts.get("labels", {}).get(trial["id"], trial["id"]))

    def findings(self, trial: Record, wanted: Container[str] | None = None) -> dict[str, dict[str, Any]]:
        """The tables of its model and of its metrics, each as arrays by column.

        None names a vector's coordinates, which tell a reader nothing.
        """
        tables = {
            name: {column: np.array(values) for column, values in table.items()}
            for name, table in trial.get("metric_details", {}).items()
            if wanted is None or name in wanted
        }
        if (path := self.folder / "trials" / trial["id"] / FINDINGS).exists():
            with np.load(path, allow_pickle=False) as archive:
                for name, _, column in (key.partition("/") for key in archive.files):
                    if wanted is None or name in wanted:
                        tables.setdefault(name, {})[column] = archive[f"{name}/{column}"]
        vectors = self.facts.get("vectors", ())
        return {name: table for name, table in tables.items() if not _names_coordinates(table, vectors)}


def _names_coordinates(table: dict[str, Any], vectors: Iterable[str]) -> bool:
    texts = [np.array(list(table)), *(cells for cells in table.values() if cells.dtype.kind == "U")]
    return any((np.char.find(cells, f"{name}[") >= 0).any() for name in vectors for cells in texts)


def runs_of(folder: Path, result: Record, facts: Record) -> list[Run]:
    return [
        Run(folder, result, facts | facts.get("by_data", {}).get(data["name"], {}), data)
        for data in result.get("datasets", [result["data"]])
    ]


def read_runs(folder: Path) -> list[Run]:
    try:
        result = json.loads((folder / METRICS).read_bytes())
        facts = json.loads((folder / FACTS).read_bytes()) if (folder / FACTS).exists() else {}
        is_newer, runs = result["format"] > FORMAT, runs_of(folder, result, facts)
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"The results in {folder} cannot be read ({error}). Repeat the run.") from None
    if is_newer:
        raise InputError(f"{folder} was written in a newer format. Upgrade gpudm.")
    return runs
