"""The command line. Commands import what they need when they run, so that --help is instant."""

import atexit
import gc
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gpudm import __version__
from gpudm.cli.escaping import escaping_output
from gpudm.errors import DeviceLostError, InputError, printable

if TYPE_CHECKING:
    from gpudm.experiment.config.document import Document

TRIAL_FAILED = 1
BAD_INPUT = 2
DRIFTED = 3
_OWN_PROCESS = "own process"

app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"gpudm {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Exact batch data mining on a GPU or a CPU, from one YAML file."""
    if context.obj == _OWN_PROCESS and context.invoked_subcommand in ("run", "check", "apply"):
        from gpudm.backend.memory_guard import end_process_when_over
        from gpudm.cli.interrupts import end_at_once

        end_process_when_over(lambda refusal: end_at_once(f"error: {refusal}", BAD_INPUT))


ConfigFile = Annotated[Path, typer.Argument(help="The YAML file.")]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="Run folder; else results/<config name>.")]
Settings = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="KEY=VALUE", help="Override a key, such as seed=1 or models.0.lof.n_neighbors=30."
    ),
]
Device = Annotated[str | None, typer.Option(help="auto, cpu, cuda or cuda:N.")]
Backend = Annotated[str | None, typer.Option(help="auto, numpy, cupy or torch.")]


def _import(modules: list[str] | None) -> None:
    if modules:
        from gpudm.experiment.plugins.loading import import_modules

        import_modules(modules)


# Its callback does the work, so a command only has to list it.
Imports = Annotated[
    list[str] | None,
    typer.Option("--import", metavar="MODULE", callback=_import, help="Load your own methods from it."),
]


def _document(
    config: Path, settings: list[str] | None, device: str | None, backend: str | None
) -> "Document":
    from gpudm.experiment.config.document import Document

    document = Document.open(config)
    for setting in settings or []:
        document.set_from_text(setting)
    for key, value in (("device", device), ("backend", backend)):
        if value is not None:
            document.override(key, value)
    return document


@app.command()
def run(
    config: ConfigFile,
    out: Out = None,
    settings: Settings = None,
    device: Device = None,
    backend: Backend = None,
    force: Annotated[bool, typer.Option("--force", help="Compute finished trials again.")] = False,
    fail_fast: Annotated[bool, typer.Option("--fail-fast", help="Stop at the first failed trial.")] = False,
    workers: Annotated[int | None, typer.Option(metavar="N", help="Start N Dask workers here.")] = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Join a Dask cluster.")] = None,
    imports: Imports = None,
) -> None:
    """Run a config's unfinished trials and write its metrics, tables and report."""
    from gpudm.cli import interrupts

    try:
        with interrupts.stopping_promptly():
            from gpudm.cli import display
            from gpudm.experiment import runner

            document, out = _document(config, settings, device, backend), runner.output_folder(config, out)
            with (
                display.showing_progress() as progress,
                runner.prepared_run(document, out, workers, scheduler) as (plan, folder, engine),
            ):
                result = runner.execute(
                    plan, folder, engine, force=force, fail_fast=fail_fast, progress=progress
                )
    except KeyboardInterrupt:
        typer.echo(interrupts.NOTICE, err=True)
        raise typer.Exit(interrupts.INTERRUPTED) from None
    display.show_result(result, plan, folder.path, folder.files.notes)
    if any(trial["status"] == "failed" for trial in result["trials"]):
        raise typer.Exit(TRIAL_FAILED)


@app.command()
def init(
    data: Annotated[Path, typer.Argument(help="The table.")],
    task: Annotated[str, typer.Option(help="cluster, outliers, classify, rules or describe.")],
    target: Annotated[str | None, typer.Option(metavar="COLUMN", help="The classes or known labels.")] = None,
    row_id: Annotated[str | None, typer.Option("--id", metavar="COLUMN", help="What names each row.")] = None,
    encoding: Annotated[str | None, typer.Option(help="If the text is not UTF-8, such as cp1252.")] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Any other key of `data`, such as sheet=Sales."),
    ] = None,
) -> None:
    """Print a commented config for a file."""
    from gpudm.cli.draft import draft_config
    from gpudm.experiment.config.document import Document

    keys = Document.open({})
    for setting in settings or []:
        keys.set_from_text(setting.removeprefix("data."))
    given = {
        key: value for key, value in (("target", target), ("id", row_id), ("encoding", encoding)) if value
    }
    text = printable(draft_config(data, task, **keys.values | given))
    typer.echo(text.encode() if hasattr(sys.stdout, "buffer") else text, nl=False)  # a config is UTF-8


@app.command()
def check(
    config: ConfigFile,
    out: Out = None,
    settings: Settings = None,
    device: Device = None,
    backend: Backend = None,
    imports: Imports = None,
) -> None:
    """Validate a config and its data; show the trials, shared work and memory. Nothing is written."""
    from gpudm.cli.display import show_plan
    from gpudm.experiment.runner import output_folder, prepared_run

    document = _document(config, settings, device, backend)
    with prepared_run(document, output_folder(config, out), None, None) as (plan, folder, _):
        folder.restore(plan.trials)
    show_plan(plan, folder.path)
    if any(trial.has_failed for trial in plan.trials):
        raise typer.Exit(TRIAL_FAILED)


