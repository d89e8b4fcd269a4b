"""The logs that users report on: a row for each batch and attempt, for each rule, and for each load in a run."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from sqlalchemy import BigInteger, Column, Connection, Float, Index, Integer, String, Table, Text, func, select

from goldseam.codes.outcome import COUNTS, Outcome
from goldseam.state.records import Instant, Serial, metadata, select_fields
from goldseam.state.task_runs import TaskRun, TaskState

load_runs = Table(
    "load_runs",
    metadata,
    Column("check_id", Serial, primary_key=True),
    Column("run_id", String, nullable=False, index=True),
    Column("source_name", String, nullable=False),
    Column("table_name", String, nullable=False),
    Column("batch_id", String),
    Column("attempt", Integer, nullable=False),
    Column("status", String, nullable=False),
    Column("code", String, nullable=False),
    Column("message", Text, nullable=False),
    *(Column(name, BigInteger, nullable=False) for name in COUNTS),
    Column("reject_ratio", Float, nullable=False),
    Column("checked_at", Instant, nullable=False),
    Index(None, "source_name", "checked_at"),
)
rule_results = Table(
    "rule_results",
    metadata,
    Column("result_id", Serial, primary_key=True),
    Column("run_id", String, nullable=False, index=True),
    Column("source_name", String, nullable=False),
    Column("batch_id", String),
    Column("attempt", Integer, nullable=False),
    Column("rule", String, nullable=False),
    Column("failed_rows", BigInteger, nullable=False),
    Column("total_rows", BigInteger, nullable=False),
    Column("checked_at", Instant, nullable=False),
    Index(None, "source_name", "checked_at"),
)
load_log = Table(
    "load_log",
    metadata,
    Column("run_id", String, primary_key=True),
    Column("load_key", String, primary_key=True),
    Column("status", String, nullable=False),
    Column("row_count", BigInteger, nullable=False),
    Column("start_time", Instant),
    Column("end_time", Instant),
    Column("error_message", Text),
    *(Column(name, Integer, nullable=False) for name in ("total_entities", "updated", "no_changes", "errors")),
)


def log_attempt(connection: Connection, task: TaskRun, outcomes: Sequence[Outcome]) -> None:
    for outcome in outcomes:
        shared = {
            "run_id": task.run_id,
            "source_name": task.task,
            "batch_id": outcome.batch_id or task.batch_id,
            "attempt": task.attempts,
            "total_rows": outcome.total_rows,
            "checked_at": task.ended_at,
        }
        if _is_entity(task):
            ratio = outcome.rejected_rows / outcome.total_rows if outcome.total_rows else 0.0
            verdict = {"status": outcome.status, "code": outcome.code, "message": outcome.message}
            values = shared | verdict | outcome.counts | {"table_name": task.table_name, "reject_ratio": ratio}
            connection.execute(load_runs.insert(), values)
        if outcome.rules:
            results = [shared | {"rule": rule, "failed_rows": rows} for rule, rows in outcome.rules.items()]
            connection.execute(rule_results.insert(), results)


def log_loads(connection: Connection, run_id: str, tasks: Sequence[TaskRun]) -> None:
    connection.execute(load_log.delete().where(load_log.c.run_id == run_id))
    entities = sorted((task for task in tasks if _is_entity(task) and task.state != TaskState.EXCLUDED), key=_load)
    for key, group in groupby(entities, _load):
        own = list(group)
        names = {task.task for task in own}
        broken = {task.task: task for task in own if not task.succeeded}
        updated = {task.task for task in own if task.total_rows > task.erased_rows or task.deleted_rows} - broken.keys()
        some_succeeded = any(task.succeeded for task in own)
        values = {
            "run_id": run_id,
            "load_key": key,
            "status": "Success" if not broken else "PartialSuccess" if some_succeeded else "Failed",
            "row_count": sum(task.loaded_rows for task in own),
            "start_time": min((task.started_at for task in own if task.started_at), default=None),
            "end_time": max((task.ended_at for task in own if task.ended_at), default=None),
            "error_message": "\n".join(f"{t.task}: {t.code or t.state}: {t.message}" for t in broken.values()) or None,
            "total_entities": len(names),
            "updated": len(updated),
            "no_changes": len(names) - len(updated) - len(broken),
            "errors": len(broken),
        }
        connection.execute(load_log.insert(), values)


def _is_entity(task: TaskRun) -> bool:
    return task.load_key not in (None, task.task)


def _load(task: TaskRun) -> str:
    return task.load_key or ""


def broken_rules(connection: Connection, task: TaskRun) -> dict[str, int]:
    """Returns the number of rows that broke each rule in a task's last attempt."""
    of = rule_results.c
    query = select(of.rule, func.sum(of.failed_rows)).where(
        of.run_id == task.run_id,
        of.source_name == task.task,
        of.attempt == task.attempts,
        of.checked_at == task.ended_at,
    )
    # One run may take several dates of a snapshot, and one attempt several increments.
    if task.snapshot_date and task.batch_id == str(task.snapshot_date):
        query = query.where(of.batch_id == task.batch_id)
    return {rule: int(rows) for rule, rows in connection.execute(query.group_by(of.rule))}


@dataclass(frozen=True)
class BatchCheck:
    batch_id: str
    run_id: str
    status: str
    total_rows: int
    rejected_rows: int
    reject_ratio: float


def checked_batches(connection: Connection, task: str, limit: int) -> list[BatchCheck]:
    """Returns the last check of each batch that had rows, in the order of the batches."""
    of = load_runs.c
    latest = select(of.check_id).where(of.source_name == task, of.total_rows > 0, of.batch_id.is_not(None))
    latest = latest.order_by(of.checked_at.desc(), of.check_id.desc()).limit(limit).correlate(None)
    rows = connection.execute(select_fields(BatchCheck, load_runs).where(of.check_id.in_(latest)).order_by(of.check_id))
    last = {row.batch_id: BatchCheck(*row) for row in rows}
    return [last[batch] for batch in sorted(last)]
