"""Lands one delivery in bronze, with the audit rows that came with it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from goldseam.batch import Sent, file_of
from goldseam.codes import Code, LoadError
from goldseam.codes.doubts import Doubt, doubted, doubts_among
from goldseam.codes.outcome import Outcome
from goldseam.codes.phrases import listed, plural
from goldseam.config.contract import holders_of
from goldseam.config.entity import Entity
from goldseam.config.names import column_names
from goldseam.contracts.rules import ROW
from goldseam.engines.base import ParquetFile, ParquetScan, Relation
from goldseam.formats.base import AUDIT_SCHEMA, MALFORMED, Part
from goldseam.lake.selection import Selection
from goldseam.lake.staged_files import Layout, StagedFile, row_count, stage_files, staged_relation
from goldseam.lake.table import Table
from goldseam.lake.writer import Change
from goldseam.pipeline import bronze_files, bronze_rows, columns, deliveries, expired, key_lists, structs, totals
from goldseam.pipeline.doubts import dates, repeats, stored
from goldseam.pipeline.erasures import keeping_out
from goldseam.pipeline.erasures.matching import audit_row_id
from goldseam.pipeline.listing import Listing
from goldseam.pipeline.overlap import asked_again, overlap_filter, require_new_position
from goldseam.pipeline.receipts import amend_receipt, write_receipt
from goldseam.pipeline.task import Task
from goldseam.pipeline.watermarks import reached
from goldseam.publish.registry import mode_of
from goldseam.sources.base import Extract
from goldseam.sources.loader import Loader
from goldseam.state import batches
from goldseam.state.batches import Delivery, Stage

_AUDIT = Layout(
    pa.schema([("run_id", pa.string()), ("batch_id", pa.string()), *AUDIT_SCHEMA, ("delivery", pa.int32())])
)


def writable(task: Task) -> Table | None:
    """Returns bronze, if there is one. Raises if it is damaged, or is not partitioned as the YAML says."""
    declared, found = task.entity.partition_by, task.tables.writable("bronze")
    if found is not None and found.partition_by != declared:
        raise LoadError(
            Code.CFG_PARTITION_FIX,
            f"{found.name} is partitioned by [{', '.join(found.partition_by)}], but the YAML says "
            f"[{', '.join(declared)}]. A rebuild rewrites it.",
            next_command=f"goldseam rebuild {found.name}",
        )
    return task.tables.intact("bronze")


def land(task: Task, source: Loader, planned: Delivery, extract: Extract, listing: Listing | None) -> Delivery:
    """Commits what was read to bronze, and returns its delivery. It stays PLANNED if there was nothing."""
    for note in extract.notes:
        task.report.note(str(note))
    task.report.step("landing in bronze")
    bronze, parts, found = writable(task), list(extract.parts), list(doubts_among(extract.notes))
    layout, staged = Layout(pa.schema([])), list[StagedFile]()
    _require_known_names(task, parts, is_first=bronze is None)
    strange = _with_no_known_name(task, parts, bronze)
    if bronze:
        columns.note_new_columns(task, bronze, [part for part in parts if part.name not in strange])
    if parts:
        bronze = bronze_files.with_text_columns(task, bronze)
        bronze = bronze_files.with_wider_numbers(task, bronze, parts)
        bronze, parts = structs.widened(task, bronze, parts)
        only_new = overlap_filter(task, bronze, extract, listing, found) if planned.batch_id.is_increment else None
        parts, layout, staged = bronze_files.stage(task, source, planned, bronze, parts, only_new)
    source.confirm(extract)
    sent = Sent({part.name: bronze_rows.sent_file(part) for part in parts})
    if extract.totals:
        totals.require_totals(task, planned, extract.totals, sent, staged, layout.schema)
    staged, erased = keeping_out.without_erased(task, planned, sent, staged, layout)
    rows = staged_relation(task.engine, staged, layout.schema) if staged else None
    landed = repeats.landed_files(task, planned.batch_id, extract.files)
    found += repeats.doubts_of_namesakes(extract.files, landed)
    counts = _rows_by_part(task, parts, staged, rows)
    # A file is on record even if nothing is left of it. A cursor meets the same rows again at every run.
    if rows or extract.files or not planned.batch_id.is_increment:
        counts = dict.fromkeys(erased.rows, 0) | counts
    if messages := [name for name in strange if name not in counts and file_of(name, extract.files) in extract.files]:
        found.append(_doubt_of_messages(messages))
    delivery = _described(
        task, replace(planned, sent=sent, erased=erased.rows), extract, counts, landed, found, messages
    )
    expired.require_new_files(task, delivery)
    delivery = keeping_out.without_erased_names(task, delivery)
    if listing and (rows or listing.is_changed):
        named, rereads = delivery.parts or {task.entity.name: 0}, (*delivery.rereads, *listing.rereads)
        delivery = replace(delivery, parts=named, key_list=listing.record, rereads=rereads)
    if bronze and rows:
        doubled = repeats.doubts_of_repeats(task, bronze, delivery, rows, landed)
        delivery = replace(delivery, doubts=(*delivery.doubts, *doubled))
    if not staged and not (delivery.parts and (bronze or erased.rows)):
        return delivery
    if planned.batch_id.is_increment and task.entity.entity.has_checkpoints:
        require_new_position(task, extract.state)
    if bronze and not planned.batch_id.is_increment and (original := _identical(task, bronze, delivery, rows)):
        _write_audit(task, original, extract.audits, erased.places)
        return _repeat(task, delivery, original)
    _write_audit(task, delivery, extract.audits, erased.places)
    if listing:
        key_lists.write(task, delivery, listing.staged, listing.schema)
    _commit(task, task.tables.prepare("bronze", layout), delivery, staged)
    return deliveries.record_landed(task, delivery)


def _require_known_names(task: Task, parts: Sequence[Part], *, is_first: bool) -> None:
    """Raises for a header that may be a row with sensitive values, which would show as the names of columns."""
    contract = task.entity.contract
    if contract is None or not (contract.sensitive_sources() or contract.subjects):
        return
    if strange := _with_no_known_name(task, parts, None):
        raise LoadError(
            Code.CFG_CONTRACT if is_first else Code.RAW_SCHEMA,
            f"{listed(strange)} has none of the contract's columns. Its first line may be a row with sensitive values, "
            "so nothing has landed. Mend `from:`, or declare `read: {header: false, names: [...]}`.",
        )


def _with_no_known_name(task: Task, parts: Sequence[Part], bronze: Table | None) -> list[str]:
    """Returns the parts whose header has none of the contract's names, or with no contract none of bronze's."""
    known = {holder for names in task.entity.expected_names for name in names for holder in holders_of(name)}
    known = known or set(bronze.schema.names if bronze else ())
    return [part.name for part in parts if known and part.header and known.isdisjoint(column_names(part.header))]


def _doubt_of_messages(files: Sequence[str]) -> Doubt:
    return Doubt(
        f"Passed over {listed(files)}, with no rows and no known column, as what may be an error message. If there is "
        "no data, have the file sent with its header, or empty."
    )


def _described(
    task: Task,
    planned: Delivery,
    extract: Extract,
    rows: dict[str, int],
    landed: repeats.Files,
    found: list[Doubt],
    messages: Sequence[str],
) -> Delivery:
    """Returns the record of what was read. A part with no rows is counted only where it ends earlier rows.

    `messages` are files with no rows whose header is none, and they end nothing.
    """
    delivery = replace(
        planned,
        landed_at=task.request.now,
        plan=replace(planned.plan, files=extract.files),
        reached=reached(task, extract),
        rereads=asked_again(task),
        parts=rows,
    )
    unread = set(map(delivery.file_of, messages))
    ended = [name for name in repeats.superseded_names(delivery, landed) if name not in unread]
    if not rows and not messages and _empties_snapshot(task, delivery):
        ended = list(extract.files) or [task.entity.name]
    delivery = replace(delivery, parts=rows | dict.fromkeys(ended, 0))
    if delivery.parts:
        found = [*found, *dates.doubts_of_date(task, delivery.batch_id)]
    return replace(delivery, doubts=doubts_among(found))


def _empties_snapshot(task: Task, delivery: Delivery) -> bool:
    """Returns whether a snapshot with no rows is allowed, and takes the place of one with some."""
    entity = task.entity
    if delivery.batch_id.is_increment or not entity.allow_empty:
        return False
    is_resend = any(each.stage in batches.IN_BRONZE for each in deliveries.of_batch(task, delivery.batch_id))
    contract = entity.contract
    return is_resend or (contract is not None and (contract.deletes_missing or mode_of(contract).keeps_one_batch))


def _repeat(task: Task, planned: Delivery, original: Delivery) -> Delivery:
    erased = planned.erased if planned.parts == original.parts else original.erased
    if (original.doubts, original.erased) != (planned.doubts, erased):
        original = replace(original, doubts=planned.doubts, erased=erased)
        amend_receipt(task.tables.peek("bronze"), original, "doubts", "erased")
    deliveries.record_repeat(task, planned, original)
    return original


def landed_outcome(entity: Entity, delivery: Delivery) -> Outcome:
    """Returns the outcome of a delivery that no contract has judged."""
    message, erased = f"{plural(delivery.rows, 'row')} landed in bronze.", delivery.erased_rows
    landed = replace(Outcome.ok(message, str(delivery.batch_id), delivery.rows + erased), erased_rows=erased)
    return doubted(landed, stored.standing(entity, delivery))


def _rows_by_part(task: Task, parts: Sequence[Part], staged: list[StagedFile], rows: Relation | None) -> dict[str, int]:
    if rows is None or len(parts) == 1:
        return {parts[0].name: row_count(staged)} if rows else {}
    return dict(task.engine.rows(f"SELECT _source_file, count(*) FROM {rows} AS r GROUP BY 1 ORDER BY 1"))


def _identical(task: Task, bronze: Table, new: Delivery, rows: Relation | None) -> Delivery | None:
    """Finds a delivery of this batch with exactly these rows. It stands for the new one, so a rerun changes nothing."""
    for old in deliveries.of_batch(task, new.batch_id):
        places, sent = list(ROW), None
        is_alike = old.stage in batches.IN_BRONZE and old.parts == new.parts and old.sent.reads_like(new.sent)
        if old.stage == Stage.RETRACTED:
            # Its rows stay out in whatever order and files they come, and however `as_text` spells them.
            is_alike = bool(old.parts) and old.rows == new.rows and not dates.has_come(task, old)
            places, sent = [], new.sent
        if is_alike and rows is not None:
            held = deliveries.landed_rows(task, bronze, old)
            is_alike = bronze_rows.are_among(task.engine, rows, held, bronze.schema, *places, MALFORMED, sent=sent)
        if is_alike:
            return old
    return None


def _commit(task: Task, bronze: Table, delivery: Delivery, staged: list[StagedFile]) -> None:
    displaced = deliveries.displaced_by(task, delivery, Stage.LANDED, Stage.DISMISSED)
    remove, kept = Selection(bronze, deliveries.dead_rows(displaced)).removal(task.engine)
    write_receipt(bronze, delivery, has_contract=task.entity.contract is not None)
    batch_id = str(delivery.batch_id)
    note = {"batch_id": batch_id, "delivery": delivery.number}
    task.tables.apply(bronze, Change([*staged, *kept], remove, marks={batch_id: delivery.number}, note=note))


def _write_audit(task: Task, delivery: Delivery, nulled: Sequence[Path], erased: Relation | None) -> None:
    """Writes the values that the date fix nulled. It precedes bronze's commit, so none is there without its record."""
    if not nulled and task.entity.entity.parquet_date_fix is None:
        return
    engine, sql = task.engine, task.engine.dialect
    task.tables.intact("audit")
    audit = task.tables.prepare("audit", _AUDIT)
    remove, staged = Selection(audit, [deliveries.audit_rows_of(delivery)]).removal(engine)
    if nulled:
        rows = engine.scan(ParquetScan(tuple(ParquetFile(engine.share(path)) for path in nulled), AUDIT_SCHEMA))
        if erased:
            rows = f"(SELECT a.* FROM {rows} AS a ANTI JOIN {erased} AS e ON a.row_id = {audit_row_id(sql)})"
        ids = f"{sql.text(task.request.run_id)} AS run_id, {sql.text(str(delivery.batch_id))} AS batch_id"
        staged += stage_files(engine, f"SELECT *, {ids}, {delivery.number} AS delivery FROM {rows} AS a", _AUDIT)
    if staged or remove:
        task.tables.apply(audit, Change(staged, remove, note={"batch_id": str(delivery.batch_id)}))
