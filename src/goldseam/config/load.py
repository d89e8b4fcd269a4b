"""A load: one source and its entities."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from goldseam.config.base import Document, Duration, Fault, Name, Scalar, Section, Texts
from goldseam.config.common import Attempts, EngineConfig, Roles, Volume
from goldseam.config.connections import CONNECTIONS, Connection, Paginate
from goldseam.config.contract import Contract
from goldseam.config.names import normalize
from goldseam.config.read_options import DateFix, Format, ReadOptions
from goldseam.config.templates import date_format_fault, has_date, misspelt_date
from goldseam.config.yaml_tree import KeyPath

Mode = Literal["snapshot", "incremental"]

_PARTITIONABLE = ("_snapshot_date", "_batch_id", "_source_file")


def _partition_columns(names: tuple[str, ...]) -> tuple[str, ...]:
    columns = tuple(name if name in _PARTITIONABLE else normalize(name) for name in names)
    if len(set(columns)) < len(columns):
        raise ValueError("names a column twice")
    return columns


def _lookback(value: Any) -> Any:
    return int(value) if isinstance(value, str) and value.isdecimal() else value


class Batching(Section):
    """Keys that a load sets for all its entities, and an entity for itself."""

    mode: Mode | None = Field(None, description="`snapshot` (default): a batch per date. `incremental`: what is new.")
    allow_empty: bool | None = Field(
        None, description="Whether no rows is OK. By default it is for incremental loads, and not for snapshots."
    )
    partition_by: Annotated[Texts, AfterValidator(_partition_columns)] | None = Field(
        None, description="Bronze's partition columns; `[_snapshot_date]` by default."
    )
    date_offset: int | None = Field(
        None, ge=-36_500, le=36_500, description="Days added to today when a run names no date; -1 is yesterday."
    )
    enabled: bool = Field(True, description="`false` parks it: runs and monitors pass it over.")
    roles: Roles = Field(default_factory=Roles, description="Who holds each role here.")


class Entity(Batching, Attempts):
    """One table of a source."""

    table: Name | None = Field(None, description="The name of its tables; the entity's own name by default.")
    description: str | None = Field(None, description="What the table holds; written into the Delta tables.")
    path: str | None = Field(None, description="A file or glob below the root, or a URL path. May hold `{date}`.")
    format: Format | None = Field(None, description="The files' format; by extension otherwise.")
    read: ReadOptions = Field(default_factory=ReadOptions, description="Overrides what is detected in a file.")
    ready_marker: str | None = Field(None, description="A file that must exist before the data files are taken.")
    min_age: Duration | None = Field(None, description="Files changed more recently than this are left for later.")
    parquet_date_fix: DateFix | None = Field(None, description="Treats ancient dates in Parquet files.")
    source_table: str | None = Field(None, description="The database table to read, as `table` or `schema.table`.")
    query: str | None = Field(None, description="The query to read; `{date}` is bound as a parameter.")
    params: dict[str, Scalar] = Field({}, description="A request's query parameters, or a function's arguments.")
    records: str | None = Field(None, description="The dotted path to the list of records in a JSON document.")
    paginate: Paginate | None = Field(None, description="How the API turns pages.")
    function: str | None = Field(None, description="`module:name` of a function that yields dicts or Arrow batches.")
    cursor: str | None = Field(None, description="The column whose greatest value marks how far a load has read.")
    lookback: Annotated[int | Duration, BeforeValidator(_lookback)] | None = Field(
        None, description="How far before the cursor to read again: a duration, or a number for a numeric cursor."
    )
    as_text: Texts = Field((), description="Typed columns to land as text, because their type changes.")
    volume: Volume = Field(default_factory=Volume, description="What an unusual row count does.")
    contract: Contract | None = Field(None, description="Without one, the entity stops at bronze.")

    @property
    def is_dated(self) -> bool:
        """Whether the source can be asked for a past date."""
        return any(map(has_date, self.templates.values()))

    @property
    def templates(self) -> dict[KeyPath, str]:
        """The texts that ask the source for a date, by their place."""
        texts: dict[KeyPath, str] = {(key,): getattr(self, key) or "" for key in ("path", "query", "source_table")}
        return texts | {("params", name): text for name, text in self.params.items()}


class Load(Document, Batching, Attempts):
    """One source. Its key is `domain_source`, or `country_domain_source`."""

    domain: Name = Field(description="The business area, such as `Sales`.")
    source: Name = Field(description="The source system, such as `Shop`.")
    country: Name | None = Field(None, description="Put in front of the load's key.")
    connection: Connection = Field(description="Where the data comes from.")
    table_prefix: str = Field("", pattern=r"^([^\W_][\w-]*)?$", description="Put in front of each table's name.")
    freshness: Duration | None = Field(None, description="The scheduler keeps the load at most this old.")
    critical: bool = Field(False, description="Its failures pass through quiet hours.")
    engine: EngineConfig | None = Field(None, description="Replaces the project's engine for this load.")
    entities: dict[Name, Entity] = Field(min_length=1, description="The source's tables, by name.")

    @property
    def key(self) -> str:
        return "_".join(part for part in (self.country, self.domain, self.source) if part)

    @model_validator(mode="after")
    def _entities_fit_the_connection(self) -> Self:
        faults = [
            (("entities", name, *path), message)
            for name, entity in self.entities.items()
            for path, message in self._entity_faults(entity)
        ]
        if faults:
            raise Fault(faults)
        return self

    def _entity_faults(self, entity: Entity) -> list[tuple[KeyPath, str]]:
        connection = self.connection
        foreign = {key for kind in CONNECTIONS for key in kind.entity_keys} - connection.entity_keys
        faults: list[tuple[KeyPath, str]] = [
            ((key,), f"does not apply to a {connection.type} connection")
            for key in sorted(foreign & entity.model_fields_set)
        ]
        if connection.needs_one_of and sum(bool(getattr(entity, key)) for key in connection.needs_one_of) != 1:
            faults.append(((), f"needs {' or '.join(f'`{key}`' for key in connection.needs_one_of)}, once"))
        faults += [(at, fault) for at, text in entity.templates.items() if (fault := date_format_fault(text))]
        incremental = (entity.mode or self.mode) == "incremental"
        if incremental and connection.type != "files" and not entity.cursor:
            faults.append(((), "an incremental entity needs `cursor`, the column that shows what is new"))
        if entity.cursor and not incremental:
            faults.append((("cursor",), "needs `mode: incremental`"))
        if entity.lookback is not None and not (entity.cursor and entity.contract and entity.contract.key):
            faults.append((("lookback",), "needs a `cursor`, and a contract with a `key` to merge what is read again"))
        if entity.parquet_date_fix and self.template_version == "1.0":
            faults.append((("parquet_date_fix",), 'needs template_version "1.1"'))
        return faults

    def warnings(self) -> list[tuple[KeyPath, str]]:
        braces: list[tuple[KeyPath, str]] = [
            (
                ("entities", name, *at),
                f"{found} is taken as it stands. Only {{date}} and {{date:FORMAT}} are filled in.",
            )
            for name, entity in self.entities.items()
            for at, text in entity.templates.items()
            if (found := misspelt_date(text))
        ]
        return braces + [
            (("entities", name, "parquet_date_fix", "cutoff_date"), "A cutoff_date after 1900 also treats real dates.")
            for name, entity in self.entities.items()
            if entity.parquet_date_fix and entity.parquet_date_fix.cutoff_date.year > 1900
        ]
