"""The protocol of a folder of files, wherever it is. Paths inside it are relative and use `/`."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Protocol, TypeVar

T = TypeVar("T")
R = TypeVar("R")


def in_parallel(work: Callable[[T], R], items: Iterable[T], at_once: int = 16) -> list[R]:
    """Maps on threads, in order. After a failure nothing more is begun, so a dead store is waited for only once."""
    listed = list(items)
    if len(listed) < 2:
        return [work(item) for item in listed]
    failures: list[BaseException] = []

    def unless_failed(item: T) -> R:
        if failures:
            raise failures[0]
        try:
            return work(item)
        except BaseException as error:
            failures.append(error)
            raise

    with ThreadPoolExecutor(at_once) as pool:
        return list(pool.map(unless_failed, listed))


@dataclass(frozen=True)
class Entry:
    path: str
    size: int
    modified: datetime
    tag: str = ""
    """An object store's ETag, which changes with the content."""
    may_hide_change: bool = False
    """Its time is coarse and recent, so the same size and time do not show that its content is the same."""


class Folder(Protocol):
    """A folder. It fails with `FileNotFoundError`, `PermissionError`, or another `OSError` if a store is silent."""

    location: str
    is_local: bool
    options: Mapping[str, str]
    """The storage options that it was opened with."""

    def child(self, path: str) -> "Folder": ...

    def uri(self, path: str) -> str: ...

    def walk(self, prefix: str = "") -> Iterator[Entry]:
        """Yields every file below the subfolder `prefix`; none where it does not exist."""

    def files(self) -> Iterator[Entry]:
        """Yields the files directly in this folder."""

    def subfolders(self) -> list[str]: ...

    def entry(self, path: str) -> Entry | None: ...

    def missing(self, paths: Sequence[str]) -> list[str]:
        """Returns those of `paths` that do not exist."""

    def read(self, path: str) -> bytes: ...

    def read_range(self, path: str, start: int, end: int) -> bytes: ...

    def write(self, path: str, content: bytes) -> None:
        """Writes a file. Readers see the old content or the new, never a part."""

    def write_new(self, path: str, content: bytes) -> None:
        """Writes a file whole, unless it exists: then it raises `FileExistsError`."""

    def move_in(self, files: Mapping[str, str]) -> None:
        """Moves each file, given by its own location, to its path here."""

    def fetch(self, paths: Sequence[str], scratch: Path) -> list[Path]:
        """Returns the files on this machine: where they are, or as copies below `scratch`."""

    def delete(self, paths: Sequence[str]) -> None: ...


def clear(folder: Folder) -> None:
    """Deletes every file below a folder."""
    folder.delete([entry.path for entry in folder.walk()])
