"""`adopt`: takes over tables from a state store that was lost, and works out their deliveries from the lake."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime

from sqlalchemy import Connection

from goldseam.batch import BatchId
from goldseam.codes import Code, LoadError, Status
from goldseam.codes.outcome import Outcome
from goldseam.codes.phrases import listed, plural
from goldseam.config.specs import EntitySpec
from goldseam.engines.duckdb.engine import embedded_engine
from goldseam.lake.table import Table, storage_errors
from goldseam.lake.writer import require_plain
from goldseam.maintenance.results import Adopted
from goldseam.pipeline.bronze import landed_outcome
from goldseam.pipeline.deliveries import record_adopted
from goldseam.pipeline.receipts import RECEIPTS, read_receipt
from goldseam.pipeline.tables import STORE_ID, LockedTables
from goldseam.state import batches, tables
from goldseam.state.batches import Delivery, Stage

RowsByDelivery = Mapping[tuple[str, int], Mapping[str, int]]
"""A table's rows by batch and delivery, and then by `_source_file`."""

PASSED_OVER = "Silver had taken later batches when the lake was adopted."


@dataclass(frozen=True)
class Evidence:
    receipts: Sequence[Delivery]
    """Those whose bronze commit landed, oldest first."""
    silver_marks: Mapping[BatchId, int | None]
    """By batch: the accepted delivery, 0 where a rebuild left the batch out, None where silver never had it."""
    bronze: RowsByDelivery
    quarantine: RowsByDelivery

    def is_accepted(self, delivery: Delivery) -> bool:
        return self.silver_marks.get(delivery.batch_id) == delivery.number


def key_of(delivery: Delivery) -> tuple[str, int]:
    return str(delivery.batch_id), delivery.number


def reconstruct(evidence: Evidence) -> list[Delivery]:
    """Returns each delivery at the stage that the lost store had for it, oldest first."""
    newest_accepted = max(
        (each.batch_id for each in evidence.receipts if evidence.is_accepted(each)), default=BatchId(date.min)
    )
    staged = (_with_stage(each, evidence, newest_accepted) for each in _without_superseded_files(evidence))
    return [_with_leftovers(each, evidence) for each in staged]


def has_lost_rows(delivery: Delivery, evidence: Evidence) -> bool:
    held = evidence.bronze.get(key_of(delivery), {})
    return any(held.get(name, 0) < rows for name, rows in delivery.parts.items())


def _without_superseded_files(evidence: Evidence) -> list[Delivery]:
    """Returns the deliveries without the files that later batches brought again.

    A later batch takes a file from a waiting one when it lands, and from an accepted one when it is accepted.
    """
    landed_again: set[str] = set()
    accepted_again: set[str] = set()
    found = []
    for delivery in reversed(evidence.receipts):
        if delivery.batch_id.is_increment and delivery.plan.files:
            held, accepted = evidence.bronze.get(key_of(delivery), {}), evidence.is_accepted(delivery)
            taken = landed_again.intersection(delivery.parts)
            if accepted:
                taken = {name for name in taken if name in accepted_again or name not in held}
                accepted_again.update(held)
            landed_again.update(delivery.parts)
            left = {name: rows for name, rows in delivery.parts.items() if name not in taken}
            delivery = replace(delivery, parts=left, superseded_parts=sorted(taken))
        found.append(delivery)
    return found[::-1]


def _with_stage(delivery: Delivery, evidence: Evidence, newest_accepted: BatchId) -> Delivery:
    mark = evidence.silver_marks.get(delivery.batch_id)
    if delivery.parts and evidence.is_accepted(delivery):
        return replace(delivery, stage=Stage.ACCEPTED)
    if not delivery.parts or delivery.number < (mark or 0) or has_lost_rows(delivery, evidence):
        return replace(delivery, stage=Stage.REPLACED)
    # Silver takes increments in order, so it can only have gone past one that was dismissed.
    if delivery.batch_id.is_increment and mark is None and delivery.batch_id < newest_accepted:
        return replace(delivery, stage=Stage.DISMISSED, dismissed_reason=PASSED_OVER)
    return replace(delivery, stage=Stage.LANDED)


def _with_leftovers(delivery: Delivery, evidence: Evidence) -> Delivery:
    """Marks a delivery for tidying if a killed task left rows of it that no longer count."""
    held = {*evidence.bronze.get(key_of(delivery), ()), *evidence.quarantine.get(key_of(delivery), ())}
    if delivery.stage == Stage.REPLACED and held:
        return replace(delivery, stage=Stage.RETIRING, unsettled=True)
    return replace(delivery, unsettled=not held.isdisjoint(delivery.superseded_parts))


