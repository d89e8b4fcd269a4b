"""Every delivery of every batch, and which of them silver is built from."""

import json
from collections import Counter
from collections.abc import Collection, Container, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from datetime import date, datetime
from enum import StrEnum
from itertools import chain
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy import Column, Connection, Index, String, Table, bindparam, select

from goldseam.batch import BatchId, FileVersion, Position, Sent, SentAs, SentColumn, SentFile, file_of
from goldseam.codes import Status
from goldseam.codes.doubts import Doubt
from goldseam.codes.outcome import Outcome
from goldseam.state.records import Instant, metadata


class Stage(StrEnum):
    PLANNED = "planned"
    LANDED = "landed"
    """In bronze, and not in silver: not checked yet, FAILED, or without a contract."""
    ACCEPTED = "accepted"
    DISMISSED = "dismissed"
    RETRACTED = "retracted"
    """Accepted once, and withdrawn. While it is `unsettled`, silver may still hold its rows."""
    EXPIRED = "expired"
    """Its rows have left bronze for good. While it is `unsettled`, the tables beside bronze may still have some."""
    RETIRING = "retiring"
    """Replaced by another delivery, but its rows may still be in bronze and quarantine."""
    REPLACED = "replaced"


IN_BRONZE = (Stage.LANDED, Stage.ACCEPTED, Stage.DISMISSED, Stage.RETRACTED)
_AS_THEY_ARE = (
    "table_name",
    "source_name",
    "run_id",
    "unsettled",
    "landed_at",
    "parts",
    "superseded_parts",
    "checked_by",
    "dismissed_reason",
    "kept_in",
)

batches = Table(
    "batches",
    metadata,
    Column("table_name", String, primary_key=True),
    Column("batch_id", String, primary_key=True),
    Column("delivery", sa.Integer, primary_key=True),
    Column("source_name", String, nullable=False),
    Column("snapshot_date", sa.Date, nullable=False),
    Column("stage", String, nullable=False),
    Column("unsettled", sa.Boolean, nullable=False),
    Column("run_id", String, nullable=False),
    Column("landed_at", Instant),
    Column("total_rows", sa.BigInteger, nullable=False),
    Column("status", String),
    Column("code", String),
    Column("checked_by", String),
    Column("dismissed_reason", sa.Text),
    Column("plan", sa.JSON, nullable=False),
    Column("headers", sa.JSON, nullable=False),
    Column("zoneless", sa.JSON, nullable=False),
    Column("parts", sa.JSON, nullable=False),
    Column("superseded_parts", sa.JSON, nullable=False),
    Column("outcome", sa.JSON(none_as_null=True)),
    Column("sent_files", sa.JSON(none_as_null=True)),
    Column("doubts", sa.JSON(none_as_null=True)),
    Column("has_lost_rows", sa.Boolean),
    Column("kept_in", String),
    Column("erased", sa.JSON(none_as_null=True)),
    Index(None, "table_name", "stage"),
    Index(None, "table_name", "unsettled"),
    Index(None, "snapshot_date"),
)


@dataclass(frozen=True)
class KeyList:
    """The list of all the source's keys that landed with an increment."""

    rows: int
    sent: SentFile


