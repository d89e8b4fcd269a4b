"""A job's three triggers: cron, table updates, and continuous."""

from dataclasses import replace
from datetime import date, datetime, timedelta

from goldseam.config.base import format_duration
from goldseam.runner.plan import RunRequest
from goldseam.scheduler.context import Situation, Turn
from goldseam.scheduler.decisions import Decision, Start, Why, backoff, slot_after, some
from goldseam.scheduler.timetable import Cron, TimedJob, Timetable, is_dated
from goldseam.state.schedule import Mark, OwedDay
from goldseam.state.tables import TableRecord

JUST_DUE = timedelta(minutes=30, seconds=1)
"""A schedule that is new to the scheduler begins this long ago."""

_PAUSE = timedelta(seconds=1)
_FIRST_WAIT = timedelta(seconds=30)
_LONGEST_WAIT = timedelta(hours=1)


def decide_job(turn: Turn, name: str) -> Decision:
    timetable = turn.timetable
    if name in timetable.broken_jobs:
        return Decision("job", name, Why.BROKEN, "Its file, or one that it needs, has an error. See: goldseam validate")
    if name not in timetable.jobs:
        reason = "It has no trigger." if timetable.config.jobs[name].enabled else "It is parked by `enabled: false`."
        return Decision("job", name, Why.NOT_SCHEDULED, reason)
    job, mark = timetable.jobs[name], current_mark(timetable, turn.situation, name, turn.now)
    if job.cron:
        decision = _by_cron(turn, job, job.cron, mark)
    elif repair := turn.awaiting_repair.get(name):
        return Decision("job", name, Why.WAITING, f"It waits for the repair of run {repair}.")
    else:
        decision = _by_tables(turn, job, mark) if job.tables else _continuously(turn, job, mark)
    # A dead holder fails its own load only, so the job's other tasks need not wait for a person.
    if decision.runs and (obstacle := turn.obstacle([name, *job.locks], past_dead_holders=True)):
        return Decision("job", name, obstacle[0], f"{decision.reason} {obstacle[1]}", decision.at)
    return replace(decision, tasks=job.tasks, locks=job.locks)


def current_mark(timetable: Timetable, situation: Situation, name: str, now: datetime) -> Mark:
    """A cron schedule that is new, changed or no longer parked owes nothing for the time before."""
    job, mark = timetable.jobs.get(name), situation.mark(name)
    trigger = f"{job.cron.expression} {job.cron.zone.key}" if job and job.cron else ""
    if mark.trigger == trigger or name in timetable.broken_jobs:
        return mark
    return replace(mark, trigger=trigger, covered_until=max(now - JUST_DUE, mark.started_at or now - JUST_DUE))


def _by_cron(turn: Turn, job: TimedJob, cron: Cron, mark: Mark) -> Decision:
    timetable, covered = turn.timetable, mark.covered_until or turn.now
    slot = cron.latest(covered, turn.now)
    if slot is None:
        at = turn.next_slots[job.name] = cron.after(max(turn.now, covered))
        return Decision("job", job.name, Why.NOT_YET, f"`{cron.expression}` next comes at {timetable.shown(at)}.", at)
    reason = f"`{cron.expression}` came at {timetable.shown(slot)}."
    if (first := cron.after(covered)) < slot:
        reason += f" One run stands for every slot since {timetable.shown(first)}."
    today, day = turn.now.astimezone(timetable.zone).date(), slot.astimezone(timetable.zone).date()
    limit = timedelta(days=timetable.config.settings.catch_up_days)
    pinned = _snapshot_date(job, day) if today - limit <= day < today else None
    days = cron.days(max(covered, turn.now - limit - timedelta(days=1)), slot, timetable.zone)
    owed = [
        OwedDay(spec.task, missed + timedelta(days=spec.date_offset))
        for missed in days
        if today - limit <= missed < (day if pinned else today) and not _ran_on(turn, mark, missed)
        for spec in filter(is_dated, job.entities)
    ]
    request = RunRequest(targets=(job.name,), first=pinned)
    start = Start(request, f"{job.name}@{slot:%Y-%m-%dT%H:%M:%SZ}", replace(mark, covered_until=slot), owed)
    return Decision("job", job.name, Why.DUE, reason, slot, start)


