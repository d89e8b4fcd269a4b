"""The decisions for a job's three triggers: cron, table updates, and continuous."""

from dataclasses import replace
from datetime import date, datetime, timedelta

from goldseam.codes.phrases import listed
from goldseam.config.durations import format_duration
from goldseam.runner.plan import RunRequest
from goldseam.scheduler.context import SchedulerState, TickContext
from goldseam.scheduler.decisions import PARKED, Decision, Start, Why, backoff, cron_slot, slot_after
from goldseam.scheduler.timetable import JUST_DUE, Cron, TimedJob, Timetable, is_dated
from goldseam.state.schedule import Bookmark, OwedDay
from goldseam.state.tables import TableRecord

_PAUSE = timedelta(seconds=1)
_FIRST_WAIT = timedelta(seconds=30)


def decide_job(tick: TickContext, name: str) -> Decision:
    timetable = tick.timetable
    if name in timetable.broken_jobs:
        return Decision("job", name, Why.BROKEN, "Its file, or one that it needs, has an error. See: goldseam validate")
    if name not in timetable.jobs:
        reason = "It has no trigger." if timetable.config.jobs[name].enabled else PARKED
        return Decision("job", name, Why.NOT_SCHEDULED, reason)
    job, bookmark = timetable.jobs[name], current_bookmark(timetable, tick.state, name, tick.now)
    if job.cron:
        decision = _by_cron(tick, job, job.cron, bookmark)
    elif repair := tick.awaiting_repair.get(name):
        return Decision("job", name, Why.WAITING, f"It waits for the repair of run {repair}.")
    else:
        decision = _by_tables(tick, job, bookmark) if job.tables else _continuously(tick, job, bookmark)
    # A dead holder fails its own load only, so the job's other tasks need not wait for a person.
    if decision.runs and (obstacle := tick.obstacle([name, *job.locks], past_dead_holders=True)):
        return Decision("job", name, obstacle[0], f"{decision.reason} {obstacle[1]}", decision.at)
    return replace(decision, tasks=job.tasks, locks=job.locks)


def current_bookmark(timetable: Timetable, state: SchedulerState, name: str, now: datetime) -> Bookmark:
    """Returns a job's bookmark. A cron schedule that is new, changed or unparked owes nothing for the time before."""
    job, bookmark = timetable.jobs.get(name), state.bookmark(name)
    trigger = f"{job.cron.expression} {job.cron.zone.key}" if job and job.cron else ""
    if bookmark.trigger == trigger or name in timetable.broken_jobs:
        return bookmark
    return replace(bookmark, trigger=trigger, covered_until=max(now - JUST_DUE, bookmark.started_at or now - JUST_DUE))


def _by_cron(tick: TickContext, job: TimedJob, cron: Cron, bookmark: Bookmark) -> Decision:
    config, covered = tick.timetable.config, bookmark.covered_until or tick.now
    slot = cron.latest(covered, tick.now)
    if slot is None:
        at = tick.next_slots[job.name] = cron.after(max(tick.now, covered))
        return Decision("job", job.name, Why.NOT_YET, f"`{cron.expression}` next comes at {config.local_time(at)}.", at)
    reason = f"`{cron.expression}` came at {config.local_time(slot)}."
    if (first := cron.after(covered)) < slot:
        reason += f" One run stands for every slot since {config.local_time(first)}."
    today, day = config.day_at(tick.now), config.day_at(slot)
    limit = timedelta(days=config.settings.catch_up_days)
    pinned = _snapshot_date(job, day) if today - limit <= day < today else None
    days = cron.days(max(covered, tick.now - limit - timedelta(days=1)), slot, config.zone)
    owed = [
        OwedDay(spec.task, missed + timedelta(days=spec.date_offset))
        for missed in days
        if today - limit <= missed < (day if pinned else today) and not _ran_on(tick, bookmark, missed)
        for spec in filter(is_dated, job.entities)
    ]
    request = RunRequest(targets=(job.name,), first=pinned)
    start = Start(request, cron_slot(job.name, slot), replace(bookmark, covered_until=slot), owed)
    return Decision("job", job.name, Why.DUE, reason, slot, start)


