"""The monitor of watched tables, which follows the commits that other tools write."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import islice
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from goldseam.alerts.dispatch import keep_reported
from goldseam.alerts.incidents.lifecycle import Finding
from goldseam.catalog.feeds import feeds_of
from goldseam.codes import Code, LoadError
from goldseam.config.names import schema_of
from goldseam.config.project import ProjectConfig
from goldseam.monitors import volume
from goldseam.monitors.volume import volume_finding
from goldseam.state import incidents
from goldseam.state.monitors import Commit, add_commits
from goldseam.state.tables import TableRecord, watched_tables
from goldseam.workspace import Workspace

if TYPE_CHECKING:
    from goldseam.lake.table import Table

_MOST_COMMITS = 2000
_COMMITS_JUDGED = 10


@dataclass(frozen=True)
class WatchedChanges:
    record: TableRecord
    commits: Sequence[Commit]
    """The commits that changed rows since the last look, oldest first."""


def _read_changes(table: "Table", before: TableRecord | None, zone: ZoneInfo, now: datetime) -> WatchedChanges:
    if before is None or before.table_id != table.id or before.version > table.version:
        before = TableRecord(table.name, table.id, -1)
    if before.version == table.version:
        return WatchedChanges(before, [])
    commits = []
    for entry in islice(table.log(after=before.version), _MOST_COMMITS):
        if entry.changes_rows:
            # A writer need not say when it committed, and its clock may be ahead.
            at = min(entry.time, now) if entry.time.timestamp() else now
            commits.append(Commit(table.name, at, entry.version, at.astimezone(zone).date(), entry.rows_written()))
    record = replace(before, version=table.version, row_count=table.row_count)
    if commits:
        record = replace(record, data_version=commits[0].version, changed_at=commits[0].committed_at)
    return WatchedChanges(record, commits[::-1])


@dataclass(frozen=True)
class Watched:
    """What one look at the watched tables found."""

    changes: list[WatchedChanges] = field(default_factory=list)
    trouble: dict[str, str] = field(default_factory=dict)
    """Why a table is out of reach, by its name. That may pass, so nobody is told before the table is late."""
    unreadable: list[Finding] = field(default_factory=list)
    """The tables that no later look will read either."""


def _look(workspace: Workspace, config: ProjectConfig) -> Watched:
    found = Watched()
    if not config.settings.watch:
        return found
    with workspace.store.reading() as connection:
        before = {each.name: each for each in watched_tables.find(connection)}
    catalog = workspace.catalog(config)
    for name, watch in config.watched.items():
        try:
            if (table := catalog.table(name)) is None:
                found.trouble[name] = f"There is no Delta table at the path of {name}."
                continue
            changes = _read_changes(table, before.get(name), config.zone, workspace.clock())
            found.changes.extend([changes] if changes.record != before.get(name) else [])
        # Another tool's log may hold anything, and must not keep the other tables from being judged.
        except Exception as error:
            if isinstance(error, LoadError) and error.code is Code.CFG_TABLE:
                found.unreadable.append(
                    Finding(error.code, name, [name], config.redact(error.message), owner=watch.owner)
                )
            else:
                found.trouble[name] = config.redact(f"{name}: {error}")
    return found


def read_watched(workspace: Workspace, config: ProjectConfig) -> tuple[list[WatchedChanges], list[str]]:
    """Returns the changes of the watched tables since they were last recorded, and why any could not be read."""
    found = _look(workspace, config)
    return found.changes, [*found.trouble.values(), *(each.message for each in found.unreadable)]


def follow_watched(workspace: Workspace, config: ProjectConfig) -> list[str]:
    """Does `record_watched`, and returns why any table is out of reach."""
    return list(record_watched(workspace, config).trouble.values())


def record_watched(workspace: Workspace, config: ProjectConfig) -> Watched:
    """Records the watched tables' new commits, judges their volume, and reports those that cannot be read."""
    found = _look(workspace, config)
    with workspace.store.reading() as connection:
        reported = {cause.subject for cause in incidents.open_causes(connection, code=str(Code.CFG_TABLE), task=None)}
    if reported or found.unreadable:
        settled = {name for name in reported if schema_of(name) == "watch" and name not in found.trouble}
        keep_reported(workspace, config, Code.CFG_TABLE, found.unreadable, settled)
    feeds = {feed.table: feed for feed in feeds_of(config)} if found.changes else {}
    for changes in found.changes:
        feed = feeds[changes.record.name]
        with workspace.store.writing() as connection:
            is_new = watched_tables.get(connection, name=feed.table) is None
            watched_tables.save(connection, changes.record)
            add_commits(connection, changes.commits, volume.kept_days(feed))
            judged = [
                volume.judge_batch(connection, feed, commit.day, f"version {commit.version}", commit.row_count)
                for commit in changes.commits[-1 if is_new else -_COMMITS_JUDGED :]
                if commit.row_count is not None
            ]
            for each in judged:
                volume.record(connection, each, workspace.clock())
        if judged:
            odd = [volume_finding(each) for each in judged if each.direction]
            keep_reported(workspace, config, Code.RAW_VOLUME, odd, [feed.table])
    return found
