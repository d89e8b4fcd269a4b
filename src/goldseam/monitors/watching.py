"""The monitor of watched tables, which follows the commits that other tools write."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import islice
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from goldseam.alerts.dispatch import keep_reported
from goldseam.codes import Code, LoadError
from goldseam.config.feeds import feeds_of
from goldseam.config.project import ProjectConfig
from goldseam.monitors import volume
from goldseam.monitors.cadence import WINDOW_DAYS
from goldseam.monitors.volume import volume_finding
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


def read_watched(workspace: Workspace, config: ProjectConfig) -> tuple[list[WatchedChanges], list[str]]:
    """Returns the changes of the watched tables since they were last recorded, and why any could not be read."""
    if not config.settings.watch:
        return [], []
    with workspace.store.reading() as connection:
        before = {each.name: each for each in watched_tables.find(connection)}
    catalog, zone, seen, trouble = workspace.catalog(config), config.zone, [], []
    for name in catalog.watched:
        try:
            if table := catalog.table(name):
                seen.append(_read_changes(table, before.get(name), zone, workspace.clock()))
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
            add_commits(connection, changes.commits, WINDOW_DAYS)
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
    return trouble