def _snapshot_date(job: TimedJob, day: date) -> date | None:
    """Returns the date that a late run should load, where one date suits all its entities."""
    offsets = {spec.date_offset for spec in job.entities}
    return day + timedelta(days=offsets.pop()) if len(offsets) == 1 and all(map(is_dated, job.entities)) else None


def _ran_on(tick: TickContext, bookmark: Bookmark, day: date) -> bool:
    last = bookmark.covered_until if bookmark.run_id else None
    return last is not None and tick.timetable.config.day_at(last) == day


def _by_tables(tick: TickContext, job: TimedJob, bookmark: Bookmark) -> Decision:
    trigger, tables = job.trigger, tick.state.tables
    present = [tables[name] for name in job.tables if name in tables and tables[name].changed_at]
    changed = {table.name: table for table in present if _has_changed(tick, job, bookmark, table)}
    unchanged = [name for name in job.tables if name not in changed]
    if not changed or (unchanged and trigger.condition == "all"):
        return Decision("job", job.name, Why.UNCHANGED, f"It waits for a change in {listed(unchanged)}.")
    reason, last_change = f"{listed(changed)} changed.", max(_changed_at(tick, each) for each in changed.values())
    for key, since in (("wait_after_last_change", last_change), ("min_interval", bookmark.started_at)):
        delay: timedelta = getattr(trigger, key)
        if delay and since and not tick.is_ahead(since) and tick.now < (at := since + delay):
            wait = f"`{key}: {format_duration(delay)}` ends at {tick.local_time(at)}."
            return Decision("job", job.name, Why.WAITING, f"{reason} {wait}", at)
    seen = {table.name: [table.table_id, table.data_version] for table in present}
    start = Start(RunRequest(targets=(job.name,)), slot_after(bookmark), replace(bookmark, seen=seen))  # type: ignore[arg-type]
    return Decision("job", job.name, Why.INPUTS_CHANGED, reason, last_change, start)


def _has_changed(tick: TickContext, job: TimedJob, bookmark: Bookmark, table: TableRecord) -> bool:
    """Tells whether a table changed since the job last ran. Its own writes do not count, or it would never stop."""
    is_own = tick.timetable.lineage.writer.get(table.name) in job.tasks
    began, changed = bookmark.started_at, table.changed_at
    if is_own and began and changed and began <= changed <= (bookmark.ended_at or tick.now):
        return False
    return list(bookmark.seen.get(table.name, ())) != [table.table_id, table.data_version]


def _changed_at(tick: TickContext, table: TableRecord) -> datetime:
    """Returns when a table's last writer ended. Its record has the task's start, which may be long before."""
    began = table.changed_at or tick.now
    latest = tick.state.latest.get(tick.timetable.lineage.writer.get(table.name, ""))
    if latest and latest.started_at and latest.ended_at and latest.started_at <= began:
        return max(began, latest.ended_at)
    return began


def _continuously(tick: TickContext, job: TimedJob, bookmark: Bookmark) -> Decision:
    at, why, reason = tick.now, Why.NOT_YET, "It is continuous."
    if bookmark.started_at and bookmark.ended_at:
        pause = backoff(bookmark.failures, _FIRST_WAIT) if bookmark.failures else timedelta()
        at = max(bookmark.ended_at + pause, bookmark.started_at + max(job.trigger.min_interval, _PAUSE))
        if bookmark.failures:
            why = Why.BACKING_OFF
            reason = f"It is continuous, and waits {format_duration(pause)} after failure {bookmark.failures} in a row."
    if tick.now < at:
        return Decision("job", job.name, why, f"{reason} It starts again at {tick.local_time(at)}.", at)
    start = Start(RunRequest(targets=(job.name,)), slot_after(bookmark), bookmark)
    return Decision("job", job.name, Why.DUE, reason, at, start)