@dataclass(frozen=True)
class Delivery:
    """One arrival of a batch. Only `pipeline.deliveries` saves it."""

    table_name: str
    batch_id: BatchId
    number: int
    """Counts the deliveries of its batch from 1."""
    source_name: str
    run_id: str
    """The run that landed it."""
    stage: Stage = Stage.PLANNED
    unsettled: bool = False
    """A commit about it was under way, so the lake may know more than this record."""
    landed_at: datetime | None = None
    plan: Position = field(default_factory=Position)
    """Its files, and the position that it is read from."""
    reached: Position | None = None
    """The source's position after it, once it has landed. Its files are in `plan`."""
    sent: Sent = field(default_factory=Sent)
    parts: Mapping[str, int] = field(default_factory=dict)
    """Rows by `_source_file`."""
    superseded_parts: Sequence[str] = ()
    """Files that a later batch brought again; their rows here no longer count."""
    rereads: Sequence[str] = ()
    """Retracted or dismissed batches whose rows it asked for again. It holds those that the source still had."""
    doubts: Sequence[Doubt] = ()
    """What reading it left uncertain. A contract's doubts are found anew at each check."""
    outcome: Outcome | None = None
    checked_by: str | None = None
    dismissed_reason: str | None = None
    """Why it was dismissed or retracted."""
    has_lost_rows: bool = False
    """Bronze has lost rows of it that silver still has."""
    key_list: KeyList | None = None
    kept_in: str | None = None
    """For an accepted one that has expired, the schema that has what silver needs of it."""
    erased: Mapping[str, int] = field(default_factory=dict)
    """By `_source_file`, the rows of erased subjects. They are not among `parts`."""

    @property
    def key(self) -> tuple[str, int]:
        """Its `_batch_id` and `_delivery`."""
        return str(self.batch_id), self.number

    @property
    def rows(self) -> int:
        return sum(self.parts.values())

    @property
    def rows_by_file(self) -> dict[str, int]:
        """Returns `parts`, with an archive's members or a workbook's sheets added up under their file's name."""
        rows = Counter[str]()
        for name, count in self.parts.items():
            rows[self.file_of(name)] += count
        return dict(rows)

    def file_of(self, part: str) -> str:
        return file_of(part, self.plan.files)

    def parts_of(self, files: Container[str]) -> dict[str, int]:
        return {name: rows for name, rows in self.parts.items() if self.file_of(name) in files}

    @property
    def erased_rows(self) -> int:
        return sum(self.erased.values()) - sum(self.erased.get(name, 0) for name in set(self.superseded_parts))


class DeliveryState(NamedTuple):
    """How far a delivery has got. It is much quicker to read than the whole record."""

    batch_id: str
    delivery: int
    stage: str
    status: str | None
    code: str | None
    landed_at: datetime | None
    run_id: str


# Built once: every task runs these several times, and building a statement costs more than running it.
_UPDATE = batches.update().where(*(column == bindparam(f"its_{column.name}") for column in batches.primary_key))
_OF_TABLE = select(batches).where(batches.c.table_name == bindparam("table"))
_OF_BATCH = _OF_TABLE.where(batches.c.batch_id == bindparam("batch_id"))
_UNSETTLED = _OF_TABLE.where(batches.c.unsettled)
_STATES = _OF_TABLE.with_only_columns(*batches.c[DeliveryState._fields])
_LIVE_STATES = _STATES.where(batches.c.stage != Stage.RETIRING, batches.c.stage != Stage.REPLACED)
_NEWEST_STATES = _LIVE_STATES.order_by(batches.c.batch_id.desc(), batches.c.delivery.desc()).limit(bindparam("newest"))
_NAMED_STATES = _LIVE_STATES.where(batches.c.batch_id.in_(bindparam("named", expanding=True)))
_WAITING_STATES = _STATES.where(batches.c.stage == Stage.LANDED)
_OTHER = batches.alias("other")
_HAS_SUCCESSOR = sa.exists().where(
    _OTHER.c.table_name == batches.c.table_name,
    _OTHER.c.batch_id == batches.c.batch_id,
    _OTHER.c.stage.in_((*IN_BRONZE, Stage.EXPIRED)),
)
# A resend takes the place of its batch's earlier delivery. An increment whose files all came again has none.
_STANDS = batches.c.stage.in_((*IN_BRONZE, Stage.EXPIRED)) | (
    batches.c.stage.in_((Stage.RETIRING, Stage.REPLACED)) & ~_HAS_SUCCESSOR
)


def save(connection: Connection, *deliveries: Delivery) -> None:
    for values in map(to_row, deliveries):
        key = {f"its_{column.name}": values[column.name] for column in batches.primary_key}
        if not connection.execute(_UPDATE, values | key).rowcount:
            connection.execute(batches.insert(), values)


def forget(connection: Connection, delivery: Delivery) -> None:
    same = (batches.c.batch_id == str(delivery.batch_id)) & (batches.c.delivery == delivery.number)
    connection.execute(batches.delete().where(batches.c.table_name == delivery.table_name, same))


def forget_table(connection: Connection, table: str) -> None:
    connection.execute(batches.delete().where(batches.c.table_name == table))


