"""The decision to repair a scheduled run before anyone is told. A failure that is not repaired is always told."""

from collections.abc import Sequence
from datetime import timedelta
from functools import partial

from goldseam.alerts.incidents.lifecycle import AUTO_REPAIRS
from goldseam.codes import Code, is_transient
from goldseam.codes.phrases import listed
from goldseam.config.names import schema_of
from goldseam.config.project import ProjectConfig
from goldseam.config.specs import EntitySpec
from goldseam.scheduler.context import FailedRun, TickContext
from goldseam.scheduler.decisions import Decision, Kind, Why, backoff, subject_of
from goldseam.scheduler.timetable import is_dated
from goldseam.state.runs import Run
from goldseam.state.task_runs import TaskRun

BY_STOP = "the scheduler's stop"
"""Who cancels runs when the scheduler ends. The next one finishes them."""

_FIRST_WAIT = timedelta(minutes=1)
_LONGEST_WAIT = timedelta(minutes=30)
_LONGEST_UNALERTED = timedelta(hours=6)
"""How long repairs may hold back a failure's alert. Where ticks are rare, they would otherwise do so for days."""
_INTERRUPTIONS = (Code.OPS_CRASH, Code.OPS_LOCK, Code.OPS_BUSY)


def wants_repair(run: Run, tasks: Sequence[TaskRun]) -> bool:
    """Tells whether the scheduler still has to deal with a run that has just ended."""
    if run.canceled_by:
        return run.canceled_by == BY_STOP or bool(unalerted(run, tasks))
    return run.repairs < AUTO_REPAIRS and any(is_transient(t.code or "") or t.code in _INTERRUPTIONS for t in tasks)


def unalerted(run: Run, tasks: Sequence[TaskRun]) -> list[TaskRun]:
    """Returns the failed tasks for which no incident opens while repairs are left."""
    return [task for task in tasks if task.failed and is_transient(task.code or "") and run.repairs < AUTO_REPAIRS]


def decide_repair(tick: TickContext, failed: FailedRun) -> Decision:
    run, subject = failed.run, subject_of(failed.run.slot or "")
    kind: Kind = "job" if run.job else "model" if schema_of(subject) == "gold" else "load"
    tasks = frozenset(task.task for task in failed.unfinished if task.load_key)
    locks = frozenset(task.load_key for task in failed.unfinished if task.load_key)
    decision = partial(Decision, kind, subject, run_id=run.run_id, tasks=tasks, locks=locks)
    if run.ended_at is None:
        return decision(Why.ALREADY_RUNNING, f"Run {run.run_id} is being repaired.")
    if reason := _why_needless(tick, failed):
        return decision(Why.NO_REPAIR_NEEDED, f"Run {run.run_id} is not repaired: {reason}.")
    if reason := _why_not_allowed(tick.timetable.config, failed):
        return decision(Why.TELL_OWNER, f"Run {run.run_id} is not repaired: {reason}.")
    if _has_future_date(tick, failed):
        why = Why.TELL_OWNER if run.job else Why.NO_REPAIR_NEEDED
        return decision(why, f"Run {run.run_id} is not repaired: its date is still to come, so a clock was wrong.")
    if run.repairs and tick.now - failed.since > _LONGEST_UNALERTED and _needs_alert(tick, failed):
        return decision(Why.TELL_OWNER, f"Run {run.run_id} has been failing for too long to keep quiet.")
    earlier = tick.awaiting_repair.get(subject) if run.job else None
    tick.awaiting_repair |= dict.fromkeys([*tasks, *([subject] if run.job else [])], earlier or run.run_id)
    if earlier:
        return decision(Why.WAITING, f"Run {run.run_id} waits for the repair of {earlier}.")
    codes = sorted({task.code for task in failed.unfinished if task.code})
    was_cut_short = run.canceled_by or (not run.repairs and set(codes) <= set(_INTERRUPTIONS))
    at = failed.since if was_cut_short else run.ended_at + backoff(run.repairs + 1, _FIRST_WAIT, _LONGEST_WAIT)
    at = tick.now if tick.is_ahead(run.ended_at) else at
    ending = "was stopped with the scheduler" if run.canceled_by else f"failed with {listed(codes)}"
    cause = f"Run {run.run_id} {ending}"
    number = f"repair {min(run.repairs + 1, AUTO_REPAIRS)} of {AUTO_REPAIRS}"
    if tick.now < at and not was_cut_short:
        return decision(Why.BACKING_OFF, f"{cause}; {number} is at {tick.local_time(at)}.", at)
    if obstacle := tick.obstacle([*locks, *([subject] if run.job else [])]):
        return decision(obstacle[0], f"{cause}, and waits for its repair. {obstacle[1]}", at)
    return decision(Why.REPAIR, f"{cause}; this is {number}.", at)


def _why_needless(tick: TickContext, failed: FailedRun) -> str | None:
    run = failed.run
    if all(_has_succeeded_since(tick, failed, task) for task in failed.unfinished):
        return "what it lacked has succeeded since"
    is_overtaken = tick.state.bookmark(subject_of(run.slot or "")).run_id != run.run_id
    is_known = unalerted(run, failed.unfinished) and not _needs_alert(tick, failed)
    if is_known and (is_overtaken or not run.job):
        return "its owner has been told, and later runs keep trying"
    if not run.job and any(_shows_another_day(tick, task) for task in failed.unfinished):
        return "its source can only show the present, so a new run takes its place"
    return None


def _has_future_date(tick: TickContext, failed: FailedRun) -> bool:
    config = tick.timetable.config
    return tick.is_ahead(failed.run.started_at) and any(
        task.snapshot_date and (spec := config.entities.get(task.task)) and task.snapshot_date > tick.present_day(spec)
        for task in failed.unfinished
    )


def _needs_alert(tick: TickContext, failed: FailedRun) -> bool:
    return any((task.task, task.code) not in tick.state.alerted for task in unalerted(failed.run, failed.unfinished))


def _has_succeeded_since(tick: TickContext, failed: FailedRun, task: TaskRun) -> bool:
    state, run = tick.state, failed.run
    if task.load_key is None:
        bookmark = state.bookmark(run.job or "")
        return bookmark.run_id != run.run_id and bookmark.ended_at is not None and not bookmark.failures
    latest = state.latest.get(task.task)
    is_owed = any(each.day == task.snapshot_date for each in state.owed.get(task.task, ()))
    return not is_owed and bool(latest and latest.succeeded_at and latest.succeeded_at > failed.since)


def _shows_another_day(tick: TickContext, task: TaskRun) -> bool:
    spec = tick.timetable.specs.get(task.task)
    if not isinstance(spec, EntitySpec) or spec.mode != "snapshot" or is_dated(spec):
        return False
    return task.snapshot_date != tick.present_day(spec)


def _why_not_allowed(config: ProjectConfig, failed: FailedRun) -> str | None:
    run = failed.run
    if run.canceled_by not in (None, BY_STOP):
        return f"{run.canceled_by} canceled it"
    if run.job is None:
        return None
    job = config.jobs.get(run.job)
    if job is None or not job.enabled or not job.trigger:
        return f"{run.job} is no longer scheduled"
    begun = (task.task for task in failed.unfinished if task.load_key is None and task.attempts)
    once = [name for name in begun if name in job.tasks and job.tasks[name].retries == 0]
    return f"{listed(once)} has `retries: 0`, so it runs at most once" if once else None
