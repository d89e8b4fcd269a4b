"""Every transition of a delivery, from planned to accepted, kept in step with the lake.

It is written before the bronze commit, and counts only once bronze's mark for the batch has reached its number.

Each step is announced in the state store, then committed to a table with a mark, then recorded. Whatever a kill
leaves in between, `settle` finishes by reading the marks.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date, datetime
from itertools import groupby
from typing import Any

from sqlalchemy import Connection

from goldseam.codes.errors import LoadError
from goldseam.codes.outcome import Outcome
from goldseam.codes.registry import Code
from goldseam.engines.base import Relation
from goldseam.lake.selection import Match, Selection
from goldseam.lake.table import Table, storage_errors
from goldseam.lake.writer import Change
from goldseam.pipeline.task import Task
from goldseam.state import batches, cursors
from goldseam.state.batches import Delivery, Stage
from goldseam.storage.base import Folder

# Delta readers and vacuum pass over folders that start with an underscore.
RECEIPTS = "_goldseam/deliveries"
_FIELDS = ("table_name", "batch_id", "delivery", "source_name", "run_id", "plan", "headers", "zoneless", "parts")


def write_receipt(bronze: Folder, delivery: Delivery) -> None:
    content = {name: getattr(delivery, name) for name in (*_FIELDS, "snapshot_date", "landed_at")}
    with storage_errors(f"bronze.{delivery.table_name}"):
        bronze.write(receipt_path(delivery), json.dumps({"format": 1, **content}, default=str).encode())


def receipt_path(delivery: Delivery) -> str:
    return f"{RECEIPTS}/{delivery.batch_id}_{delivery.delivery}.json"


def read_receipt(bronze: Folder, path: str) -> Delivery:
    with storage_errors("A delivery's receipt"):
        content = json.loads(bronze.read(path))
    delivery = Delivery(snapshot_date=date.fromisoformat(content["snapshot_date"]), **{f: content[f] for f in _FIELDS})
    return replace(delivery, stage=Stage.LANDED, landed_at=datetime.fromisoformat(content["landed_at"]))


def rows_of(delivery: Delivery, parts: Sequence[str] | None = None) -> Match:
    """A delivery's rows in bronze or quarantine, or those of some of its files."""
    match: Match = {"_batch_id": [delivery.batch_id], "_delivery": [delivery.delivery]}
    return match if parts is None else {**match, "_source_file": parts}


def landed_rows(task: Task, bronze: Table, delivery: Delivery) -> Relation:
    parts = list(delivery.parts) if delivery.superseded_parts else None
    return Selection(bronze, [rows_of(delivery, parts)]).relation(task.engine)


def require_whole(delivery: Delivery, rows: int) -> None:
    if rows != delivery.rows:
        again = "reset-cursor" if delivery.is_increment else f"run --date {delivery.snapshot_date}"
        raise LoadError(
            Code.OPS_IDEMPOTENCY,
            f"bronze.{delivery.table_name} holds {rows:,} rows of batch {delivery.batch_id}, where {delivery.rows:,} "
            "landed, so it must be loaded again.",
            next_command=f"goldseam {again} {delivery.source_name}",
        )


def displaced_by(connection: Connection, new: Delivery, *stages: Stage) -> list[Delivery]:
    """The deliveries at these stages that `new` replaces or takes files from, as they will then be."""
    if not new.is_increment:
        others = batches.of_batch(connection, new.table_name, new.batch_id)
        replaced = (each for each in others if each.stage in stages and each.delivery != new.delivery)
        return [replace(each, stage=Stage.RETIRING, unsettled=True) for each in replaced]
    if not new.plan.get("files"):
        return []
    earlier = (each for each in cursors.batches_holding(connection, new.table_name, new.parts) if each < new.batch_id)
    holders = [each for batch_id in sorted(earlier) for each in batches.of_batch(connection, new.table_name, batch_id)]
    return [_without_parts(each, new) for each in holders if each.stage in stages and each.parts.keys() & new.parts]


def _without_parts(old: Delivery, new: Delivery) -> Delivery:
    return replace(
        old,
        parts=(left := {name: rows for name, rows in old.parts.items() if name not in new.parts}),
        superseded_parts=[*old.superseded_parts, *(name for name in old.parts if name in new.parts)],
        stage=old.stage if left else Stage.RETIRING,
        unsettled=True,
    )


def dead_rows(deliveries: Sequence[Delivery]) -> list[Match]:
    return [
        rows_of(each, None if each.stage == Stage.RETIRING else each.superseded_parts)
        for each in deliveries
        if each.stage == Stage.RETIRING or each.superseded_parts
    ]


