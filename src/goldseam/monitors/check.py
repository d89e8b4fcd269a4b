"""One look at every table's lateness and volume."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from sqlalchemy import Connection

from goldseam.alerts.incidents.lifecycle import Finding
from goldseam.catalog.lineage import Lineage
from goldseam.codes.registry import Code
from goldseam.config.project import ProjectConfig
from goldseam.config.table_names import schema_of
from goldseam.monitors import staleness, volume
from goldseam.monitors.feeds import Feed, feeds_of
from goldseam.monitors.findings import stale_findings, volume_finding
from goldseam.monitors.staleness import FreshnessCheck, FreshnessState
from goldseam.monitors.volume import VolumeCheck
from goldseam.state import incidents, runs, schedule, tables, task_runs
from goldseam.state.monitored import ArrivalForecast, forecasts, watched_tables
from goldseam.state.task_runs import TaskState

_WINDOW_EVERY = timedelta(hours=1)
_WINDOWS_PER_TICK = 50
_PATIENCE = timedelta(hours=1)
"""How long a run under way excuses a late table."""


@dataclass(frozen=True)
class MonitorReport:
    timeliness: Sequence[FreshnessCheck]
    volumes: Sequence[VolumeCheck]
    outlooks: Sequence[ArrivalForecast]
    """Those that have changed."""
    trouble: Sequence[str] = ()

    @property
    def findings(self) -> list[Finding]:
        stale = stale_findings([each for each in self.timeliness if each.state is FreshnessState.STALE])
        # An odd batch also tips its day, and that is the same news.
        odd = {each.feed.table: each for each in reversed(self.volumes) if each.direction}
        return [*stale, *map(volume_finding, reversed(odd.values()))]

    def to_json(self) -> dict[str, Any]:
        shown = ("code", "subject", "tables", "message")
        return {
            "findings": [{name: getattr(each, name) for name in shown} for each in self.findings],
            "freshness": self.timeliness,
            "volume": [_volume_json(each) for each in self.volumes],
            "trouble": self.trouble,
        }


def check_all(
    connection: Connection, config: ProjectConfig, now: datetime, *, thorough: bool, due: Collection[str] = ()
) -> MonitorReport:
    """`due` are tasks that the scheduler is about to start. Unless `thorough`, batches are left to the runs that
    landed them, and only the last 24 hours of those tables are judged whose turn it is."""
    zone, feeds, lineage = ZoneInfo(config.settings.timezone), feeds_of(config), Lineage.of(config)
    known = _known_causes(connection, now) | dict.fromkeys(due, "is about to be run")
    latest = task_runs.latest(connection)
    records = tables.records(connection) | {each.name: each for each in watched_tables.find(connection)}
    stored = {each.table_name: each for each in forecasts.find(connection)}
    current, judged = dict[str, ArrivalForecast](), []
    for feed in feeds:
        forecast, record = stored.get(feed.table) or ArrivalForecast(feed.table, now), records.get(feed.landing_table)
        current[feed.table] = staleness.learn(connection, feed, forecast, record, zone, now, eager=thorough)
        succeeded_at = latest[feed.task].succeeded_at if feed.task in latest else None
        judged.append(staleness.judge(feed, current[feed.table], succeeded_at, records, zone, now))
    read = {
        table for names in lineage.reads.values() for table in names if schema_of(table) not in ("watch", "control")
    }
    judged = staleness.explained(judged, lineage, known, read - set(lineage.writer) if config.errors else ())
    volumes = [volume.judge_latest(connection, feed) for feed in feeds if thorough and feed.judges_volume]
    for feed in _windows_to_judge(judged, known, current, now, thorough=thorough):
        volumes.append(volume.judge_last_day(connection, feed, now, zone))
        current[feed.table] = replace(current[feed.table], window_checked_at=now)
    changed = [forecast for table, forecast in current.items() if forecast != stored.get(table)]
    return MonitorReport(judged, [each for each in volumes if each], changed)


def _windows_to_judge(
    judged: Sequence[FreshnessCheck],
    known: Mapping[str, str],
    current: Mapping[str, ArrivalForecast],
    now: datetime,
    *,
    thorough: bool,
) -> list[Feed]:
    """A table that is late or broken is short of rows too, and that is no second finding."""
    sound = [
        each.feed
        for each in judged
        if each.state in (FreshnessState.FRESH, FreshnessState.LEARNING) and each.feed.task not in known
    ]
    feeds = [feed for feed in sound if feed.accumulates and feed.judges_volume]
    if thorough:
        return feeds
    waited = {feed: abs(now - (current[feed.table].window_checked_at or now - _WINDOW_EVERY)) for feed in feeds}
    longest_first = sorted(feeds, key=waited.__getitem__, reverse=True)
    return [feed for feed in longest_first[:_WINDOWS_PER_TICK] if waited[feed] >= _WINDOW_EVERY]


def _known_causes(connection: Connection, now: datetime) -> dict[str, str]:
    """What is going on already, by task, table or load."""
    known: dict[str, str] = {}
    for run in runs.unfinished(connection):
        if now - run.started_at < _PATIENCE:
            going = (task for task in task_runs.of_run(connection, run.run_id) if task.state == TaskState.RUNNING)
            known |= {task.task: f"is being run by {run.run_id}" for task in going}
    for repair in schedule.pending_repairs.find(connection):
        failed = (task for task in task_runs.of_run(connection, repair.run_id) if not task.succeeded)
        known |= {task.task: f"waits for the repair of run {repair.run_id}" for task in failed}
    for incident in incidents.open_incidents(connection):
        if incident.urgent and incident.code not in (Code.OPS_STALE, Code.OPS_NOTIFY):
            whole = [incident.subject] if incident.code == Code.OPS_LOCK else []
            cause = f"is under incident {incident.incident_id} ({incident.code})"
            known |= dict.fromkeys([*incident.tasks, *incident.tables, *incident.impact, *whole], cause)
    return known


def _volume_json(judged: VolumeCheck) -> dict[str, Any]:
    bounds = judged.bounds
    return {
        "table": judged.feed.table,
        "batch_id": judged.batch_id,
        "state": judged.state,
        "rows": judged.rows,
        "low": bounds and bounds.low,
        "high": bounds and bounds.high,
        "message": judged.message,
    }
