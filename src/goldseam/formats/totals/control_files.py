"""Reads a control file: `name=value` lines, a small CSV or JSON. It has one entry, or one for each data file."""

import posixpath
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from goldseam.codes.phrases import listed
from goldseam.config.totals import Totals
from goldseam.formats.base import Stated
from goldseam.formats.encodings import evident_encoding
from goldseam.formats.totals.fields import Pairs, by_place, delimiter_in, is_number, labeled, named, split, values_of
from goldseam.formats.totals.stated import missing, stated
from goldseam.formats.values.json import parse_json

MAX_BYTES = 1_000_000


@dataclass(frozen=True)
class ControlFile:
    name: str
    totals: Totals
    entries: list[Pairs]

    def stated_for(self, file: str) -> Stated:
        """Returns a data file's totals. An archive's entry stands for its members."""
        place = 0 if len(self.entries) == 1 else self._place_of(file)
        figures = {}
        for field in self.totals.fields:
            found = [each for each in values_of(field, self.entries[place]) if each]
            if len(found) != 1:
                names = listed(dict.fromkeys(name for name, _ in self.entries[place] if not name.isdecimal()), 10)
                has = f" Its fields are {names}." if names and not found else ""
                raise missing(f"{self.name} has {'more than one' if found else 'no'} value for `{field}`.{has}")
            figures[field] = found[0]
        return stated(self.totals, self.name, figures, place)

    def require_listed(self, present: Collection[str], is_wanted: Callable[[str], bool]) -> None:
        """Raises if it has an entry for a file that would be read, and that is not there."""
        names = {posixpath.basename(name).casefold() for name in present}
        values = (posixpath.basename(value) for entry in self.entries if len(self.entries) > 1 for _, value in entry)
        lacking = (each for each in values if not is_number(each) and each.casefold() not in names and is_wanted(each))
        if lacked := list(dict.fromkeys(lacking)):
            raise missing(f"{self.name} lists {listed(lacked)}, which has not come.")

    def _place_of(self, file: str) -> int:
        for name in map(posixpath.basename, reversed(file.casefold().split("!/"))):
            if places := self._places.get(name) or self._places.get(name.partition(".")[0]):
                if len(places) > 1:
                    raise missing(f"{self.name} has more than one entry for {file}.")
                return min(places)
        raise missing(f"{self.name} has no entry for {file}.")

    @cached_property
    def _places(self) -> dict[str, set[int]]:
        """Returns the entries that hold each value, since any field may be the file's name."""
        places: dict[str, set[int]] = {}
        for place, entry in enumerate(self.entries):
            for _, value in entry:
                places.setdefault(posixpath.basename(value).casefold(), set()).add(place)
        return places


def parse_control(name: str, content: bytes, totals: Totals) -> ControlFile:
    """Parses a control file from at most its first `MAX_BYTES` and one."""
    if len(content) > MAX_BYTES:
        raise missing(f"{name} is larger than {MAX_BYTES // 10**6} MB, which is the limit for a control file.")
    text = content.decode(evident_encoding(content[:4096], None) or "utf-8", "replace").strip("\ufeff\x1a \t\r\n")
    if not text:
        raise missing(f"{name} is empty.")
    if not re.match(r"\{|\[\s*[{\]]", text):
        return ControlFile(name, totals, _entries_of_lines(text, totals))
    try:
        return ControlFile(name, totals, _entries_of_json(parse_json(text), totals))
    except (ValueError, RecursionError):
        raise missing(f"{name} is not valid JSON.") from None


def _entries_of_lines(text: str, totals: Totals) -> list[Pairs]:
    lines = [line[:10_000] for line in text.splitlines() if line.strip()]
    rows = [split(line, delimiter_in(line)) for line in lines]
    if all(by_place(field, "", ()) is not None for field in totals.fields):
        filled = [
            (line, row) for line, row in zip(lines, rows, strict=True) if any(map(is_number, row)) or len(lines) == 1
        ]
        return [
            [*((field, by_place(field, line, row) or "") for field in totals.fields), *(("0", each) for each in row)]
            for line, row in filled
        ] or [[]]
    pairs = [pair for line, row in zip(lines, rows, strict=True) for pair in named(line) or labeled(row)]
    is_header = len(lines) > 1 and not named(lines[0]) and not any(map(is_number, rows[0]))
    if is_header and (
        not pairs or any(values_of(field, zip(rows[0], rows[0], strict=True)) for field in totals.fields)
    ):
        return [list(zip(rows[0], split(line, delimiter_in(lines[0])), strict=False)) for line in lines[1:]]
    return [pairs]


def _entries_of_json(document: Any, totals: Totals) -> list[Pairs]:
    """Returns an entry for each object in the document's list if those have the fields, or else the document's."""
    lists = [
        each for each in (document.values() if isinstance(document, dict) else [document]) if isinstance(each, list)
    ]
    items: list[Pairs] = [list(_flattened(item, "")) for each in lists for item in each if isinstance(item, dict)]
    has_fields = any(all(values_of(field, item) for field in totals.fields) for item in items)
    return items if has_fields else [list(_flattened(document, ""))]


def _flattened(value: Any, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _flattened(inner, f"{path}.{key}" if path else key)
    elif isinstance(value, str):
        yield path, value
