"""Tells whether a file is still there, and whether it has changed."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager

from goldseam.batch import FileVersion
from goldseam.codes import Code, LoadError
from goldseam.sources.base import SourceFile
from goldseam.storage.aliases import on_disk
from goldseam.storage.base import Entry, Folder


def version_of(folder: Folder, entry: Entry) -> FileVersion:
    """Returns a file's size and stamp. On a disk that includes the time of its last change, which no copy keeps."""
    stamp = entry.modified.isoformat()
    if folder.is_local:
        stamp += f" {os.stat(folder.uri(on_disk(entry.path))).st_ctime_ns}"
    elif entry.tag:
        # An object store's times are whole seconds.
        stamp += f" {entry.tag}"
    return FileVersion(entry.size, stamp)


def looks_the_same(one: FileVersion, other: FileVersion) -> bool:
    return (one.size, one.modified) == (other.size, other.modified)


def planned_entry(folder: Folder, name: str) -> Entry:
    if entry := folder.entry(name):
        return entry
    raise LoadError(Code.RAW_EMPTY, f"{folder.uri(name)} belongs to this batch, but is no longer there.")


def require_unchanged(file: SourceFile) -> None:
    with storage_faults(file.name):
        found = version_of(file.folder, planned_entry(file.folder, file.name))
    if not looks_the_same(found, file.version):
        advice = "If it was still being written, set `ready_marker` or `min_age`."
        raise LoadError(Code.RAW_UNREACHABLE, f"{file.name} changed while it was being read. {advice}")


@contextmanager
def storage_faults(subject: str) -> Iterator[None]:
    """Gives a folder's errors their codes. A store's own words may hold a signed URL, so they go to the detail."""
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
