"""A run's results in Python: what metrics.json holds, with its tables, its model and its report."""

import html
import warnings
from collections.abc import Callable, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import yaml

from gpudm.data.io.frames import memory_table
from gpudm.data.source import MemoryTable
from gpudm.errors import DriftWarning, GpudmWarning, InputError
from gpudm.experiment.apply.answering import answering
from gpudm.experiment.store.frames import read_frame, table_paths
from gpudm.experiment.store.saved_trials import choose_trial, load_applicable
from gpudm.report.page import PAGE
from gpudm.report.run import METRICS, read_runs


class Result(dict[str, Any]):
    """What metrics.json holds, as `gpudm.run` and `gpudm.load` return it. A notebook shows its report.

    Attributes
    ----------
    tables : mapping of pandas frames
        The leaderboard and the files of tables/, by name, such as `tables["clusters"]`. A table of the
        data's rows has their index, so that it joins the frame that they came from.
    folder : Path
        The run folder. Without `out` it is a temporary one, which goes with this object.
    """

    def __init__(
        self,
        values: Mapping[str, Any],
        folder: Path,
        frames: Mapping[tuple[int, bool], MemoryTable] | None = None,
        publish: Callable[[], None] | None = None,
    ) -> None:
        """`frames` are by data set, from 1, and whether it is the test table. `publish` writes the tables."""
        super().__init__(values)
        self.folder, self._publish = folder.absolute(), publish
        self._indexes = {key: table.index for key, table in (frames or {}).items()}
        self._trials = _trial_ids(values)
        self._tables: dict[str, Any] = {}

    @property
    def tables(self) -> Mapping[str, Any]:
        return _Tables(self)

    def apply(
        self, table: Any, trial: str | None = None, *, with_columns: bool = False, **options: Any
    ) -> Any:
        """Each new row's answers, as `gpudm apply` writes them, in a pandas frame with the rows' index.

        What the command prints as notes comes as warnings; drift as a `gpudm.errors.DriftWarning`.

        Parameters
        ----------
        table : pandas, Polars or Arrow table, or a path
            The new rows.
        trial : str, optional
            The id of the trial whose model answers. By default the best.
        with_columns : bool, default=False
            Carry the table's own columns along, but for those of `data.drop`.
        **options
            `device`, `backend`, `memory_limit`, and keys of `data` that say how to read a file.
        """
        data = Path(table) if isinstance(table, str | PathLike) else memory_table(table, "The new table")
        if trial is None and not (trial := self.get("best") if self.get("complete") else None):
            self._require_own_folder()
        with answering(self.folder, data, trial, with_columns=with_columns, **options) as found:
            frame = found.table.to_pandas()
        for note in found.notes:
            warnings.warn(note, DriftWarning if note in found.drift else GpudmWarning, stacklevel=2)
        return _indexed(frame, found.row_numbers, getattr(data, "index", None))

    def _require_own_folder(self) -> None:
        if self._trials and _trial_ids(read_runs(self.folder)[0].result) != self._trials:
            raise InputError(
                f"A later run has replaced the results in {self.folder}. Open those with gpudm.load, or "
                "repeat this run, whose trials are still cached there."
            )

    def _published(self) -> Path:
        self._require_own_folder()
        if self._publish:
            self._publish()
            self._publish = None
        return self.folder

    def _table(self, name: str) -> Any:
        if name not in self._tables:
            if name not in (paths := table_paths(self._published())):
                raise KeyError(f"There is no table {name!r}. This run has: {', '.join(paths) or 'none'}.")
            frame = read_frame(paths[name])
            if (first := frame.columns[0]).replace("gpudm_", "") == "row" and frame[first].dtype.kind == "i":
                place, _, stem = name.rpartition("/")
                key = int(place.removeprefix("data-") or 1), stem.startswith("test_")
                frame = _indexed(frame, frame[first].to_numpy(), self._indexes.get(key))
            self._tables[name] = frame
        return self._tables[name]

    def _repr_html_(self) -> str | None:
        """In a frame of its own, so that the page's styles and the notebook's stay apart."""
        if not (path := self._published() / PAGE).is_file():
            return None
        # Without a base, the page's links to its own sections would open the notebook.
        page = path.read_text("utf-8").replace("<head>", '<head><base href="about:srcdoc">', 1)
        style = "width: 100%; height: 720px; border: 0; resize: vertical"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(page)}"></iframe>'

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle or a copy is the plain dictionary, since a temporary folder would not go with it."""
        return dict, (dict(self),)


yaml.SafeDumper.add_representer(Result, yaml.SafeDumper.represent_dict)


class _Tables(Mapping[str, Any]):
    """Each is read when it is first asked for."""

    def __init__(self, result: Result) -> None:
        self._result = result

    def __getitem__(self, name: str) -> Any:
        return self._result._table(name)

    def __iter__(self) -> Iterator[str]:
        return iter(table_paths(self._result._published()))

    def __len__(self) -> int:
        return len(table_paths(self._result._published()))

    def __repr__(self) -> str:
        return f"<tables: {', '.join(self)}>"


def load(folder: str | PathLike[str]) -> Result:
    """Open a folder that `gpudm run` or `gpudm export` wrote. Nothing in it is imported or run.

    An export has only the keys `task` and `best`, and no tables.
    """
    folder = Path(folder)
    if (folder / METRICS).exists():
        return Result(read_runs(folder)[0].result, folder)
    trial = choose_trial(folder, None)
    return Result({"task": load_applicable(folder, trial).task, "best": trial}, folder)


def _trial_ids(values: Mapping[str, Any]) -> list[Any]:
    """The best one, too, decides what the tables hold."""
    return [values["best"], *(trial["id"] for trial in values["trials"])] if "trials" in values else []


def _indexed(frame: Any, row_numbers: Any, index: Any) -> Any:
    frame = frame.set_axis(row_numbers - 1 if index is None else index[row_numbers - 1])
    # pandas finds a name ambiguous that both the index and a column have.
    return frame.rename_axis([None if name in frame else name for name in frame.index.names])
