"""The records that a format's reader takes and returns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa

from goldseam.codes import Code, LoadError
from goldseam.codes.doubts import Note
from goldseam.config.contract import Contract
from goldseam.config.names import normalize
from goldseam.config.read_options import DateFix, ReadOptions
from goldseam.config.totals import Totals
from goldseam.engines.base import Cluster, Engine, EngineError, Scan
from goldseam.formats.companions import Companion
from goldseam.formats.values.decimal_hints import DecimalHints
from goldseam.storage.base import Folder
from goldseam.storage.folder import LocalFolder

T = TypeVar("T")

END_BYTES = 2**20
"""How much of each end of a file shows its layout. A file that is no longer than the two is simply fetched."""

MALFORMED = "_malformed"

AUDIT_SCHEMA = pa.schema(
    [("column_name", pa.string()), ("original_value", pa.string()), ("calendar", pa.string()), ("row_id", pa.string())]
)


def unreadable(subject: str, fault: str, detail: str | None = None) -> LoadError:
    """Returns the RAW-UNREADABLE error whose message is the sentence "`subject` `fault`."."""
    return LoadError(Code.RAW_UNREADABLE, f"{subject} {fault}.", detail)


@dataclass(frozen=True)
class Part:
    """One file, table or reply of a delivery."""

    name: str
    """Lands as `_source_file`; distinct within a delivery, and never holds a secret."""
    header: tuple[str, ...]
    """The column names as sent; they may be blank or repeat."""
    scan: Scan
    """Its first columns are the header's, by position, in plain types (`engines.types`).

    It also yields `_row_number`, distinct within the part and counted from 1. It may yield `_malformed`: the whole
    text of a record with the wrong number of fields, whose other columns are then null.
    """
    untyped: frozenset[int] = frozenset()
    """Positions of typed-source columns whose type is unknown because every value is null."""
    zoneless: frozenset[int] = frozenset()
    """Positions of timestamp columns that the source sent with no zone; a contract's `timezone` applies to them."""
    decimal_hints: Mapping[int, DecimalHints] | None = None
    """By position, from a source that knows numbers from text but lands both as text."""
    sparse: frozenset[int] = frozenset()
    """Positions of columns that some records lack, which is not the same as holding a null."""


class FolderColumn(NamedTuple):
    """A column that has one value for a whole file, and that the file itself may lack."""

    name: str
    type: pa.DataType
    value: Any


class Marker(NamedTuple):
    """The first column of a change feed's file, which `read.names` need not list."""

    name: str
    only: str | None
    """Its value in every row of a file that may also lack it. None where the file surely has it."""


@dataclass(frozen=True)
class Stated:
    """The control totals of all the parts that have this record."""

    origin: str
    """Where they stand, such as `orders.ctl`."""
    rows: int | None
    sums: tuple[tuple[str, str], ...]
    """By column, as they were written."""
    place: int = 0
    """Which of a control file's entries it is."""


@dataclass(frozen=True)
class FormatOptions:
    """All that a format is told about the table that it reads."""

    format: str | None = None
    read: ReadOptions = field(default_factory=ReadOptions)
    records: str | None = None
    parent: Mapping[str, str] = field(default_factory=dict)
    """By column, the dotted path of its value in the record that encloses each of `records`."""
    as_text: Sequence[str] = ()
    date_fix: DateFix | None = None
    table: str = ""
    """The table's name, under which a JSON document may keep its records."""
    expected: Sequence[Sequence[str]] = ()
    """For each column that is expected, the names under which it may come. They help to find a header."""
    contract: Contract | None = None
    """Resolved. It tells which signs in a file can lead to a wrong table."""
    folder_columns: Sequence[FolderColumn] = ()
    """They are added to what the format reads."""
    marker: Marker | None = None
    totals: Totals | None = None
    stated_for: Callable[[str], Stated] | None = None
    """Gives the totals that the control file has for a file's name. An archive may hold its own."""
    control_name: Companion | None = None

    @property
    def declared_format(self) -> str | None:
        return self.format or ("fixed" if self.read.widths else None)

    @property
    def expected_fields(self) -> set[str]:
        """Returns every expected name, normalized. A dotted path gives only its first step."""
        return {normalize(name.partition(".")[0]) for names in self.expected for name in names}


@dataclass(frozen=True)
class InputFile:
    """The bytes that a format reads. Those that came as no file, such as a reply, are first put in a scratch folder."""

    name: str
    """What messages and `_source_file` call it."""
    folder: Folder
    path: str
    """Where it lies below `folder`."""
    options: FormatOptions
    engine: Engine
    scratch: Path
    """An existing, empty local folder for this file alone."""
    report: Callable[[str], None] = lambda step: None

    @cached_property
    def local(self) -> Path:
        """Returns the file's path on this machine, fetching it if it is in an object store."""
        return self.folder.fetch([self.path], self.scratch)[0]

    def in_place(self) -> str:
        """Returns where the engine can read the file as it is."""
        return self.engine.reach(self.folder, [self.path])[0]

    def on_executors(self, read: Callable[["InputFile", Cluster], T | None]) -> T | None:
        """Has a cluster read a large file. Returns None where it is to be read here, which names any fault exactly."""
        if not isinstance(self.engine, Cluster) or self.size <= 2 * END_BYTES:
            return None
        try:
            if (found := read(self, self.engine)) is not None:
                return found
        except (EngineError, LoadError) as error:
            if isinstance(error, LoadError) and error.code not in (Code.RAW_UNREADABLE, Code.RAW_SCHEMA):
                raise
        self.report(f"reading {self.name} on the driver, since the executors alone cannot read it exactly")
        return None

    @cached_property
    def size(self) -> int:
        entry = self.folder.entry(self.path)
        return entry.size if entry else 0

    def head(self) -> bytes:
        return self.folder.read_range(self.path, 0, END_BYTES)

    def tail(self, length: int | None = None) -> bytes:
        return self.folder.read_range(self.path, max(self.size - (length or END_BYTES), 0), self.size)

    def with_content(self, content: bytes) -> "InputFile":
        """Returns a file with this name and these options that holds `content`."""
        scratch = Path(mkdtemp(dir=self.scratch))
        (scratch / "content").write_bytes(content)
        return replace(self, folder=LocalFolder(scratch), path="content", scratch=scratch)


@dataclass(frozen=True)
class ReadResult:
    """What a format made of one file, or of one of its sheets."""

    part: Part | None
    """None where the file holds nothing, not even a header."""
    audit: Path | None = None
    notes: tuple[Note, ...] = ()
    file: InputFile | None = None
    """What was read, which may be an archive's member. `read_file` fills it in."""
    stated: Stated | None = None
    """The control totals of these rows. `read_file` fills them in too."""