_ORIGIN = ("_batch_id", "_delivery", "_source_file")


def adopt(locked: LockedTables, now: datetime) -> Adopted:
    """Adopts one entity's or model's tables. They are claimed last, so after a kill it can simply run again."""
    spec = locked.spec
    found = {schema: table for schema in locked.schemas if (table := locked.peek(schema))}
    for table in found.values():
        _require_written_by_goldseam(table)
    if not found or _is_up_to_date(locked, found):
        return Adopted(spec.task, "unchanged", "This store knows its tables." if found else "It has no table yet.")
    deliveries = _restore_state(locked, found)
    for table in found.values():
        if table.properties[STORE_ID] != locked.store.id:
            locked.writer.set_properties(table, {STORE_ID: locked.store.id})
    damage = _record_intact_tables(locked, now)
    summary = [f"{plural(len(found), 'table')} taken over.", *_remarks(locked, deliveries), *damage]
    return Adopted(spec.task, "damaged" if damage else "adopted", " ".join(summary), len(deliveries))


def _require_written_by_goldseam(table: Table) -> None:
    if STORE_ID not in table.properties:
        raise LoadError(
            Code.CFG_STATE,
            f"{table.name} was written by another tool, so it is left alone. "
            "Move it out of the lake, or give this project's table another name.",
        )
    require_plain(table)


def _is_up_to_date(locked: LockedTables, found: Mapping[str, Table]) -> bool:
    """Returns whether the store knows each table's version. A restored backup has the right id, and does not."""
    with locked.store.reading() as connection:
        records = tables.records(connection, [table.name for table in found.values()])
    known = {(record.table_id, record.version, locked.store.id) for record in records.values()}
    return all((table.id, table.version, table.properties[STORE_ID]) in known for table in found.values())


def _restore_state(locked: LockedTables, found: Mapping[str, Table]) -> list[Delivery]:
    """Returns the deliveries that bronze holds."""
    spec = locked.spec
    evidence, deliveries = None, []
    if isinstance(spec, EntitySpec):
        evidence = _gather(locked, found)
        deliveries = _with_outcomes(spec, reconstruct(evidence), evidence, found.get("silver"))
    with locked.recording() as connection:
        for schema in locked.schemas:
            tables.forget(connection, f"{schema}.{spec.table}")
        if evidence is not None:
            deliveries = _with_what_is_known(connection, spec.table, deliveries)
            lost = [each for each in deliveries if has_lost_rows(each, evidence)]
            record_adopted(connection, spec.table, deliveries, lost)
    return [each for each in deliveries if each.stage in batches.IN_BRONZE]


def _gather(locked: LockedTables, found: Mapping[str, Table]) -> Evidence:
    bronze, silver = found.get("bronze"), found.get("silver")
    receipts = _landed_receipts(bronze) if bronze else []
    marks = {each.batch_id: silver.mark(str(each.batch_id)) for each in receipts} if silver else {}
    evidence = Evidence(
        receipts, marks, _rows_by_delivery(locked, bronze), _rows_by_delivery(locked, found.get("quarantine"))
    )
    if bronze and (strays := sorted(evidence.bronze.keys() - set(map(key_of, receipts)))):
        raise LoadError(
            Code.CFG_STATE,
            f"{bronze.name} holds batch {strays[0][0]}, but not its receipt, so its header and files are unknown. "
            f"Restore the table's folder {RECEIPTS}, which a copy of the lake must include.",
        )
    return evidence


def _landed_receipts(bronze: Table) -> list[Delivery]:
    with storage_errors(bronze.name):
        paths = [entry.path for entry in bronze.folder.walk(RECEIPTS) if entry.path.endswith(".json")]
    receipts = []
    for path in paths:
        try:
            receipts.append(read_receipt(bronze.folder, path))
        except (ValueError, KeyError, TypeError) as error:
            raise LoadError(Code.CFG_STATE, f"The receipt {path} of {bronze.name} is damaged. Restore it.") from error
    return sorted((each for each in receipts if each.number <= (bronze.mark(str(each.batch_id)) or 0)), key=key_of)


def _rows_by_delivery(locked: LockedTables, table: Table | None) -> RowsByDelivery:
    if table is None:
        return {}
    # What another tool did to the rows is damage for `rebuild` to undo, and no part of the record.
    table = locked.before_foreign_changes(table)
    found: dict[tuple[str, int], dict[str, int]] = defaultdict(dict)
    for (batch_id, delivery, source_file), rows in _rows_by_origin(table).items():
        found[batch_id, delivery][source_file] = rows
    return dict(found)


