"""The decision for a model, which is built when its inputs or its file change."""

from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial

from goldseam.codes import Code
from goldseam.codes.phrases import listed
from goldseam.config.definitions import definition_of
from goldseam.config.names import schema_of
from goldseam.config.specs import ModelSpec
from goldseam.runner.plan import RunRequest
from goldseam.scheduler.context import TickContext
from goldseam.scheduler.decisions import PARKED, Decision, Start, Why, backoff, slot_after
from goldseam.scheduler.timetable import Timetable, digest_of_file
from goldseam.state.schedule import Bookmark

_SAME_AGAIN = (Code.CFG_INVALID, Code.RAW_EXPECTATION, Code.RAW_ORPHANS, Code.RAW_VOLUME)
"""The codes that the same inputs and the same SQL would give again."""
_PATIENCE = timedelta(minutes=30)
"""How long a model waits for another input's run, so as to be built once for both."""


def in_build_order(timetable: Timetable) -> list[ModelSpec]:
    return sorted(timetable.config.models.values(), key=lambda spec: len(timetable.lineage.upstream(spec.task)))


def decide_model(tick: TickContext, spec: ModelSpec) -> Decision:
    timetable, tables, decision = tick.timetable, tick.state.tables, partial(Decision, "model", spec.task)
    if not spec.enabled:
        return decision(Why.NOT_SCHEDULED, PARKED)
    if spec.file in timetable.broken_files:
        return decision(Why.BROKEN, f"{spec.file} has an error. See: goldseam validate")
    if jobs := timetable.jobs_of.get(spec.task):
        return decision(Why.LEFT_TO_JOB, f"The job {listed(jobs)} builds it.")
    inputs = [name for name in timetable.lineage.reads[spec.task] if schema_of(name) != "control"]
    # A table that nothing writes will never come. Building is how its owner learns of that.
    expected = [name for name in inputs if name in timetable.lineage.writer or schema_of(name) == "watch"]
    if missing := [name for name in (inputs if timetable.broken_files else expected) if name not in tables]:
        return decision(Why.WAITING, f"It waits for the first rows of {listed(missing)}.")
    if repair := tick.awaiting_repair.get(spec.task):
        return decision(Why.WAITING, f"It waits for the repair of run {repair}.")
    before = tick.state.bookmark(spec.task)
    seen = {name: [tables[name].table_id, tables[name].data_version] for name in inputs if name in tables}
    built = tables.get(spec.task)
    # Whoever built it may have had other files, as in a run by hand before a deployment.
    wanted = definition_of(spec, timetable.config.settings.sql_dialect)
    if is_of_other_file := built is not None and built.definition not in (None, wanted):
        seen[spec.task] = [tables[spec.task].table_id, tables[spec.task].data_version]
    bookmark = replace(before, seen=seen, definition=digest_of_file(timetable.config, spec))  # type: ignore[arg-type]
    behind = tables[spec.task].behind(tables) if spec.task in tables else []
    if spec.task not in tables:
        reason = "It has never been built."
    elif behind:
        reason = f"{listed(behind)} changed."
    elif before.definition not in (None, bookmark.definition) or (before.failures and not _built_since(tick, before)):
        reason = "Its file has changed."
    elif is_of_other_file:
        reason = "It was built from another version of its file."
    else:
        return decision(Why.UNCHANGED, "It is up to date with its inputs.")
    if bookmark == before and not _built_since(tick, before):
        at = _retry_at(tick, before)
        if at is None or tick.now < at:
            again = f"at {tick.local_time(at)}" if at else "when an input or its file changes"
            return decision(Why.BACKING_OFF, f"Its last build did not succeed. It is tried again {again}.", at)
        reason = "Its last build did not succeed."
    if obstacle := tick.obstacle([spec.lock]):
        return decision(*obstacle)
    if coming := _inputs_on_their_way(tick, spec, behind):
        return decision(Why.WAITING, f"{reason} It waits for {listed(coming)}.")
    start, own = Start(RunRequest(targets=(spec.task,)), slot_after(bookmark), bookmark), frozenset([spec.task])
    return decision(Why.INPUTS_CHANGED, reason, tick.now, start, tasks=own, locks=own)


def _built_since(tick: TickContext, bookmark: Bookmark) -> bool:
    """Tells whether somebody else has built a model since the scheduler's own try failed."""
    latest = tick.state.latest.get(bookmark.subject)
    failed_at = bookmark.ended_at if bookmark.failures else None
    return bool(failed_at and latest and latest.succeeded_at and latest.succeeded_at > failed_at)


def _retry_at(tick: TickContext, bookmark: Bookmark) -> datetime | None:
    latest = tick.state.latest.get(bookmark.subject)
    if latest and latest.code in _SAME_AGAIN:
        return None
    return bookmark.ended_at + backoff(bookmark.failures) if bookmark.ended_at else tick.now


def _inputs_on_their_way(tick: TickContext, spec: ModelSpec, behind: list[str]) -> list[str]:
    lineage, jobs = tick.timetable.lineage, tick.timetable.jobs
    delivered = {lineage.writer.get(table) for table in behind}
    coming = []
    for task in lineage.upstream(spec.task):
        run = tick.state.running_tasks.get(task)
        is_endless = any(jobs[name].trigger.continuous for name in tick.timetable.jobs_of.get(task, ()))
        is_near = task in tick.starting or (
            run and tick.now - run.started_at < _PATIENCE and not tick.is_ahead(run.started_at)
        )
        if is_near and task not in delivered and not is_endless:
            coming.append(task)
    return coming
