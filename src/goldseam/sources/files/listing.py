"""Finds the files that a path names."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from goldseam.formats.file_names import is_not_data, natural_order
from goldseam.storage.base import Entry, Folder

_WILDCARD = re.compile(r"[*?]|\[.+\]")


def find(folder: Folder, pattern: str) -> list[Entry]:
    """Returns the files that a path, folder or glob names, by name. A path that exists as written is no glob."""
    pattern = normal_pattern(pattern)
    found = [] if "*" in pattern or "?" in pattern else _literal(folder, pattern)
    if not found and _WILDCARD.search(pattern):
        found = list(_matches(folder, "/" if pattern.startswith("/") else "", pattern.lstrip("/").split("/")))
    return in_order(found)


def normal_pattern(pattern: str) -> str:
    return posixpath.normpath(pattern.replace("\\", "/"))


def in_order(entries: Iterable[Entry]) -> list[Entry]:
    return sorted({entry.path: entry for entry in entries}.values(), key=lambda entry: natural_order(entry.path))


def is_named(path: str, pattern: str) -> bool:
    """Tells whether `find` would return a file at this path. `pattern` is in its normal form."""
    return pattern == "." or path.startswith(f"{pattern}/") or _all_fit(path.split("/"), pattern.split("/"))


def _all_fit(names: Sequence[str], steps: Sequence[str]) -> bool:
    if not names or not steps:
        return not names and not steps
    if steps[0] == "**":
        return any(_all_fit(names[passed:], steps[1:] or ["*"]) for passed in range(len(names)))
    return _fits(names[0], steps[0], is_folder=len(names) > 1) and _all_fit(names[1:], steps[1:])


def _literal(folder: Folder, path: str) -> list[Entry]:
    if next(folder.walk(path), None):
        return list(_matches(folder, "" if path == "." else path, ["**"]))
    entry = folder.entry(path)
    return [entry] if entry else []


def _matches(folder: Folder, base: str, steps: Sequence[str]) -> Iterator[Entry]:
    """Goes down one step of the glob at a time, so that folders which cannot match are never listed."""
    step, *rest = steps
    here = folder.child(base) if base else folder
    if step == "**":
        yield from _matches(folder, base, rest or ["*"])
        for name in here.subfolders():
            if _fits(name, "*", is_folder=True):
                yield from _matches(folder, posixpath.join(base, name), steps)
    elif not _WILDCARD.search(step):
        if rest:
            yield from _matches(folder, posixpath.join(base, step), rest)
        elif entry := folder.entry(posixpath.join(base, step)):
            yield entry
    elif rest:
        for name in here.subfolders():
            if _fits(name, step, is_folder=True):
                yield from _matches(folder, posixpath.join(base, name), rest)
    else:
        for entry in here.files():
            if _fits(entry.path, step, is_folder=False):
                yield replace(entry, path=posixpath.join(base, entry.path))


def _fits(name: str, step: str, *, is_folder: bool) -> bool:
    if name == step:
        return True
    stem, extension = posixpath.splitext(name)
    if not (fnmatchcase(name, step) or fnmatchcase(stem + extension.lower(), step)):
        return False
    return not is_not_data(name, is_folder=is_folder) or is_not_data(step, is_folder=is_folder)
