"""Sorts a folder's files into tables by their names: `orders_2026-01-05.csv` and `orders_2026-01-06.csv` are one."""

import glob
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from goldseam.formats.registry import format_by_extension, is_zip_name
from goldseam.onboarding.files.outline import Outline, name_in
from goldseam.sources.files.listing import find, is_named
from goldseam.storage.folder import LocalFolder

_DAY = r"(?<!\d)(?:19|20)\d\d[-_./]?(?:0[1-9]|1[0-2])|(?<!\d)[0-3]\d[-_.][0-3]\d[-_.](?:19|20)?\d\d(?!\d)|\d{6}"
_PART = re.compile(r"part-\d.*?(?=(?:\.[a-z]+)*$)")
_VARYING = re.compile(r"[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|\d(?:[-_.:T]?\d)*")
_ABOUT_THE_DATA = re.compile(r"(?i)(?:read_?me|licen[cs]e|changelog|goldseam\.schema)\b")
_OF_TEXT = (".sql", ".dump", ".lst", ".out", ".rpt", ".prn", ".asc", ".fwf", ".data")
_OF_A_PROJECT = ("lake/", "deployed/", "loads/", "models/", "jobs/")


def tables_in(root: Path) -> tuple[list[Outline], list[str]]:
    """Returns an outline for each table below a folder, and the files that hold none."""
    paths = [entry.path for entry in find(LocalFolder(root), "**")]
    if any(root.glob("goldseam.y*ml")):
        paths = [path for path in paths if not path.startswith(_OF_A_PROJECT)]
    folders = {str(parent) for path in paths for parent in Path(path).parents}
    delta = sorted(each.replace("\\", "/") for each in folders if (root / each / "_delta_log").is_dir())
    tables = [Outline(name_in(f"{root.name}/{each}"), {"path": as_glob(each), "format": "delta"}) for each in delta]
    paths = [path for path in paths if not any(each == "." or path.startswith(f"{each}/") for each in delta)]
    data = [path for path in paths if may_be_data(path)]
    for pattern, files in grouped(data, paths).items():
        outline = Outline(name_in(f"{root.name}/{files[0]}"), {"path": pattern})
        is_dated = pattern != files[0] and all(re.search(_DAY, path) and "=" not in path for path in files)
        if is_dated:
            outline = outline.having(mode="incremental")
        elif len(files) > 1 and not re.search(r"=|part-\*", pattern):
            outline = outline.having(
                "AMBIGUOUS: its files are read as parts of one table. If each is new, set `mode: incremental`."
            )
        tables.append(outline)
    return tables, sorted(set(paths) - set(data))


def may_be_data(path: str) -> bool:
    name = posixpath.basename(path)
    extension = posixpath.splitext(name.lower().removesuffix(".gz"))[1]
    is_known = format_by_extension(name) or is_zip_name(name) or extension in _OF_TEXT or not extension[1:].isalpha()
    return bool(is_known) and not _ABOUT_THE_DATA.match(name)


def grouped(paths: Iterable[str], among: Collection[str]) -> dict[str, list[str]]:
    """Groups the files whose paths differ only in numbers, by a glob that takes them and no other of `among`."""
    groups: dict[str, list[str]] = {}
    for path in paths:
        groups.setdefault("/".join(map(_wildcards, path.split("/"))), []).append(path)
    return dict(each for pattern, files in groups.items() for each in _exact(pattern, files, among))


def as_glob(path: str) -> str:
    """Returns a `path` that takes this one file. Brackets are plain in a name that exists, and braces may not be."""
    is_plain = not re.search(r"[*?]|\{date", path)
    return path if is_plain else glob.escape(path).replace("{date", "[{]date")


def _exact(pattern: str, files: list[str], among: Collection[str]) -> Iterator[tuple[str, list[str]]]:
    is_series = len(files) > 1 or re.search(rf"{_DAY}|=|(?:^|/)part-\d", files[0])
    globs = (pattern, re.sub(r"\d", "[0-9]", glob.escape(files[0]))) if is_series else ()
    if exact := next((each for each in globs if [path for path in among if is_named(path, each)] == files), None):
        yield exact, files
    else:
        yield from ((as_glob(path), [path]) for path in files)


def _wildcards(step: str) -> str:
    key, equals, _ = step.partition("=")
    if equals and key:
        return f"{glob.escape(key)}=*"
    if part := _PART.match(step):
        return f"part-*{step[part.end() :]}"
    pieces = _VARYING.split(glob.escape(step))
    marks = ["*" if len(each) == 36 else "[0-9]*" for each in _VARYING.findall(glob.escape(step))]
    return "".join(piece + mark for piece, mark in zip(pieces, [*marks, ""], strict=True))
