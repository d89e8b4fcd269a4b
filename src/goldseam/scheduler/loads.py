"""Keeping a load fresh: what is due, which dates were missed, and when a failure is tried again."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date, datetime, timedelta
from functools import partial
from typing import NamedTuple

from goldseam.codes.registry import Code
from goldseam.config.base import format_duration
from goldseam.config.specs import EntitySpec
from goldseam.runner.plan import RunRequest
from goldseam.scheduler.context import Turn
from goldseam.scheduler.decisions import Decision, Start, Why, backoff, slot_after, some
from goldseam.scheduler.timetable import days_between, definition_of, is_dated
from goldseam.state.schedule import OwedDay

ABOUT_THE_DELIVERY = frozenset(
    (Code.RAW_EMPTY, Code.RAW_REJECTS, Code.RAW_SCHEMA, Code.RAW_EXPECTATION, Code.RAW_UNREADABLE, Code.RAW_VOLUME)
)
"""The same files fail in the same way, so these wait for others."""

_FIRST_WAIT = timedelta(minutes=5)
_LONGEST_WAIT = timedelta(hours=1)


class _Need(NamedTuple):
    spec: EntitySpec
    day: date
    at: datetime
    why: Why
    reason: str


def decide_load(turn: Turn, key: str) -> Decision:
    timetable, decision = turn.timetable, partial(Decision, "load", key)
    specs, freshness = timetable.entities[key], timetable.config.loads[key].freshness
    if not specs:
        return decision(Why.NOT_SCHEDULED, "It is parked by `enabled: false`.")
    if specs[0].file in timetable.broken_files:
        return decision(Why.BROKEN, f"{specs[0].file} has an error. See: goldseam validate")
    free = [spec for spec in specs if spec.task not in turn.awaiting_repair]
    needs = _while_fresh(turn, free, freshness) or [need for spec in free for need in _needs(turn, spec, freshness)]
    due = [need for need in needs if need.at <= turn.now]
    if not due:
        return _idle(turn, key, specs, needs)
    if obstacle := turn.obstacle([key]):
        return decision(*obstacle, min(need.at for need in due))
    return _started(turn, key, _one_run_of(turn, due))


def _while_fresh(turn: Turn, specs: Sequence[EntitySpec], freshness: timedelta | None) -> list[_Need]:
    """Most loads at most ticks owe nothing and are fresh. Then the entity loaded longest ago speaks for all."""
    marks, tasks = turn.situation.load_marks, [spec.task for spec in specs]
    rounds = [at for task in tasks if task in marks and (at := marks[task].round_at)]
    is_plain = turn.situation.owed.keys().isdisjoint(tasks) and turn.timetable.jobs_of.keys().isdisjoint(tasks)
    if not (freshness and is_plain and rounds and len(rounds) == len(tasks)):
        return []
    oldest = specs[rounds.index(min(rounds))]
    need = _regular(turn, oldest, turn.present_day(oldest), freshness)
    return [need] if need.at > turn.now else []


def _idle(turn: Turn, key: str, specs: Sequence[EntitySpec], needs: Sequence[_Need]) -> Decision:
    decision = partial(Decision, "load", key)
    tasks = [spec.task for spec in specs]
    if run := next(filter(None, map(turn.situation.running_tasks.get, tasks)), None):
        return decision(Why.ALREADY_RUNNING, f"Run {run.run_id} is not done with it.")
    if repair := next(filter(None, map(turn.awaiting_repair.get, tasks)), None):
        return decision(Why.WAITING, f"It waits for the repair of run {repair}.")
    if not needs:
        jobs = sorted({job for spec in specs for job in turn.timetable.jobs_of.get(spec.task, ())})
        if jobs:
            return decision(Why.LEFT_TO_JOB, f"The job {some(jobs)} runs it.")
        return decision(Why.NOT_SCHEDULED, "It has no `freshness`, and no job with a trigger runs it.")
    first = min(needs, key=lambda need: need.at)
    when = f"{turn.timetable.shown(first.at)}."
    if first.why is Why.LEFT_TO_JOB:
        return decision(first.why, f"{first.reason} {when}", first.at)
    if failed := [
        f"{spec.name} failed for {each.day}"
        for spec in specs
        if spec.task in turn.situation.owed
        for each in _owed(turn, spec)
        if each.failures
    ]:
        return decision(
            Why.BACKING_OFF, f"{some(failed)}. Unless something changes, the next try is at {when}", first.at
        )
    return decision(Why.STILL_FRESH, f"It is fresh until {when}", first.at)


def _needs(turn: Turn, spec: EntitySpec, freshness: timedelta | None) -> Iterator[_Need]:
    present = turn.present_day(spec)
    if freshness is not None:
        regular = _regular(turn, spec, present, freshness)
        yield regular
        if regular.at <= turn.now and is_dated(spec):
            yield from _missed(turn, regular, freshness)
    for owed in _owed(turn, spec):
        if retry := _retry(turn, spec, owed, freshness):
            yield _Need(spec, owed.day if is_dated(spec) else present, *retry)


def _regular(turn: Turn, spec: EntitySpec, present: date, freshness: timedelta) -> _Need:
    mark = turn.situation.load_marks.get(spec.task)
    if mark is None or mark.round_at is None:
        at, reason = turn.now, "It has never been loaded." if mark is None else "The present date has not been loaded."
    else:
        # Ticks come a moment after the minute. Counting from that moment would push each load one tick later.
        start = mark.round_at.replace(second=0, microsecond=0) if freshness >= timedelta(minutes=2) else mark.round_at
        at, age = start + freshness, turn.now - start
        reason = ""
        if at <= turn.now:
            reason = f"It last ran {format_duration(age)} ago, and its freshness is {format_duration(freshness)}."
    for job in turn.timetable.jobs_of.get(spec.task, ()):
        if (slot := turn.next_slots.get(job)) and slot <= at + freshness / 10:
            return _Need(spec, present, slot, Why.LEFT_TO_JOB, f"The job {job} runs it in time, at")
    return _Need(spec, present, at, Why.DUE, reason)


def _missed(turn: Turn, regular: _Need, freshness: timedelta) -> Iterator[_Need]:
    mark, limit = turn.situation.load_marks.get(regular.spec.task), turn.timetable.config.settings.catch_up_days
    missed = days_between(mark.newest_day, regular.day, freshness) if mark else []
    kept = [day for day in missed if (regular.day - day).days <= limit]
    left = f" Older ones, from {missed[0]}, are past `catch_up_days: {limit}`." if len(kept) < len(missed) else ""
    for day in kept:
        yield regular._replace(day=day, why=Why.CATCH_UP, reason=f"It missed {some(kept)}.{left}")


def _owed(turn: Turn, spec: EntitySpec) -> Sequence[OwedDay]:
    owed = turn.situation.owed.get(spec.task, ())
    if not owed or not is_dated(spec):
        return owed
    present, limit = turn.present_day(spec), turn.timetable.config.settings.catch_up_days
    return [each for each in owed if 0 <= (present - each.day).days <= limit]


def _retry(
    turn: Turn, spec: EntitySpec, owed: OwedDay, freshness: timedelta | None
) -> tuple[datetime, Why, str] | None:
    if owed.tried_at is None:
        return turn.now, Why.CATCH_UP, "Dates were missed while the scheduler was not running."
    situation, failure = (
        turn.situation,
        f"{spec.name} failed for {owed.day}" + (f" with {owed.code}" if owed.code else ""),
    )
    is_about_the_delivery = owed.code in ABOUT_THE_DELIVERY
    if freshness is None and is_about_the_delivery:
        return None
    if freshness is not None and owed.definition != definition_of(turn.timetable.config, spec):
        return turn.now, Why.RETRY, f"{failure}, and {spec.file} has changed since."
    if (files := situation.files.get((spec.task, owed.day))) is not None:
        is_new = files and owed.files is not None and files != owed.files
        return (turn.now, Why.RETRY, f"{failure}, and new files have come.") if is_new else None
    mark, latest = situation.load_marks.get(spec.task), situation.latest.get(spec.task)
    if freshness is not None and (mark is None or owed.day >= mark.newest_day or not is_dated(spec)):
        wait = _LONGEST_WAIT if owed.code == Code.OPS_CANCELED else backoff(owed.failures, _FIRST_WAIT, _LONGEST_WAIT)
        return owed.tried_at + wait, Why.RETRY, f"{failure}, and has waited {format_duration(wait)}."
    # An older date that fails for good must not reopen its incident after every success of the present.
    has_tries = owed.late_failures < (1 if is_about_the_delivery else 2)
    if has_tries and latest and latest.succeeded and latest.succeeded_at and latest.succeeded_at > owed.tried_at:
        return turn.now, Why.CATCH_UP, f"{failure}, and the source works again."
    return None


def _one_run_of(turn: Turn, due: Sequence[_Need]) -> list[_Need]:
    """A run takes one range of dates for all its entities. Past dates go first, and the rest follows when it ends."""
    past = [need for need in due if need.day < turn.present_day(need.spec)]
    if not past:
        return list(due)
    day = min(need.day for need in past)
    tasks, chosen = {need.spec.task for need in past if need.day == day}, list[_Need]()
    while {need.spec.task for need in due if need.day == day} >= tasks:
        chosen += [need for need in due if need.day == day and need.spec.task in tasks]
        day += timedelta(days=1)
    return chosen


def _started(turn: Turn, key: str, needs: Sequence[_Need]) -> Decision:
    timetable, situation, first = turn.timetable, turn.situation, needs[0]
    tasks = dict.fromkeys(need.spec.task for need in needs)
    is_past = first.day < turn.present_day(first.spec)
    request = RunRequest(
        targets=(key,) if len(tasks) == len(timetable.entities[key]) else tuple(tasks),
        first=first.day if is_past else None,
        last=needs[-1].day if is_past else None,
        # A job's models do not follow their inputs by themselves.
        with_models=timetable.config.loads[key].freshness is None,
    )
    days = {(need.spec.task, need.day) for need in needs}
    seen = [
        replace(owed, files=situation.files.get((task, owed.day)))
        for task in tasks
        for owed in situation.owed.get(task, ())
        if (task, owed.day) in days or not is_dated(timetable.config.entities[task])
    ]
    mark = situation.mark(key)
    start = Start(request, slot_after(mark), mark, seen)
    at = min(need.at for need in needs)
    return Decision("load", key, first.why, first.reason, at, start, tasks=frozenset(tasks), locks=frozenset([key]))
