"""What a kind of source implements, and the records that pass between it, the loader and the pipeline.

A source knows nothing of tables, engines or state. It says what a batch would take (`plan`), gives those rows
(`read`), and is told once they are safe (`acknowledge`). This module loads with the config, so it stays light.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, TypeVar, cast

from goldseam.batch import FileVersion, Position
from goldseam.codes import Code, LoadError, UsageError
from goldseam.codes.doubts import Note
from goldseam.config.entity import Entity
from goldseam.config.source_kinds import Connection, source_kind
from goldseam.config.specs import EntitySpec
from goldseam.storage.base import Folder

if TYPE_CHECKING:
    import pyarrow as pa

    from goldseam.formats.base import FormatOptions, Part, Stated
    from goldseam.formats.content import Content

C = TypeVar("C", bound=Connection)
E = TypeVar("E", bound=Entity)


@dataclass(frozen=True)
class SourceContext:
    """What a source is given for one task."""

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
    report: Callable[[str], None] = lambda step: None
    """Tells the person watching what is going on."""
    landed_sample: Callable[[str], "pa.Array | None"] = lambda column: None
    """Gives an array of a bronze column's type, with one of its values if they are text. None for a new column."""
    read_content: "Callable[[str, bytes, FormatOptions], Content] | None" = field(default=None, kw_only=True)
    """Reads bytes that came as no file, given a name for them. The loader fills it in, and any thread may call it."""


class ParentRow(NamedTuple):
    """A row of the entity that `for_each` names."""

    place: str
    """Where it is in bronze, for messages."""
    values: Mapping[str, Any]
    """The entity's `parent_fields`, as JSON values."""


@dataclass(frozen=True)
class Plan:
    """What a batch takes. It is recorded before landing, so that a repair takes the same."""

    files: Mapping[str, FileVersion] = field(default_factory=dict)
    """By path below the connection's root, in the order to read them."""
    cursor: str | None = None
    """The position's cursor, which the loader fills in."""
    nothing: str | None = None
    """Why there is nothing to read, as a sentence: no file matches, the marker is missing, all were loaded."""
    state: Any = None
    """What the source needs in order to read this batch, as JSON. It is the next position, short of a `Checkpoint`."""
    was_reset: bool = False
    """Whether `reset-cursor` set the cursor, which the pipeline fills in."""
    parent_rows: Sequence[ParentRow] = ()
    """For an entity with `for_each`, the rows to ask for, which the pipeline fills in."""
    is_waiting: bool = False
    """With `nothing`: files have come, and are not ready yet."""


@dataclass(frozen=True)
class Extract:
    """What the loader made of one read."""

    parts: "tuple[Part, ...]"
    """May be empty, or hold no rows."""
    files: Mapping[str, FileVersion] = field(default_factory=dict)
    """The files as they were read, which may be newer than the plan's."""
    cursor: str | None = None
    """The next watermark."""
    audits: tuple[Path, ...] = ()
    """Parquet files in `AUDIT_SCHEMA` with each value that `parquet_date_fix` nulled."""
    notes: tuple[Note, ...] = ()
    """What was guessed or passed over, such as an encoding or title rows. Shown and logged; no row's values."""
    state: Any = None
    """The source's own position after this read, as JSON; the plan's if it has not moved."""
    is_from_start: bool = False
    """Whether a source with a cursor was read with no watermark."""
    totals: "Mapping[str, Stated]" = field(default_factory=dict)
    """The control totals of each part, and of each file that gave none."""


@dataclass(frozen=True)
class Checkpoint:
    """The source's own position after the rows that it has yielded. The last one is kept if the whole batch lands."""

    state: Any


@dataclass(frozen=True)
class JsonRecords:
    """Parsed JSON records, which land as text with their numbers as written."""

    records: Iterable[Any]


@dataclass(frozen=True)
class SourceFile:
    """A file for a format to read. The loader fails if it is no longer `version` once it has been read."""

    folder: Folder
    name: str
    version: FileVersion
    options: "FormatOptions"


class DatasetName(NamedTuple):
    """A source's name by OpenLineage's conventions. It holds no secret."""

    namespace: str
    name: str


class Source(ABC, Generic[C, E]):
    """Reads one entity for one task. A failure is a `LoadError` whose code points at the right owner."""

    sends_watermark_row: ClassVar[bool] = False
    """Whether a read always brings the rows at the cursor itself, so that their absence shows that it went back."""

    def __init__(self, context: SourceContext) -> None:
        self.context = context
        self.connection = cast(C, context.spec.connection)
        self.entity = cast(E, context.spec.entity)
        self.notes: list[Note] = []
        """What was guessed or passed over, with no row's values. A `Doubt` makes the batch RAW-SUSPECT."""

    @property
    def name(self) -> str:
        """Returns what messages and `_source_file` call the rows."""
        return self.context.spec.name

    def plan(self, position: Position) -> Plan:
        """Says what the next batch takes; by default, whatever follows `position`."""
        return Plan(state=position.state)

    @abstractmethod
    def read(self, plan: Plan) -> Iterable[Any]:
        """Yields dicts, lists of dicts or Arrow data, and perhaps a `Checkpoint`; or `JsonRecords`; or `SourceFile`s.

        `plan.cursor` is the least cursor value wanted, with `lookback` applied. The loader drops rows below it.
        """

    def read_columns(self, names: Collection[str]) -> Iterable[Any]:
        """Yields every row, with only the columns that bronze knows by these names. Only a database is asked."""
        raise NotImplementedError

    def acknowledge(self, position: Position) -> None:
        """Learns that everything up to `position` is safely in bronze. It may be told the same again."""

    @classmethod
    def dataset(cls, connection: C, entity: E, name: str, root: Path) -> DatasetName:
        """Names the entity called `name` for OpenLineage, without reaching the source."""
        return DatasetName(connection.type, name)

    @classmethod
    def fingerprint(cls, context: SourceContext) -> str | None:
        """Sums up what is ready, so that the scheduler can retry when it changes. None if there is no cheap way."""
        return None


def source_class(spec: EntitySpec) -> type[Source[Any, Any]]:
    """Returns the class that reads an entity, importing its libraries."""
    name = spec.connection.type
    try:
        return cast(type[Source[Any, Any]], source_kind(name).source_class(name))
    except UsageError as error:
        raise LoadError(Code.CFG_INVALID, str(error)) from error
