"""A folder in S3 or Azure storage."""

import errno
import os
import posixpath
import shutil
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from goldseam.storage.addresses import Address, parse
from goldseam.storage.base import Entry, in_parallel
from goldseam.storage.bucket import Bucket
from goldseam.storage.copies import copy_name, require_space

if TYPE_CHECKING:
    from obstore import GetOptions, ObjectMeta

_PART_BYTES = 8 * 2**20
# Together these bound the memory of a transfer, and how many parts share a slow line.
_DOWNLOADS_AT_ONCE = 8
_UPLOADS_AT_ONCE = 4
_PARTS_OF_AN_UPLOAD = 2
_FEW = 8


class ObjectFolder:
    """A `Folder` in an object store."""

    is_local = False

    def __init__(self, address: Address, options: Mapping[str, str], copies: Path | None = None) -> None:
        self.location = str(address)
        self.address = address
        self.options = options
        self._copies = copies
        self.bucket = Bucket(address, options)

    def child(self, path: str) -> "ObjectFolder":
        return ObjectFolder(self.address.child(path), self.options, self._copies)

    def uri(self, path: str) -> str:
        return str(self.address.child(path))

    def walk(self, prefix: str = "") -> Iterator[Entry]:
        return self._entries(prefix, self._list(self.address.key_of(prefix), recursive=True))

    def files(self) -> Iterator[Entry]:
        return self._entries("", self._list(self.address.key, recursive=False))

    def _list(self, key: str, *, recursive: bool) -> Sequence["ObjectMeta"]:
        if recursive:
            return self.bucket.ask(lambda client: client.list(key or None).collect())
        return self.bucket.ask(lambda client: client.list_with_delimiter(key or None))["objects"]

    def _entries(self, prefix: str, listed: Sequence["ObjectMeta"]) -> Iterator[Entry]:
        key = self.address.key_of(prefix)
        for found in listed:
            entry = _entry(posixpath.join(prefix, found["path"][len(key) :].lstrip("/")), found)
            # A console marks a folder with an empty object `name/`, which a listing shows as `name`.
            if found["path"] != key and (entry.size or self.entry(entry.path)):
                yield entry

    def subfolders(self) -> list[str]:
        listing = self.bucket.ask(lambda client: client.list_with_delimiter(self.address.key or None))
        return sorted(posixpath.basename(prefix) for prefix in listing["common_prefixes"])

    def entry(self, path: str) -> Entry | None:
        try:
            return _entry(path, self._head(path)) if self.address.key_of(path) else None
        except FileNotFoundError:
            return None

    def missing(self, paths: Sequence[str]) -> list[str]:
        """Returns the paths that do not exist. Many are checked by a listing, at a thousand files a request."""
        if len(paths) <= _FEW:
            return [path for path, entry in zip(paths, in_parallel(self.entry, paths), strict=True) if entry is None]
        keys = [self.address.key_of(path) for path in paths]
        folders = {posixpath.dirname(key) for key in keys}
        listed = self._list(posixpath.commonpath(folders), recursive=len(folders) > 1)
        present = {found["path"] for found in listed}
        return [path for path, key in zip(paths, keys, strict=True) if key not in present]

    def read(self, path: str) -> bytes:
        return self._get(path, {})

    def read_range(self, path: str, start: int, end: int) -> bytes:
        return self._get(path, {"range": (start, end)})

    def write(self, path: str, content: bytes) -> None:
        self.bucket.ask(lambda client: client.put(self.address.key_of(path), content))

    def write_new(self, path: str, content: bytes) -> None:
        self.bucket.ask(lambda client: client.put(self.address.key_of(path), content, mode="create"))

    def move_in(self, files: Mapping[str, str]) -> None:
        in_parallel(lambda source: self._take(parse(source), files[source]), files, _UPLOADS_AT_ONCE)

    def fetch(self, paths: Sequence[str], scratch: Path) -> list[Path]:
        folder = self._copies or scratch
        distinct = list(dict.fromkeys(paths))
        found = dict(zip(distinct, in_parallel(self._head, distinct), strict=True))
        copies = {path: folder / self._copy_name(path, meta["e_tag"]) for path, meta in found.items()}
        if wanted := [path for path in distinct if not copies[path].exists()]:
            folder.mkdir(parents=True, exist_ok=True)
            require_space(folder, sum(found[path]["size"] for path in wanted))
            self._download({path: found[path] for path in wanted}, copies)
        return [copies[path] for path in paths]

    def delete(self, paths: Sequence[str]) -> None:
        in_parallel(self.bucket.delete, map(self.address.child, paths))

    def _head(self, path: str) -> "ObjectMeta":
        return self.bucket.ask(lambda client: client.head(self.address.key_of(path)))

    def _get(self, path: str, options: "GetOptions") -> bytes:
        return self.bucket.ask(lambda client: bytes(client.get(self.address.key_of(path), options=options).bytes()))

    def _part(self, path: str, found: "ObjectMeta", start: int) -> bytes:
        """Reads one part of a file. It fails if the file was replaced, so that no copy is made of two contents."""
        return self._get(path, {"range": (start, min(start + _PART_BYTES, found["size"])), "if_match": found["e_tag"]})

    def _download(self, files: Mapping[str, "ObjectMeta"], copies: Mapping[str, Path]) -> None:
        partial = {path: copies[path].with_name(f"{uuid.uuid4().hex}.partial") for path in files}

        def save(part: tuple[str, int]) -> None:
            path, start = part
            with partial[path].open("r+b") as file:
                file.seek(start)
                file.write(self._part(path, files[path], start))

        try:
            for file in partial.values():
                file.touch()
            parts = [(path, start) for path, found in files.items() for start in range(0, found["size"], _PART_BYTES)]
            in_parallel(save, parts, _DOWNLOADS_AT_ONCE)
            for path, file in partial.items():
                file.replace(copies[path])
        finally:
            for file in partial.values():
                file.unlink(missing_ok=True)

    def _take(self, source: Path | Address, path: str) -> None:
        if isinstance(source, Path):
            self._upload(source, path)
            return
        key, origin = self.address.key_of(path), ObjectFolder(source, self.options)
        if source.shares_bucket_with(self.address):
            self.bucket.ask(lambda client: client.copy(source.key, key))
        else:
            with TemporaryDirectory(prefix="goldseam-") as passage:
                self._upload(origin.fetch([""], Path(passage))[0], path)
        origin.delete([""])

    def _upload(self, source: Path, path: str) -> None:
        if not source.is_file():
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(source))
        key = self.address.key_of(path)
        stored = self.bucket.ask(lambda client: client.put(key, source, max_concurrency=_PARTS_OF_AN_UPLOAD))
        if self._copies is None:
            source.unlink()
            return
        # A task reads bronze back as soon as it has landed it.
        self._copies.mkdir(parents=True, exist_ok=True)
        shutil.move(source, self._copies / self._copy_name(path, stored["e_tag"]))

    def _copy_name(self, path: str, tag: str | None) -> str:
        return copy_name(path, f"{self.uri(path)}\n{_bare(tag) or uuid.uuid4().hex}")


def _entry(path: str, found: "ObjectMeta") -> Entry:
    # Some stores give fractions of a second in a listing, and none gives them for a single file.
    return Entry(path, found["size"], found["last_modified"].replace(microsecond=0), _bare(found["e_tag"]))


def _bare(tag: str | None) -> str:
    return (tag or "").strip('"')


def honours_conditional_writes(address: Address, options: Mapping[str, str]) -> bool:
    """Tells whether the store refuses to create a file that exists. It tries that with a small one."""
    folder = ObjectFolder(address, options)
    path = f"_goldseam/probe-{uuid.uuid4().hex}"
    is_honoured = False
    try:
        folder.write_new(path, b"first")
        folder.write_new(path, b"second")
    except FileExistsError:
        is_honoured = True
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
    # Loading needs no right to delete.
    with suppress(OSError):
        folder.delete([path])
    return is_honoured
