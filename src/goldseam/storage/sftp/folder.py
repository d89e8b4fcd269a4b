"""A folder on an SFTP server."""

import errno
import os
import posixpath
import stat
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NoReturn

from paramiko import SFTPAttributes

from goldseam.codes import Code, LoadError
from goldseam.storage.aliases import on_disk, printable
from goldseam.storage.base import Entry
from goldseam.storage.copies import copy_name, require_space
from goldseam.storage.sftp.address import SftpAddress
from goldseam.storage.sftp.client import Client
from goldseam.storage.sftp.connection import Connection

# A server's clock may be in another zone. A file that is older than this was not written in its present second.
_WORST_SKEW_SECONDS = 86_400
_FRESH_SECONDS = 600


class SftpFolder:
    """A `Folder` that is only read. It follows links, but not one that leads back to a folder on the way to it."""

    is_local = False

    def __init__(
        self, address: SftpAddress, connection: Connection, copies: Path | None, seen: dict[str, float] | None = None
    ) -> None:
        self.location = str(address)
        self.options: Mapping[str, str] = {}
        self._address = address
        self._connection = connection
        self._copies = copies
        self._seen = {} if seen is None else seen
        """When each file was first seen with its present size and time."""

    def child(self, path: str) -> "SftpFolder":
        return SftpFolder(self._address.child(path), self._connection, self._copies, self._seen)

    def uri(self, path: str) -> str:
        return str(self._address.child(path))

    def walk(self, prefix: str = "") -> Iterator[Entry]:
        for name, found in self._children(prefix):
            path = posixpath.join(prefix, name)
            if _is_folder(found):
                yield from self.walk(path)
            else:
                yield self._entry(path, found)

    def files(self) -> Iterator[Entry]:
        return (self._entry(name, found) for name, found in self._children("") if not _is_folder(found))

    def subfolders(self) -> list[str]:
        return [name for name, found in self._children("") if _is_folder(found)]

    def entry(self, path: str) -> Entry | None:
        found = self._stat(path)
        return self._entry(path, found) if found else None

    def missing(self, paths: Sequence[str]) -> list[str]:
        return [path for path in paths if not self._stat(path)]

    def read(self, path: str) -> bytes:
        return self.read_range(path, 0, -1)

    def read_range(self, path: str, start: int, end: int) -> bytes:
        """Reads from the file's copy, which its rows will need anyway."""
        with TemporaryDirectory(prefix="goldseam-") as scratch, self.fetch([path], Path(scratch))[0].open("rb") as file:
            file.seek(start)
            return file.read(end - start)

    def fetch(self, paths: Sequence[str], scratch: Path) -> list[Path]:
        return [self._copy_of(path, self._copies or scratch) for path in paths]

    def require_not_in_home(self) -> None:
        """Raises if the folder is missing only because its path was meant to start at the home folder."""
        in_home = replace(self._address, path=f"/~{self._address.path}")
        with suppress(PermissionError):
            if not self._stat("") and SftpFolder(in_home, self._connection, None).entry(""):
                raise LoadError(Code.CFG_INVALID, f"{self.location} does not exist. Did you mean {in_home}?")

    def _refuse(self, *arguments: object, **keywords: object) -> NoReturn:
        raise OSError(errno.EROFS, "an SFTP server is only read")

    write = write_new = move_in = delete = _refuse

    def _remote(self, path: str) -> bytes:
        return on_disk(self._address.child(path).on_server).encode(errors="surrogateescape")

    def _stat(self, path: str) -> SFTPAttributes | None:
        try:
            return self._connection.ask(lambda client: client.stat(self._remote(path)))
        except FileNotFoundError:
            return None

    def _children(self, prefix: str) -> list[tuple[str, SFTPAttributes]]:
        if not ((here := self._stat(prefix)) and _is_folder(here)):
            return []
        children = []
        for each in self._connection.ask(lambda client: client.listdir_attr(self._remote(prefix))):  # type: ignore[arg-type]
            name = printable(each.filename)
            # A listing may leave any attribute out.
            is_plain = None not in (each.st_mode, each.st_size, each.st_mtime) and not stat.S_ISLNK(each.st_mode or 0)
            found = each if is_plain else self._followed(posixpath.join(prefix, name), each)
            # A name with a slash would lead out of the folder.
            if found and "/" not in name:
                children.append((name, found))
        return sorted(children, key=lambda child: child[0])

    def _followed(self, path: str, link: SFTPAttributes) -> SFTPAttributes | None:
        """Returns what a link leads to, or None if that is nowhere or in a circle."""
        try:
            found = self._stat(path)
        except PermissionError:
            # It fails the load only if it is one of its files.
            return link
        if not (found and _is_folder(found)):
            return found
        steps = self._remote(path).split(b"/")
        *passed, target = (self._real(b"/".join(steps[: count + 1]) or b"/") for count in range(len(steps)))
        return None if any(each.startswith(target) for each in passed) else found

    def _real(self, remote: bytes) -> str:
        return self._connection.ask(lambda client: client.normalize(remote)).rstrip("/") + "/"

    def _entry(self, path: str, found: SFTPAttributes) -> Entry:
        if not _is_folder(found) and (found.st_size is None or found.st_mtime is None):
            raise LoadError(Code.RAW_UNREADABLE, f"The server tells no size or time of {self.uri(path)}.")
        self._seen.setdefault(self._identity(path, found), time.monotonic())
        modified = found.st_mtime or 0
        is_fresh = abs(time.time() - modified) < _FRESH_SECONDS
        return Entry(path, found.st_size or 0, datetime.fromtimestamp(modified, UTC), may_hide_change=is_fresh)

    def _identity(self, path: str, found: SFTPAttributes) -> str:
        return f"{found.st_size} {found.st_mtime} {self.uri(path)}"

    def _copy_of(self, path: str, folder: Path) -> Path:
        found = self._connection.ask(lambda client: client.stat(self._remote(path)))
        if _is_folder(found):
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR))
        entry, identity = self._entry(path, found), self._identity(path, found)
        copy = folder / copy_name(path, identity)
        if copy.exists():
            return copy
        folder.mkdir(parents=True, exist_ok=True)
        require_space(folder, entry.size)
        # Times are whole seconds. A second after one was seen, any further write must change it, whatever the clocks.
        if time.time() - entry.modified.timestamp() < _WORST_SKEW_SECONDS:
            time.sleep(max(self._seen[identity] + 1.05 - time.monotonic(), 0))
        draft = folder / f"{uuid.uuid4().hex}.partial"
        try:
            self._connection.ask(partial(_download, self._remote(path), entry.size, draft))
            if not (after := self._stat(path)) or self._identity(path, after) != identity:
                raise OSError(errno.EIO, "it changed while it was being fetched")
            return draft.replace(copy)
        finally:
            draft.unlink(missing_ok=True)


def _download(remote: bytes, size: int, target: Path, client: Client) -> None:
    # After a failure the file is left open, since a silent server would be waited for once more.
    file = client.open(remote, "rb")
    with target.open("wb") as copy:
        client.download(file, size, copy)
    file.seek(size)
    if file.read(1):
        raise OSError(errno.EIO, "it is longer than the server says, so it may still be growing")
    file.close()


def _is_folder(found: SFTPAttributes) -> bool:
    return stat.S_ISDIR(found.st_mode or 0)
