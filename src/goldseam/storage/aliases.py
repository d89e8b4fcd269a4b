"""Other names for local paths that a library cannot take as they are."""

import os
import re
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

_STRAY_BYTE = re.compile(r"[\udc80-\udcff]")
_ESCAPED_BYTE = re.compile(r"\\x([89a-f][0-9a-f])")
_DECODED_TWICE = re.compile(r"%[0-9A-Fa-f]{2}|\\")


def printable(name: str) -> str:
    r"""Writes each byte of a file's name that is not UTF-8 as an escape: `caf\xe9.csv`."""
    return _STRAY_BYTE.sub(lambda byte: f"\\x{ord(byte[0]) - 0xDC00:x}", name) if os.name == "posix" else name


def on_disk(path: str) -> str:
    """Undoes `printable`."""
    return _ESCAPED_BYTE.sub(lambda byte: chr(0xDC00 + int(byte[1], 16)), path) if os.name == "posix" else path


def needs_delta_alias(table: Path) -> bool:
    """Tells whether `deltalake` would look for a table elsewhere, as it takes `a%20b` for `a b`."""
    return bool(_DECODED_TWICE.search(os.path.realpath(table).replace(os.sep, "/")))


def delta_path(table: Path) -> Path:
    """Returns a path at which `deltalake` can read a table and commit to its log, but must write no data file.

    It resolves a link to the table's folder, so the alias is a folder with a link to each thing inside that.
    """
    if not needs_delta_alias(table):
        return table
    (table / "_delta_log").mkdir(parents=True, exist_ok=True)
    alias = Path(_alias_of(table).name)
    for name in set(os.listdir(table)) - set(os.listdir(alias)):
        # Another thread may have been first.
        with suppress(FileExistsError):
            (alias / name).symlink_to(table.resolve() / name)
    return alias


@cache
def _alias_of(table: Path) -> "TemporaryDirectory[str]":
    return TemporaryDirectory(prefix="goldseam-")
