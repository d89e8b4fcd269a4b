"""What the reader of a format is given, and what it gives back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import pyarrow as pa

from goldseam.codes.errors import LoadError
from goldseam.codes.registry import Code
from goldseam.config.names import normalize
from goldseam.config.specs import EntitySpec
from goldseam.engines.base import Cluster, EngineError, Scan
from goldseam.formats.values.dots import Dots
from goldseam.sources.base import Request
from goldseam.storage.base import Folder

T = TypeVar("T")

END_BYTES = 2**20
"""How much of each end of a file shows its layout. A file that is no longer than the two is simply fetched."""


MALFORMED = "_malformed"

AUDIT_SCHEMA = pa.schema(
    [("column_name", pa.string()), ("original_value", pa.string()), ("calendar", pa.string()), ("row_id", pa.string())]
)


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
    dots: Mapping[int, Dots] | None = None
    """By position, from a source that knows numbers from text but lands both as text."""


@dataclass(frozen=True)
class DeliveredFile:
    name: str
    """Its path below the connection's root."""
    folder: Folder
    request: Request
    scratch: Path
    """An existing, empty local folder for this file alone."""

    @cached_property
    def local(self) -> Path:
        """The file on this machine, fetched if it is in an object store."""
        return self.folder.fetch([self.name], self.scratch)[0]

    def in_place(self) -> str:
        """Where the engine can read the file as it is."""
        return self.request.reach(self.folder, self.name)

    def on_executors(self, read: Callable[["DeliveredFile", Cluster], T | None]) -> T | None:
        """None where the file is to be read here, which also names any fault in it exactly."""
        if self.request.cluster is None or self.size <= 2 * END_BYTES:
            return None
        try:
            if (found := read(self, self.request.cluster)) is not None:
                return found
        except (EngineError, LoadError) as error:
            if isinstance(error, LoadError) and error.code not in (Code.RAW_UNREADABLE, Code.RAW_SCHEMA):
                raise
        self.request.report(f"reading {self.name} on the driver, since the executors alone cannot read it exactly")
        return None

    @cached_property
    def size(self) -> int:
        entry = self.folder.entry(self.name)
        return entry.size if entry else 0

    def head(self) -> bytes:
        return self.folder.read_range(self.name, 0, END_BYTES)

    def tail(self, length: int | None = None) -> bytes:
        return self.folder.read_range(self.name, max(self.size - (length or END_BYTES), 0), self.size)

    def stand_in(self, content: bytes) -> "DeliveredFile":
        """This file as if it held only `content`."""
        other = replace(self, scratch=self.scratch / "stand-in")
        other.scratch.mkdir()
        vars(other)["local"] = other.scratch / "content"
        other.local.write_bytes(content)
        return other


@dataclass(frozen=True)
class Reading:
    part: Part | None
    """None where the file holds nothing, not even a header."""
    audit: Path | None = None
    notes: tuple[str, ...] = ()


def contract_fields(spec: EntitySpec) -> set[str]:
    """Normalized, and for a dotted `from:` only its first step."""
    columns = spec.contract.columns.values() if spec.contract else ()
    return {normalize(source.partition(".")[0]) for column in columns for source in column.sources}
