"""report.html: one file that needs no network."""

import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from itertools import chain, groupby
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from gpudm import plots
from gpudm.errors import GpudmWarning, InputError
from gpudm.report import common, findings, leaderboard
from gpudm.report.blocks import Block, Items, Picture, Section, shown
from gpudm.report.conclusion import conclusion_of, of_task
from gpudm.report.generated_files import GeneratedFiles, locking
from gpudm.report.run import METRICS, Run, read_runs

PAGE = "report.html"


class Drawing(NamedTuple):
    svg: str
    caption: str

    @property
    def width(self) -> int:
        """In points. On a phone, a wide figure scrolls before its text gets too small to read."""
        found = re.search(r'<svg[^>]* width="(\d+)', self.svg)
        return int(found[1]) if found else 0


def write_report(folder: str | PathLike[str]) -> Path:
    """Write a run folder's report.html again, from that folder alone, and return its path."""
    from jinja2 import TemplateError

    folder = Path(folder)
    if not (folder / METRICS).is_file():
        raise InputError(f"{folder} has no {METRICS}. Name a folder that `gpudm run` wrote.")
    files = GeneratedFiles(folder)
    try:
        with locking(folder):
            write_page(folder, files)
    except OSError as error:
        raise InputError(f"The report cannot be written to {folder}: {error.strerror}.") from None
    except (TemplateError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"The results in {folder} are damaged ({error!s:.200}). Repeat the run.") from None
    for note in files.notes:
        warnings.warn(note, GpudmWarning, stacklevel=2)
    return folder / PAGE


def write_page(folder: Path, files: GeneratedFiles, runs: list[Run] | None = None, name: str = PAGE) -> None:
    runs = runs or read_runs(folder)
    chapters = [(run.data["name"], conclusion_of(run), list(_sections(run, files.notes))) for run in runs]
    page = _template().render(result=runs[0].result, chapters=chapters)
    files.write({name: lambda file: file.write(page.encode(errors="replace"))})


def svg_of(picture: Picture) -> str:
    return str(plots.to_svg(picture.draw()))


def _sections(run: Run, faults: list[str]) -> Iterator[tuple[str, list[tuple[str, list[Any]]]]]:
    """Each title, with its blocks in runs of one kind. A part that fails gives way to a notice."""

    def guarded(make: Callable[[], Iterable[Any]], what: str) -> Iterator[Any]:
        try:
            yield from make()
        except Exception as error:
            faults.append(fault := f"The report lacks {what} ({type(error).__name__}: {error!s:.300}).")
            yield Items([fault], "failure")

    def drawn(picture: Picture) -> list[Drawing]:
        return [Drawing(svg_of(picture), picture.caption)]

    def finished(blocks: Iterable[Block]) -> Iterator[Any]:
        for block in blocks:
            yield from guarded(partial(drawn, block), "a figure") if isinstance(block, Picture) else [block]

    def answer() -> Iterator[Block]:
        yield from of_task(run, "answer")
        yield from common.files(run)

    details = chain(
        guarded(partial(of_task, run, "details"), "some details"),
        guarded(partial(findings.sections, run), "the findings"),
    )
    for section in (
        Section("Answer", answer()),
        *(part if isinstance(part, Section) else Section("Details", [part]) for part in details),
        Section("What was tried", chain(leaderboard.leaderboard(run), leaderboard.sweeps(run))),
        Section("Warnings and failures", common.remarks(run)),
        Section("Data audit", common.audit(run)),
        Section("Device and time", common.costs(run)),
    ):
        blocks = guarded(partial(finished, section.blocks), f"part of '{section.title}'")
        if kinds := [(kind.__name__, list(group)) for kind, group in groupby(blocks, type)]:
            yield section.title, kinds


@cache
def _template() -> Any:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["shown"] = shown
    return environment.get_template("page.html")