@app.command()
def apply(
    run: Annotated[Path, typer.Argument(help="A run folder.")],
    data: Annotated[Path, typer.Argument(help="The new rows.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .csv, .tsv or .parquet file to write.")],
    trial: Annotated[str | None, typer.Option(metavar="ID", help="Use this trial, not the best.")] = None,
    device: Device = None,
    backend: Backend = None,
    encoding: Annotated[str | None, typer.Option(help="If it differs from the training file's.")] = None,
    delimiter: Annotated[str | None, typer.Option(help="If it differs from the training file's.")] = None,
    header: Annotated[bool | None, typer.Option(help="If it differs from the training file's.")] = None,
    decimal: Annotated[str | None, typer.Option(help="If it differs from the training file's.")] = None,
    skip_rows: Annotated[int | None, typer.Option(help="If it differs from the training file's.")] = None,
    memory_limit: Annotated[str | None, typer.Option(help="Such as 8GB; else the run's.")] = None,
    with_columns: Annotated[
        bool, typer.Option("--with-columns", help="Carry the file's columns along, but for data.drop.")
    ] = False,
    fail_on_drift: Annotated[
        bool, typer.Option("--fail-on-drift", help="Write the answers, then exit with 3 if a column drifted.")
    ] = False,
    imports: Imports = None,
) -> None:
    """Write each new row's score, cluster or prediction, by a model that a run saved."""
    from gpudm.experiment.apply.answering import apply as apply_model

    options = {
        "encoding": encoding,
        "delimiter": delimiter,
        "header": header,
        "decimal": decimal,
        "skip_rows": skip_rows,
        "with_columns": with_columns,
    }
    applied = apply_model(run, data, out, trial, device or "auto", backend or "auto", memory_limit, **options)
    for note in applied.notes:
        typer.echo(note, err=True)
    typer.echo(f"{applied.rows:,} row(s) by {applied.trial}: {out}")
    if fail_on_drift and applied.drift:
        raise typer.Exit(DRIFTED)


@app.command()
def export(
    run: Annotated[Path, typer.Argument(help="A run folder.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder to write.")],
    trial: Annotated[str | None, typer.Option(metavar="ID", help="Use this trial, not the best.")] = None,
    imports: Imports = None,
) -> None:
    """Write one trial's model and nothing else, as a folder that `apply` opens."""
    from gpudm.experiment.store.export import export as export_model

    typer.echo(f"{export_model(run, out, trial)}: {out}")


@app.command()
def report(
    run: Annotated[Path, typer.Argument(help="A run folder.")],
    trial: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Write this trial's own page and tables. It reads the data."),
    ] = None,
    imports: Imports = None,
) -> None:
    """Write a run's report.html again, from its folder alone."""
    from gpudm.experiment.trial import recording_warnings
    from gpudm.experiment.trial_report import report_trial
    from gpudm.report import write_report

    with recording_warnings(notes := list[str]()):
        page, more = report_trial(run, trial) if trial else (write_report(run), [])
    for note in notes + more:
        typer.echo(note, err=True)
    typer.echo(page)


@app.command()
def schema(imports: Imports = None) -> None:
    """Print the config's JSON Schema, for editors."""
    from gpudm.experiment.config.schema import config_schema

    typer.echo(json.dumps(config_schema(), indent=2))


@app.command("list")
def list_methods(
    name: Annotated[str | None, typer.Argument(help="Show this one in full.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    imports: Imports = None,
) -> None:
    """List the models, steps and metrics that a config can name."""
    from gpudm.cli import display
    from gpudm.experiment.config import catalogue

    entries = catalogue.entries(name)
    if as_json:
        typer.echo(json.dumps(entries, indent=2))
    elif name is None:
        display.show_catalogue(entries)
    else:
        display.show_entry(entries[0])


@app.command("compile")
def compile_kernels(
    config: Annotated[Path | None, typer.Argument(help="Compile what this YAML file needs.")] = None,
    settings: Settings = None,
    device: Device = None,
    backend: Backend = None,
    imports: Imports = None,
) -> None:
    """Fill the kernel cache, for a container image or CI: by default for drafted jobs and core methods."""
    from gpudm.cli import warm_up
    from gpudm.kernels._numba.cache import cache_root, write_obstacle

    if obstacle := write_obstacle(cache_root()):
        raise InputError(obstacle)
    if config:
        failed = warm_up.compile_config(_document(config, settings, device, backend))
        for trial in failed:
            typer.echo(f"error: {trial['model']} failed: {trial['error']}", err=True)
        if failed:
            raise typer.Exit(TRIAL_FAILED)
    elif settings or device or backend:
        raise InputError("--set, --device and --backend change a config. Name one, or leave them out.")
    else:
        for name in warm_up.compile_defaults():
            typer.echo(f"Ready: {name}", err=True)
    typer.echo(f"The kernels are in {cache_root()}.")


@app.command()
def doctor() -> None:
    """Show which devices and kernels this machine can use."""
    from gpudm.cli.doctor import findings

    for topic, finding in findings():
        typer.echo(f"{topic:<14}{finding}")


def main(arguments: list[str] | None = None) -> None:
    if arguments is None:  # the process is ours: spare it sweeps over the libraries' millions of objects
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        sys.excepthook = escaping_output()(sys.excepthook)
    try:
        with escaping_output():
            app(arguments, prog_name="gpudm", obj=_OWN_PROCESS if arguments is None else None)
    except InputError as error:
        typer.echo(f"error: {error}", err=True)
        sys.exit(BAD_INPUT)
    except DeviceLostError as error:
        typer.echo(f"error: {error}", err=True)
        sys.exit(TRIAL_FAILED)
    except MemoryError:
        typer.echo("error: Memory ran out. Check that the file is whole, or use fewer rows.", err=True)
        sys.exit(BAD_INPUT)
