"""The scheduler's bookmarks without what a clock that was ahead left in them, worked out from the earlier runs."""

from dataclasses import replace
from datetime import date, datetime

from sqlalchemy import Connection

from goldseam.config.project import ProjectConfig
from goldseam.config.specs import EntitySpec
from goldseam.scheduler.timetable import JUST_DUE, is_dated
from goldseam.state import runs, schedule, task_runs
from goldseam.state.schedule import Bookmark, LoadBookmark
from goldseam.state.times import horizon, is_ahead

_LOADS_READ = 1000


def trusted_bookmark(connection: Connection, bookmark: Bookmark, now: datetime) -> Bookmark:
    """Returns a bookmark with no time in the future. A cron job goes on from its last run before then."""
    if is_ahead(bookmark.started_at, now) or is_ahead(bookmark.ended_at, now):
        bookmark = replace(bookmark, started_at=None, ended_at=None)
    if not is_ahead(bookmark.covered_until, now):
        return bookmark
    if run := runs.last_scheduled(connection, bookmark.subject, horizon(now)):
        return replace(bookmark, covered_until=run.started_at)
    tick = schedule.ticks.get(connection, duty=schedule.TICK)
    return replace(bookmark, covered_until=min(tick.done_at if tick else now, now) - JUST_DUE)


def trusted_load_bookmark(
    connection: Connection, config: ProjectConfig, bookmark: LoadBookmark, now: datetime
) -> LoadBookmark | None:
    """Returns an entity's bookmark, or if that lies in the future, the one that its loads up to now give."""
    spec = config.entities.get(bookmark.task)
    if spec is None or not (is_ahead(bookmark.round_at, now) or is_future_day(config, spec, bookmark.newest_day, now)):
        return bookmark
    loads = [
        (each.snapshot_date, each.started_at)
        for each in task_runs.loads_until(connection, spec.task, horizon(now), _LOADS_READ)
        if each.snapshot_date and each.started_at and not is_future_day(config, spec, each.snapshot_date, now)
    ]
    if not loads:
        return None
    rounds = [at for day, at in loads if not is_dated(spec) or day >= config.day_at(at, spec.date_offset)]
    return LoadBookmark(spec.task, max(day for day, _ in loads), max(rounds, default=None))


def is_future_day(config: ProjectConfig, spec: EntitySpec, day: date, now: datetime) -> bool:
    """Tells whether a date of an entity with `{date}` is still to come."""
    return is_dated(spec) and day > config.day_at(horizon(now), spec.date_offset)
