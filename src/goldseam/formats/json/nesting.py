"""Finds the records under a `records` path, whose `*` takes every item of a list, and adds their `parent` columns."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

from goldseam.codes import Code, LoadError, suggestion
from goldseam.codes.doubts import Doubt
from goldseam.config.names import normalize
from goldseam.formats.base import unreadable
from goldseam.formats.json.envelope import check_for_error
from goldseam.formats.json.list_rows import HEADER_PATHS, ListRows
from goldseam.formats.json.partial_lists import sign_of_more
from goldseam.formats.json.paths import EVERY, MissingKey, RepeatedKey, Steps, follow, pruned, steps_of
from goldseam.formats.json.records import Broken
from goldseam.formats.json.stream import JsonStream
from goldseam.formats.values.json import json_text

VALUE = "value"
"""The column of a nested list's items that are plain values."""

_LEVELS_DRAFTED = 5


@dataclass
class _Lookup:
    """A path that some records may lack, but not all."""

    steps: Steps
    was_found: bool = False
    missing: MissingKey | None = None
    """Where it came furthest."""

    def follow(self, node: Any) -> Iterator[Any]:
        try:
            for found in follow(node, self.steps):
                # A null on the way says nothing about the steps behind it.
                self.was_found = self.was_found or found is not None or len(self.steps) < 2
                yield found
        except MissingKey as missing:
            if missing.in_list:
                raise
            if self.missing is None or missing.steps_left < self.missing.steps_left:
                self.missing = missing

    @property
    def fault(self) -> MissingKey | None:
        return None if self.was_found else self.missing


class Nesting:
    """The way to the records of one file or batch. Level 0 is the document, and each `*` leads to the next.

    A long record is streamed like the document, and read twice if it has `parent` fields, which may follow its list.
    """

    def __init__(
        self, path: str | None, parent: Mapping[str, str], *, reads_headers: bool = False, skips_gaps: bool = False
    ) -> None:
        if parent and not path:
            raise LoadError(Code.CFG_INVALID, "`parent` needs `records`, the path to the list inside each record.")
        self._path, self._parent = path, parent
        self._levels = [_Lookup(steps) for steps in _between_stars(steps_of(path))]
        self.outer = ".".join(self._levels[0].steps) or "$" if len(self._levels) > 1 else None
        """The path to the outermost records, if the wanted ones are inside them."""
        self.is_nested = len(self._levels) > 1 or bool(parent)
        # Otherwise each document is a page, and one that lacks its list may be an error message.
        self._skips_gaps = len(self._levels) == 1 and (bool(parent) or skips_gaps)
        self._columns: list[dict[str, _Lookup]] = [{} for _ in self._levels]
        for column, written in parent.items():
            level, steps = self._place(column, written)
            self._columns[level][column] = _Lookup(steps)
        self._wanted = [[each.steps for each in columns.values()] for columns in self._columns]
        self._holder = self._levels[-1].steps[:-1]
        if reads_headers:
            self._wanted[-1] += [(*self._holder, *steps) for steps in HEADER_PATHS]
        self._added = AddedColumns(parent)
        self._has_rows = False
        self._sign_of_more: str | None = None

    def records(self, document: Any, rows: ListRows | None, name: str) -> Iterator[Any]:
        """Yields a document's records. It is a parsed value, or a stream whose next value is consumed."""
        try:
            yield from self._below(document, 0, {}, rows, name)
        except MissingKey as missing:
            raise self._nothing_under(name, missing) from None
        except RepeatedKey as error:
            raise unreadable(name, f"has the key '{error}' twice, on the way to its records") from None

    def require_matches(self, name: str) -> None:
        """Raises for a path that has led nowhere in every record so far."""
        if missing := next(filter(None, (each.fault for each in self._levels)), None):
            raise self._nothing_under(name, missing)
        for level, columns in enumerate(self._columns if self._has_rows else ()):
            for column, lookup in columns.items():
                if lookup.fault:
                    raise self._no_parent(name, column, lookup.fault, level)

    def doubts(self, name: str) -> Iterator[Doubt]:
        """Yields a doubt if a record so far has said that its list is not whole."""
        if self._sign_of_more:
            yield Doubt(
                f"In {name}, a record's '{self._sign_of_more}' says that its list has more than was sent. Have the "
                "lists sent whole, as by an API's own endpoint with `for_each`. If a part is all that is wanted, "
                "take that field as a column with `parent`."
            )

    def _place(self, column: str, written: str) -> tuple[int, Steps]:
        """Returns the level at which a `parent` path starts, and its steps from there."""
        rest = re.sub(r"^(\.\.?/)+", "", written)
        level = 0 if re.match(r"\$[.\[]", rest) else len(self._levels) - 1 - written.count("../")
        if level < 0 or EVERY in steps_of(rest):
            fault = "climbs out of the document" if level < 0 else "must name one value, with no `*`"
            raise LoadError(Code.CFG_INVALID, f"`parent: {{{column}: {written}}}` {fault}.")
        return level, steps_of(rest)

    def _below(self, node: Any, level: int, taken: dict[str, Any], rows: ListRows | None, name: str) -> Iterator[Any]:
        if isinstance(node, JsonStream) and (level or self._wanted[level]):
            node = node.value(unless_long=True)
        if isinstance(node, Broken) or (level and isinstance(node, str | bool)):
            yield node if isinstance(node, Broken) else Broken(json_text(node))
            return
        with node.twice() if isinstance(node, JsonStream) and self._wanted[level] else nullcontext() as rewind:
            record = None if isinstance(node, JsonStream) else node
            if rewind:
                record = pruned(node, self._wanted[level])
                rewind()
            if level and not self._sign_of_more and not rewind and (steps := self._levels[level].steps):
                self._sign_of_more = sign_of_more(record, steps, self._wanted[level]) or self._sign_of_more
            if self._columns[level]:
                taken = taken | self._values(record, level, name)
            for found in self._found(node, record, level, taken, name):
                if level < len(self._levels) - 1:
                    for item in self._items(found, name):
                        yield from self._below(item, level + 1, taken, rows, name)
                else:
                    yield from self._rows(found, record, taken, rows, name)

    def _found(self, node: Any, record: Any, level: int, taken: dict[str, Any], name: str) -> Iterator[Any]:
        lookup = self._levels[level]
        if not level and not self._skips_gaps:
            yield from follow(node, lookup.steps)
            return
        is_found = False
        for found in lookup.follow(node):
            is_found = True
            yield found
        is_outermost = not any(each.steps for each in self._levels[:level])
        if is_outermost and not is_found and not any(taken.values()):
            check_for_error(record, name)

    def _values(self, record: Any, level: int, name: str) -> dict[str, Any]:
        values = dict.fromkeys(self._columns[level])
        for column, lookup in self._columns[level].items():
            try:
                values.update((column, value) for value in lookup.follow(record))
            except MissingKey as missing:
                lookup.missing = missing
        return values

    def _items(self, found: Any, name: str) -> Iterable[Any]:
        """Returns a list's items, an object as the only one, or none for null. A stream stands for each of its own."""
        if isinstance(found, JsonStream) and found.peek() in ("[", "{"):
            return (found for _ in found.items()) if found.peek() == "[" else [found]
        value = found.value() if isinstance(found, JsonStream) else found
        if value is None or isinstance(value, dict | list):
            return [value] if isinstance(value, dict) else value or []
        where = f" under `records: {self._path}`" if self._path else ""
        raise unreadable(name, f"holds a single value{where}, not a list of records or an object")

    def _rows(self, found: Any, record: Any, taken: dict[str, Any], rows: ListRows | None, name: str) -> Iterable[Any]:
        items = self._items(found, name)
        if isinstance(found, JsonStream):
            items = found.values(items, lambda: rows is not None and rows.are_objects and not self.is_nested)
        if rows:
            items = rows.records(items, record, self._holder)
        return self._with_parent(items, taken, name) if self.is_nested else items

    def _with_parent(self, items: Iterable[Any], taken: dict[str, Any], name: str) -> Iterator[Any]:
        for item in items:
            self._has_rows = True
            yield self._added.to(item, taken, name)

    def _nothing_under(self, name: str, missing: MissingKey) -> LoadError:
        step, keys = missing.step, missing.keys
        cause = f"there is no key '{step}'.{suggestion(step, keys)}"
        if missing.in_list:
            cause = f"there is no key '{step}', but a list. To look in each of its items, write `*.{step}`."
        message = f"{name} has nothing under `records: {self._path}`: {cause}"
        return LoadError(Code.RAW_SCHEMA, message, f"The keys there are: {', '.join(keys[:50])}")

    def _no_parent(self, name: str, column: str, missing: MissingKey, level: int) -> LoadError:
        written = self._parent[column]
        advice = f" `../{written}` looks one record further out." if level else ""
        return LoadError(
            Code.RAW_SCHEMA,
            f"{name} has nothing for `parent: {{{column}: {written}}}`: no enclosing record has the key "
            f"'{missing.step}'.{suggestion(missing.step, missing.keys) or advice}",
            f"The keys there are: {', '.join(missing.keys[:50])}",
        )


