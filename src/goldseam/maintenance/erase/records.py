"""Takes erased values out of what is on record about an entity's deliveries: file names, watermarks and messages."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace

from goldseam.codes.phrases import plural
from goldseam.pipeline import deliveries
from goldseam.pipeline.erased_values import ErasedValues
from goldseam.pipeline.erasures.keeping_out import is_read_by_subject, without_files
from goldseam.pipeline.task import Task
from goldseam.state import batches, cursors
from goldseam.state.batches import Delivery, Stage

_GONE = (Stage.PLANNED, Stage.RETIRING, Stage.REPLACED)


def scrub_records(task: Task, erased: ErasedValues) -> list[str]:
    """Returns a warning for each kind of record that Goldseam cannot do without, and that keeps a value."""
    table = task.entity.table
    with task.store.reading() as connection:
        known = batches.find(connection, table)
    named = {name for each in known for name in _file_names(each) if erased.masked(name) != name}
    lowered = _lowered_watermarks(task, known, erased)
    held = ({**each.parts, **each.rows_by_file} for each in known if each.stage not in _GONE)
    spent = named - {name for counts in held for name, rows in counts.items() if rows}

    def lower(watermark: str | None) -> str | None:
        is_listed = watermark is not None and is_read_by_subject(task) and erased.digests_of(watermark)
        return lowered.get(watermark or "") if is_listed else watermark

    def scrubbed(old: Delivery) -> Delivery:
        new = without_files(old, spent) if not spent.isdisjoint(_file_names(old)) else old
        return replace(
            new,
            plan=replace(new.plan, cursor=lower(new.plan.cursor)),
            reached=new.reached and replace(new.reached, cursor=lower(new.reached.cursor)),
            doubts=tuple(replace(each, message=erased.masked(each.message)) for each in new.doubts),
            outcome=new.outcome and replace(new.outcome, message=erased.masked(new.outcome.message)),
            dismissed_reason=new.dismissed_reason and erased.masked(new.dismissed_reason),
        )

    with task.tables.recording() as connection:
        cursors.forget_files(connection, table, spent)
        cursor = cursors.cursor(connection, table)
        if (value := lower(cursor.value)) != cursor.value:
            cursors.move(connection, table, replace(cursor, value=value))
    deliveries.record_scrubbed(task.tables, scrubbed)
    return list(_warnings(task, known, named - spent, spent, erased, cursor.state))


def _file_names(delivery: Delivery) -> list[str]:
    """Returns the names of a delivery's files, and those of their members and sheets."""
    return [*delivery.plan.files, *delivery.sent.files] if delivery.plan.files else []


def _lowered_watermarks(task: Task, known: Sequence[Delivery], erased: ErasedValues) -> dict[str, str | None]:
    """Returns for each watermark that is an erased value the last one before it. Rows read again are left out."""
    lowered, last = dict[str, str | None](), None
    for each in known if is_read_by_subject(task) else ():
        for watermark in filter(None, (each.plan.cursor, each.reached.cursor if each.reached else None)):
            if erased.digests_of(watermark):
                lowered.setdefault(watermark, last)
            else:
                last = watermark
    return lowered


def _warnings(
    task: Task, known: Sequence[Delivery], named: set[str], spent: set[str], erased: ErasedValues, state: object
) -> Iterator[str]:
    def has_value(found: object) -> bool:
        return erased.masked(text := json.dumps(found, ensure_ascii=False)) != text

    name = task.entity.task
    if spent:
        yield (
            f"{name} has read {plural(len(spent), 'file')} named after a value. Delete those at the source, since a "
            "run notes the name of each file that it reads."
        )
    if named:
        yield f"{name} keeps the names of {plural(len(named), 'file')} that have a value in them, and other rows too."
    if has_value(list({header for each in known for header in each.sent.headers})):
        yield f"{name} keeps a value as the name of a column, since a file's first row was taken for its header."
    # A database's state holds its columns' types, and nothing of a row.
    states = [] if task.entity.entity.is_table else [state, *(each.reached.state for each in known if each.reached)]
    if states and has_value(states):
        yield f"{name} keeps a value in the checkpoints of its source."
