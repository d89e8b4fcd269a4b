"""What a file's name tells, in a folder or an archive: whether it is data, and which columns its folders give."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from urllib.parse import unquote

import pyarrow as pa

from goldseam.config.names import normalize
from goldseam.formats.base import FolderColumn
from goldseam.formats.registry import format_by_extension, is_zip_name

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


def natural_order(path: str) -> tuple[list[str], str]:
    """Returns a sort key by which `part-2` comes before `part-10`."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(24), path).split("/"), path


def columns_named_in(folder: PurePosixPath) -> Iterator[FolderColumn]:
    """Yields a text column for each step of a path that is named `key=value`."""
    for step in folder.parts:
        key, equals, value = map(unquote, step.partition("="))
        if equals and normalize(key):
            yield FolderColumn(key, pa.string(), None if value in ("", _HIVE_NULL) else value)
