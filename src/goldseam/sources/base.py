"""What a source is asked, and what it answers.

A source knows nothing of tables or state. It says what a batch would take (`plan`), and then describes those rows
as files that an engine can scan (`read`). A failure is a `LoadError` whose code points at the right owner.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from goldseam.batch import FileVersion, Position
from goldseam.config.specs import EntitySpec
from goldseam.engines.base import Cluster
from goldseam.storage.base import Folder

if TYPE_CHECKING:
    from goldseam.formats.base import Part


@dataclass(frozen=True)
class Request:
    spec: EntitySpec
    date: date
    """What `{date}` stands for."""
    now: datetime
    root: Path
    """The project's folder."""
    scratch: Path
    """An empty local folder, removed when the task ends."""
    open_folder: Callable[[str, Mapping[str, str] | None], Folder]
    """Opens a path or URL, with these storage options or else the project's."""
    reach: Callable[[Folder, str], str]
    """The location at which the task's engine can read a folder's file as it is."""
    share: Callable[[Path], str]
    """The location at which the task's engine can read a file staged in `scratch`."""
    report: Callable[[str], None] = lambda step: None
    """Tells the person watching what is going on."""
    cluster: Cluster | None = None
    """The task's engine, if its executors can read a large file that this process never fetches."""


@dataclass(frozen=True)
class Plan:
    """What a batch takes. It is recorded before landing, so that a repair takes the same."""

    files: Mapping[str, FileVersion] = field(default_factory=dict)
    """By path below the connection's root, in the order to read them."""
    cursor: str | None = None
    """Read the rows at or after this value, less the entity's `lookback`. The loader drops those that it has."""
    nothing: str | None = None
    """Why there is nothing to read, as a sentence: no file matches, the marker is missing, all were loaded."""
    state: Any = None
    """What the source needs in order to read this batch, as JSON; by default, its position."""


@dataclass(frozen=True)
class Extract:
    parts: "tuple[Part, ...]"
    """May be empty, or hold no rows."""
    files: Mapping[str, FileVersion] = field(default_factory=dict)
    """The files as they were read, which may be newer than the plan's."""
    cursor: str | None = None
    """The greater of the plan's cursor and the greatest value read."""
    audit: Path | None = None
    """A Parquet file in `AUDIT_SCHEMA` with each value that `parquet_date_fix` nulled."""
    notes: tuple[str, ...] = ()
    """What was guessed or passed over, such as an encoding or title rows. Shown and logged; no row's values."""
    state: Any = None
    """The source's own position after this read, as JSON; the plan's if it has not moved."""


class Source(Protocol):
    def plan(self, position: Position) -> Plan: ...

    def read(self, plan: Plan) -> Extract: ...