def find(connection: Connection, table: str, *conditions: Any, newest: int | None = None) -> list[Delivery]:
    """Returns a table's deliveries, oldest first."""
    query = _OF_TABLE.where(*conditions)
    if newest is not None:
        # Only here: to spare itself a sort, SQLite would go through the table's whole history instead of an index.
        query = query.order_by(batches.c.batch_id.desc(), batches.c.delivery.desc()).limit(newest)
    return _deliveries(connection, query, table=table)


def newest(connection: Connection, table: str) -> Delivery | None:
    return next(iter(find(connection, table, newest=1)), None)


def of_batch(connection: Connection, table: str, batch_id: BatchId | str) -> list[Delivery]:
    return _deliveries(connection, _OF_BATCH, table=table, batch_id=str(batch_id))


def at_stage(connection: Connection, table: str, *stages: Stage, newest: int | None = None) -> list[Delivery]:
    return find(connection, table, batches.c.stage.in_(stages), newest=newest)


def states(
    connection: Connection, table: str, newest: int, named: Collection[str], *, waiting: bool
) -> list[DeliveryState]:
    """Returns a table's `newest` deliveries and those of the `named` batches, oldest first, without replaced ones.

    With `waiting`, it also returns all that have landed and got no further.
    """
    given = {"table": table, "newest": newest, "named": list(named)}
    queries = (_NEWEST_STATES, _NAMED_STATES, *[_WAITING_STATES] * waiting)
    return sorted({DeliveryState(*row) for query in queries for row in connection.execute(query, given)})


def accepted_ids(connection: Connection, table: str) -> list[str]:
    """Returns the batches that silver is built from, expired ones too."""
    counts = (batches.c.stage == Stage.ACCEPTED) | batches.c.kept_in.is_not(None)
    return sorted(connection.scalars(select(batches.c.batch_id).where(batches.c.table_name == table, counts)))


def in_baseline(connection: Connection, table: str) -> list[Delivery]:
    """Returns the expired deliveries that silver is built from."""
    return find(connection, table, batches.c.stage == Stage.EXPIRED, batches.c.kept_in.is_not(None))


def dated_before(connection: Connection, table: str, day: date) -> list[Delivery]:
    """Returns the deliveries in bronze of the batches before a day."""
    return find(connection, table, batches.c.snapshot_date < day, batches.c.stage.in_(IN_BRONZE))


def landed(connection: Connection, table: str, *, unchecked_only: bool) -> list[Delivery]:
    return find(connection, table, batches.c.stage == Stage.LANDED, *[batches.c.status.is_(None)] * unchecked_only)


def from_batch_on(connection: Connection, table: str, batch_id: str) -> list[Delivery]:
    return find(connection, table, batches.c.batch_id >= batch_id)


def rereading(connection: Connection, table: str) -> list[Delivery]:
    """Returns the deliveries that asked for the rows of retracted batches again."""
    found = find(connection, table, sa.cast(batches.c.plan, sa.Text).contains('"rereads"'))
    return [each for each in found if each.rereads]


def after_day(connection: Connection, table: str, day: date) -> list[Delivery]:
    return find(connection, table, batches.c.snapshot_date > day)


def accepted_after(connection: Connection, day: date) -> list[tuple[str, date]]:
    """Returns each table's dates after `day` that have an accepted batch."""
    column = batches.c
    query = select(column.table_name, column.snapshot_date).where(
        column.stage == Stage.ACCEPTED, column.snapshot_date > day
    )
    # With DISTINCT, SQLite would read the whole table in the order of its key.
    return list(dict.fromkeys((table, later) for table, later in connection.execute(query)))


def newest_up_to(connection: Connection, table: str, day: date) -> Delivery | None:
    return next(iter(find(connection, table, batches.c.snapshot_date <= day, newest=1)), None)


def with_lost_rows(connection: Connection, table: str) -> list[Delivery]:
    return find(connection, table, batches.c.stage == Stage.ACCEPTED, batches.c.has_lost_rows)


def named_by(connection: Connection, table: str, batch: str) -> list[Delivery]:
    """Returns the deliveries of a batch, or of all the increments of a date."""
    return of_batch(connection, table, batch) or find(
        connection, table, batches.c.batch_id.startswith(f"{batch}.", autoescape=True)
    )


