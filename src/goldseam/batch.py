"""A batch's id, the source's position that it reached, and the record of how each of its files was sent."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from datetime import date
from enum import StrEnum
from functools import cached_property
from typing import Any, Self

Header = tuple[str, ...]

UNAVAILABLE = "__debezium_unavailable_value"
"""Stands in a change event for a large value that did not change."""
SNAPSHOT = "snapshot"
"""Ends the `_position` of a change event that only reads a row."""

_INSIDE = "!/"


def part_name(file: str, inner: str) -> str:
    """Returns the `_source_file` of an archive's member or a workbook's sheet, such as `may.zip!/orders.csv`."""
    return f"{file}{_INSIDE}{inner}"


def file_of(part: str, files: Container[str]) -> str:
    """Returns the one of `files` that a part came in. Any other part is its own file."""
    file = part
    while file not in files:
        file, inside, _ = file.rpartition(_INSIDE)
        if not inside:
            return part
    return file


@dataclass(frozen=True, order=True)
class BatchId:
    """A snapshot's date, or an increment's date and its number on that day. A later batch sorts after, as text too."""

    day: date
    sequence: int = 0

    @classmethod
    def parse(cls, text: str) -> Self:
        day, _, sequence = text.partition(".")
        return cls(date.fromisoformat(day), int(sequence or 0))

    def __str__(self) -> str:
        return f"{self.day}.{self.sequence:06}" if self.is_increment else str(self.day)

    @property
    def is_increment(self) -> bool:
        return self.sequence > 0

    def is_among(self, first: str, through: date | None) -> bool:
        """Tells whether this is the batch `first`, or with `through`, any from that one to the end of that date."""
        return str(self) == first if through is None else first <= str(self) and self.day <= through

    def next_increment(self, day: date) -> "BatchId":
        """Returns the id of the increment that follows this batch. It sorts after, even if `day` is in the past."""
        return BatchId(day, 1) if day > self.day else BatchId(self.day, self.sequence + 1)


class Operation(StrEnum):
    """What a row says of its key, in the column `_operation`."""

    UPSERT = "upsert"
    DELETE = "delete"
    TRUNCATE = "truncate"
    """It has no key, and deletes every one."""
    REJECTED = "rejected"
    """A snapshot had the key, in a row that went to quarantine."""
    LISTED = "listed"
    """The source's list of keys had it."""
    WHOLE = "whole"
    """It has no key, and says that its batch names every key that the source had."""


@dataclass(frozen=True)
class FileVersion:
    """One file's content. Size and time only spare hashing a file again; they never decide that it changed."""

    size: int
    modified: str
    digest: str | None = None
    """The content's hash, which only incremental loads take."""
    root: str | None = field(default=None, compare=False)
    """The folder that its name starts at, where an incremental load has recorded that."""


@dataclass(frozen=True)
class Position:
    """How far an incremental entity has read. A snapshot's is empty."""

    files: Mapping[str, FileVersion] = field(default_factory=dict)
    cursor: str | None = None
    """The greatest cursor value landed, as the source wrote it, or as `reset-cursor` set it."""
    state: Any = None
    """The source's own position, as JSON that only the source reads. None before the first load."""
    column: str | None = None
    """The column that `cursor` is a value of, where that was recorded."""


class SentAs(StrEnum):
    """What a value such as `1.234` was at the source, in a column that bronze holds as text."""

    NUMBER = "number"
    TEXT = "text"
    EITHER = "either"


