"""Guesses whether a JSON object with no `records` path is one record, or a wrapper around a list of them."""

from dataclasses import dataclass, field
from typing import Any

from goldseam.codes.doubts import Doubt, Note
from goldseam.config.names import normalize
from goldseam.formats.base import FormatOptions, unreadable
from goldseam.formats.json.list_rows import HEADER_PATHS
from goldseam.formats.json.stream import JsonStream

ERROR_KEYS = {"error", "errors"}

_LEVELS = 5
_LIST_NAMES = {"data", "records", "results", "result", "rows", "value", "features"}
_ROW_LIST_NAMES = {*_LIST_NAMES, "values"}
# A record may well have a list of its own under one of these.
_WEAKER_LIST_NAMES = {"items", "content", "entries", "elements"}
_WRAPPER_WORDS = {
    *("meta", "metadata", "links", "paging", "pagination", "page", "pages", "offset", "limit", "size", "per"),
    *("count", "total", "next", "previous", "cursor", "token", "has", "more", "ok", "success", "status", "version"),
}


@dataclass(frozen=True)
class Envelope:
    """What an object's shape says about where its records are."""

    path: str | None = None
    """The likeliest path to them; None for the object itself."""
    lists: tuple[str, ...] = ()
    """The path of each list that holds objects."""
    is_sure: bool = True
    """False where `path` is only the likelier of two readings."""

    def notes(self, name: str) -> list[Note]:
        """Says what is taken for the records of the document or reply called `name`."""
        if self.is_sure:
            return [f"{name}: read the list under '{self.path}' and nothing beside it."] if self.path else []
        taken = f"was read as the list under '{self.path}'" if self.path else "landed as one row"
        others = "".join(f"`records: {path}` or " for path in self.lists[:5])
        advice = f"Declare {others}`records: $` for the whole object as one row."
        return [Doubt(f"{name} {taken}, but its records could be others. {advice}", "records", self.path or "$")]


@dataclass(frozen=True)
class _FoundList:
    steps: tuple[str, ...]
    first_keys: frozenset[str] | None
    """None for an empty list."""

    @property
    def path(self) -> str:
        return ".".join(self.steps)


@dataclass
class _Outline:
    keys: list[str] = field(default_factory=list)
    lists: list[_FoundList] = field(default_factory=list)
    """Lists of objects, and empty ones."""
    others: list[tuple[str, ...]] = field(default_factory=list)
    """The paths of every other value."""
    list_paths: set[tuple[str, ...]] = field(default_factory=set)
    """Those of all lists that hold anything."""
    tables: list[tuple[str, ...]] = field(default_factory=list)
    """Those of the lists that may hold rows as lists."""


def guess_envelope(stream: JsonStream, options: FormatOptions) -> Envelope:
    """Finds the records in the object at the cursor: by the expected columns, or else by its keys' names."""
    if stream.peek() != "{":
        return Envelope()
    outline = _Outline()
    _outline_object(stream, (), outline)
    if stream.peek():
        return Envelope()
    filled = [found for found in outline.lists if found.first_keys is not None]
    paths = tuple(found.path for found in filled)
    wanted = options.expected_fields
    if table := _table_with_header(outline, wanted):
        return table
    named = [each.path for each in outline.lists if each.path in _LIST_NAMES | _WEAKER_LIST_NAMES]
    usual = named[0] if len(named) == 1 and "id" not in outline.keys else None
    own = wanted.intersection(map(normalize, outline.keys))
    fits = [found for found in filled if len(wanted & (found.first_keys or set())) > len(own)]
    if len(fits) == 1:
        return Envelope(fits[0].path, paths)
    # A wrapper may share a key, such as `status`, with the records of its list, and that list may be empty.
    is_chance = usual and usual not in wanted and len(own - _WRAPPER_WORDS) * 2 <= len(wanted)
    if not fits and own and not is_chance:
        return Envelope(None, paths, all(len(wanted & (each.first_keys or set())) < len(own) for each in filled))
    likely = [found for found in filled or outline.lists if _is_wrapped(found, outline, options.table)]
    if len(likely) == 1 and (len(likely[0].steps) == 1 or not usual):
        # An object with an id may be a record that has a list of its own.
        is_sure = not filled or (len(filled) == 1 and "id" not in outline.keys)
        return Envelope(likely[0].path, paths, is_sure)
    return Envelope(usual, paths, not filled)


def _outline_object(stream: JsonStream, steps: tuple[str, ...], outline: _Outline) -> None:
    for key in stream.members():
        if not steps:
            outline.keys.append(key)
        if stream.peek() == "{" and len(steps) < _LEVELS:
            _outline_object(stream, (*steps, key), outline)
        elif stream.peek() == "[":
            _outline_list(stream, (*steps, key), outline)
        else:
            stream.skip()
            outline.others.append((*steps, key))


def _outline_list(stream: JsonStream, steps: tuple[str, ...], outline: _Outline) -> None:
    first_keys, first, is_empty = None, None, True
    for _ in (items := stream.items()):
        item = stream.value()
        first, is_empty = item if is_empty else first, False
        if isinstance(item, dict):
            first_keys = frozenset(map(normalize, item))
            stream.pass_items(items)
    is_named_for_rows = normalize(steps[-1]) in _ROW_LIST_NAMES
    if not is_empty:
        outline.list_paths.add(steps)
    if first_keys is None and (isinstance(first, list) or (is_empty and is_named_for_rows)):
        outline.tables.append(steps)
        if first and is_named_for_rows:
            first_keys = frozenset(normalize(cell) for cell in first if isinstance(cell, str))
    if is_empty or first_keys is not None:
        outline.lists.append(_FoundList(steps, first_keys))
    else:
        outline.others.append(steps)


def _table_with_header(outline: _Outline, wanted: set[str]) -> Envelope | None:
    """Finds rows that are lists, with the names of their columns beside them: `{"columns": […], "data": [[…]]}`."""
    headers = {steps: {(*steps[:-1], *path) for path in HEADER_PATHS} & outline.list_paths for steps in outline.tables}
    tables = [steps for steps, found in headers.items() if found]
    filled = [each.steps for each in outline.lists if each.first_keys is not None]
    if not tables or normalize(tables[0][0]) in wanted:
        return None
    rivals = [steps for steps in dict.fromkeys([*tables, *filled]) if steps not in headers[tables[0]]]
    if len(rivals) > 1 and tables[0] not in outline.list_paths:
        return None
    return Envelope(".".join(tables[0]), tuple(map(".".join, rivals)), len(rivals) == 1)


def _is_wrapped(found: _FoundList, outline: _Outline, entity: str) -> bool:
    """Tells whether a list has a wrapper's usual name, or nothing stands beside it but counts and paging."""
    if normalize(found.steps[-1]) in {*_LIST_NAMES, normalize(entity)}:
        return True
    beside = [*outline.others, *(other.steps for other in outline.lists if other is not found)]
    return all(any(set(normalize(step).split("_")) <= _WRAPPER_WORDS for step in steps) for steps in beside)


def check_for_error(document: Any, subject: str) -> None:
    """Raises if a document with no records reports an error, which must not pass for an empty list or a last page."""
    errors = [document.get(key) for key in ERROR_KEYS] if isinstance(document, dict) else []
    if any(error not in (None, False, "", "0", [], {}) for error in errors):
        raise unreadable(subject, "reports an error in place of records")
