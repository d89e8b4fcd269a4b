"""The `files` source: which files a batch takes, and their rows."""

import errno
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from tempfile import mkdtemp

from goldseam.batch import FileVersion, Position
from goldseam.codes.errors import LoadError
from goldseam.codes.registry import Code
from goldseam.config.connections import FilesConnection
from goldseam.config.specs import locate
from goldseam.config.templates import fill_date
from goldseam.formats.base import AUDIT_SCHEMA, DeliveredFile, Part, Reading
from goldseam.formats.registry import read_file
from goldseam.sources.base import Extract, Plan, Request
from goldseam.sources.files.listing import (
    Readiness,
    digest_of,
    find,
    looks_the_same,
    stamps_show_every_change,
    version_of,
)
from goldseam.storage.base import Entry, Folder

_AGAINST_HALF_WRITTEN = "If it was still being written, set `ready_marker` or `min_age`."


class FileSource:
    def __init__(self, request: Request) -> None:
        connection = request.spec.connection
        assert isinstance(connection, FilesConnection)
        self._request = request
        self._connection = connection
        self._is_incremental = request.spec.mode == "incremental"

    def plan(self, position: Position) -> Plan:
        pattern = fill_date(self._request.spec.entity.path or "", self._request.date)
        with _coded(f"{pattern} in {self._connection.root}"):
            readiness = Readiness(self._request, self._folder)
            found = [entry for entry in find(self._folder, pattern) if not readiness.is_marker(entry.path)]
            if not found:
                return Plan(nothing=f"No file matches {self._folder.uri(pattern)}.")
            obstacles = {entry.path: reason for entry in found if (reason := readiness.obstacle(entry))}
            waiting = next(iter(obstacles.values()), None)
            if not self._is_incremental:
                versions = {entry.path: version_of(self._folder, entry) for entry in found}
                return Plan(nothing=waiting) if waiting else Plan(versions)
            news = {
                entry.path: version
                for entry in found
                if entry.path not in obstacles and (version := self._if_new(entry, position.files.get(entry.path)))
            }
            loaded = f"Every file that matches {self._folder.uri(pattern)} has been loaded."
            return Plan(news) if news else Plan(nothing=waiting or loaded)

    def read(self, plan: Plan) -> Extract:
        versions, readings = {}, []
        for name, planned in plan.files.items():
            self._request.report(f"reading {name}")
            with _coded(name):
                versions[name], reading = self._read_one(name, planned)
            readings.append(reading)
        return Extract(
            parts=tuple(reading.part for reading in readings if reading.part),
            files=versions,
            audit=self._merged([reading.audit for reading in readings if reading.audit]),
            notes=tuple(note for reading in readings for note in reading.notes),
        )

    def reread(self, name: str) -> Part:
        from goldseam.formats.csv.reader import read_row_by_row

        return read_row_by_row(self._delivered(name))

    def confirm(self, versions: Mapping[str, FileVersion]) -> None:
        for name, version in versions.items():
            with _coded(name):
                self._confirm_one(name, version)

    @cached_property
    def _folder(self) -> Folder:
        location = locate(self._request.root, self._connection.root)
        return self._request.open_folder(location, self._connection.storage_options)

    def _if_new(self, entry: Entry, loaded: FileVersion | None) -> FileVersion | None:
        version = version_of(self._folder, entry)
        if loaded and looks_the_same(version, loaded) and stamps_show_every_change(self._folder):
            return None
        file = self._delivered(entry.path)
        digest = digest_of(file.local)
        shutil.rmtree(file.scratch)
        return None if loaded and loaded.digest == digest else replace(version, digest=digest)

    def _read_one(self, name: str, planned: FileVersion) -> tuple[FileVersion, Reading]:
        entry = self._entry(name)
        file = self._delivered(name)
        version = version_of(self._folder, entry)
        if looks_the_same(version, planned):
            version = planned
        elif obstacle := Readiness(self._request, self._folder).obstacle(entry):
            raise LoadError(Code.RAW_UNREACHABLE, f"{name} was replaced after its batch was planned. {obstacle}")
        if self._is_incremental and not version.digest:
            version = replace(version, digest=digest_of(file.local))
        try:
            return version, read_file(file)
        finally:
            # Also after a failure: a file that was still growing is worth another attempt, and is not unreadable.
            self._confirm_one(name, version)

    def _confirm_one(self, name: str, version: FileVersion) -> None:
        if not looks_the_same(version_of(self._folder, self._entry(name)), version):
            raise LoadError(Code.RAW_UNREACHABLE, f"{name} changed while it was being read. {_AGAINST_HALF_WRITTEN}")

    def _entry(self, name: str) -> Entry:
        if entry := self._folder.entry(name):
            return entry
        raise LoadError(Code.RAW_EMPTY, f"{self._folder.uri(name)} belongs to this batch, but is no longer there.")

    def _delivered(self, name: str) -> DeliveredFile:
        return DeliveredFile(name, self._folder, self._request, Path(mkdtemp(dir=self._request.scratch)))

    def _merged(self, audits: Sequence[Path]) -> Path | None:
        if len(audits) < 2:
            return audits[0] if audits else None
        import pyarrow.parquet as pq

        merged = Path(mkdtemp(dir=self._request.scratch)) / "audit.parquet"
        with pq.ParquetWriter(merged, AUDIT_SCHEMA) as writer:
            for audit in audits:
                with pq.ParquetFile(audit) as rows:
                    for batch in rows.iter_batches():
                        writer.write_batch(batch)
        return merged


@contextmanager
def _coded(subject: str) -> Iterator[None]:
    """A store's own words may hold a signed URL, so they go to the detail."""
    try:
        yield
    except PermissionError as error:
        why = f": {error.strerror}" if error.strerror and not error.filename else ""
        raise LoadError(Code.RAW_DENIED, f"Permission to read {subject} was denied{why}.", str(error)) from error
    except IsADirectoryError as error:
        raise LoadError(Code.RAW_EMPTY, f"{subject} is a folder with no files in it.") from error
    except FileNotFoundError as error:
        raise LoadError(Code.RAW_EMPTY, f"{subject} is no longer there.", str(error)) from error
    except OSError as error:
        cause = error.strerror or "the store did not answer"
        code = Code.OPS_STORAGE if error.errno == errno.ENOSPC else Code.RAW_UNREACHABLE
        raise LoadError(code, f"{subject} could not be read: {cause}.", str(error)) from error
