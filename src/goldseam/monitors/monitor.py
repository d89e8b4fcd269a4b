"""Checks the tables for staleness and volume, and reports what is found."""

from collections.abc import Collection
from dataclasses import replace
from datetime import date
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from goldseam.alerts.dispatch import dispatch, keep_reported
from goldseam.alerts.impact import left_out
from goldseam.codes.errors import LoadError
from goldseam.codes.registry import Code
from goldseam.config.project import ProjectConfig
from goldseam.config.specs import Spec
from goldseam.contracts.verdict import RowRange
from goldseam.monitors import volume
from goldseam.monitors.backtest import DayVolume
from goldseam.monitors.feeds import feed_of, feeds_of
from goldseam.monitors.findings import volume_finding, volume_subject
from goldseam.monitors.staleness import FreshnessState
from goldseam.monitors.watching import WatchedChanges, note_commits, read_changes
from goldseam.runner.attempts import today_in
from goldseam.runner.targets import find_spec
from goldseam.state import incidents
from goldseam.state.monitored import forecasts, watched_tables
from goldseam.state.volume_anomalies import LAST_24_HOURS
from goldseam.workspace import Workspace

if TYPE_CHECKING:
    from goldseam.monitors.check import MonitorReport

_COMMITS_JUDGED = 10


def volume_limits(workspace: Workspace, spec: Spec, day: date) -> RowRange | None:
    """Returns the row counts that are normal for a day's batch; None while the model is learning."""
    with workspace.store.reading() as connection:
        bounds = volume.batch_range(connection, feed_of(workspace.last_config, spec), day)
    return RowRange(bounds.low, bounds.high) if bounds else None


def volume_series(workspace: Workspace, task: str, days: int) -> list[DayVolume]:
    """A table's rows on its latest days, each with the range predicted for it; no range while learning."""
    config = workspace.config
    watched = {feed.task: feed for feed in feeds_of(config) if feed.kind == "watch"}
    feed = watched.get(task.lower()) or feed_of(config, find_spec(config, task))
    with workspace.store.reading() as connection:
        return volume.series(connection, feed, today_in(config, workspace.clock()), days)


def monitor(workspace: Workspace) -> "MonitorReport":
    """Checks every table's lateness and volume, tells the owners what is new, and starts nothing."""
    config = workspace.config
    workspace.close_dead_runs(config)
    trouble = follow_watched(workspace, config)
    found = check_tables(workspace, config, thorough=True)
    dispatch(workspace, config)
    return replace(found, trouble=[*trouble, *left_out(config)])


def check_tables(
    workspace: Workspace, config: ProjectConfig, *, thorough: bool, due: Collection[str] = ()
) -> "MonitorReport":
    from goldseam.monitors.check import check_all

    now = workspace.clock()
    with workspace.store.reading() as connection:
        found = check_all(connection, config, now, thorough=thorough, due=due)
        reported = {cause.subject for cause in incidents.open_causes(connection, task=None)}
    if found.outlooks or found.volumes:
        with workspace.store.writing() as connection:
            forecasts.save(connection, *found.outlooks)
            for judged in found.volumes:
                volume.keep(connection, judged, now)
    feeds = [each.feed for each in found.timeliness]
    # What is gone or parked can never recover. A file with an error only hides its tables for a while.
    gone = set() if config.errors else set(reported)
    unsettled = {each.feed.subject for each in found.timeliness if each.state is FreshnessState.EXPLAINED}
    stale = [each for each in found.findings if each.code == Code.OPS_STALE]
    keep_reported(workspace, config, Code.OPS_STALE, stale, (gone | {feed.subject for feed in feeds}) - unsettled)
    gone -= {volume_subject(feed, batch) for feed in feeds if feed.judges_volume for batch in (None, LAST_24_HOURS)}
    odd = [each for each in found.findings if each.code == Code.RAW_VOLUME]
    odd = [each for each in odd if each.subject == each.tables[0] or each.tables[0] not in reported]
    judged_now = {volume_subject(each.feed, each.batch_id) for each in found.volumes if not each.direction}
    keep_reported(workspace, config, Code.RAW_VOLUME, odd, gone | judged_now)
    return found


def read_watched(workspace: Workspace, config: ProjectConfig) -> tuple[list[WatchedChanges], list[str]]:
    """The watched tables as they are now, and why any could not be read."""
    if not config.settings.watch:
        return [], []
    with workspace.store.reading() as connection:
        before = {each.name: each for each in watched_tables.find(connection)}
    catalog, zone, seen, trouble = workspace.catalog(config), ZoneInfo(config.settings.timezone), [], []
    for name in catalog.watched:
        try:
            if table := catalog.table(name):
                seen.append(read_changes(table, before.get(name), zone, workspace.clock()))
            else:
                trouble.append(f"There is no Delta table at the path of {name}.")
        except (LoadError, OSError, ValueError) as error:
            trouble.append(config.redact(f"{name}: {error}"))
    return [each for each in seen if each.record != before.get(each.record.name)], trouble


def follow_watched(workspace: Workspace, config: ProjectConfig) -> list[str]:
    """Records the watched tables' new commits and judges their volume. Returns what could not be read."""
    seen, trouble = read_watched(workspace, config)
    feeds = {feed.table: feed for feed in feeds_of(config)} if seen else {}
    for changes in seen:
        feed = feeds[changes.record.name]
        with workspace.store.writing() as connection:
            is_new = watched_tables.get(connection, name=feed.table) is None
            watched_tables.save(connection, changes.record)
            note_commits(connection, changes.commits)
            judged = [
                volume.judge_batch(connection, feed, commit.day, f"version {commit.version}", commit.row_count)
                for commit in changes.commits[-1 if is_new else -_COMMITS_JUDGED :]
                if commit.row_count is not None
            ]
            for each in judged:
                volume.keep(connection, each, workspace.clock())
        if judged:
            odd = [volume_finding(each) for each in judged if each.direction]
            keep_reported(workspace, config, Code.RAW_VOLUME, odd, [feed.table])
    return trouble
