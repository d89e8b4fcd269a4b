"""Refuses to load what an expired batch has already brought, since its rows can no longer be told apart."""

from goldseam.batch import BatchId
from goldseam.codes import Code, LoadError
from goldseam.codes.phrases import listed
from goldseam.config.names import normalize
from goldseam.pipeline import deliveries
from goldseam.pipeline.doubts.rereads import holders_of
from goldseam.pipeline.erasures.keeping_out import is_read_by_subject
from goldseam.pipeline.task import Task
from goldseam.sources.cursor_values import cursor_value
from goldseam.state import batches
from goldseam.state.batches import Delivery, Stage


def require_new_snapshot(task: Task, batch_id: BatchId) -> None:
    if any(each.stage == Stage.EXPIRED for each in deliveries.of_batch(task, batch_id)):
        raise LoadError(Code.RAW_EXPIRED, batches.why_final(task.entity.table, batch_id, "sent again"))


def require_new_files(task: Task, delivery: Delivery) -> None:
    """Raises if an increment would take the place of files of an expired batch."""
    if task.request.force or not (delivery.batch_id.is_increment and delivery.plan.files):
        return
    with task.store.reading() as connection:
        holders = list(holders_of(connection, delivery.table_name, delivery.rows_by_file))
    for old, names in holders:
        if old.stage == Stage.EXPIRED and (resent := sorted(old.rows_by_file.keys() & names)):
            deliveries.forget_plan(task, delivery)
            raise LoadError(
                Code.RAW_EXPIRED,
                f"{listed(resent)} changed. {batches.why_final(old.table_name, old.batch_id, 'sent again')} Nothing "
                "has landed. Move the file away, or run with --force if its rows are to count as new ones.",
            )


def require_read_after(task: Task, start: str | None) -> None:
    """Raises if a table that keeps every row is read from a cursor value at which its rows have expired."""
    column = normalize(task.entity.entity.cursor or "")
    for last in deliveries.at_stage(task, Stage.EXPIRED, newest=1):
        reached = last.reached if last.reached and last.reached.column in (None, task.entity.entity.cursor) else None
        first, end = cursor_value(start), cursor_value(reached and reached.cursor)
        if first is None or (end and first.kind is end.kind and first.rank <= end.rank):
            history = task.tables.history("bronze")
            is_secret = is_read_by_subject(task) or (history and history.hidden("bronze", [column]))
            value = "" if end is None or is_secret else f", {end.text}"
            raise LoadError(
                Code.RAW_EXPIRED,
                f"The source was read from before the end of batch {last.batch_id}, which has expired, so rows would "
                f"be there twice. Nothing has landed. Give a value above that batch's last{value}.",
                next_command=f"goldseam reset-cursor {task.entity.task} --to VALUE",
            )