def retractable(connection: Connection, table: str, batch: str, *, has_contract: bool) -> list[Delivery]:
    """Returns for each named batch the delivery that readers see, or else the one that has been retracted already."""
    named = named_by(connection, table, batch)
    seen = (Stage.ACCEPTED,) if has_contract else (Stage.ACCEPTED, Stage.LANDED, Stage.DISMISSED)
    counted = {each.batch_id: each for each in named if each.stage == Stage.RETRACTED}
    return list((counted | {each.batch_id: each for each in named if each.stage in seen}).values())


def listing(connection: Connection, table: str, *conditions: Any, limit: int, skip: int = 0) -> list[Delivery]:
    """Returns a stretch of the deliveries that stand for a table's batches, newest first."""
    query = _OF_TABLE.where(_STANDS, *conditions).order_by(batches.c.batch_id.desc(), batches.c.delivery.desc())
    return _deliveries(connection, query.limit(limit).offset(skip), table=table)[::-1]


def count_listed(connection: Connection, table: str, *conditions: Any) -> int:
    query = select(sa.func.count()).where(batches.c.table_name == table, _STANDS, *conditions)
    return connection.execute(query).scalar_one()


def landed_since(connection: Connection, table: str, since: datetime) -> list[Delivery]:
    return find(connection, table, batches.c.landed_at >= since)


def tables_at_stage(connection: Connection, stage: Stage, among: Sequence[str]) -> set[str]:
    """Returns those of the tables that have a delivery at that stage."""
    name = batches.c.table_name
    query = select(name).where(name.in_(bindparam("among", expanding=True)), batches.c.stage == stage)
    return set(connection.scalars(query.distinct(), {"among": among}))


def unsettled(connection: Connection, table: str) -> list[Delivery]:
    return _deliveries(connection, _UNSETTLED, table=table)


def touched_by(connection: Connection, table: str, run_id: str) -> list[Delivery]:
    """Returns the deliveries that a run has landed or checked."""
    by_run = (batches.c.run_id == run_id) | (batches.c.checked_by == run_id)
    return find(connection, table, by_run, batches.c.stage.in_(IN_BRONZE))


def last_good(connection: Connection, table: str, up_to: str | None, before: Delivery | None) -> Delivery | None:
    """Returns the newest delivery that was judged OK or WARN, up to a batch and before one of its deliveries."""
    column = batches.c
    earlier = [column.batch_id <= up_to] if up_to else []
    if before:
        earlier.append((column.batch_id != str(before.batch_id)) | (column.delivery < before.number))
    return next(iter(find(connection, table, column.status.in_((Status.OK, Status.WARN)), *earlier, newest=1)), None)


def ever_zoneless(connection: Connection, table: str) -> set[str]:
    """Returns the columns that some delivery sent as timestamps with no zone."""
    query = select(sa.cast(batches.c.zoneless, sa.Text)).where(batches.c.table_name == table).distinct()
    return {name for names in connection.scalars(query) for name in json.loads(names)}


def is_from_first_release(connection: Connection, table: str) -> bool:
    """Tells whether no release after 0.1.0, which left `sent_files` empty, has landed a batch of the table."""
    later = (batches.c.table_name == table, batches.c.landed_at.is_not(None), batches.c.sent_files.is_not(None))
    return connection.scalar(select(batches.c.batch_id).where(*later).limit(1)) is None


def why_final(table: str, batch_id: BatchId | str, undone: str) -> str:
    """Says why an expired batch cannot be `undone`, such as "retracted"."""
    return (
        f"Batch {batch_id} has expired under `keep_bronze`: bronze.{table} no longer has its rows, "
        f"so it cannot be {undone}."
    )


def _deliveries(connection: Connection, query: Any, **parameters: str) -> list[Delivery]:
    found = map(from_row, connection.execute(query, parameters).mappings())
    # Sorted again here, since a database's collation may ignore the dot in an id.
    return sorted(found, key=lambda delivery: (delivery.batch_id, delivery.number))


