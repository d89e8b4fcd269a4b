"""What a file's name tells, in a folder or an archive: whether it is data, and which columns its folders give."""

import posixpath
import re
from collections.abc import Iterator
from datetime import date
from functools import partial
from pathlib import PurePosixPath
from urllib.parse import unquote

import pyarrow as pa

from goldseam.config.names import normalize
from goldseam.config.templates import DATE, fill_date
from goldseam.formats.base import FolderColumn
from goldseam.formats.registry import format_by_extension, is_zip_name

_OF_FILE = re.compile(r"\{file\}|\{stem\}")
_HIDDEN = (".", "~$")
_UNFINISHED = ("~", ".tmp", ".temp", ".part", ".partial", ".filepart", ".crdownload", ".lock", "._copying_")
_HOUSEKEEPING = {"thumbs.db", "desktop.ini", "__macosx", "_temporary", "_delta_log", "_spark_metadata"}
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def is_not_data(name: str, *, is_folder: bool) -> bool:
    """Tells whether a name is that of a hidden, half-written or lock file, or of a marker such as `_SUCCESS`."""
    if is_folder and "=" in name[1:] and not name.startswith(_HIDDEN):
        # A partition's value may end in anything.
        return False
    is_marker = name.startswith("_") and not (is_folder or format_by_extension(name) or is_zip_name(name))
    return is_marker or name.startswith(_HIDDEN) or name.lower().endswith(_UNFINISHED) or name.lower() in _HOUSEKEEPING


class Companion:
    """A ready marker or a control file. Its name may hold `{file}`, `{stem}` and `{date}`."""

    def __init__(self, template: str, day: date) -> None:
        template = posixpath.normpath(template)
        pieces = _OF_FILE.split(DATE.sub("{file}", template))
        self._any = re.compile("(?:.*/)?" + ".+".join(map(re.escape, pieces)))
        self._name = fill_date(template, day)

    def is_one(self, path: str) -> bool:
        """Tells whether a path is the companion of any date or file, which a wide glob would take for data."""
        return self._any.fullmatch(path) is not None

    def places(self, path: str) -> list[str]:
        """Returns where a data file's companion may lie."""
        folder, name = posixpath.split(path)
        if not _OF_FILE.search(self._name):
            return [*([posixpath.join(folder, self._name)] if folder and "/" not in self._name else []), self._name]
        stems = [posixpath.splitext(each)[0] for each in (name.removesuffix(".gz"), re.sub(r"\.(gz|zip)$", "", name))]
        names = (_OF_FILE.sub(partial(_filled, name, stem), self._name) for stem in stems)
        return list(dict.fromkeys(each if "/" in each else posixpath.join(folder, each) for each in names))


def _filled(name: str, stem: str, placeholder: re.Match[str]) -> str:
    return name if placeholder[0] == "{file}" else stem


def natural_order(path: str) -> tuple[list[str], str]:
    """Returns a sort key by which `part-2` comes before `part-10`."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(24), path).split("/"), path


def columns_named_in(folder: PurePosixPath) -> Iterator[FolderColumn]:
    """Yields a text column for each step of a path that is named `key=value`."""
    for step in folder.parts:
        key, equals, value = map(unquote, step.partition("="))
        if equals and normalize(key):
            yield FolderColumn(key, pa.string(), None if value in ("", _HIVE_NULL) else value)
