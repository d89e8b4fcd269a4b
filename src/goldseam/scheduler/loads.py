"""The decision for a load: what is due, which dates were missed, and when a failure is tried again."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date, datetime, timedelta
from functools import partial
from typing import NamedTuple

from goldseam.codes import Code
from goldseam.codes.phrases import listed
from goldseam.config.durations import format_duration
from goldseam.config.specs import EntitySpec
from goldseam.runner.plan import RunRequest
from goldseam.scheduler.context import ABOUT_THE_DELIVERY, TickContext
from goldseam.scheduler.decisions import PARKED, Decision, Start, Why, backoff, slot_after
from goldseam.scheduler.timetable import days_between, digest_of_file, is_dated
from goldseam.state.schedule import OwedDay

_AFTER_A_CANCEL = timedelta(hours=1)


class _Need(NamedTuple):
    """One date that an entity has to load, with when and why."""

    spec: EntitySpec
    day: date
    at: datetime
    why: Why
    reason: str


def decide_load(tick: TickContext, key: str) -> Decision:
    timetable, decision = tick.timetable, partial(Decision, "load", key)
    specs, freshness = timetable.entities[key], timetable.config.loads[key].freshness
    if not specs:
        return decision(Why.NOT_SCHEDULED, PARKED)
    if specs[0].file in timetable.broken_files:
        return decision(Why.BROKEN, f"{specs[0].file} has an error. See: goldseam validate")
    free = [spec for spec in specs if spec.task not in tick.awaiting_repair]
    needs = _while_fresh(tick, free, freshness) or [need for spec in free for need in _needs(tick, spec, freshness)]
    due = [need for need in needs if need.at <= tick.now]
    if not due:
        return _idle(tick, key, specs, needs)
    if obstacle := tick.obstacle([key]):
        return decision(*obstacle, min(need.at for need in due))
    return _started(tick, key, _one_run_of(tick, due))


def _while_fresh(tick: TickContext, specs: Sequence[EntitySpec], freshness: timedelta | None) -> list[_Need]:
    """Returns the next need of a load that is fresh and owes nothing, as most are, from its oldest entity alone."""
    bookmarks, tasks = tick.state.load_bookmarks, [spec.task for spec in specs]
    rounds = [at for task in tasks if task in bookmarks and (at := bookmarks[task].round_at)]
    is_plain = tick.state.owed.keys().isdisjoint(tasks) and tick.timetable.jobs_of.keys().isdisjoint(tasks)
    if not (freshness and is_plain and rounds and len(rounds) == len(tasks)):
        return []
    oldest = specs[rounds.index(min(rounds))]
    need = _regular(tick, oldest, tick.present_day(oldest), freshness)
    return [need] if need.at > tick.now else []


def _idle(tick: TickContext, key: str, specs: Sequence[EntitySpec], needs: Sequence[_Need]) -> Decision:
    decision = partial(Decision, "load", key)
    tasks = [spec.task for spec in specs]
    if run := next(filter(None, map(tick.state.running_tasks.get, tasks)), None):
        return decision(Why.ALREADY_RUNNING, f"Run {run.run_id} is not done with it.")
    if repair := next(filter(None, map(tick.awaiting_repair.get, tasks)), None):
        return decision(Why.WAITING, f"It waits for the repair of run {repair}.")
    if not needs:
        jobs = sorted({job for spec in specs for job in tick.timetable.jobs_of.get(spec.task, ())})
        if jobs:
            return decision(Why.LEFT_TO_JOB, f"The job {listed(jobs)} runs it.")
        return decision(Why.NOT_SCHEDULED, "It has no `freshness`, and no job with a trigger runs it.")
    first = min(needs, key=lambda need: need.at)
    when = f"{tick.local_time(first.at)}."
    if first.why is Why.LEFT_TO_JOB:
        return decision(first.why, f"{first.reason} {when}", first.at)
    owed = [(spec, each) for spec in specs if spec.task in tick.state.owed for each in _owed(tick, spec)]
    if failed := [f"{spec.name} failed for {each.day}" for spec, each in owed if each.failures]:
        reason = f"{listed(failed)}. Unless something changes, the next try is at {when}"
        return decision(Why.BACKING_OFF, reason, first.at)
    return decision(Why.STILL_FRESH, f"It is fresh until {when}", first.at)


def _needs(tick: TickContext, spec: EntitySpec, freshness: timedelta | None) -> Iterator[_Need]:
    present = tick.present_day(spec)
    if freshness is not None:
        regular = _regular(tick, spec, present, freshness)
        yield regular
        if regular.at <= tick.now and is_dated(spec):
            yield from _missed(tick, regular, freshness)
    for owed in _owed(tick, spec):
        if retry := _retry(tick, spec, owed, freshness):
            yield _Need(spec, owed.day if is_dated(spec) else present, *retry)


def _regular(tick: TickContext, spec: EntitySpec, present: date, freshness: timedelta) -> _Need:
    bookmark = tick.state.load_bookmarks.get(spec.task)
    if bookmark is None or bookmark.round_at is None:
        at = tick.now
        reason = "It has never been loaded." if bookmark is None else "The present date has not been loaded."
    else:
        start = bookmark.round_at
        if freshness >= timedelta(minutes=2):
            # Ticks come a moment after the minute. Counting from that moment would push each load one tick later.
            start = start.replace(second=0, microsecond=0)
        at, age, reason = start + freshness, tick.now - start, ""
        if at <= tick.now:
            reason = f"It last ran {format_duration(age)} ago, and its freshness is {format_duration(freshness)}."
    for job in tick.timetable.jobs_of.get(spec.task, ()):
        if (slot := tick.next_slots.get(job)) and slot <= at + freshness / 10:
            return _Need(spec, present, slot, Why.LEFT_TO_JOB, f"The job {job} runs it in time, at")
    return _Need(spec, present, at, Why.DUE, reason)


def _missed(tick: TickContext, regular: _Need, freshness: timedelta) -> Iterator[_Need]:
    bookmark, limit = tick.state.load_bookmarks.get(regular.spec.task), tick.timetable.config.settings.catch_up_days
    missed = days_between(bookmark.newest_day, regular.day, freshness) if bookmark else []
    kept = [day for day in missed if (regular.day - day).days <= limit]
    left = f" Older ones, from {missed[0]}, are past `catch_up_days: {limit}`." if len(kept) < len(missed) else ""
    for day in kept:
        yield regular._replace(day=day, why=Why.CATCH_UP, reason=f"It missed {listed(kept)}.{left}")


def _owed(tick: TickContext, spec: EntitySpec) -> Sequence[OwedDay]:
    owed = tick.state.owed.get(spec.task, ())
    if not owed or not is_dated(spec):
        return owed
    present, limit = tick.present_day(spec), tick.timetable.config.settings.catch_up_days
    return [each for each in owed if 0 <= (present - each.day).days <= limit]


def _retry(
    tick: TickContext, spec: EntitySpec, owed: OwedDay, freshness: timedelta | None
) -> tuple[datetime, Why, str] | None:
    if owed.tried_at is None:
        return tick.now, Why.CATCH_UP, "Dates were missed while the scheduler was not running."
    if owed.is_day_of_rest:
        return _after_rest(tick, spec, owed)
    state = tick.state
    failure = f"{spec.name} failed for {owed.day}" + (f" with {owed.code}" if owed.code else "")
    is_about_the_delivery = owed.code in ABOUT_THE_DELIVERY
    if freshness is None and is_about_the_delivery:
        return None
    if freshness is not None and owed.definition != digest_of_file(tick.timetable.config, spec):
        return tick.now, Why.RETRY, f"{failure}, and {spec.file} has changed since."
    if (files := state.files.get((spec.task, owed.day))) is not None:
        is_new = files and owed.files is not None and files != owed.files
        return (tick.now, Why.RETRY, f"{failure}, and new files have come.") if is_new else None
    if tick.is_ahead(owed.tried_at):
        return tick.now, Why.RETRY, f"{failure}, at a time that lies in the future."
    bookmark, latest = state.load_bookmarks.get(spec.task), state.latest.get(spec.task)
    if freshness is not None and (bookmark is None or owed.day >= bookmark.newest_day or not is_dated(spec)):
        wait = _AFTER_A_CANCEL if owed.code == Code.OPS_CANCELED else backoff(owed.failures)
        return owed.tried_at + wait, Why.RETRY, f"{failure}, and has waited {format_duration(wait)}."
    # An older date that fails for good must not reopen its incident after every success of the present.
    has_tries = owed.late_failures < (1 if is_about_the_delivery else 2)
    if has_tries and latest and latest.succeeded and latest.succeeded_at and latest.succeeded_at > owed.tried_at:
        return tick.now, Why.CATCH_UP, f"{failure}, and the source works again."
    return None


def _after_rest(tick: TickContext, spec: EntitySpec, owed: OwedDay) -> tuple[datetime, Why, str] | None:
    """Asks again for a holiday that had no rows: when files come, or else once, after a later date has loaded."""
    empty = f"{spec.name} had nothing for the holiday {owed.day}"
    if (files := tick.state.files.get((spec.task, owed.day))) is not None:
        return (tick.now, Why.CATCH_UP, f"{empty}, and files have come.") if files and files != owed.files else None
    bookmark, latest = tick.state.load_bookmarks.get(spec.task), tick.state.latest.get(spec.task)
    is_past = is_dated(spec) and bookmark and bookmark.newest_day > owed.day
    if is_past and not owed.late_failures and latest and latest.succeeded:
        return tick.now, Why.CATCH_UP, f"{empty}, and its rows may have come late."
    return None


def _one_run_of(tick: TickContext, due: Sequence[_Need]) -> list[_Need]:
    """Picks the needs that one run can meet, with one range of dates for all its entities. Past dates go first."""
    past = [need for need in due if need.day < tick.present_day(need.spec)]
    if not past:
        return list(due)
    day = min(need.day for need in past)
    tasks, chosen = {need.spec.task for need in past if need.day == day}, list[_Need]()
    while {need.spec.task for need in due if need.day == day} >= tasks:
        chosen += [need for need in due if need.day == day and need.spec.task in tasks]
        day += timedelta(days=1)
    return chosen


def _started(tick: TickContext, key: str, needs: Sequence[_Need]) -> Decision:
    timetable, state, first = tick.timetable, tick.state, needs[0]
    tasks = dict.fromkeys(need.spec.task for need in needs)
    is_past = first.day < tick.present_day(first.spec)
    request = RunRequest(
        targets=(key,) if len(tasks) == len(timetable.entities[key]) else tuple(tasks),
        first=first.day if is_past else None,
        last=needs[-1].day if is_past else None,
        # A job's models do not follow their inputs by themselves.
        with_models=timetable.config.loads[key].freshness is None,
    )
    days = {(need.spec.task, need.day) for need in needs}
    seen = [
        replace(owed, files=state.files.get((task, owed.day)))
        for task in tasks
        for owed in state.owed.get(task, ())
        if (task, owed.day) in days or not is_dated(timetable.config.entities[task])
    ]
    bookmark = state.bookmark(key)
    start = Start(request, slot_after(bookmark), bookmark, seen)
    at = min(need.at for need in needs)
    return Decision("load", key, first.why, first.reason, at, start, tasks=frozenset(tasks), locks=frozenset([key]))
