"""The command line. Commands import what they need when they run, so that --help is instant."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from gpudm import __version__
from gpudm.errors import InputError

TRIAL_FAILED = 1
BAD_INPUT = 2

app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"gpudm {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Exact batch data mining on a GPU or a CPU, from one YAML file."""


@app.command()
def run(
    config: Annotated[Path, typer.Argument(help="The YAML file.")],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Run folder; else results/<config name>.")
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="KEY=VALUE",
            help="Override a key, such as seed=1 or models.0.lof.n_neighbors=30.",
        ),
    ] = None,
    device: Annotated[str | None, typer.Option(help="auto, cpu, cuda or cuda:N.")] = None,
    backend: Annotated[str | None, typer.Option(help="auto, numpy, cupy or torch.")] = None,
) -> None:
    """Run a config's trials and write metrics.json."""
    from gpudm.experiment import display, runner
    from gpudm.experiment.config import resolve
    from gpudm.experiment.document import Document
    from gpudm.experiment.yaml_reader import read_yaml

    document = Document.open(config)
    for setting in settings or []:
        key, equals, text = setting.partition("=")
        if not (key and equals):
            raise InputError(f"--set {setting}: write it as key=value, for example --set seed=1.")
        document.override(key, read_yaml(text, f"--set {key}")[0])
    for key, value in (("device", device), ("backend", backend)):
        if value is not None:
            document.override(key, value)
    resolved, folder = resolve(document), runner.output_folder(document, out) or Path()
    with display.showing_progress() as progress:
        result = runner.execute(resolved, folder, progress)
    display.show_result(result, resolved, folder)
    if any(trial["status"] == "failed" for trial in result["trials"]):
        raise typer.Exit(TRIAL_FAILED)


@app.command("list")
def list_methods(
    name: Annotated[str | None, typer.Argument(help="Show this one in full.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """List the models, steps and metrics that a config can name."""
    from gpudm.experiment import catalogue, display

    entries = catalogue.entries(name)
    if as_json:
        typer.echo(json.dumps(entries, indent=2))
    elif name is None:
        display.show_catalogue(entries)
    else:
        display.show_entry(entries[0])


@app.command()
def doctor() -> None:
    """Show which devices and kernels this machine can use."""
    from gpudm.experiment.doctor import findings

    for topic, finding in findings():
        typer.echo(f"{topic:<14}{finding}")


def main(arguments: list[str] | None = None) -> None:
    try:
        app(arguments, prog_name="gpudm")
    except InputError as error:
        typer.echo(f"error: {error}", err=True)
        sys.exit(BAD_INPUT)