def to_row(delivery: Delivery) -> dict[str, Any]:
    """Returns a delivery as the store and its receipt hold it.

    `headers`, `zoneless` and the plan's `dots` sum up `sent_files`, for those who query `control.batches`.
    """
    outcome, sent = delivery.outcome, delivery.sent
    plan: dict[str, Any] = {"files": {name: asdict(version) for name, version in delivery.plan.files.items()}}
    for end, position in (("from", delivery.plan), ("to", delivery.reached)):
        if position is not None:
            plan[f"cursor_{end}"] = position.cursor
            plan |= {} if position.state is None else {f"state_{end}": position.state}
            plan |= {} if position.column is None else {"cursor_column": position.column}
    plan |= {"rereads": list(delivery.rereads)} if delivery.rereads else {}
    if listed := delivery.key_list:
        plan["key_list"] = {"rows": listed.rows, **_file_to_json(listed.sent)}
    zoneless = ([f"{name}:{file}" for file in files] if files else [name] for name, files in sent.zoneless.items())
    return {name: getattr(delivery, name) for name in _AS_THEY_ARE} | {
        "batch_id": str(delivery.batch_id),
        "delivery": delivery.number,
        "snapshot_date": delivery.batch_id.day,
        "stage": delivery.stage,
        "total_rows": delivery.rows,
        "outcome": outcome and outcome.to_json(),
        "status": outcome and outcome.status,
        "code": outcome and outcome.code,
        "plan": plan | ({"dots": sent.lookalikes} if sent.lookalikes else {}),
        "doubts": [asdict(doubt) for doubt in delivery.doubts] or None,
        "has_lost_rows": delivery.has_lost_rows,
        "erased": dict(delivery.erased) or None,
        "headers": sent.headers,
        "zoneless": sorted(chain.from_iterable(zoneless)),
        "sent_files": [{"files": names, **_file_to_json(file)} for file, names in sent.alike.items()],
    }


def from_row(row: Mapping[Any, Any]) -> Delivery:
    plan, outcome = row["plan"], row.get("outcome")
    files = {name: FileVersion(**version) for name, version in plan.get("files", {}).items()}
    reached = Position({}, plan.get("cursor_to"), plan.get("state_to"), plan.get("cursor_column"))
    return Delivery(
        **{name: row[name] for name in _AS_THEY_ARE if name in row},
        batch_id=BatchId.parse(row["batch_id"]),
        number=row["delivery"],
        stage=Stage(row.get("stage", Stage.PLANNED)),
        plan=Position(files, plan.get("cursor_from"), plan.get("state_from")),
        reached=reached if "cursor_to" in plan else None,
        rereads=tuple(plan.get("rereads", ())),
        sent=_sent_from_summary(row) if row.get("sent_files") is None else _sent(row["sent_files"]),
        doubts=tuple(Doubt(**each) for each in row.get("doubts") or ()),
        has_lost_rows=bool(row.get("has_lost_rows")),
        erased=row.get("erased") or {},
        key_list=KeyList(plan["key_list"]["rows"], _file(plan["key_list"])) if "key_list" in plan else None,
        outcome=outcome and Outcome.from_json(outcome),
    )


def _file_to_json(file: SentFile) -> dict[str, Any]:
    columns = [{name: value for name, value in vars(column).items() if value} for column in file.columns]
    return {"headers": file.headers, "columns": columns}


def _file(stored: Mapping[str, Any]) -> SentFile:
    return SentFile(tuple(map(tuple, stored["headers"])), tuple(SentColumn(**each) for each in stored["columns"]))


def _sent(groups: Sequence[Mapping[str, Any]]) -> Sent:
    files: dict[str, SentFile] = {}
    for group in groups:
        files |= dict.fromkeys(group["files"], _file(group))
    return Sent(files)


def _sent_from_summary(row: Mapping[Any, Any]) -> Sent:
    """Returns records that add up to a delivery's summary, which is all that Goldseam 0.1.0 stored."""
    zoneless = {(name, file) for name, _, file in (note.partition(":") for note in row["zoneless"])}
    fractions = [
        SentColumn(name, None, False, True, was == SentAs.EITHER, was != SentAs.NUMBER)
        for name, was in row["plan"].get("dots", {}).items()
    ]

    def record(file: str) -> SentFile:
        names = sorted({name for name, _ in zoneless})
        times = [SentColumn(name, "timestamp", (name, "") in zoneless or (name, file) in zoneless) for name in names]
        return SentFile(tuple(map(tuple, row["headers"])), (*times, *fractions))

    return Sent({file: record(file) for file in (*row["parts"], *row.get("superseded_parts", ()))})