def _snapshot_date(job: TimedJob, day: date) -> date | None:
    """The date that a late run should load, where one date suits all its entities."""
    offsets = {spec.date_offset for spec in job.entities}
    return day + timedelta(days=offsets.pop()) if len(offsets) == 1 and all(map(is_dated, job.entities)) else None


def _ran_on(turn: Turn, mark: Mark, day: date) -> bool:
    return bool(mark.run_id and mark.covered_until and mark.covered_until.astimezone(turn.timetable.zone).date() == day)


def _by_tables(turn: Turn, job: TimedJob, mark: Mark) -> Decision:
    trigger, tables = job.trigger, turn.situation.tables
    present = [tables[name] for name in job.tables if name in tables and tables[name].changed_at]
    changed = {table.name: table for table in present if _is_news(turn, job, mark, table)}
    unchanged = [name for name in job.tables if name not in changed]
    if not changed or (unchanged and trigger.condition == "all"):
        return Decision("job", job.name, Why.UNCHANGED, f"It waits for a change in {some(unchanged)}.")
    reason, last_change = f"{some(list(changed))} changed.", max(_changed_at(turn, each) for each in changed.values())
    for key, since in (("wait_after_last_change", last_change), ("min_interval", mark.started_at)):
        delay: timedelta = getattr(trigger, key)
        if delay and since and turn.now < (at := since + delay):
            wait = f"`{key}: {format_duration(delay)}` ends at {turn.timetable.shown(at)}."
            return Decision("job", job.name, Why.WAITING, f"{reason} {wait}", at)
    seen = {table.name: [table.table_id, table.data_version] for table in present}
    start = Start(RunRequest(targets=(job.name,)), slot_after(mark), replace(mark, seen=seen))  # type: ignore[arg-type]
    return Decision("job", job.name, Why.INPUTS_CHANGED, reason, last_change, start)


def _is_news(turn: Turn, job: TimedJob, mark: Mark, table: TableRecord) -> bool:
    """What the job's last run wrote itself is not, or the job would never stop."""
    is_own = turn.timetable.lineage.writer.get(table.name) in job.tasks
    if (
        is_own
        and mark.started_at
        and table.changed_at
        and mark.started_at <= table.changed_at <= (mark.ended_at or turn.now)
    ):
        return False
    return list(mark.seen.get(table.name, ())) != [table.table_id, table.data_version]


def _changed_at(turn: Turn, table: TableRecord) -> datetime:
    """A table's record has the time when its task began, which for a long one is well before the commit."""
    began = table.changed_at or turn.now
    latest = turn.situation.latest.get(turn.timetable.lineage.writer.get(table.name, ""))
    if latest and latest.started_at and latest.ended_at and latest.started_at <= began:
        return max(began, latest.ended_at)
    return began


def _continuously(turn: Turn, job: TimedJob, mark: Mark) -> Decision:
    at, why, reason = turn.now, Why.NOT_YET, "It is continuous."
    if mark.started_at and mark.ended_at:
        pause = backoff(mark.failures, _FIRST_WAIT, _LONGEST_WAIT) if mark.failures else timedelta()
        at = max(mark.ended_at + pause, mark.started_at + max(job.trigger.min_interval, _PAUSE))
        if mark.failures:
            why, reason = (
                Why.BACKING_OFF,
                f"It is continuous, and waits {format_duration(pause)} after failure {mark.failures} in a row.",
            )
    if turn.now < at:
        return Decision("job", job.name, why, f"{reason} It starts again at {turn.timetable.shown(at)}.", at)
    return Decision(
        "job", job.name, Why.DUE, reason, at, Start(RunRequest(targets=(job.name,)), slot_after(mark), mark)
    )