@dataclass(frozen=True)
class SentColumn:
    """What one file shows of a column, and bronze does not keep."""

    name: str
    """Its name in bronze."""
    type: str | None = None
    """At the source, as a contract would write it. None where every value was null, or it was not recorded."""
    zoneless: bool = False
    """It held timestamps with no zone, which bronze holds as UTC."""
    has_fractions: bool = False
    """It held numbers with a decimal point, from a format that knows numbers from text but lands both as text."""
    number_lookalikes: bool = False
    """It held a number such as 1.234, which would be 1234 as text where a dot groups thousands."""
    text_lookalikes: bool = False
    """It held, or may have held, text such as `1.234`."""
    is_sparse: bool = False
    """Some of the file's records lacked it, as JSON's may."""

    @property
    def lookalikes(self) -> SentAs | None:
        """What `1.234` was. None where the column held no true fractions."""
        if not self.has_fractions:
            return None
        return SentAs.NUMBER if not self.text_lookalikes else SentAs.EITHER if self.number_lookalikes else SentAs.TEXT


@dataclass(frozen=True)
class SentFile:
    """How one file, table or reply was sent."""

    headers: tuple[Header, ...]
    """Its header. Goldseam 0.1.0 did not record which file had which, so each of its files has the delivery's."""
    columns: tuple[SentColumn, ...] = ()

    def column(self, name: str) -> SentColumn:
        """Returns a column's record, which is empty where the file lacks the column or nothing was recorded."""
        return self._by_name.get(name) or SentColumn(name)

    @cached_property
    def _by_name(self) -> dict[str, SentColumn]:
        return {column.name: column for column in self.columns}

    @cached_property
    def sparse(self) -> frozenset[str]:
        return frozenset(column.name for column in self.columns if column.is_sparse)

    @cached_property
    def reading(self) -> object:
        """All that bears on what a contract makes of the file's rows in bronze."""
        typed = (each for each in self.columns if each.type not in (None, "string") or each.has_fractions)
        kinds = {(each.name, each.type or "string", each.zoneless, each.lookalikes) for each in typed}
        return self.headers, kinds, self.sparse


@dataclass(frozen=True)
class Sent:
    """How a delivery was sent: a record for each file, by `_source_file`, in the order of reading."""

    files: Mapping[str, SentFile] = field(default_factory=dict)

    @cached_property
    def alike(self) -> dict[SentFile, list[str]]:
        """Each distinct record, with the files that have it."""
        groups: dict[SentFile, list[str]] = {}
        for name, file in self.files.items():
            groups.setdefault(file, []).append(name)
        return groups

    @cached_property
    def headers(self) -> list[Header]:
        return list(dict.fromkeys(header for file in self.alike for header in file.headers))

    @cached_property
    def types(self) -> dict[str, set[str]]:
        """The types in which the files sent each column, as far as they are recorded."""
        found: dict[str, set[str]] = {}
        for column in (column for file in self.alike for column in file.columns):
            found.setdefault(column.name, set()).update([column.type] if column.type else [])
        return found

    @cached_property
    def zoneless(self) -> dict[str, list[str] | None]:
        """The columns that came with no zone: in these files only, or None where no file sent them with one."""
        found: dict[str, list[str]] = {}
        zoned = set()
        for file, names in self.alike.items():
            for column in file.columns:
                if column.zoneless:
                    found.setdefault(column.name, []).extend(names)
                elif column.type == "timestamp":
                    zoned.add(column.name)
        return {name: sorted(files) if name in zoned else None for name, files in found.items()}

    @cached_property
    def lookalikes(self) -> dict[str, SentAs]:
        """What `1.234` was in each text column that held true fractions."""
        columns = [column for file in self.alike for column in file.columns]
        as_text = {column.name for column in columns if column.text_lookalikes}
        as_number = {column.name for column in columns if column.number_lookalikes}
        return {
            name: SentAs.NUMBER if name not in as_text else SentAs.EITHER if name in as_number else SentAs.TEXT
            for name in (column.name for column in columns if column.has_fractions)
        }

    def reads_like(self, other: "Sent") -> bool:
        """Returns whether a contract makes the same of the same bronze rows, sent this way or the other."""
        ours, theirs = ({name: file.reading for name, file in sent.files.items()} for sent in (self, other))
        return ours == theirs
