"""Write leaderboard.csv, tables/ and report.html, once metrics.json is safe."""

import json
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa

from gpudm.experiment.measures import strict_json
from gpudm.experiment.plan.stages import Plan, Stage
from gpudm.experiment.plan.tables import LoadedTable
from gpudm.experiment.store.finished import MOST_CELLS, FinishedRun
from gpudm.experiment.store.folder import RunFolder
from gpudm.experiment.store.results import label_of
from gpudm.report.generated_files import Writer
from gpudm.report.leaderboard import columns_of
from gpudm.report.page import write_page
from gpudm.report.run import FACTS, Run, runs_of
from gpudm.report.spreadsheet import write_csv


def publish(plan: Plan, folder: RunFolder, result: dict[str, Any]) -> None:
    """A fault here costs one part, and ends in the folder's notes."""
    start, labels = time.perf_counter(), {trial.id: label_of(trial) for trial in plan.trials}
    asked = [measure.name for measure in plan.config.measures if measure.asked]
    facts: dict[str, Any] = {"labels": labels, "asked_metrics": asked, "by_data": {}}
    facts["is_prepared"] = bool(plan.config.prepare)
    runs = runs_of(folder.path, result, facts)
    with folder.explaining_os_errors():
        if result["trials"]:
            folder.files.write({"leaderboard.csv": partial(write_csv, pa.table(columns_of(runs)))})
        for position, run in enumerate(runs, 1):
            stages = [stage for stage in plan.stages if stage.table.name == run.data["name"]]
            place = "tables" if len(runs) == 1 else f"tables/data-{position}"
            facts["by_data"][run.data["name"]] = _write_tables(FinishedRun(run, folder, stages), place)
        facts["stages"] = folder.seconds | {"Writing the tables": time.perf_counter() - start}
        text = json.dumps(strict_json(facts), allow_nan=False, separators=(",", ":"), default=str)
        folder.files.write({FACTS: lambda file: file.write(text.encode())})
        with _noting_failure("report.html", folder.files.notes):
            write_page(folder.path, folder.files)


def publish_trial(plan: Plan, folder: RunFolder, run: Run, trial: str) -> Path:
    """Write tables/TRIAL/ and report-TRIAL.html, as if that trial were the best. Returns the page."""
    of_best = run.facts.get("by_data", {}).get(run.data["name"], {})
    general = {key: value for key, value in run.facts.items() if key not in of_best}
    run = replace(run, facts=general, asked=trial)
    stages = [stage for stage in plan.stages if stage.table.name == run.data["name"]]
    facts = _write_tables(FinishedRun(run, folder, stages), f"tables/{trial}")
    run = replace(run, facts=general | json.loads(json.dumps(strict_json(facts), default=str)))
    write_page(folder.path, folder.files, [run], name := f"report-{trial}.html")
    return folder.path / name


@contextmanager
def _noting_failure(what: str, notes: list[str]) -> Iterator[None]:
    try:
        yield
    except OSError:
        raise
    except Exception as error:
        notes.append(f"{what} could not be made ({type(error).__name__}: {error!s:.300}).")


def _write_tables(done: FinishedRun[Stage], place: str) -> dict[str, Any]:
    """Returns the data set's facts."""
    run, folder, failures = done.run, done.folder, list[str]()
    facts: dict[str, Any] = {"tables": [], "failures": failures}

    def write(writers: dict[str, Writer]) -> None:
        folder.files.write(placed := {f"{place}/{name}": writer for name, writer in writers.items()})
        facts["tables"] += placed

    with _noting_failure("The data audit", failures):
        audit = done.stage.table.audit()
        facts["audit"] = {key: [column[key] for column in audit] for key in next(iter(audit), ())}
    with _noting_failure("The tables of answers", failures):
        if run.succeeded and (answers := folder.config.task.answers(done)):
            write({f"{name}.csv": partial(write_csv, table) for name, table in answers.tables.items()})
            facts |= answers.facts
            facts["most_cells"] = MOST_CELLS if answers.tables and done.is_too_large_to_copy else None
    with _noting_failure("The tables of findings", failures):
        # A sparse file's columns are words of the user's vocabulary, and may be named.
        if isinstance(table := done.stage.table, LoadedTable) and not table.dataset.is_sparse:
            facts["vectors"] = list(table.dataset.vectors)
        if writers := dict(_findings(replace(done, run=replace(run, facts=run.facts | facts)))):
            write(writers)
        facts["row_numbers"] = _leaf_numbers(done)
    folder.files.notes += failures
    return facts


def _findings(done: FinishedRun[Stage]) -> Iterator[tuple[str, Writer]]:
    """Of each model's best trial. Those of all but the very best carry the model's name."""
    for trial in done.run.best_per_model:
        prefix = "" if trial is done.shown else f"{trial['model']}_"
        for name, columns in done.run.findings(trial).items():
            if name.startswith("_"):  # for the page alone
                continue
            rows = columns.pop("row", None) if done.is_on_own_rows(trial) else None
            table = pa.table(columns) if rows is None else done.with_ids(columns, rows)
            yield f"{prefix}{name}.csv", partial(write_csv, table)
        for path in done.folder.whole_findings(trial["id"]):
            yield prefix + path.name, partial(_copy, path)


def _leaf_numbers(done: FinishedRun[Stage]) -> dict[str, dict[str, Any]]:
    """So that a dendrogram numbers its leaves as the tables number their rows."""
    return {
        trial["id"]: {name: done.dataset.row_numbers[table["row"]]}
        for trial in done.run.best_per_model
        for name, table in done.run.findings(trial, ["merges"]).items()
        if "row" in table and done.is_on_own_rows(trial)
    }


def _copy(path: Path, file: BinaryIO) -> None:
    with path.open("rb") as source:
        shutil.copyfileobj(source, file)
