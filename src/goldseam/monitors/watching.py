"""Following the commits of tables that other tools write."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import islice
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from sqlalchemy import Connection

from goldseam.monitors.cadence import WINDOW_DAYS
from goldseam.state.monitored import Commit, add_commits
from goldseam.state.tables import TableRecord

if TYPE_CHECKING:
    from goldseam.lake.table import Table

_MOST_COMMITS = 2000


@dataclass(frozen=True)
class WatchedChanges:
    record: TableRecord
    commits: Sequence[Commit]
    """Those that changed rows since the last look, oldest first."""


def read_changes(table: "Table", before: TableRecord | None, zone: ZoneInfo, now: datetime) -> WatchedChanges:
    from goldseam.lake.table import rows_written

    if before is None or before.table_id != table.id or before.version > table.version:
        before = TableRecord(table.name, table.id, -1)
    if before.version == table.version:
        return WatchedChanges(before, [])
    commits = []
    for entry in islice(table.log(after=before.version), _MOST_COMMITS):
        if entry.changes_rows:
            # A writer need not say when it committed, and its clock may be ahead.
            at = min(entry.time, now) if entry.time.timestamp() else now
            commits.append(
                Commit(table.name, at, entry.version, at.astimezone(zone).date(), rows_written(table, entry))
            )
    record = replace(before, version=table.version, row_count=table.row_count)
    if commits:
        record = replace(record, data_version=commits[0].version, changed_at=commits[0].committed_at)
    return WatchedChanges(record, commits[::-1])


def note_commits(connection: Connection, commits: Sequence[Commit]) -> None:
    """Records one table's commits. What the models will never read again is dropped."""
    add_commits(connection, commits, WINDOW_DAYS)