def _rows_by_origin(table: Table) -> Counter[tuple[str, int, str]]:
    """Counts rows by batch, delivery and source file. Only files whose statistics show several are read."""
    counts: Counter[tuple[str, int, str]] = Counter()
    missing, mixed = {file.path for file in table.missing_files()}, []
    for file, *bounds in zip(table.files, *map(table.bounds, _ORIGIN), strict=True):
        if file.path in missing:
            continue
        if file.rows and all(each.low is not None and each.low == each.high for each in bounds):
            counts[bounds[0].low, bounds[1].low, bounds[2].low] += file.rows
        else:
            mixed.append(file)
    if mixed:
        with embedded_engine() as engine:
            query = f"SELECT {', '.join(_ORIGIN)}, count(*) FROM {table.relation(engine, mixed)} AS t GROUP BY 1, 2, 3"
            counts.update({(batch_id, number, name): rows for batch_id, number, name, rows in engine.rows(query)})
    return counts


def _with_outcomes(
    spec: EntitySpec, deliveries: list[Delivery], evidence: Evidence, silver: Table | None
) -> list[Delivery]:
    stamps = [entry.stamp for entry in silver.log() if entry.stamp and entry.stamp.get("outcome")] if silver else []
    published = {stamp.get("batch_id"): stamp for stamp in reversed(stamps)}

    def judged(delivery: Delivery) -> Delivery:
        rejected = sum(evidence.quarantine.get(key_of(delivery), {}).values())
        if delivery.stage == Stage.ACCEPTED and (stamp := published.get(str(delivery.batch_id))):
            return replace(delivery, outcome=Outcome.from_json(stamp["outcome"]), checked_by=stamp.get("run_id"))
        if delivery.stage not in (Stage.LANDED, Stage.DISMISSED):
            return delivery
        if spec.contract and rejected / delivery.rows > spec.contract.max_reject_ratio:
            message = f"Quarantine held {rejected:,} of its {delivery.rows:,} rows when the lake was adopted."
            failed = Outcome(Status.FAILED, Code.RAW_REJECTS, message, str(delivery.batch_id), delivery.rows, rejected)
            return replace(delivery, outcome=failed.withholding())
        if spec.contract is None or silver is None:
            return replace(delivery, outcome=landed_outcome(spec.entity, delivery))
        return delivery

    return [judged(replace(each, source_name=spec.task)) for each in deliveries]


def _with_what_is_known(connection: Connection, table: str, deliveries: list[Delivery]) -> list[Delivery]:
    """Keeps this store's dismissals and causes of failure, which the lake does not show."""
    waiting = (Stage.LANDED, Stage.DISMISSED)
    known = {(key_of(each), each.run_id): each for each in batches.at_stage(connection, table, *waiting)}
    return [
        replace(each, stage=old.stage, outcome=old.outcome, dismissed_reason=old.dismissed_reason)
        if each.stage == Stage.LANDED and (old := known.get((key_of(each), each.run_id))) and old.outcome
        else each
        for each in deliveries
    ]


def _record_intact_tables(locked: LockedTables, now: datetime) -> list[str]:
    """Records the intact tables, and returns what is wrong with the others, which runs go on refusing."""
    locked.refresh()
    damage, sound = [], {}
    for schema in locked.schemas:
        try:
            if table := locked.intact(schema):
                sound[table.name] = table
        except LoadError as error:
            if error.code is not Code.OPS_IDEMPOTENCY:
                raise
            damage.append(error.message)
    with locked.recording() as connection:
        locked.record(connection, now)
        for name, record in tables.records(connection, list(sound)).items():
            # Being adopted does not make a table fresh.
            changed = sound[name].log_entry(record.data_version)
            tables.save(connection, replace(record, changed_at=changed.time if changed else None))
    return damage


def _remarks(locked: LockedTables, deliveries: list[Delivery]) -> list[str]:
    if not isinstance(locked.spec, EntitySpec) or locked.spec.contract is None:
        return []
    waiting = [each.batch_id for each in deliveries if each.stage == Stage.LANDED]
    passed_over = [each.batch_id for each in deliveries if each.stage == Stage.DISMISSED]
    groups = {"In bronze and not in silver": waiting, "Taken for dismissed": passed_over}
    return [f"{label}: {listed(ids, 5)}." for label, ids in groups.items() if ids]