class AddedColumns:
    """Adds `parent` columns to records, and never lets one hide a record's own field."""

    def __init__(self, columns: Iterable[str]) -> None:
        self._columns = {normalize(column): column for column in columns}
        self._harmless: set[str] = set()

    def to(self, record: Any, values: Mapping[str, Any], name: str) -> Any:
        if isinstance(record, str | bool):
            record = {VALUE: record}
        if type(record) is not dict or not values:
            return record
        if not record.keys() <= self._harmless:
            self.require_apart(record, name)
        return {**record, **values}

    def require_apart(self, fields: Iterable[str], name: str) -> None:
        for field in fields:
            if column := self._columns.get(normalize(field)):
                raise LoadError(
                    Code.RAW_SCHEMA,
                    f"{name} has records with a field '{field}' of their own, which `parent` also names. "
                    f"Give that column another name, such as parent_{column}.",
                )
            self._harmless.add(field)


def _between_stars(steps: Steps) -> list[Steps]:
    levels: list[Steps] = [()]
    for step in steps:
        levels = [*levels, ()] if step == EVERY else [*levels[:-1], (*levels[-1], step)]
    return levels


def lists_inside(records: Sequence[Any], steps: Steps) -> dict[str, list[str]]:
    """Returns the path of each list of objects inside these records, with the plain fields of the records around it."""
    objects = [record for record in records if isinstance(record, dict)]
    plain = [key for record in objects for key, value in record.items() if isinstance(value, str | bool)]
    lists: dict[Steps, list[Any]] = {}
    for record in objects if steps.count(EVERY) < _LEVELS_DRAFTED else ():
        for below, items in _lists_of(record, (*steps, EVERY)):
            lists.setdefault(below, []).extend(items)
    found: dict[str, list[str]] = {}
    for below, items in lists.items():
        found |= {".".join(below): list(dict.fromkeys(plain)), **lists_inside(items, below)}
    return found


def _lists_of(node: dict[str, Any], steps: Steps) -> Iterator[tuple[Steps, list[Any]]]:
    for key, value in node.items():
        if isinstance(value, dict):
            yield from _lists_of(value, (*steps, key))
        elif isinstance(value, list) and any(isinstance(item, dict) for item in value):
            yield (*steps, key), value
