"""Write a run's tables and page. People annotate them, so only untouched ones are replaced."""

import hashlib
import itertools
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock, Timeout

from gpudm.core.files import replacing
from gpudm.errors import InputError

LOCK = ".lock"
_LEDGER = ".written.json"  # the SHA-256 of each file as it was written

Writer = Callable[[BinaryIO], object]


@contextmanager
def locking(folder: Path) -> Iterator[None]:
    """One writer at a time. The system lets go of the lock when the process dies, however it dies."""
    lock = FileLock(folder / LOCK, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(
            f"Another run is writing to {folder}. Wait for it, or name another folder with --out."
        ) from None
    try:
        yield
    finally:
        lock.release()


def file_digest(path: Path | str) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class GeneratedFiles:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.notes: list[str] = []

    def _ledger(self) -> dict[str, str]:
        """Without it, every file counts as the user's."""
        try:
            return dict(json.loads((self._folder / _LEDGER).read_bytes()))
        except (OSError, ValueError, TypeError):
            return {}

    def includes(self, path: Path) -> bool:
        return any((self._folder / name).resolve() == path.resolve() for name in self._ledger())

    def clear(self) -> None:
        for name, digest in self._ledger().items():
            path = self._folder / name
            if path.parent.resolve().is_relative_to(self._folder.resolve()):
                self._make_way(path, digest)
                for parent in Path(name).parents[:-1]:
                    with suppress(OSError):  # it holds other files
                        (self._folder / parent).rmdir()
        (self._folder / _LEDGER).unlink(missing_ok=True)

    def write(self, writers: Mapping[str, Writer]) -> None:
        """The files take their places only once all are written and the ledger knows them."""
        earlier, digests = self._ledger(), {}
        with ExitStack() as drafts:
            for name, write in writers.items():
                (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
                write(file := drafts.enter_context(replacing(self._folder / name)))
                file.flush()
                digests[name] = file_digest(file.name)
            for name in writers:
                self._make_way(self._folder / name, earlier.get(name))
            with replacing(self._folder / _LEDGER) as file:
                file.write(json.dumps(earlier | digests, indent=2).encode())

    def _make_way(self, path: Path, digest: str | None) -> None:
        if path.is_file() and file_digest(path) == digest:
            path.unlink()
        elif path.exists():
            places = (path.with_stem(f"{path.stem}.yours-{number}") for number in itertools.count(1))
            kept = path.rename(next(place for place in places if not place.exists()))
            self.notes.append(f"{path} was not as gpudm wrote it, so it is kept as {kept.name}.")
