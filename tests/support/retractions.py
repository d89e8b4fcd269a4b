"""Holds a retraction against its preview, by the rows that `deltalake` reads before and after."""

from collections import Counter

import pyarrow as pa

from goldseam.project import workspace_of
from goldseam.runner.targets import find_entity

_OF_ITS_BATCH = ("_batch_id", "_snapshot_date")


def retract_as_previewed(lakehouse, task, batch, *, purge=False):
    """Retracts a batch, and returns the preview and the run's result."""
    project = lakehouse.project
    spec = find_entity(workspace_of(project).config, task)
    before, preview = _rows(lakehouse, spec.target), project.preview_retraction(task, batch, purge=purge)
    result = project.retract(task, batch, "test data", purge=purge)
    after, key = _rows(lakehouse, spec.target), spec.contract.key if spec.contract else ()
    assert (preview.status, preview.code) == (result.tasks[0].status, result.tasks[0].code), preview.message
    assert preview.models == [each.task for each in result.tasks[1:]]
    is_history = bool(spec.contract) and spec.contract.write == "history"
    assert figures(preview.difference) == _counted(before, after, [*key, *["_valid_from"] * is_history])
    if is_history:
        assert figures(preview.current) == _counted(_current(before), _current(after), key)
    return preview, result


def figures(difference):
    """The rows before and after, and those that go, come back and change."""
    counts = (difference.rows_removed, difference.rows_added, difference.rows_changed)
    return difference.rows_before, difference.rows_after, *counts


def _rows(lakehouse, table):
    rows = pa.table(lakehouse.delta(table).scan())
    return rows.select([name for name in rows.column_names if name not in _OF_ITS_BATCH]).to_pylist()


def _current(rows):
    return [row | {"_valid_from": None} for row in rows if row["_valid_to"] is None]


def _counted(before, after, key):
    old, new = (Counter((repr([row[name] for name in key]), repr(row)) for row in rows) for rows in (before, after))
    went, came = old - new, new - old
    changed = len({its for its, _ in went} & {its for its, _ in came}) if key else 0
    return len(before), len(after), went.total() - changed, came.total() - changed, changed