def record_landed(connection: Connection, delivery: Delivery) -> Delivery:
    delivery = replace(delivery, stage=Stage.LANDED, unsettled=False)
    batches.save(connection, *displaced_by(connection, delivery, Stage.LANDED, Stage.DISMISSED), delivery)
    if delivery.is_increment:
        cursors.add_files(connection, delivery.table_name, delivery.batch_id, delivery.plan.get("files", {}))
        cursors.move(connection, delivery.table_name, cursors.Cursor(delivery.plan.get("cursor_to")))
    return delivery


def record_accepted(connection: Connection, delivery: Delivery) -> None:
    # One that has lost files stays unsettled until their rows are gone.
    delivery = replace(delivery, stage=Stage.ACCEPTED, unsettled=bool(delivery.superseded_parts), dismissed_reason=None)
    batches.save(connection, *displaced_by(connection, delivery, Stage.ACCEPTED), delivery)


def settle(task: Task) -> None:
    """Brings the record up to what the lake shows."""
    with task.store.reading() as connection:
        unsettled = [each for each in batches.unsettled(connection, task.entity.table) if each.stage != Stage.RETIRING]
    for planned in [each for each in unsettled if each.stage == Stage.PLANNED]:
        _settle_landing(task, planned)
    if landed := [each for each in unsettled if each.stage != Stage.PLANNED]:
        silver = task.tables.peek("silver")
        published = _last_published(silver) if silver else {}
        for each in reversed(landed):
            _settle_publishing(task, each, silver.mark(each.batch_id) if silver else None, published.get(each.batch_id))


def _settle_landing(task: Task, planned: Delivery) -> None:
    bronze = task.tables.writable("bronze")
    if bronze is not None and bronze.mark(planned.batch_id) == planned.delivery:
        landed = read_receipt(bronze.folder, receipt_path(planned))
        with task.recording() as connection:
            record_landed(connection, landed)
    else:
        with task.recording() as connection:
            batches.save(connection, replace(planned, unsettled=False))


def _settle_publishing(task: Task, stale: Delivery, mark: int | None, stamp: Mapping[str, Any] | None) -> None:
    """`mark` is the delivery of this batch that silver holds, or 0 where a rebuild left the batch out."""
    with task.recording() as connection:
        # Settling a newer delivery may just have changed this one.
        same = batches.of_batch(connection, stale.table_name, stale.batch_id)
        [delivery] = [each for each in same if each.delivery == stale.delivery]
        if delivery.stage == Stage.RETIRING:
            return
        if mark != delivery.delivery:
            stage = Stage.LANDED if mark == 0 and delivery.stage == Stage.ACCEPTED else delivery.stage
            batches.save(connection, replace(delivery, stage=stage, unsettled=bool(delivery.superseded_parts)))
            return
        if stamp:
            delivery = replace(delivery, outcome=Outcome.from_json(stamp["outcome"]), checked_by=stamp["run_id"])
        record_accepted(connection, delivery)


def _last_published(silver: Table) -> dict[str, Mapping[str, Any]]:
    """By batch, the stamps of the last attempt that published. Any earlier one was settled before that began."""
    stamps = (entry.stamp for entry in silver.log() if entry.stamp and "outcome" in entry.stamp)
    for _, last in groupby(stamps, lambda stamp: stamp.get("attempt_id")):
        return {stamp["batch_id"]: stamp for stamp in last if "batch_id" in stamp}
    return {}


def forget_rejects(task: Task, delivery: Delivery) -> None:
    _remove(task, "quarantine", [rows_of(delivery)])


def tidy(task: Task) -> None:
    """Takes replaced deliveries and superseded files out of bronze, quarantine and audit."""
    with task.store.reading() as connection:
        dead = [each for each in batches.unsettled(connection, task.entity.table) if dead_rows([each])]
    if not dead:
        return
    audited: list[Match] = [
        {"batch_id": [each.batch_id], "delivery": [each.delivery]} for each in dead if each.stage == Stage.RETIRING
    ]
    for schema, matches in (("bronze", dead_rows(dead)), ("quarantine", dead_rows(dead)), ("audit", audited)):
        _remove(task, schema, matches)
    with task.recording() as connection:
        for each in dead:
            stage = Stage.REPLACED if each.stage == Stage.RETIRING else each.stage
            batches.save(connection, replace(each, stage=stage, unsettled=False))


def _remove(task: Task, schema: str, matches: Sequence[Match]) -> None:
    if task.tables.peek(schema) and (table := task.tables.intact(schema)):
        remove, kept = Selection(table, matches).removal(task.engine)
        if remove:
            task.tables.apply(table, Change(kept, remove))
