"""Names the values of rows that are lists: by a list of columns beside them, by the first row, or by `read.names`."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from goldseam.codes.doubts import Doubt, Note
from goldseam.config.names import column_names, normalize
from goldseam.formats.base import FormatOptions, unreadable
from goldseam.formats.csv.headers import joined_names
from goldseam.formats.json.paths import Steps, value_at
from goldseam.formats.values.json import value_text

HEADER_PATHS: list[Steps] = [
    *((key,) for key in ("columns", "fields", "headers", "header", "cols", "columnHeaders", "columnNames")),
    *(("column_names",), ("meta",), ("meta", "columns"), ("meta", "fields"), ("schema", "fields")),
]
"""Where the columns may be listed, from the object that holds the rows."""

_NAME_KEYS = ("name", "Name", "id", "field", "key", "label", "title", "text")


class ListRows:
    """The rows of one file or resource. The first settles whether they are lists. Other records pass as they are."""

    def __init__(self, options: FormatOptions, name: str, notes: list[Note]) -> None:
        self._options, self._read, self._name, self._notes = options, options.read, name, notes
        self._are_lists: bool | None = None
        self._header: list[str] = []
        """As it was sent, if it was."""
        self._names: list[str] = []

    @property
    def are_objects(self) -> bool:
        """Tells whether the first row has settled that records pass as they are."""
        return self._are_lists is False

    def records(self, items: Iterable[Any], record: Any = None, holder: Steps = ()) -> Iterable[Any]:
        """Returns the records of one list, which is held by the object at `holder` in the enclosing `record`."""
        return items if self.are_objects else self._named(iter(items), record, holder)

    def _named(self, items: Iterator[Any], record: Any, holder: Steps) -> Iterator[Any]:
        first = list(islice(items, 1))
        if first and self._are_lists is None:
            first += islice(items, 1 if _is_row(first[0]) else 0)
            self._are_lists = _is_row(first[0]) and not isinstance(first[-1], dict)
        items = chain(first, items)
        if not first or not self._are_lists:
            yield from items
            return
        if self._read.header is None and (beside := _header_beside(record, holder)):
            self._take_header(beside)
            items = islice(items, (first[0] == beside) + (self._read.skip_rows or 0), None)
        else:
            items = self._below_header(items)
        for item in items:
            is_row = isinstance(item, list) and len(item) == len(self._names)
            if item != []:
                yield dict(zip(self._names, item, strict=True)) if is_row else item

    def _below_header(self, items: Iterator[Any]) -> Iterator[Any]:
        """Takes the header off a list. A later list, such as a next page, may repeat it or not."""
        numbers = self._read.header_rows or (1,)
        top = list(islice(items, max(numbers)))
        rows = [_texts(row) for number, row in enumerate(top, 1) if number in numbers and isinstance(row, list)]
        header = (
            None
            if len(rows) < len(numbers)
            else rows[0]
            if len(rows) == 1
            else _texts(joined_names([[*row] for row in rows]))
        )
        if self._names:
            has_header = self._repeats_header(header or [])
        elif self._read.header is None:
            has_header = self._guess_header(top[0])
        elif (has_header := bool(self._read.header)) and header is None:
            raise unreadable(self._name, f"has no list in row {max(numbers)}, which `read.header` names")
        if has_header and header:
            self._take_header(header)
            return islice(items, self._read.skip_rows or 0, None)
        self._names = self._names or _distinct(self._read.names or [""] * len(top[0]))
        return chain(top, items)

    def _take_header(self, header: list[str]) -> None:
        if self._read.names and len(self._read.names) != len(header):
            raise unreadable(self._name, f"has {len(header)} columns, but `read.names` has {len(self._read.names)}")
        self._header, self._names = header, _distinct(self._read.names or header)

    def _repeats_header(self, row: list[str]) -> bool:
        names = set(filter(None, self._header))
        return len(names.intersection(row)) * 2 > len(names) > 0

    def _guess_header(self, row: list[Any]) -> bool:
        known = self._options.expected_fields | set(map(normalize, self._read.names))
        if known.intersection(normalize(cell) for cell in row if type(cell) is str):
            return True
        is_text = all(type(cell) is str and not cell[:1].isdigit() and cell[:1] != "-" for cell in row)
        if not is_text or self._read.names:
            message = (
                f"The first row of {self._name} does not look like the names of its columns, so it landed as a row. "
                "Declare `read: {header: false, names: [...]}`, or `read: {header: 1}` if it is the header."
            )
            self._notes.append(Doubt(message, "read.header", "false"))
            return False
        self._notes.append(f"{self._name}: its rows are lists, and the first was taken for the header.")
        return True


def _is_row(item: Any) -> bool:
    """Tells a row from a page of records."""
    return isinstance(item, list) and not all(isinstance(cell, dict) for cell in item)


def _texts(row: list[Any]) -> list[str]:
    return ["" if cell is None else value_text(cell) for cell in row]


def _distinct(names: Iterable[str]) -> list[str]:
    names = list(names)
    return names if all(names) and len(set(names)) == len(names) else column_names(names)


def _header_beside(record: Any, holder: Steps) -> list[str] | None:
    for steps in HEADER_PATHS:
        if isinstance(columns := value_at(record, ".".join((*holder, *steps))), list) and columns:
            if all(isinstance(each, str) for each in columns):
                return _texts(columns)
            for key in _NAME_KEYS if all(isinstance(each, dict) for each in columns) else ():
                if all(isinstance(each.get(key), str) and each[key] for each in columns):
                    return [each[key] for each in columns]
    return None
